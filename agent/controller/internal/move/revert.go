package move

import (
	"cmp"
	"fmt"
	"slices"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

// objection says why a move that can still go back must do so.
func objection(s state) (reason, message string) {
	switch {
	case s.move != nil && s.move.Status.Reason == v1alpha1.ReasonSplit:
		return s.move.Status.Reason, s.move.Status.Message
	case s.move == nil || s.move.Spec.Cancel && s.move.Status.Phase != v1alpha1.MoveReverting:
		return v1alpha1.ReasonCancelled, "the move was cancelled"
	case s.move.Status.Phase == v1alpha1.MoveReverting || s.move.Status.Phase.Finished():
		return cmp.Or(s.move.Status.Reason, v1alpha1.ReasonFailed), s.move.Status.Message
	case !started(s.move):
		// Which claims belong to the move is known only from a start that ended.
		return reasonInterrupted, "the start was interrupted, and will be repeated"
	}
	if answer := s.kept.answer; answer.Reason != "" {
		return answer.Reason, "the present data cannot be kept: " + answer.Message + "; the rollback is undone"
	}
	for _, p := range s.parts {
		if reason, message := p.objection(); reason != "" {
			return reason, message + "; the move is undone"
		}
		if p.sourceOff && p.hasStandby {
			return v1alpha1.ReasonNodeDown, fmt.Sprintf("node %s is out of service; the move is undone, so that claim %s can fail over", p.source.Spec.Node, p.name)
		}
	}
	return "", ""
}

const reasonInterrupted = "Interrupted"

// hopeless holds the reasons that no further pass will cure.
var hopeless = []string{v1alpha1.ReasonNoSpace, v1alpha1.ReasonInvalid, v1alpha1.ReasonUnsupported, v1alpha1.ReasonMissing, v1alpha1.ReasonOutdated}

func (p *part) objection() (reason, message string) {
	switch {
	case !p.claimed() || p.source != nil && p.source.Spec.Order != nil:
		return v1alpha1.ReasonClaimGone, fmt.Sprintf("claim %s was deleted", p.name)
	case p.source == nil || p.target == nil || p.target.Spec.Source == nil || lineage.MarkOf(p.source).Returned:
		return v1alpha1.ReasonMissing, fmt.Sprintf("a Volume of claim %s was removed", p.name)
	case p.pv == nil && lineage.MarkOf(p.source).Saved == nil:
		return v1alpha1.ReasonMissing, fmt.Sprintf("the PersistentVolume of claim %s was deleted", p.name)
	case p.source.Status.Reason == v1alpha1.ReasonOutdated:
		return v1alpha1.ReasonOutdated, p.source.Status.Message
	case p.source.Status.Size != nil && p.source.Status.Size.Cmp(p.target.Spec.Size) > 0:
		return v1alpha1.ReasonClaimGrown, fmt.Sprintf("claim %s has grown, and must be moved anew", p.name)
	case p.target.Status.Phase == v1alpha1.Refused || slices.Contains(hopeless, p.target.Status.Reason):
		return cmp.Or(p.target.Status.Reason, v1alpha1.ReasonFailed),
			fmt.Sprintf("node %s cannot take claim %s: %s", p.target.Spec.Node, p.name, p.target.Status.Message)
	}
	return "", ""
}

// revert gives the source back. Its first step also bars retiring it, so the
// target is never abandoned while it might still be needed.
func (d *decision) revert(p *part) {
	switch {
	case p.source != nil && !lineage.MarkOf(p.source).Returned:
		d.do(returnSource, p)
	case p.source == nil && p.target.Spec.Source != nil && p.claimed() && d.rebind(p, backAtSource(p.target)):
	case p.target != nil:
		d.dropTarget(p)
	case p.source.Spec.Order != nil:
		d.do(releaseSource, p)
	case d.rebind(p, openAt(p.source)):
	case p.pv == nil || p.bound():
		d.do(releaseSource, p)
	}
}

// dropTarget keeps what has been copied for as long as it may be all that is left.
func (d *decision) dropTarget(p *part) {
	demand := lineage.Wanted
	if p.pv != nil && rebind.Reclaiming(p.pv) || p.source != nil && p.source.Spec.Order != nil {
		demand = lineage.Unwanted
	}
	empty := slices.Contains([]v1alpha1.Phase{"", v1alpha1.Pending, v1alpha1.Refused}, p.target.Status.Phase)
	switch {
	case empty || p.copies.MayErase(p.copies.Find(p.target), demand) == nil:
		d.do(abandonTarget, p)
	case p.source != nil && p.hasStandby && !p.copies.Find(p.source).Reachable:
		// Its Volume would bar a failover. An order could erase the standby, if it has just become this copy.
		d.do(leaveTarget, p)
		d.note = fmt.Sprintf("the source of claim %s is out of reach, so whatever was copied to node %s is kept; see `stowage status`", p.name, p.target.Spec.Node)
	case p.source != nil && !p.copies.Find(p.source).Reachable:
		d.note = fmt.Sprintf("the copy of claim %s on node %s is kept until its source on node %s is back, or is forgotten",
			p.name, p.target.Spec.Node, p.source.Spec.Node)
	case p.source != nil && !lineage.Answered(p.source):
	default:
		d.do(leaveTarget, p)
		d.note = fmt.Sprintf("the source of claim %s is lost, so the unfinished copy on node %s is kept; see `stowage status`", p.name, p.target.Spec.Node)
	}
}
