// Package resize grows a volume when its claim asks for more. The node grows the
// filesystem too, so the claim is finished here and never waits for the kubelet. For a
// claim that grows by itself, it also does the asking.
package resize

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/watch"
)

const (
	workers = 8

	reasonFailed  = "VolumeResizeFailed"
	reasonDelayed = "VolumeResizeDelayed"
)

type resizer struct{ *cluster.State }

// Run works until ctx ends. Its keys are those of claims.
func Run(ctx context.Context, state *cluster.State) error {
	claims := loop.New("resize", workers, resizer{state}.reconcile)
	state.Claims.OnChange(ctx, func(c *corev1.PersistentVolumeClaim) {
		if resizing(c) || hasGrown(c) {
			claims.Add(watch.Key(c))
		}
	})
	state.Volumes.OnChange(ctx, func(v *v1alpha1.Volume) { claims.Add(claimKey(v)) })
	state.PersistentVolumes.OnChange(ctx, func(pv *corev1.PersistentVolume) {
		if ref := pv.Spec.ClaimRef; ref != nil && class.Handle(pv) != "" {
			claims.Add(ref.Namespace + "/" + ref.Name)
		}
	})
	loop.RunAll(ctx, claims, raiseRequests(ctx, state))
	return nil
}

func claimKey(v *v1alpha1.Volume) string { return v.Spec.Claim.Namespace + "/" + v.Spec.Claim.Name }

func resizing(c *corev1.PersistentVolumeClaim) bool {
	return c.Status.Phase == corev1.ClaimBound && (c.Status.AllocatedResourceStatuses[corev1.ResourceStorage] != "" ||
		c.Spec.Resources.Requests.Storage().Cmp(*c.Status.Capacity.Storage()) > 0)
}

// hasGrown reports whether a claim that is not resizing still bears the mark of it.
func hasGrown(c *corev1.PersistentVolumeClaim) bool {
	return c.Status.Phase == corev1.ClaimBound && c.Status.AllocatedResources != nil && !resizing(c)
}

func (r resizer) reconcile(ctx context.Context, key string) error {
	c, ok := r.Claims.Get(key)
	if !ok || (!resizing(c) && !hasGrown(c)) {
		return nil
	}
	pv, ok := r.BoundTo(c)
	if !ok {
		return nil
	}
	v, ok := r.ActiveVolume(class.Handle(pv))
	switch {
	case hasGrown(c) && ok:
		return r.calmKubelet(ctx, c, v)
	case hasGrown(c):
		return nil
	case r.Lineage(class.Handle(pv)).Moving():
		r.Events.Inform(c, reasonDelayed, "the volume grows once its move has ended")
		return nil
	case !ok || v.Status.Size == nil:
		r.Events.Warn(c, reasonDelayed, "no ready Volume stands for this claim's data; see 'stowage explain pvc/"+c.Name+"'")
		return nil
	}
	return r.grow(ctx, c, pv, v)
}

func (r resizer) grow(ctx context.Context, c *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume, v *v1alpha1.Volume) error {
	size, err := class.Size(c)
	if err != nil {
		return r.report(ctx, c, progress{stage: infeasible, message: err.Error()})
	}
	if size.Value() < v.Status.Size.Value() {
		size = *v.Status.Size
	}
	if size.Value() != v.Spec.Size.Value() {
		// The node is asked first, since that is what the pod waits for.
		if err := r.ChangeVolume(ctx, v, func(v *v1alpha1.Volume) { v.Spec.Size = size }); err != nil {
			return err
		}
		return r.report(ctx, c, progress{stage: growing})
	}

	now := progressOf(v)
	if now.stage == grown {
		if now.oldKubelet, err = r.oldKubelet(ctx, v.Spec.Node); err != nil {
			return err
		}
		if err := r.setCapacity(ctx, pv, now.size); err != nil {
			return err
		}
	}
	if err := r.report(ctx, c, now); err != nil || now.stage != growing {
		return err
	}
	return r.Await(c, reasonDelayed, cluster.Asked(v))
}

// calmKubelet corrects a claim whose growth was finished with another allocatedResources.
func (r resizer) calmKubelet(ctx context.Context, c *corev1.PersistentVolumeClaim, v *v1alpha1.Volume) error {
	old, err := r.oldKubelet(ctx, v.Spec.Node)
	if err != nil {
		return err
	}
	now := progress{size: *c.Status.Capacity.Storage(), oldKubelet: old}
	_, err = r.ChangeClaimStatus(ctx, c, func(c *corev1.PersistentVolumeClaim) { now.allocate(&c.Status) })
	return err
}

// oldKubelet asks the API server, since the cache of nodes holds no versions.
func (r resizer) oldKubelet(ctx context.Context, name string) (bool, error) {
	node, err := r.Client.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{ResourceVersion: "0"})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("read the kubelet's version from node %s: %w", name, err)
	}
	kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	return err != nil || kubelet.LessThan(version.MajorMinor(1, 34)), nil
}

// progressOf reads the node's answer to a Volume's size.
func progressOf(v *v1alpha1.Volume) progress {
	condition := meta.FindStatusCondition(v.Status.Conditions, v1alpha1.ConditionGrown)
	failing := condition != nil && condition.Status == metav1.ConditionFalse
	switch {
	case !lineage.Answered(v), failing && condition.ObservedGeneration != v.Generation:
		return progress{stage: growing}
	case !failing && v.Status.Size.Value() >= v.Spec.Size.Value():
		return progress{stage: grown, size: *v.Status.Size}
	case !failing:
		return progress{stage: growing}
	}
	now := progress{stage: failed, message: fmt.Sprintf("node %s: %s", v.Spec.Node, condition.Message)}
	switch condition.Reason {
	case v1alpha1.ReasonGrowPending:
		now.stage, now.message = awaitingMount, now.message+"; restart the pod to finish"
	case v1alpha1.ReasonNoSpace, v1alpha1.ReasonInvalid, v1alpha1.ReasonUnsupported:
		now.stage, now.message = infeasible, now.message+"; free some space, move the volume, or lower the request (from Kubernetes 1.32 on)"
	}
	return now
}

func (r resizer) setCapacity(ctx context.Context, pv *corev1.PersistentVolume, size resource.Quantity) error {
	if pv.Spec.Capacity.Storage().Cmp(size) >= 0 {
		return nil
	}
	pv = pv.DeepCopy()
	pv.Spec.Capacity[corev1.ResourceStorage] = size
	if err := watch.Write(ctx, r.PersistentVolumes, r.Client.Kube.CoreV1().PersistentVolumes().Update, pv); err != nil {
		return fmt.Errorf("raise the capacity of PersistentVolume %s: %w", pv.Name, err)
	}
	return nil
}

// report shows progress in the claim's status, and its turning points in events.
func (r resizer) report(ctx context.Context, c *corev1.PersistentVolumeClaim, now progress) error {
	if changed, err := r.ChangeClaimStatus(ctx, c, now.show); !changed {
		return err
	}
	switch now.stage {
	case grown:
		r.Events.Inform(c, "VolumeResizeSuccessful", "the volume's size is now "+now.size.String())
	case awaitingMount:
		r.Events.Inform(c, "FileSystemResizeRequired", now.message)
	case failed, infeasible:
		r.Events.Warn(c, reasonFailed, now.message)
	case growing:
	}
	return nil
}
