package recovery

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/class"
)

const retain = corev1.PersistentVolumeReclaimRetain

// disarm makes safe each PersistentVolume of v whose claimRef has a stale UID.
// Kubernetes marks such a one Released, and policy Delete then erases it.
func (r *recoverer) disarm(v *v1alpha1.Volume) {
	for _, pv := range r.in.WithHandle(v.Spec.Handle) {
		if ref := pv.Spec.ClaimRef; ref == nil || ref.UID == "" || r.in.ClaimOf(pv) != nil {
			continue
		}
		safe := pv.DeepCopy()
		reserve(safe)
		r.Add(fmt.Sprintf("set PersistentVolume %s to Retain, and reserve it for %s by name", pv.Name, claimText(v.Spec.Claim)),
			func(ctx context.Context) error {
				return plan.Edit(ctx, r.persistentVolumes(), pv, func(pv *corev1.PersistentVolume) error { reserve(pv); return nil })
			})
		if pinnedTo(pv, v.Spec.Node) {
			r.reserved = append(r.reserved, safe)
		}
	}
}

// reserve makes a PersistentVolume Retain, and binds it by namespace and name only.
func reserve(pv *corev1.PersistentVolume) {
	pv.Spec.PersistentVolumeReclaimPolicy = retain
	pv.Finalizers = slices.DeleteFunc(pv.Finalizers, func(name string) bool { return name == class.Finalizer })
	if ref := pv.Spec.ClaimRef; ref != nil {
		ref.UID, ref.ResourceVersion = "", ""
	}
}

func (r *recoverer) recoverPersistentVolume(v *v1alpha1.Volume) {
	existing := r.in.WithHandle(v.Spec.Handle)
	if len(existing) == 0 {
		r.createPersistentVolume(v, r.nameFor(v))
	}
	for _, pv := range existing {
		switch ref := pv.Spec.ClaimRef; {
		case !pinnedTo(pv, v.Spec.Node):
			// Node affinity is immutable.
			r.removePersistentVolume(pv, "which names another node")
			r.createPersistentVolume(v, pv.Name)
		case ref != nil && ref.UID == "":
			r.reserved = append(r.reserved, pv)
		}
	}
}

// pinnedTo reports whether a PersistentVolume's affinity names the node.
func pinnedTo(pv *corev1.PersistentVolume, node string) bool {
	return pv.Spec.NodeAffinity != nil &&
		storagehelpers.CheckNodeAffinity(pv, map[string]string{v1alpha1.TopologyKey: v1alpha1.TopologyValue(node)}) == nil
}

// nameFor returns the name that the volume's claim expects: its volumeName is immutable.
func (r *recoverer) nameFor(v *v1alpha1.Volume) string {
	claim := r.in.Claim(v.Spec.Claim.Namespace, v.Spec.Claim.Name)
	if claim != nil && claim.UID == v.Spec.Claim.UID && claim.Spec.VolumeName != "" && r.in.PersistentVolume(claim.Spec.VolumeName) == nil {
		return claim.Spec.VolumeName
	}
	return v.Spec.Handle
}

func (r *recoverer) createPersistentVolume(v *v1alpha1.Volume, name string) {
	pv := class.PersistentVolume(v, retain)
	pv.Name = name
	reserve(pv)
	r.reserved = append(r.reserved, pv)
	r.Add(fmt.Sprintf("create PersistentVolume %s (Retain), reserved for %s", name, claimText(v.Spec.Claim)), func(ctx context.Context) error {
		_, err := r.client.Kube.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
		return err
	})
}

// removePersistentVolume deletes the object, even if it is bound, and erases nothing.
func (p *planner) removePersistentVolume(pv *corev1.PersistentVolume, why string) {
	p.Add(fmt.Sprintf("delete PersistentVolume %s, %s", pv.Name, why), func(ctx context.Context) error {
		pvs := p.persistentVolumes()
		err := plan.Retain(ctx, pvs, pv)
		if err == nil {
			err = plan.Delete(ctx, pvs, pv, metav1.DeleteOptions{})
		}
		if err == nil {
			err = plan.Edit(ctx, pvs, pv, func(pv *corev1.PersistentVolume) error { pv.Finalizers = nil; return nil })
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		return plan.AwaitGone(ctx, pvs, pv.Name, pv.UID, plan.Finalizers)
	})
}

func (r *recoverer) recoverClaims() {
	rivals := map[types.NamespacedName]int{}
	key := func(pv *corev1.PersistentVolume) types.NamespacedName {
		return types.NamespacedName{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}
	}
	for _, pv := range r.reserved {
		rivals[key(pv)]++
	}
	missing := 0
	for _, pv := range r.reserved {
		switch claim := r.in.Claim(key(pv).Namespace, key(pv).Name); {
		case claim != nil:
			r.rebind(claim, pv)
		case rivals[key(pv)] > 1:
			r.Notef("%s is one of %d volumes that claim %s has had. Create the claim with spec.volumeName set to the one you want.",
				pv.Name, rivals[key(pv)], key(pv))
		case r.Claims:
			r.createClaim(pv)
		default:
			missing++
		}
	}
	if missing > 0 {
		r.Notef("Claims are missing for %d of the volumes. Each binds when a claim of its old name is created; --claims creates them.", missing)
	}
}

func (r *recoverer) rebind(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) {
	switch name := claim.Namespace + "/" + claim.Name; {
	case claim.Spec.VolumeName != "" && claim.Spec.VolumeName != pv.Name:
		r.Notef("Claim %s now has volume %s. To get %s back, make the claim again with that as its spec.volumeName.", name, claim.Spec.VolumeName, pv.Name)
	// Kubernetes binds by name only a claim that does not count as bound already.
	case metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted):
		r.Add(fmt.Sprintf("have claim %s bind to %s again", name, pv.Name), func(ctx context.Context) error {
			return plan.Edit(ctx, r.client.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace), claim, func(claim *corev1.PersistentVolumeClaim) error {
				delete(claim.Annotations, storagehelpers.AnnBindCompleted)
				return nil
			})
		})
	}
}

func (r *recoverer) createClaim(pv *corev1.PersistentVolume) {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, StorageClassName: &pv.Spec.StorageClassName,
			AccessModes: pv.Spec.AccessModes, VolumeMode: pv.Spec.VolumeMode,
			Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	}
	r.Add(fmt.Sprintf("create claim %s/%s, and its namespace if that is missing", claim.Namespace, claim.Name), func(ctx context.Context) error {
		core := r.client.Kube.CoreV1()
		_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: claim.Namespace}}, metav1.CreateOptions{})
		if err == nil || apierrors.IsAlreadyExists(err) {
			_, err = core.PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{})
		}
		return err
	})
}
