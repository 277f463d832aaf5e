package move

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

// An action is one write, or a few that can be repeated together.
type action string

const (
	none                   action = ""
	setRate                action = "change the rate"
	savePersistentVolume          = action(rebind.Save)
	removePersistentVolume        = action(rebind.Remove)
	createPersistentVolume        = action(rebind.Create)
	forgetPersistentVolume        = action(rebind.Drop)
	nudgeClaim                    = action(rebind.Nudge)
	sealSource             action = "seal the source"
	startFinalPass         action = "start the final pass"
	retireSource           action = "retire the source"
	activateTarget         action = "activate the target"
	eraseSource            action = "order the source erased"
	spareSource            action = "leave the source to become the standby"
	releaseTarget          action = "release the target"
	returnSource           action = "unseal the source"
	abandonTarget          action = "order the target abandoned"
	leaveTarget            action = "leave the target's copy without a Volume"
	releaseSource          action = "release the source"
)

type step struct {
	action action
	part   *part
	// binding is set for the actions on a PersistentVolume.
	binding binding
}

// A decision is the status to write, and what to do next.
type decision struct {
	phase           v1alpha1.MovePhase
	reason, message string
	// note is told as an event, where the status has to keep the reason for going back.
	note  string
	evict []*corev1.Pod
	steps []step
	// keep asks for a rollback's snapshot of the present data.
	keep bool
	// soon asks for the next pass at once, though there is no step.
	soon bool
}

func (d *decision) do(a action, p *part) { d.steps = append(d.steps, step{action: a, part: p}) }

// rebind takes the next step towards a binding, and reports whether there was one.
func (d *decision) rebind(p *part, b binding) bool {
	next := b.next(p)
	if next != none {
		d.steps = append(d.steps, step{next, p, b})
	}
	return next != none
}

func (d *decision) heldUp(reason, format string, args ...any) {
	d.reason, d.message = reason, fmt.Sprintf(format, args...)
}

// relay passes on what holds up a copy.
func (d *decision) relay(p *part, v *v1alpha1.Volume) {
	switch {
	case p.downNode != "":
		d.heldUp(v1alpha1.ReasonNodeDown, "node %s is not ready; the move goes on when it is back", p.downNode)
	case v.Status.Reason != "" && lineage.Answered(v):
		d.heldUp(v.Status.Reason, "node %s keeps trying for claim %s: %s", v.Spec.Node, p.name, v.Status.Message)
	}
}

// decide covers a move from the moment that its Volumes are marked.
func decide(s state) decision {
	if len(s.parts) == 0 {
		return conclude(s.move)
	}
	if at := slices.IndexFunc(s.parts, func(p *part) bool { return p.source != nil && p.copies.NeedsRecovery() }); at >= 0 {
		return awaitRecovery(s, s.parts[at])
	}
	d := decidePhase(s)
	for _, p := range s.parts {
		d.endReplacing(p)
	}
	return d
}

// endReplacing leaves no claim Lost while the move waits for something else, such as a dead node.
func (d *decision) endReplacing(p *part) {
	at := slices.IndexFunc(p.volumes(), lineage.Saves)
	if at < 0 || p.source == nil && !p.switched() || p.target == nil || slices.ContainsFunc(d.steps, func(s step) bool { return s.part == p }) {
		return
	}
	b := openAt(p.target)
	if !p.switched() {
		// No new pod may write to the source while its target could still be taken for exact.
		b = heldAt(p.source)
	}
	b.savedOn = p.volumes()[at]
	d.rebind(p, b)
}

func decidePhase(s state) decision {
	if slices.ContainsFunc(s.parts, (*part).switched) {
		return switchOver(s)
	}
	if reason, message := objection(s); reason != "" {
		d := decision{phase: v1alpha1.MoveReverting, reason: reason, message: message}
		for _, p := range s.parts {
			d.revert(p)
		}
		return d
	}
	switch {
	case slices.ContainsFunc(s.parts, func(p *part) bool { return !p.copied() }):
		return copyBulk(s)
	case slices.ContainsFunc(s.parts, func(p *part) bool { return !p.idle() }):
		return stopPods(s)
	default:
		return finish(s)
	}
}

// awaitRecovery does nothing, since every step would rest on objects that are out of date.
func awaitRecovery(s state, p *part) decision {
	d := decision{phase: v1alpha1.MoveSwitching}
	if s.move != nil {
		d.phase = s.move.Status.Phase
	}
	d.heldUp(v1alpha1.ReasonOutdated, "the newest data of claim %s is on node %s, and not as this move has it; run `stowage recover`",
		p.name, p.copies.Live.Node)
	return d
}

// conclude names the end of a move that has no Volumes left, from its last status.
func conclude(m *v1alpha1.Move) decision {
	if m == nil {
		return decision{}
	}
	switch last := m.Status; {
	case last.Phase.Finished():
		return decision{phase: last.Phase, reason: last.Reason, message: last.Message}
	case last.Reason == v1alpha1.ReasonSplit:
		return decision{phase: v1alpha1.MoveFailed, reason: last.Reason, message: last.Message}
	case last.Reason == v1alpha1.ReasonOutdated && last.Phase != v1alpha1.MoveReverting:
		return decision{phase: v1alpha1.MoveFailed, reason: last.Reason, message: "its objects were out of date, and have been replaced"}
	case last.Phase == v1alpha1.MoveErasing:
		return decision{phase: v1alpha1.MoveSucceeded, message: wordingOf(m).succeeded}
	case last.Reason == v1alpha1.ReasonCancelled || m.Spec.Cancel && (!started(m) || last.Reason == reasonInterrupted):
		return decision{phase: v1alpha1.MoveCancelled, reason: v1alpha1.ReasonCancelled, message: wordingOf(m).cancelled}
	case last.Phase == v1alpha1.MoveReverting:
		return decision{phase: v1alpha1.MoveFailed, reason: last.Reason, message: last.Message}
	default:
		return decision{phase: v1alpha1.MoveFailed, reason: v1alpha1.ReasonClaimGone, message: "the volume was removed during the move"}
	}
}

func started(m *v1alpha1.Move) bool {
	return m.Status.Phase != "" && m.Status.Phase != v1alpha1.MovePending
}

func copyBulk(s state) decision {
	d := decision{phase: v1alpha1.MoveCopying, message: wordingOf(s.move).copying}
	for _, p := range s.parts {
		if !p.copied() {
			d.awaitPass(p, s.move.Spec)
		}
	}
	return d
}

func (d *decision) awaitPass(p *part, wish v1alpha1.MoveSpec) {
	if pass := p.target.Status.Progress; pass != nil && pass.QueuedOn != "" && d.reason == "" {
		d.heldUp(v1alpha1.ReasonQueued, "claim %s waits for its turn: node %s is busy with other transfers", p.name, pass.QueuedOn)
	}
	d.relay(p, p.target)
	if p.target.Spec.Source.BytesPerSecond != wish.BytesPerSecond {
		d.do(setRate, p)
	}
}

// stopPods first bars the way for new pods, and only then turns to the running ones.
func stopPods(s state) decision {
	d := decision{phase: v1alpha1.MoveWaiting, message: "holding back new pods"}
	if !slices.ContainsFunc(s.parts, (*part).held) && d.obstructed(s) {
		d.phase = v1alpha1.MoveCopying
		return d
	}
	barred := true
	for _, p := range s.parts {
		switch {
		case d.rebind(p, heldAt(p.source)):
		case !p.source.Spec.Sealed:
			d.do(sealSource, p)
		case lineage.Answered(p.source):
			continue
		}
		barred = false
	}
	for _, p := range s.parts {
		// Stopping a pod now would keep it down until that node is back.
		if p.downNode != "" {
			d.relay(p, p.target)
			return d
		}
	}
	if barred {
		d.awaitPods(s)
	}
	return d
}

// obstructed reports whether the pods are not known to be able to follow, which
// much may have changed since the move began.
func (d *decision) obstructed(s state) bool {
	switch {
	case errors.Is(s.obstacle, errSurveying):
		d.reason, d.message, d.soon = s.move.Status.Reason, s.move.Status.Message, true
	case s.obstacle != nil:
		d.heldUp(v1alpha1.ReasonNoTarget, "no pod is stopped while %v; mend that, or cancel the move", s.obstacle)
	}
	return s.obstacle != nil
}

func (d *decision) awaitPods(s state) {
	var pods []*corev1.Pod
	for _, p := range s.parts {
		pods = append(pods, p.pods...)
	}
	pods = distinct(pods)
	switch {
	case len(pods) == 0:
		d.message = "waiting for the old node to unmount the volume"
	case s.move.Spec.Evict && d.obstructed(s):
	case s.move.Spec.Evict:
		d.message = "evicting " + podNames(pods)
		d.evict = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	default:
		d.message = "waiting for " + podNames(pods) + " to stop: restart the workload, or " + wordingOf(s.move).evict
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
	d := decision{phase: v1alpha1.MoveFinishing, message: wordingOf(s.move).finishing}
	var stranded []*corev1.Pod
	for _, p := range s.parts {
		stranded = append(stranded, p.stranded()...)
		if !p.final() {
			d.do(startFinalPass, p)
		} else if !d.rebind(p, heldAt(p.source)) && !p.exact() {
			d.awaitPass(p, s.move.Spec)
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
	if len(d.steps) > 0 || slices.ContainsFunc(s.parts, func(p *part) bool { return !p.retirable() }) {
		return d
	}
	if len(stranded) > 0 {
		d.heldUp(v1alpha1.ReasonInUse, "%s is bound to the old node and cannot start there: delete it, or cancel the move", podNames(stranded))
		return d
	}
	if down := slices.IndexFunc(s.parts, func(p *part) bool { return p.downNode != "" }); down >= 0 {
		d.relay(s.parts[down], s.parts[down].target)
		return d
	}
	if !s.rollsBack() || d.presentKept(s) {
		d.retire(s.parts)
	}
	return d
}

func (d *decision) retire(parts []*part) {
	for _, p := range parts {
		if p.retirable() {
			d.do(retireSource, p)
		}
	}
}
