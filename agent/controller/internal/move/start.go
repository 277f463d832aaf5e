package move

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/makeup"
	"stowage.dev/stowage/agent/internal/placement"
)

// A busy claim is looked at again after a tenth of the time that its Move has
// waited, within these bounds, because each look lists the whole cluster.
const (
	soonestLook = time.Second
	latestLook  = time.Minute
)

// startable reports whether a Move has yet to get any Volumes.
func (s state) startable() bool {
	m := s.move
	return len(s.parts) == 0 && m != nil && !m.Spec.Cancel && (!started(m) || m.Status.Reason == reasonInterrupted)
}

// start chooses the target, and marks the Volumes.
func (c *controller) start(ctx context.Context, name string, s state) error {
	m := s.move
	if !s.startable() {
		c.loop.Add(name)
		return nil
	}
	surveyed, err := placement.Survey(ctx, c.Client)
	if err != nil {
		return err
	}
	var plan *placement.Plan
	if !s.rollsBack() {
		plan, err = surveyed.Plan(m.Namespace, m.Spec)
	} else if plan, err = c.planRollback(ctx, surveyed, m); unanswered(err) {
		return err
	}
	status := opening(m, plan, err)
	if status.Phase == v1alpha1.MoveCopying {
		if plan.PodWarning != "" {
			reason := "PodCannotFollow"
			if s.rollsBack() {
				reason = "ClaimsLeftOut"
			}
			c.Events.Warn(m, reason, plan.PodWarning)
		}
		if warning := plan.SectorWarning(); warning != "" {
			c.Events.Warn(m, "DirectIOLost", warning)
		}
		for _, part := range plan.Parts {
			if err := c.markPart(ctx, m, part); err != nil {
				return fmt.Errorf("start to move claim %s: %w", part.Claim.Name, err)
			}
		}
	}
	if err := c.report(ctx, m, status); err != nil || status.Phase != v1alpha1.MovePending {
		return err
	}
	return loop.RetryIn(min(max(time.Since(m.CreationTimestamp.Time)/10, soonestLook), latestLook))
}

// opening returns a Move's first status.
func opening(m *v1alpha1.Move, plan *placement.Plan, err error) v1alpha1.MoveStatus {
	switch {
	case errors.Is(err, placement.ErrBusy):
		return v1alpha1.MoveStatus{Phase: v1alpha1.MovePending, Reason: v1alpha1.ReasonClaimBusy, Message: err.Error()}
	case errors.Is(err, placement.ErrNoTarget):
		return v1alpha1.MoveStatus{Phase: v1alpha1.MoveFailed, Reason: v1alpha1.ReasonNoTarget, Message: err.Error()}
	case err != nil:
		return v1alpha1.MoveStatus{Phase: v1alpha1.MoveFailed, Reason: v1alpha1.ReasonInvalid, Message: err.Error()}
	case len(plan.Parts) == 0:
		return v1alpha1.MoveStatus{Phase: v1alpha1.MoveSucceeded, Message: "the volume is there already"}
	}
	status := v1alpha1.MoveStatus{Phase: v1alpha1.MoveCopying, Message: wordingOf(m).copying}
	for _, part := range plan.Parts {
		status.Claims = append(status.Claims, part.Route())
	}
	return status
}

func (c *controller) markPart(ctx context.Context, m *v1alpha1.Move, part placement.Part) error {
	source, target := marked(m, part)
	// This guarded write is what keeps two Moves from having one volume.
	if _, err := c.Client.Volumes().Update(ctx, source, metav1.UpdateOptions{}); err != nil {
		return err
	}
	_, err := c.Client.Volumes().Create(ctx, target, metav1.CreateOptions{})
	return err
}

// marked returns the two copies with which a part starts.
func marked(m *v1alpha1.Move, part placement.Part) (source, target *v1alpha1.Volume) {
	source = part.Source.DeepCopy()
	claim := v1alpha1.ClaimReference{Namespace: part.Claim.Namespace, Name: part.Claim.Name, UID: part.Claim.UID}
	target = part.Copies.Successor(part.Copies.Live, part.Pool)
	target.Spec.Storage, target.Spec.Reuses = makeup.Actual(source), part.Reuses
	if from := part.Snapshot; from != nil {
		target.Spec.Source = &v1alpha1.Source{Kind: v1alpha1.FromSnapshot, Handle: from.Spec.Handle, Node: from.Spec.Node, Pool: from.Spec.Pool, Final: true}
	}
	target.Spec.Claim, target.Spec.Source.BytesPerSecond = claim, m.Spec.BytesPerSecond
	source.Spec.Successor = target.Spec.Epoch
	for _, v := range []*v1alpha1.Volume{source, target} {
		metav1.SetMetaDataLabel(&v.ObjectMeta, v1alpha1.MoveLabel, string(m.UID))
		lineage.Mark{Move: m.Name, Claim: claim, PersistentVolume: part.Claim.Spec.VolumeName, Target: v == target, From: source.Spec.Epoch}.Put(v)
	}
	return source, target
}
