package move

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

// edited returns a Volume as a step leaves it, or nil if the step writes something else.
func (s step) edited(wish v1alpha1.MoveSpec) *v1alpha1.Volume {
	source, target, savedOn := s.part.source.DeepCopy(), s.part.target.DeepCopy(), s.binding.savedOn.DeepCopy()
	switch s.action {
	case setRate:
		target.Spec.Source.BytesPerSecond = wish.BytesPerSecond
		return target
	case savePersistentVolume:
		amend(savedOn, func(m *lineage.Mark) { m.Saved = rebind.ToSave(s.part.pv) })
		return savedOn
	case forgetPersistentVolume:
		amend(savedOn, func(m *lineage.Mark) { m.Saved = nil })
		return savedOn
	case sealSource:
		source.Spec.Sealed = true
		return source
	case startFinalPass:
		target.Spec.Source.Final, target.Spec.Source.BytesPerSecond = true, wish.BytesPerSecond
		return target
	case retireSource:
		lineage.Retire(source)
		return source
	case activateTarget:
		lineage.Activate(target)
		return target
	case eraseSource:
		source.Spec.Order = source.Spec.OrderTo(v1alpha1.Erase)
		return source
	case spareSource:
		unmark(source)
		lineage.LeaveSpare(source)
		return source
	case abandonTarget:
		target.Spec.Order = target.Spec.OrderTo(v1alpha1.Abandon)
		return target
	case returnSource:
		source.Spec.Sealed = false
		amend(source, func(m *lineage.Mark) { m.Returned = true })
		return source
	case releaseSource:
		unmark(source)
		return source
	case releaseTarget:
		unmark(target)
		return target
	default:
		return nil
	}
}

// take carries out a step. Each write is guarded by what was decided on.
func (c *controller) take(ctx context.Context, s step, wish v1alpha1.MoveSpec) error {
	var err error
	switch s.action {
	case removePersistentVolume, createPersistentVolume, nudgeClaim:
		err = s.binding.Take(ctx, c.Client.Kube.CoreV1(), rebind.Step(s.action), s.binding.state(s.part))
	case leaveTarget:
		err = c.Client.Volumes().Delete(ctx, s.part.target.Name, *metav1.NewPreconditionDeleteOptions(string(s.part.target.UID)))
	default:
		edited, read := s.edited(wish), s.part.source
		if read == nil || read.Name != edited.Name {
			read = s.part.target
		}
		_, err = c.Client.ChangeVolume(ctx, read, edited)
	}
	if err != nil {
		return fmt.Errorf("claim %s: could not %s: %w", s.part.name, s.action, err)
	}
	return nil
}
