// Package resize grows a volume when its claim asks for more. The node grows the
// filesystem too, so the claim is finished here and never waits for the kubelet.
package resize

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/watch"
	"stowage.dev/stowage/volume/claim"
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
		if resizing(c) {
			claims.Add(watch.Key(c))
		}
	})
	state.Volumes.OnChange(ctx, func(v *v1alpha1.Volume) { claims.Add(v.Spec.Claim.Namespace + "/" + v.Spec.Claim.Name) })
	claims.Run(ctx)
	return nil
}

func resizing(c *corev1.PersistentVolumeClaim) bool {
	return c.Status.Phase == corev1.ClaimBound && (c.Status.AllocatedResourceStatuses[corev1.ResourceStorage] != "" ||
		c.Spec.Resources.Requests.Storage().Cmp(*c.Status.Capacity.Storage()) > 0)
}

func (r resizer) reconcile(ctx context.Context, key string) error {
	c, ok := r.Claims.Get(key)
	if !ok || !resizing(c) {
		return nil
	}
	pv, ok := r.PersistentVolumes.Get(c.Spec.VolumeName)
	if !ok || class.Handle(pv) == "" || claim.CheckClaimRef(pv, c) != nil {
		return nil
	}
	v, ok := r.ActiveVolume(class.Handle(pv))
	switch {
	case len(r.VolumesOf(class.Handle(pv))) > 1:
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
		if err := r.setCapacity(ctx, pv, now.size); err != nil {
			return err
		}
	}
	if err := r.report(ctx, c, now); err != nil || now.stage != growing {
		return err
	}
	return r.Await(c, reasonDelayed, cluster.Asked(v))
}

// progressOf reads the node's answer to a Volume's size.
func progressOf(v *v1alpha1.Volume) progress {
	condition := meta.FindStatusCondition(v.Status.Conditions, v1alpha1.ConditionGrown)
	failing := condition != nil && condition.Status == metav1.ConditionFalse
	switch {
	case v.Status.ObservedGeneration != v.Generation, failing && condition.ObservedGeneration != v.Generation:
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
		now.stage, now.message = infeasible, now.message+"; lower the request, free some space, or move the volume"
	}
	return now
}

func (r resizer) setCapacity(ctx context.Context, pv *corev1.PersistentVolume, size resource.Quantity) error {
	if pv.Spec.Capacity.Storage().Cmp(size) >= 0 {
		return nil
	}
	pv = pv.DeepCopy()
	pv.Spec.Capacity[corev1.ResourceStorage] = size
	written, err := r.Client.Kube.CoreV1().PersistentVolumes().Update(ctx, pv, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("raise the capacity of PersistentVolume %s: %w", pv.Name, err)
	}
	r.PersistentVolumes.Settle(ctx, written)
	return nil
}

// report shows progress in the claim's status, and its turning points in events.
func (r resizer) report(ctx context.Context, c *corev1.PersistentVolumeClaim, now progress) error {
	updated := c.DeepCopy()
	now.show(updated)
	if equality.Semantic.DeepEqual(c.Status, updated.Status) {
		return nil
	}
	written, err := r.Client.Kube.CoreV1().PersistentVolumeClaims(c.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("update the status of claim %s: %w", watch.Key(c), err)
	}
	r.Claims.Settle(ctx, written)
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
