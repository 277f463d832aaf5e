package copies

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/node/internal/own"
	"stowage.dev/stowage/agent/node/internal/standbys"
	"stowage.dev/stowage/volume"
)

// volumePass is one look at one Volume.
type volumePass struct {
	*Worker
	subject

	object *v1alpha1.Volume
	// status is the one being worked out, and reported the last one written.
	status, reported v1alpha1.VolumeStatus
	// progress is that of work which outlasts the pass. Followed is set for a standby
	// whose rounds ask for the next pass themselves.
	progress *v1alpha1.Progress
	followed bool
	// nextSample is set while a pod may be filling a copy that grows by itself.
	nextSample time.Duration
}

func (w *Worker) reconcileVolume(ctx context.Context, name string) error {
	v, ok := w.Objects.Volumes.Get(name)
	if !ok || v.Status.Phase == v1alpha1.Erased {
		return nil
	}
	p := &volumePass{
		Worker: w, subject: subject{v.Spec.Location, v.Spec.Claim},
		object: v, status: *v.Status.DeepCopy(), reported: v.Status,
	}
	err := p.converge(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if p.Store.Reused(own.Key(p.at)) {
		p.status.Phase, err = v1alpha1.Erased, nil
	}
	if p.status.Progress = p.progress; p.status.Phase == v1alpha1.Erased {
		p.status.Round = nil
		p.Rounds.Forget(own.Key(p.at))
	}
	p.explain(ctx, &p.status.Outcome, v.Generation, err)
	if err := p.report(ctx); err != nil {
		return err
	}
	switch {
	case p.status.Phase == v1alpha1.Erased, p.status.Phase == v1alpha1.Refused:
		return nil
	case err == nil && v.Spec.Sealed && !p.status.Sealed:
		return loop.RetryIn(releaseInterval)
	case p.followed && !meta.IsStatusConditionFalse(p.status.Conditions, v1alpha1.ConditionGrown) &&
		!meta.IsStatusConditionFalse(p.status.Conditions, v1alpha1.ConditionHealthy):
		return loop.RetryIn(v1alpha1.QuietRefresh)
	case errors.Is(err, standbys.ErrWaiting):
		return loop.RetryIn(checkInterval)
	case err == nil && p.nextSample > 0:
		return loop.RetryIn(p.nextSample)
	}
	return again(err)
}

func (p *volumePass) converge(ctx context.Context) error {
	spec := p.object.Spec
	if spec.Order != nil {
		p.Rounds.Stop(own.Key(p.at))
	}
	if err := p.checkNamesake(); err != nil && spec.Order == nil {
		return err
	}
	switch ended, err := p.dispose(ctx, p.subject, spec.Order, &p.status.Outcome); {
	case ended, p.Store.Reused(own.Key(p.at)):
		return err
	case err != nil:
		p.Rounds.Stop(own.Key(p.at))
		p.status.Round = latest(p.status.Round, p.Rounds.State(own.Key(p.at)).Round)
		return p.diagnose(ctx, err)
	case spec.Role == v1alpha1.StandingBy:
		return p.standBy(ctx)
	}
	// A copy that reuses another has nothing of its own until it is ready.
	reuses := spec.Reuses != nil && p.status.Phase != v1alpha1.Ready && (spec.Role == v1alpha1.Active || spec.Role == v1alpha1.Incoming)
	existed := v1alpha1.IsEstablished(p.object) || p.status.Phase == v1alpha1.Ready
	found, whole, err := p.find(p.at, !reuses && (existed || p.status.Phase == v1alpha1.Copied))
	switch {
	case err != nil:
		return p.diagnose(ctx, err)
	case reuses && found.Dir == "":
		found, err = p.takeOver(ctx)
	case !whole && (existed || spec.Reuses != nil):
		return p.diagnose(ctx, unfinished(found))
	case !whole:
		// Its pool is back, and the next look at its health may be days away.
		if meta.IsStatusConditionFalse(p.status.Conditions, v1alpha1.ConditionHealthy) {
			_ = p.diagnose(ctx, nil)
		}
		found, err = p.produce(ctx)
	}
	if err != nil || found.State != volume.Ready {
		return err
	}
	if reuses {
		if found, err = p.Store.Complete(ctx, found.Key); err != nil {
			return err
		}
	}
	return p.maintain(ctx, found)
}

// maintain looks after a standby, or a copy whose data is whole.
func (p *volumePass) maintain(ctx context.Context, c volume.Copy) error {
	p.limitIO(c)
	c, err := p.updateRecord(ctx, c)
	if err != nil {
		return err
	}
	c = p.grow(ctx, c)
	p.repair(ctx, c)
	p.watchFilling(ctx, c)

	size := own.Bytes(c.Size)
	p.status.Phase, p.status.Role, p.status.Size = v1alpha1.Ready, v1alpha1.Role(c.Role), &size
	p.status.Filesystem, p.status.Limit = c.Filesystem, string(c.Limit)
	p.status.SectorSize, p.status.OverheadBytes = int32(c.SectorSize), c.Overhead
	p.status.Sealed, p.status.Successor = false, c.Successor
	if c.Sealed {
		busy, err := p.Store.InUse(c.Key)
		if err != nil {
			return err
		}
		if p.status.Sealed = !busy; busy && c.Role == volume.Diverged {
			return fmt.Errorf("%w: %s is set aside, and still mounted or attached; stop its pods", volume.ErrInUse, c.Handle)
		}
	}

	if err := p.Store.ReadOnly(c.Pool); err != nil {
		// No source must retire for a copy that could not take over.
		if _ = p.diagnose(ctx, err); c.Role == volume.Incoming {
			return err
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	_ = p.diagnose(ctx, p.Store.Health(ctx, c.Key))
	return nil
}

// updateRecord makes the spec's role, seal and claim durable.
func (p *volumePass) updateRecord(ctx context.Context, c volume.Copy) (volume.Copy, error) {
	spec := p.object.Spec
	next, err := lineage.Follow(c.Record, spec)
	// A publish records the live claim, which can be newer than the spec's.
	newClaim := spec.Claim.Name != "" && p.status.ObservedGeneration != p.object.Generation && c.Claim != own.Claim(spec.Claim)
	if err != nil || next.Role == c.Role && next.Sealed == c.Sealed && next.Successor == c.Successor && !newClaim {
		return c, err
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	updated, err := p.Store.Update(ctx, c.Key, func(r *volume.Record) {
		r.Role, r.Sealed, r.Successor, r.Used = next.Role, next.Sealed, next.Successor, r.Used || next.Used
		if newClaim {
			r.Claim = own.Claim(spec.Claim)
		}
	})
	if err == nil {
		p.logger(ctx).Info("Updated the record", "role", updated.Role, "sealed", updated.Sealed)
	}
	return updated, err
}

func (p *volumePass) grow(ctx context.Context, c volume.Copy) volume.Copy {
	var err error
	size := p.object.Spec.Size.Value()
	asked := meta.FindStatusCondition(p.status.Conditions, v1alpha1.ConditionGrown)
	// A crash between growing the image and its filesystem leaves GrowPending too,
	// so it is taken to mean "at the next mount" only once the store has said so.
	deferred := asked != nil && asked.Reason == v1alpha1.ReasonGrowPending && size <= c.Size
	switch {
	case c.Role == volume.Incoming && size <= c.Size:
		// A filesystem that is smaller than its copy grows once that has taken over.
		return c
	case c.GrowPending && deferred:
		err = fmt.Errorf("%w: %s", volume.ErrGrowPending, asked.Message)
	case size > c.Size, c.GrowPending:
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		err = p.do(ctx, "grow", p.subject, func() error {
			_, err := p.Store.Grow(ctx, c.Key, max(size, c.Size))
			return err
		})
		if grown, err := p.Store.Get(c.Key); err == nil {
			c = grown
		}
	case asked == nil:
		return c
	}
	if setCondition(&p.status.Conditions, v1alpha1.ConditionGrown, p.object.Generation, err) && err != nil {
		p.logger(ctx).Error(err, "Cannot grow the volume yet")
	}
	return c
}

func (p *volumePass) repair(ctx context.Context, c volume.Copy) {
	request := p.object.Spec.Repair
	if request == "" || (p.status.Repair != nil && p.status.Repair.Request == request) {
		return
	}
	p.status.Repair = &v1alpha1.RepairResult{Request: request}
	err := p.do(ctx, "repair", p.subject, func() error {
		output, err := p.Store.Repair(ctx, c.Key)
		p.status.Repair.Output = tail(output)
		return err
	})
	if err != nil {
		p.status.Repair.Error = tail(err.Error())
		p.logger(ctx).Error(err, "Could not repair the volume")
	}
}

// diagnose records the copy's health, tells its claim of a change, and returns trouble.
func (p *volumePass) diagnose(ctx context.Context, trouble error) error {
	wasUnhealthy := meta.IsStatusConditionFalse(p.status.Conditions, v1alpha1.ConditionHealthy)
	news := setCondition(&p.status.Conditions, v1alpha1.ConditionHealthy, p.object.Generation, trouble)
	// A copy that was set aside, or stands by, says nothing about the claim, which has another.
	if ctx.Err() != nil || p.claim.UID == "" || p.object.Spec.Role == v1alpha1.Diverged || p.object.Spec.Role == v1alpha1.StandingBy {
		return trouble
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.claim.Namespace, Name: p.claim.Name, UID: p.claim.UID},
	}
	where := fmt.Sprintf("Volume %s on node %s", p.at.Handle, p.at.Node)
	switch {
	case trouble != nil:
		cause := meta.FindStatusCondition(p.status.Conditions, v1alpha1.ConditionHealthy).Message
		p.Events.Warn(claim, "VolumeUnhealthy", where+" is unhealthy: "+cause)
	case news && wasUnhealthy:
		p.Events.Forget(claim, "VolumeUnhealthy")
		p.Events.Event(claim, corev1.EventTypeNormal, "VolumeHealthy", where+" is healthy again")
	}
	return trouble
}

// report writes the status, if it has changed.
func (p *volumePass) report(ctx context.Context) error {
	if equality.Semantic.DeepEqual(p.status, p.reported) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	written, err := client.SetStatus(ctx, p.Objects.Client.Volumes(), p.object, p.status)
	if err != nil {
		return err
	}
	p.reported = written.Status
	p.Objects.Volumes.Await(ctx, written)
	return nil
}
