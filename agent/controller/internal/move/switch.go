package move

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// switchOver covers a move from the moment that its first source is retired.
func switchOver(s state) decision {
	d := decision{phase: v1alpha1.MoveSwitching, message: "switching to the new copy"}
	// Claims that share a pod must all follow the first, before it gets ahead.
	if d.retire(s.legs); len(d.steps) > 0 {
		return d
	}
	if !slices.ContainsFunc(s.legs, func(l *leg) bool { return !l.arrived() }) {
		d.phase, d.message = v1alpha1.MoveErasing, "the claim is bound to the new copy; erasing the old one"
	}
	var stranded []*corev1.Pod
	for _, l := range s.legs {
		if l.switched() {
			d.advance(l)
			stranded = append(stranded, l.stranded()...)
		} else {
			d.revert(l)
		}
	}
	d.evict = slices.DeleteFunc(distinct(stranded), func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil })
	return d
}

// erasing reports whether the old copy has its order, or is gone.
func (l *leg) erasing() bool { return l.source == nil || l.source.Spec.Order != nil }

// serving reports whether the target's node has made it active, and has it whole.
func (l *leg) serving() bool {
	v := l.target
	return v != nil && v.Spec.Role == v1alpha1.Active && answered(v) &&
		v.Status.Role == v1alpha1.Active && v.Status.Phase == v1alpha1.Ready && v.Status.Reason == ""
}

// arrived reports whether the old copy is needed no more.
func (l *leg) arrived() bool {
	if l.target == nil {
		return l.erasing()
	}
	return l.serving() && openAt(l.target).next(l) == none && l.bound()
}

func (d *decision) advance(l *leg) {
	switch {
	case l.arrived() && !l.erasing():
		d.do(eraseSource, l)
	case l.arrived() && l.target != nil:
		d.do(releaseTarget, l)
	case l.arrived():
		d.relay(l, l.source)
	case l.target == nil:
		d.heldUp(v1alpha1.ReasonMissing, "the new Volume of claim %s was removed; the retired copy on node %s is kept, see `stowage recover`",
			l.name, l.source.Spec.Node)
	case l.target.Spec.Role == v1alpha1.Incoming && l.source != nil && l.source.Status.Role != v1alpha1.Retired:
		d.relay(l, l.source)
	case l.target.Spec.Role == v1alpha1.Incoming:
		d.do(activateTarget, l)
	case !l.serving():
		d.relay(l, l.target)
	case d.rebind(l, openAt(l.target)):
	case l.pv == nil:
		d.heldUp(v1alpha1.ReasonMissing, "the PersistentVolume of claim %s was deleted; both copies are kept, see `stowage recover`", l.name)
	}
}
