package importing

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/cli/internal/toolpod"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
)

// podCopier has the kubelet mount both volumes in a pod, once for each pass. The new
// volume belongs to a temporary claim until it is whole, and goes if that is deleted. No
// pod can start on the fenced claim, so for the last pass the original gets another.
type podCopier struct{ *importer }

func (p podCopier) isFinished(v *v1alpha1.Volume, pv *corev1.PersistentVolume) bool {
	if pv != nil {
		// A copy that has been moved has lost its annotation, whole or not.
		return p.isHandedOver(pv)
	}
	return v.Annotations[filling] == ""
}

func (p podCopier) isHandedOver(pv *corev1.PersistentVolume) bool {
	return pv != nil && (pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.Name != p.temporary(target))
}

// copyPersistentVolume returns that of the copy as it is now, or nil.
func (p podCopier) copyPersistentVolume(ctx context.Context) (*corev1.PersistentVolume, error) {
	return client.Lookup(ctx, p.persistentVolumes().Get, p.handle())
}

func (p podCopier) checkAdmission(ctx context.Context) error {
	// The successor has a class, which a quota may count, and cannot be tried under its own name.
	successor := p.successor.DeepCopy()
	successor.Name = p.temporary(target)
	for _, claim := range []*corev1.PersistentVolumeClaim{p.sourceClaim(), p.targetClaim(), successor} {
		if _, err := p.createClaim(ctx, claim, metav1.DryRunAll); unlessExists(err) != nil {
			return err
		}
	}
	return unlessExists(toolpod.Check(ctx, p.client, p.pod(p.successor.Name, false)))
}

func (p podCopier) copyBulk(ctx context.Context) error {
	if pv, err := p.copyPersistentVolume(ctx); err != nil || p.isHandedOver(pv) {
		return err
	}
	if err := p.removePod(ctx); err != nil {
		return err
	}
	err := p.prepare(ctx)
	if err == nil && p.old != nil && p.old.DeletionTimestamp == nil {
		err = p.pass(ctx, p.old.Name, false)
	}
	// Any other failure leaves the copy for the next run to go on with.
	if _, useless := errors.AsType[hopeless](err); !p.saved && (useless || apierrors.IsForbidden(err) && !p.arrival.Begun) {
		return errors.Join(err, p.dropCopy(ctx), p.deleteClaim(ctx, source))
	}
	return err
}

// prepare makes all that a quota could refuse, before the old claim is touched.
func (p podCopier) prepare(ctx context.Context) error {
	if _, err := p.ensureClaim(ctx, p.sourceClaim()); err != nil {
		return err
	}
	if err := p.dropUselessCopy(ctx); err != nil {
		return err
	}
	claim, err := p.ensureClaim(ctx, p.targetClaim())
	if err != nil {
		return err
	}
	p.volume.Annotations = map[string]string{filling: p.successor.Name}
	p.volume.Spec.Role, p.volume.Spec.Claim = v1alpha1.Active, v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	if _, err := p.client.Volumes().Create(ctx, p.volume, metav1.CreateOptions{}); unlessExists(err) != nil {
		return err
	}
	if err := p.awaitVolume(ctx, func(s v1alpha1.VolumeStatus) bool { return s.Phase == v1alpha1.Ready }); err != nil {
		return err
	}
	pv := class.PersistentVolume(p.volume, corev1.PersistentVolumeReclaimDelete)
	if _, err := p.persistentVolumes().Create(ctx, pv, metav1.CreateOptions{}); unlessExists(err) != nil {
		return err
	}
	return p.awaitBound(ctx, claim)
}

func (p podCopier) dropUselessCopy(ctx context.Context) error {
	v, err := p.client.Volumes().Get(ctx, p.handle(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return p.dropCopy(ctx)
	} else if err != nil {
		return err
	}
	claim, err := p.claims().Get(ctx, p.temporary(target), metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil || err == nil && p.isUseful(v) && claim.UID == v.Spec.Claim.UID && claim.DeletionTimestamp == nil {
		return err
	}
	return p.dropCopy(ctx)
}

// dropCopy leaves the erasing to the controller, which spares a copy that another run has handed over.
func (p podCopier) dropCopy(ctx context.Context) error {
	if err := p.deleteClaim(ctx, target); err != nil {
		return err
	}
	pv, err := p.copyPersistentVolume(ctx)
	if err != nil {
		return err
	}
	if pv != nil {
		err := plan.AwaitGone(ctx, p.persistentVolumes(), pv.Name, pv.UID, func(*corev1.PersistentVolume) string {
			return "the controller to erase the unfinished copy " + pv.Name
		})
		if err != nil {
			return err
		}
	}
	v, err := p.client.Volumes().Get(ctx, p.handle(), metav1.GetOptions{})
	if err == nil && v.Annotations[filling] != "" {
		err = plan.Erase(ctx, p.client, v)
	}
	return client.IgnoreNotFound(err)
}

func (p podCopier) copyRest(ctx context.Context) error {
	pv, err := p.copyPersistentVolume(ctx)
	switch {
	case err != nil:
		return err
	case pv == nil:
		return errors.New("something has deleted the unfinished copy; run this again")
	case !p.isHandedOver(pv):
		if err := p.borrowOriginal(ctx); err != nil {
			return err
		}
		if err := p.pass(ctx, p.temporary(source), true); err != nil {
			return err
		}
		if err := p.handOver(ctx, pv); err != nil {
			return err
		}
	}
	return p.deleteClaim(ctx, target)
}

// borrowOriginal binds the original to its temporary claim. The fenced one is then Lost.
func (p podCopier) borrowOriginal(ctx context.Context) error {
	claim, err := p.ensureClaim(ctx, p.sourceClaim())
	if err != nil {
		return err
	}
	err = plan.Edit(ctx, p.persistentVolumes(), p.original, func(pv *corev1.PersistentVolume) error {
		ref := pv.Spec.ClaimRef
		if !Interrupted(pv) || ref == nil || ref.Namespace != claim.Namespace || ref.Name != claim.Name && ref.Name != p.successor.Name {
			return fmt.Errorf("something else has changed PersistentVolume %s; run this again", pv.Name)
		}
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		ref.Name, ref.UID, ref.ResourceVersion = claim.Name, claim.UID, ""
		return nil
	})
	if err != nil {
		return err
	}
	return p.awaitBound(ctx, claim)
}

// handOver is the one write after which the copy counts as whole.
func (p podCopier) handOver(ctx context.Context, pv *corev1.PersistentVolume) error {
	return plan.Edit(ctx, p.persistentVolumes(), pv, func(pv *corev1.PersistentVolume) error {
		if p.isHandedOver(pv) {
			return nil
		} else if pv.Status.Phase != corev1.VolumeBound || pv.DeletionTimestamp != nil {
			return errors.New("something has deleted the temporary claim, and the copy with it; run this again")
		}
		ref := pv.Spec.ClaimRef
		ref.Name, ref.UID, ref.ResourceVersion = p.successor.Name, "", ""
		pv.Spec.PersistentVolumeReclaimPolicy = p.policy
		return nil
	})
}

func (p podCopier) tidy(ctx context.Context) error {
	v, err := p.client.Volumes().Get(ctx, p.handle(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := p.deleteClaim(ctx, source); err != nil {
		return err
	}
	return plan.Edit(ctx, p.client.Volumes(), v, func(v *v1alpha1.Volume) error { delete(v.Annotations, filling); return nil })
}
