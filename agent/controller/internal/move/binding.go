package move

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/class"
)

const (
	// replacingAnnotation is on a PersistentVolume whose original has been saved.
	replacingAnnotation = v1alpha1.Driver + "/replacing"
	// reboundAnnotation is written to a claim only to get it looked at.
	reboundAnnotation = v1alpha1.Driver + "/rebound"
)

// A binding is what a claim's PersistentVolume should say. Its node affinity is
// immutable, so it is deleted and made again under the same name.
type binding struct {
	node string
	// keeper holds the saved PersistentVolume meanwhile.
	keeper *v1alpha1.Volume
	// held matches no node, so that the scheduler binds no pod to the old one. A
	// Lost claim would do that too, but while its claim is Lost the kubelet does
	// not restart a pod's crashed containers, and a move may wait for days.
	held bool
}

func openAt(v *v1alpha1.Volume) binding { return binding{node: v.Spec.Node, keeper: v} }
func heldAt(v *v1alpha1.Volume) binding { return binding{node: v.Spec.Node, keeper: v, held: true} }

func (b binding) affinity() *corev1.VolumeNodeAffinity {
	affinity := class.NodeAffinity(b.node)
	if term := &affinity.Required.NodeSelectorTerms[0]; b.held {
		term.MatchExpressions = append(term.MatchExpressions,
			corev1.NodeSelectorRequirement{Key: v1alpha1.MoveLabel, Operator: corev1.NodeSelectorOpExists})
	}
	return affinity
}

func (b binding) suits(pv *corev1.PersistentVolume) bool {
	if metav1.HasAnnotation(pv.ObjectMeta, replacingAnnotation) {
		return false
	}
	onNode, held := affinityTo(pv, b.node)
	return onNode && held == b.held
}

// affinityTo reports whether a PersistentVolume names the node, and whether a move holds it.
func affinityTo(pv *corev1.PersistentVolume, node string) (onNode, held bool) {
	if pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
		for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
			for _, needs := range term.MatchExpressions {
				held = held || needs.Key == v1alpha1.MoveLabel
				onNode = onNode || needs.Key == v1alpha1.TopologyKey && slices.Contains(needs.Values, v1alpha1.TopologyValue(node))
			}
		}
	}
	return onNode, held
}

// remake returns the saved PersistentVolume as a new object with this binding.
func (b binding) remake(saved *corev1.PersistentVolume) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{Spec: *saved.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Name: saved.Name, Labels: saved.Labels, Annotations: maps.Clone(saved.Annotations),
		Finalizers: saved.Finalizers, OwnerReferences: saved.OwnerReferences,
	}}
	delete(pv.Annotations, replacingAnnotation)
	pv.Spec.NodeAffinity = b.affinity()
	return pv
}

// next returns the step that brings a leg nearer to the binding, or none if it
// is there or has no PersistentVolume to make it from.
func (b binding) next(l *leg) action {
	saved := markOf(b.keeper).Saved
	switch pv := l.pv; {
	case pv == nil && saved != nil:
		return createPersistentVolume
	case pv == nil:
		return none
	case !b.suits(pv) && !reclaiming(pv):
		// What is saved must be what is removed, or a user's last edit would be lost.
		begun := metav1.HasAnnotation(pv.ObjectMeta, replacingAnnotation)
		if saved != nil && saved.UID == pv.UID && (begun || saved.ResourceVersion == pv.ResourceVersion) {
			return removePersistentVolume
		}
		return savePersistentVolume
	case saved != nil:
		// Kept longer, it could bring back what a user has deleted since.
		return forgetPersistentVolume
	case l.claimed() && l.claim.Status.Phase == corev1.ClaimLost && pv.Status.Phase == corev1.VolumeBound &&
		l.claim.Annotations[reboundAnnotation] != string(pv.UID):
		// Otherwise Kubernetes would notice only at its next resync, up to 15 s on.
		return nudgeClaim
	default:
		return none
	}
}

// reclaiming reports whether the volume is about to be erased, with all its copies.
func reclaiming(pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

// bound reports whether Kubernetes has taken in the PersistentVolume, or there
// is no claim left for it to do so for.
func (l *leg) bound() bool {
	return !l.claimed() || l.pv != nil && l.pv.Status.Phase == corev1.VolumeBound && l.claim.Status.Phase == corev1.ClaimBound
}
