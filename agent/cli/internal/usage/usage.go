// Package usage lists claims together with where they lie, how full they are, and
// who uses them.
package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/kube/claims"
)

// Claim is one row of the list.
type Claim struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels,omitempty"`
	Status    string            `json:"status"`
	Class     string            `json:"class,omitempty"`
	Volume    string            `json:"volume,omitempty"`
	Node      string            `json:"node,omitempty"`
	// Handle, Pool, Backend and Limit are empty for another driver's claim.
	Handle  string `json:"handle,omitempty"`
	Pool    string `json:"pool,omitempty"`
	Backend string `json:"backend,omitempty"`
	Limit   string `json:"limit,omitempty"`
	// SizeBytes is the capacity, or the request of a claim that has none yet.
	SizeBytes int64 `json:"sizeBytes"`
	// UsedBytes is nil if the node did not say.
	UsedBytes *int64   `json:"usedBytes,omitempty"`
	Pods      []string `json:"pods"`
}

// List returns the claims of a namespace, or of all if it is empty, that match a
// selector. What it could not find out, it reports as warnings.
func List(ctx context.Context, c *client.Set, namespace string, selector labels.Selector) (rows []Claim, warnings []error, err error) {
	found, err := claims.List(ctx, c.Kube.CoreV1(), namespace, selector)
	if err != nil || len(found) == 0 {
		return []Claim{}, nil, err
	}
	in, err := inventory.Load(ctx, c, inventory.Pods(namespace), inventory.Storage, inventory.Machines)
	if apierrors.IsForbidden(err) || errors.Is(err, inventory.ErrNotInstalled) {
		warnings = append(warnings, fmt.Errorf("no usage is shown: %w", err))
		in, err = inventory.Load(ctx, c, inventory.Pods(namespace))
	}
	if err != nil {
		return nil, nil, err
	}
	for _, claim := range found {
		rows = append(rows, describe(in, claim))
	}
	return rows, append(warnings, measure(ctx, c, in, rows)...), nil
}

func describe(in *inventory.Inventory, claim *corev1.PersistentVolumeClaim) Claim {
	row := Claim{
		Namespace: claim.Namespace, Name: claim.Name, Labels: claim.Labels,
		Status:    string(claim.Status.Phase),
		Class:     storagehelpers.GetPersistentVolumeClaimClass(claim),
		Volume:    claim.Spec.VolumeName,
		Node:      claim.Annotations[storagehelpers.AnnSelectedNode],
		Handle:    class.Handle(in.PersistentVolume(claim.Spec.VolumeName)),
		SizeBytes: cmp.Or(claim.Status.Capacity.Storage().Value(), claim.Spec.Resources.Requests.Storage().Value()),
		Pods:      in.Users(claim),
	}
	if claim.DeletionTimestamp != nil {
		row.Status = "Terminating"
	}
	if v := in.Active(row.Handle); v != nil {
		row.Node, row.Pool, row.Backend, row.Limit = v.Spec.Node, v.Spec.Pool, v.Spec.Backend, v.Status.Limit
	}
	return row
}

// measure fills in the usage, asking each node once and all of them at a time.
func measure(ctx context.Context, c *client.Set, in *inventory.Inventory, rows []Claim) []error {
	byNode := map[string][]*Claim{}
	for i := range rows {
		if row := &rows[i]; row.Pool != "" {
			byNode[row.Node] = append(byNode[row.Node], row)
		}
	}
	failures := make(chan error, len(byNode))
	var nodes sync.WaitGroup
	for node, rows := range byNode {
		nodes.Go(func() {
			used, err := scrape(ctx, c, in, node)
			if err != nil {
				failures <- fmt.Errorf("no usage is shown for %s: %w", node, err)
			}
			for _, row := range rows {
				if bytes, ok := used[copyKey{row.Handle, row.Pool}]; ok {
					row.UsedBytes = &bytes
				}
			}
		})
	}
	nodes.Wait()
	close(failures)
	var warnings []error
	for err := range failures {
		warnings = append(warnings, err)
	}
	return warnings
}
