package move

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
)

// observe reads a move's live objects. Its steps span several of them, so a guard
// on the one that is written would not make up for a stale cache of another.
func (c *controller) observe(ctx context.Context, k key) (state, error) {
	var s state
	volumes, err := c.Client.Volumes().List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.MoveLabel + "=" + string(k.uid)})
	if err != nil {
		return s, fmt.Errorf("list the move's Volumes: %w", err)
	}
	s.parts = partsOf(volumes.Items)
	for _, p := range s.parts {
		if err := c.observePart(ctx, p); err != nil {
			return s, fmt.Errorf("claim %s: %w", p.name, err)
		}
	}
	// The Move comes last, so that a late cancellation is still seen.
	m, err := client.Lookup(ctx, c.Client.Moves(k.namespace).Get, k.name)
	if m != nil && m.UID == k.uid {
		s.move = m
		s.obstacle = c.obstacle(s)
		err = c.observeKept(ctx, &s)
	}
	return s, err
}

func (c *controller) observePart(ctx context.Context, p *part) error {
	core, m := c.Client.Kube.CoreV1(), lineage.MarkOf(p.either())
	pv, err := client.Lookup(ctx, core.PersistentVolumes().Get, m.PersistentVolume)
	if err != nil {
		return err
	}
	if pv != nil && class.Handle(pv) == p.either().Spec.Handle {
		p.pv = pv
	}
	claim, err := client.Lookup(ctx, core.PersistentVolumeClaims(m.Claim.Namespace).Get, m.Claim.Name)
	if err != nil {
		return err
	}
	if claim != nil && claim.UID == m.Claim.UID {
		p.claim = claim
	}
	p.copies = c.LineageWith(p.either().Spec.Handle, p.volumes())
	for _, v := range p.volumes() {
		if !c.NodeReady(v.Spec.Node) {
			p.downNode = v.Spec.Node
		}
	}
	if p.source != nil {
		node, _ := c.Nodes.Get(p.source.Spec.Node)
		p.sourceOff = cluster.OutOfService(node)
		p.hasStandby = slices.ContainsFunc(c.Lineage(p.source.Spec.Handle).Standbys(), (*lineage.Copy).Serves)
	}
	if p.source == nil || p.target == nil || !p.source.Spec.Sealed {
		return nil
	}
	p.pods, err = c.podsOf(ctx, p, m.Claim.Namespace)
	return err
}

func (c *controller) podsOf(ctx context.Context, p *part, namespace string) ([]*corev1.Pod, error) {
	onNode := fields.OneTermEqualSelector("spec.nodeName", p.source.Spec.Node).String()
	all, err := c.Client.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: onNode})
	if err != nil {
		return nil, err
	}
	var pods []*corev1.Pod
	for i := range all.Items {
		if uses(&all.Items[i], p.name) {
			pods = append(pods, &all.Items[i])
		}
	}
	return pods, nil
}
