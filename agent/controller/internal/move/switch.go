package move

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
)

// switchOver covers a move from the moment that its first source is retired.
func switchOver(s state) decision {
	d := decision{phase: v1alpha1.MoveSwitching, message: "switching to the new copy"}
	// Claims that share a pod must all follow the first, before it gets ahead.
	if d.retire(s.parts); len(d.steps) > 0 {
		return d
	}
	if at := slices.IndexFunc(s.parts, (*part).behind); at >= 0 {
		d.relay(s.parts[at], s.parts[at].target)
		return d
	}
	if !slices.ContainsFunc(s.parts, func(p *part) bool { return !p.arrived() }) {
		d.phase, d.message = v1alpha1.MoveErasing, "the claim is bound to the new copy; erasing the old one"
	}
	var stranded []*corev1.Pod
	for _, p := range s.parts {
		if p.switched() {
			d.advance(p)
			stranded = append(stranded, p.stranded()...)
		} else {
			d.revert(p)
		}
	}
	d.evict = slices.DeleteFunc(distinct(stranded), func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil })
	d.noteSplit(s)
	return d
}

// behind reports whether a claim has yet to switch, and still can.
func (p *part) behind() bool {
	reason, _ := p.objection()
	return !p.switched() && reason == ""
}

// noteSplit makes a move fail that has had to leave a claim where it was.
func (d *decision) noteSplit(s state) {
	if s.move != nil && s.move.Status.Reason == v1alpha1.ReasonSplit {
		d.reason, d.message = s.move.Status.Reason, s.move.Status.Message
		return
	}
	for _, p := range s.parts {
		if !p.switched() && p.claimed() {
			_, why := p.objection()
			d.heldUp(v1alpha1.ReasonSplit, "%s, so it stays while the others have moved; move it again to join them", why)
		}
	}
}

// erasing reports whether the old copy has its order, or is gone.
func (p *part) erasing() bool { return p.source == nil || p.source.Spec.Order != nil }

// serving reports whether the target's node has made it active, and has it whole.
func (p *part) serving() bool {
	v := p.target
	return p.handover() == lineage.HandedOver && lineage.Answered(v) && v.Status.Phase == v1alpha1.Ready && v.Status.Reason == ""
}

// arrived reports whether the old copy is needed no more.
func (p *part) arrived() bool {
	if p.target == nil {
		return p.erasing()
	}
	return p.serving() && openAt(p.target).next(p) == none && p.bound()
}

func (d *decision) advance(p *part) {
	switch {
	case p.arrived() && !p.erasing() && p.copies.MayErase(p.copies.Find(p.source), lineage.Wanted) != nil:
		d.relay(p, p.target)
	case p.arrived() && !p.erasing() && p.target.Spec.Reuses != nil:
		d.do(spareSource, p)
	case p.arrived() && !p.erasing():
		d.do(eraseSource, p)
	case p.arrived() && p.target != nil:
		d.do(releaseTarget, p)
	case p.arrived():
		d.relay(p, p.source)
	case p.target == nil && !p.claimed():
		// Its new copy was forgotten. Whether the retired one is salvaged or discarded is for a person to say.
		d.do(releaseSource, p)
	case p.target == nil:
		d.heldUp(v1alpha1.ReasonMissing, "the new Volume of claim %s was removed; the retired copy on node %s is kept, see `stowage status`",
			p.name, p.source.Spec.Node)
	case p.handover() == lineage.Retiring:
		d.relay(p, p.source)
	case p.handover() < lineage.Activating:
		d.do(activateTarget, p)
	case !p.serving():
		d.relay(p, p.target)
	case d.rebind(p, openAt(p.target)):
	case p.pv == nil:
		d.heldUp(v1alpha1.ReasonMissing, "the PersistentVolume of claim %s was deleted; both copies are kept, see `stowage recover`", p.name)
	}
}
