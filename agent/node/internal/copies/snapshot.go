package copies

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/node/internal/own"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/pool"
)

func (w *Worker) reconcileSnapshot(ctx context.Context, name string) error {
	s, ok := w.Objects.Snapshots.Get(name)
	if !ok || s.Status.Phase == v1alpha1.Erased {
		return nil
	}
	about, status := subject{s.Spec.Location, s.Spec.Claim}, *s.Status.DeepCopy()
	err := w.convergeSnapshot(ctx, s, about, &status)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	about.explain(ctx, &status.Outcome, s.Generation, err)
	if !equality.Semantic.DeepEqual(status, s.Status) {
		if err := w.reportSnapshot(ctx, s, status); err != nil {
			return err
		}
		w.wakeFollowers(s)
	}
	if status.Phase == v1alpha1.Erased || status.Phase == v1alpha1.Refused {
		return nil
	}
	if wait := backOff(s, reasonOf(err), time.Since(s.CreationTimestamp.Time)); wait > 0 {
		return loop.RetryIn(wait)
	}
	return again(err)
}

func (w *Worker) convergeSnapshot(ctx context.Context, s *v1alpha1.Snapshot, about subject, status *v1alpha1.SnapshotStatus) error {
	if ended, err := w.dispose(ctx, about, s.Spec.Order, &status.Outcome); ended || err != nil {
		return err
	}
	found, whole, err := w.find(about.at, offered(s))
	switch {
	case err != nil:
		return err
	case !whole && offered(s):
		return unfinished(found)
	case offered(s), whole && w.groupIsWhole(s):
	case len(s.Spec.Group) > 0 && s.Spec.Group[0] != s.Name:
		return w.followFirst(s, &status.Outcome)
	default:
		members, err := w.membersOf(s)
		if len(members) == 0 {
			return err
		}
		if found, err = w.take(ctx, s, about, members); err != nil {
			reason := reasonOf(err)
			return w.refuseIfFinal(ctx, about, &status.Outcome, reason == v1alpha1.ReasonInvalid || reason == v1alpha1.ReasonUnsupported, err)
		}
	}
	taken := metav1.NewTime(found.Created).Rfc3339Copy()
	status.Phase, status.Taken, status.SizeBytes = v1alpha1.Ready, &taken, found.Size
	status.SectorSize, status.OverheadBytes = int32(found.SectorSize), found.Overhead
	return nil
}

// offered reports whether anyone has been told of a snapshot's instant. It is never taken again.
func offered(s *v1alpha1.Snapshot) bool {
	return v1alpha1.IsEstablished(s) || s.Status.Phase == v1alpha1.Ready
}

// take takes the members at one instant, and returns the copy of s.
func (w *Worker) take(ctx context.Context, s *v1alpha1.Snapshot, about subject, members []*v1alpha1.Snapshot) (volume.Copy, error) {
	var group []pool.Member
	for _, member := range members {
		source, err := w.Store.Active(member.Spec.Source)
		if err != nil {
			return volume.Copy{}, fmt.Errorf("find the volume to snapshot: %w", err)
		}
		if source.Pool != member.Spec.Pool {
			return volume.Copy{}, fmt.Errorf("%w in pool %q: %s has moved", volume.ErrNotFound, member.Spec.Pool, source.Handle)
		}
		if err := w.Pools.Check(member.Spec.Location); err != nil {
			return volume.Copy{}, err
		}
		record := own.Record(volume.KindSnapshot, v1alpha1.Active, member.Spec.Location, member.Spec.Storage)
		// The volume may have grown since the Snapshot was written.
		record.Source, record.Size = source.Handle, source.Size
		group = append(group, pool.Member{Source: source.Key, Record: record})
		defer w.Pools.Changed(source.Pool)
	}
	if err := w.do(ctx, "snapshot", about, func() error { return w.Store.CreateGroup(ctx, group, freezeLimit(s)) }); err != nil {
		return volume.Copy{}, err
	}
	return w.Store.Get(own.Key(about.at))
}

func freezeLimit(s *v1alpha1.Snapshot) time.Duration {
	if s.Spec.FreezeLimit == nil {
		return pool.DefaultFreezeLimit
	}
	return s.Spec.FreezeLimit.Duration
}

// backOff returns how long a snapshot waits after a try that has cost its volume's disk
// or writers something, or else zero. It grows with the snapshot's age, which survives a restart.
func backOff(s *v1alpha1.Snapshot, reason string, age time.Duration) time.Duration {
	switch {
	case offered(s):
	case reason == v1alpha1.ReasonFreezeLimit:
		return max(checkInterval, 6*freezeLimit(s), min(age, time.Hour))
	case s.Spec.CloneFor != nil:
	case reason == v1alpha1.ReasonNoSpace, reason == v1alpha1.ReasonInconsistent:
		return max(checkInterval, min(age/4, 5*time.Minute))
	}
	return 0
}

func (w *Worker) reportSnapshot(ctx context.Context, s *v1alpha1.Snapshot, status v1alpha1.SnapshotStatus) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	written, err := client.SetStatus(ctx, w.Objects.Client.Snapshots(), s, status)
	if err == nil {
		w.Objects.Snapshots.Await(ctx, written)
	}
	return err
}
