package move

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/condition"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/volume/claim"
)

// state is all that a decision rests on.
type state struct {
	// move is nil once it has been deleted.
	move  *v1alpha1.Move
	parts []*part
	// obstacle says why the pods cannot run on the target's node. It is looked for
	// only when they are about to be stopped.
	obstacle error
	kept     kept
}

// A part is what a move does with one claim. Any of its objects may be missing.
type part struct {
	name           string
	source, target *v1alpha1.Volume
	copies         lineage.Lineage
	// claim is nil also if its name now belongs to another.
	claim *corev1.PersistentVolumeClaim
	pv    *corev1.PersistentVolume
	// pods are those that are bound to the source's node and use the claim.
	pods []*corev1.Pod
	// downNode names one of the two nodes, if it is not ready.
	downNode string
	// sourceOff says that the source's node is out of service, and hasStandby that a whole one is within reach.
	sourceOff, hasStandby bool
}

// partsOf pairs up a move's Volumes. A target that has been given an order is no
// longer the move's concern: a dead node must not keep a move from being cancelled.
func partsOf(volumes []v1alpha1.Volume) []*part {
	byHandle := map[string]*part{}
	var parts []*part
	for i := range volumes {
		v := &volumes[i]
		m := lineage.MarkOf(v)
		if m.Target && v.Spec.Order != nil {
			continue
		}
		if byHandle[v.Spec.Handle] == nil {
			byHandle[v.Spec.Handle] = &part{name: m.Claim.Name}
			parts = append(parts, byHandle[v.Spec.Handle])
		}
		if m.Target {
			byHandle[v.Spec.Handle].target = v
		} else {
			byHandle[v.Spec.Handle].source = v
		}
	}
	slices.SortFunc(parts, func(a, b *part) int { return cmp.Compare(a.name, b.name) })
	return parts
}

func (p *part) either() *v1alpha1.Volume { return cmp.Or(p.source, p.target) }

// uses reports whether a pod has the claim of this name, or is bound to get it.
func uses(pod *corev1.Pod, name string) bool {
	return !condition.PodEnded(pod) &&
		slices.ContainsFunc(claim.Uses(pod), func(use claim.Use) bool { return use.Claim == name })
}

// claimed reports whether the claim still wants its volume.
func (p *part) claimed() bool {
	return p.claim != nil && p.claim.DeletionTimestamp == nil && (p.pv == nil || claim.CheckClaimRef(p.pv, p.claim) == nil)
}

// copied reports whether the target has the bulk.
func (p *part) copied() bool {
	if p.fromSnapshot() {
		return p.exact()
	}
	return p.final() || p.target.Status.Phase == v1alpha1.Copied
}

// idle reports whether the source's node has sealed it and sees no mount.
func (p *part) idle() bool {
	return p.source != nil && p.source.Spec.Sealed && lineage.Answered(p.source) && p.source.Status.Sealed
}

func (p *part) final() bool {
	return p.target != nil && p.target.Spec.Source != nil && p.target.Spec.Source.Final
}

// exact reports whether the target is a verified and synced copy of the sealed source.
func (p *part) exact() bool {
	return p.final() && lineage.Answered(p.target) && p.target.Status.Phase == v1alpha1.Ready && p.target.Status.Reason == ""
}

// switched reports whether there is no way back. An exact target whose source
// has vanished counts, because it may be the only copy left, unless its data is of the past.
func (p *part) switched() bool {
	return p.handover() > lineage.NotBegun || p.source == nil && p.exact() && p.claimed() && !p.fromSnapshot()
}

func (p *part) handover() lineage.Handover { return lineage.HandoverOf(p.source, p.target) }

// held reports whether the move has begun to hold back new pods.
func (p *part) held() bool {
	return p.source.Spec.Sealed || lineage.MarkOf(p.source).Saved != nil || p.pv != nil && heldAt(p.source).Suits(p.pv)
}

// volumes returns those of the two that exist.
func (p *part) volumes() []*v1alpha1.Volume {
	return slices.DeleteFunc([]*v1alpha1.Volume{p.source, p.target}, func(v *v1alpha1.Volume) bool { return v == nil })
}

// retirable reports whether the source can be given up for the target.
func (p *part) retirable() bool {
	return !p.switched() && p.exact() && p.idle() && p.source.Spec.Order == nil && !lineage.MarkOf(p.source).Returned
}

// stranded returns the pods that would wait on the old node for ever, since a pod
// never changes its node. They were bound just before the claim held them back.
func (p *part) stranded() []*corev1.Pod {
	if p.source == nil || p.target == nil || p.source.Spec.Node == p.target.Spec.Node {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}
