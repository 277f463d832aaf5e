package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// An action is one write, or a few that can be repeated together.
type action string

const (
	none                   action = ""
	setRate                action = "change the rate"
	savePersistentVolume   action = "save the PersistentVolume"
	removePersistentVolume action = "remove the PersistentVolume"
	createPersistentVolume action = "create the PersistentVolume"
	forgetPersistentVolume action = "drop the saved PersistentVolume"
	nudgeClaim             action = "nudge the claim"
	sealSource             action = "seal the source"
	startFinalPass         action = "start the final pass"
	retireSource           action = "retire the source"
	activateTarget         action = "activate the target"
	eraseSource            action = "order the source erased"
	releaseTarget          action = "release the target"
	returnSource           action = "unseal the source"
	abandonTarget          action = "order the target abandoned"
	releaseSource          action = "release the source"
)

type step struct {
	action action
	leg    *leg
	// binding is set for the actions on a PersistentVolume.
	binding binding
}

// A decision is what to report, and what to do next.
type decision struct {
	phase           v1alpha1.MovePhase
	reason, message string
	evict           []*corev1.Pod
	steps           []step
}

func (d *decision) do(a action, l *leg) { d.steps = append(d.steps, step{action: a, leg: l}) }

// rebind takes the next step towards a binding, and reports whether there was one.
func (d *decision) rebind(l *leg, b binding) bool {
	next := b.next(l)
	if next != none {
		d.steps = append(d.steps, step{next, l, b})
	}
	return next != none
}

func (d *decision) heldUp(reason, format string, args ...any) {
	d.reason, d.message = reason, fmt.Sprintf(format, args...)
}

// relay passes on what holds up a copy.
func (d *decision) relay(l *leg, v *v1alpha1.Volume) {
	switch {
	case l.downNode != "":
		d.heldUp(v1alpha1.ReasonNodeDown, "node %s is not ready; the move goes on when it is back", l.downNode)
	case v.Status.Reason != "" && answered(v):
		d.heldUp(v.Status.Reason, "node %s keeps trying for claim %s: %s", v.Spec.Node, l.name, v.Status.Message)
	}
}

// decide covers a move from the moment that its Volumes are marked.
func decide(s state) decision {
	if len(s.legs) == 0 {
		return conclude(s.move)
	}
	if slices.ContainsFunc(s.legs, (*leg).switched) {
		return switchOver(s)
	}
	if reason, message := objection(s); reason != "" {
		d := decision{phase: v1alpha1.MoveReverting, reason: reason, message: message}
		for _, l := range s.legs {
			d.revert(l)
		}
		return d
	}
	switch {
	case slices.ContainsFunc(s.legs, func(l *leg) bool { return !l.copied() }):
		return copyBulk(s)
	case slices.ContainsFunc(s.legs, func(l *leg) bool { return !l.idle() }):
		return stopPods(s)
	default:
		return finish(s)
	}
}

// conclude names the end of a move that has no Volumes left, from the last report.
func conclude(m *v1alpha1.Move) decision {
	if m == nil {
		return decision{}
	}
	switch last := m.Status; {
	case last.Phase.Finished():
		return decision{phase: last.Phase, reason: last.Reason, message: last.Message}
	case last.Phase == v1alpha1.MoveErasing:
		return decision{phase: v1alpha1.MoveSucceeded, message: "the volume has moved, and its old copy is erased"}
	case last.Reason == v1alpha1.ReasonCancelled || m.Spec.Cancel && (!started(m) || last.Reason == reasonInterrupted):
		return decision{phase: v1alpha1.MoveCancelled, reason: v1alpha1.ReasonCancelled, message: "the volume stays where it was"}
	case last.Phase == v1alpha1.MoveReverting:
		return decision{phase: v1alpha1.MoveFailed, reason: last.Reason, message: last.Message}
	default:
		return decision{phase: v1alpha1.MoveFailed, reason: v1alpha1.ReasonClaimGone, message: "the volume was removed during the move"}
	}
}

func started(m *v1alpha1.Move) bool {
	return m.Status.Phase != "" && m.Status.Phase != v1alpha1.MovePending
}

// objection says why a move that can still go back must do so.
func objection(s state) (reason, message string) {
	switch {
	case s.move == nil || s.move.Spec.Cancel && s.move.Status.Phase != v1alpha1.MoveReverting:
		return v1alpha1.ReasonCancelled, "the move was cancelled"
	case s.move.Status.Phase == v1alpha1.MoveReverting || s.move.Status.Phase.Finished():
		return cmp.Or(s.move.Status.Reason, v1alpha1.ReasonFailed), s.move.Status.Message
	case !started(s.move):
		// Which claims belong to the move is known only from a start that ended.
		return reasonInterrupted, "the start was interrupted, and will be repeated"
	}
	for _, l := range s.legs {
		if reason, message := l.objection(); reason != "" {
			return reason, message + "; the move is undone"
		}
	}
	return "", ""
}

const reasonInterrupted = "Interrupted"

// hopeless holds the reasons that no further pass will cure.
var hopeless = []string{v1alpha1.ReasonNoSpace, v1alpha1.ReasonInvalid, v1alpha1.ReasonUnsupported}

func (l *leg) objection() (reason, message string) {
	switch {
	case !l.claimed() || l.source != nil && l.source.Spec.Order != nil:
		return v1alpha1.ReasonClaimGone, fmt.Sprintf("claim %s was deleted", l.name)
	case l.source == nil || l.target == nil || l.target.Spec.Source == nil || markOf(l.source).Returned:
		return v1alpha1.ReasonMissing, fmt.Sprintf("a Volume of claim %s was removed", l.name)
	case l.pv == nil && markOf(l.source).Saved == nil:
		return v1alpha1.ReasonMissing, fmt.Sprintf("the PersistentVolume of claim %s was deleted", l.name)
	case l.source.Status.Size != nil && l.source.Status.Size.Cmp(l.target.Spec.Size) > 0:
		return v1alpha1.ReasonClaimGrown, fmt.Sprintf("claim %s has grown, and must be moved anew", l.name)
	case l.target.Status.Phase == v1alpha1.Refused || slices.Contains(hopeless, l.target.Status.Reason):
		return cmp.Or(l.target.Status.Reason, v1alpha1.ReasonFailed),
			fmt.Sprintf("node %s cannot take claim %s: %s", l.target.Spec.Node, l.name, l.target.Status.Message)
	}
	return "", ""
}

const copyingMessage = "copying the bulk; pods keep running"

func copyBulk(s state) decision {
	d := decision{phase: v1alpha1.MoveCopying, message: copyingMessage}
	for _, l := range s.legs {
		if !l.copied() {
			d.awaitPass(l, s.move.Spec)
		}
	}
	return d
}

func (d *decision) awaitPass(l *leg, wish v1alpha1.MoveSpec) {
	d.relay(l, l.target)
	if l.target.Spec.Source.BytesPerSecond != wish.BytesPerSecond {
		d.do(setRate, l)
	}
}

// stopPods first bars the way for new pods, and only then turns to the running ones.
func stopPods(s state) decision {
	d := decision{phase: v1alpha1.MoveWaiting, message: "holding back new pods"}
	barred := true
	for _, l := range s.legs {
		switch {
		case d.rebind(l, heldAt(l.source)):
		case !l.source.Spec.Sealed:
			d.do(sealSource, l)
		case answered(l.source):
			continue
		}
		barred = false
	}
	for _, l := range s.legs {
		// Stopping a pod now would keep it down until that node is back.
		if l.downNode != "" {
			d.relay(l, l.target)
			return d
		}
	}
	if barred {
		d.awaitPods(s)
	}
	return d
}

func (d *decision) awaitPods(s state) {
	var pods []*corev1.Pod
	for _, l := range s.legs {
		pods = append(pods, l.pods...)
	}
	pods = distinct(pods)
	switch {
	case len(pods) == 0:
		d.message = "waiting for the old node to unmount the volume"
	case s.move.Spec.Evict:
		d.message = "evicting " + podNames(pods)
		d.evict = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	default:
		d.message = "waiting for " + podNames(pods) + " to stop: restart the workload, or move with --evict"
	}
}

func distinct(pods []*corev1.Pod) []*corev1.Pod {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(pods, func(a, b *corev1.Pod) bool { return a.Name == b.Name })
}

func podNames(pods []*corev1.Pod) string {
	const most = 3
	var names []string
	for _, pod := range pods[:min(len(pods), most)] {
		names = append(names, "pod "+pod.Name)
	}
	if len(pods) > most {
		names = append(names, fmt.Sprintf("%d more", len(pods)-most))
	}
	return strings.Join(names, " and ")
}

// finish runs the final pass, and retires the sources once all targets are exact.
func finish(s state) decision {
	d := decision{phase: v1alpha1.MoveFinishing, message: "sending the last changes"}
	var stranded []*corev1.Pod
	for _, l := range s.legs {
		stranded = append(stranded, l.stranded()...)
		if !l.final() {
			d.do(startFinalPass, l)
		} else if !d.rebind(l, heldAt(l.source)) && !l.exact() {
			d.awaitPass(l, s.move.Spec)
		}
	}
	// A stranded pod has nothing mounted and cannot start, so evicting it disturbs
	// nothing. But only its owner would bring it back.
	stranded = distinct(stranded)
	for _, pod := range stranded {
		if s.move.Spec.Evict || metav1.GetControllerOf(pod) != nil {
			d.evict = append(d.evict, pod)
		}
	}
	if len(d.steps) > 0 || slices.ContainsFunc(s.legs, func(l *leg) bool { return !l.retirable() }) {
		return d
	}
	if len(stranded) > 0 {
		d.heldUp(v1alpha1.ReasonInUse, "%s is bound to the old node and cannot start there: delete it, or cancel the move", podNames(stranded))
		return d
	}
	if down := slices.IndexFunc(s.legs, func(l *leg) bool { return l.downNode != "" }); down >= 0 {
		d.relay(s.legs[down], s.legs[down].target)
		return d
	}
	d.retire(s.legs)
	return d
}

func (d *decision) retire(legs []*leg) {
	for _, l := range legs {
		if l.retirable() {
			d.do(retireSource, l)
		}
	}
}

// revert gives the source back. Its first step also bars retiring it, so the
// target is never abandoned while it might still be needed.
func (d *decision) revert(l *leg) {
	switch {
	case l.source != nil && !markOf(l.source).Returned:
		d.do(returnSource, l)
	case l.source == nil && l.target.Spec.Source != nil && l.claimed() &&
		d.rebind(l, binding{node: l.target.Spec.Source.Node, keeper: l.target}):
	case l.target != nil:
		d.do(abandonTarget, l)
	case l.source.Spec.Order != nil:
		d.do(releaseSource, l)
	case d.rebind(l, openAt(l.source)):
	case l.pv == nil || l.bound():
		d.do(releaseSource, l)
	}
}
