package move

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// edited returns a Volume as a step leaves it, or nil if the step writes something else.
func (s step) edited(wish v1alpha1.MoveSpec) *v1alpha1.Volume {
	source, target, keeper := s.leg.source.DeepCopy(), s.leg.target.DeepCopy(), s.binding.keeper.DeepCopy()
	switch s.action {
	case setRate:
		target.Spec.Source.BytesPerSecond = wish.BytesPerSecond
		return target
	case savePersistentVolume:
		saved := s.leg.pv.DeepCopy()
		saved.ManagedFields, saved.Status = nil, corev1.PersistentVolumeStatus{}
		amend(keeper, func(m *mark) { m.Saved = saved })
		return keeper
	case forgetPersistentVolume:
		amend(keeper, func(m *mark) { m.Saved = nil })
		return keeper
	case sealSource:
		source.Spec.Sealed = true
		return source
	case startFinalPass:
		target.Spec.Source.Final, target.Spec.Source.BytesPerSecond = true, wish.BytesPerSecond
		return target
	case retireSource:
		source.Spec.Role = v1alpha1.Retired
		return source
	case activateTarget:
		target.Spec.Role, target.Spec.Source = v1alpha1.Active, nil
		v1alpha1.Establish(target)
		return target
	case eraseSource:
		source.Spec.Order = source.Spec.OrderTo(v1alpha1.Erase)
		return source
	case abandonTarget:
		target.Spec.Order = target.Spec.OrderTo(v1alpha1.Abandon)
		return target
	case returnSource:
		source.Spec.Sealed = false
		amend(source, func(m *mark) { m.Returned = true })
		return source
	case releaseSource:
		unmark(source)
		return source
	case releaseTarget:
		unmark(target)
		return target
	default:
		return nil
	}
}

// take carries out a step. Each write is guarded by what was decided on.
func (c *controller) take(ctx context.Context, s step, wish v1alpha1.MoveSpec) error {
	core := c.Client.Kube.CoreV1()
	var err error
	switch s.action {
	case removePersistentVolume:
		err = c.remove(ctx, s.leg.pv)
	case createPersistentVolume:
		_, err = core.PersistentVolumes().Create(ctx, s.binding.remake(markOf(s.binding.keeper).Saved), metav1.CreateOptions{})
	case nudgeClaim:
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, reboundAnnotation, s.leg.pv.UID)
		_, err = core.PersistentVolumeClaims(s.leg.claim.Namespace).Patch(ctx, s.leg.name, types.MergePatchType, patch, metav1.PatchOptions{})
	default:
		edited, read := s.edited(wish), s.leg.source
		if read == nil || read.Name != edited.Name {
			read = s.leg.target
		}
		_, err = c.Client.ChangeVolume(ctx, read, edited)
	}
	if err != nil {
		return fmt.Errorf("claim %s: could not %s: %w", s.leg.name, s.action, err)
	}
	return nil
}

// remove deletes a PersistentVolume that is in use, and leaves its data alone.
func (c *controller) remove(ctx context.Context, pv *corev1.PersistentVolume) error {
	pvs := c.Client.Kube.CoreV1().PersistentVolumes()
	if !metav1.HasAnnotation(pv.ObjectMeta, replacingAnnotation) {
		pv = pv.DeepCopy()
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, replacingAnnotation, "true")
		if _, err := pvs.Update(ctx, pv, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	err := pvs.Delete(ctx, pv.Name, *metav1.NewPreconditionDeleteOptions(string(pv.UID)))
	if err == nil {
		// Only now: Kubernetes puts its finalizer back on one that is not being deleted.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, pv.UID)
		_, err = pvs.Patch(ctx, pv.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// evict asks once, and leaves it to the next pass to ask again.
func (c *controller) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	err := c.Client.Kube.CoreV1().RESTClient().Verb(http.MethodPost).MaxRetries(0).
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
	// A conflict means that the name belongs to the pod's successor by now.
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
