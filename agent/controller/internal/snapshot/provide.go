package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/snapshotapi"
)

const (
	keyFreezeLimit = "freezeLimit"
	// maxFreezeLimit keeps a slip of the unit from stopping a database for hours.
	maxFreezeLimit = 10 * time.Minute
)

// provide takes the snapshot that a content asks for, and reports on it.
func (s *snapshotter) provide(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) error {
	handle := snapshotapi.Handle(content)
	snapshot, exists := s.Snapshots.Get(handle)
	taken := content.Spec.Source.VolumeHandle == nil || (content.Status != nil && content.Status.SnapshotHandle != nil)
	switch {
	case member(content) && !taken:
		// The snapshot-controller is about to say which Snapshot it is.
		return nil
	case !exists && taken:
		return s.miss(ctx, content)
	case !exists:
		return s.request(ctx, content, handle)
	case snapshot.Status.Phase != v1alpha1.Ready, !taken && snapshot.Spec.Order != nil:
		if !taken && snapshot.Spec.Order == nil && s.moved(snapshot) {
			return s.EraseSnapshot(ctx, snapshot, "its volume moved before it was taken")
		}
		cause, again := s.Delay(cluster.AskedSnapshot(snapshot))
		return s.complain(ctx, content, cause, again)
	case !v1alpha1.IsEstablished(snapshot):
		return s.ChangeSnapshot(ctx, snapshot, func(snapshot *v1alpha1.Snapshot) { v1alpha1.Establish(snapshot) })
	}
	group, err := s.joins(ctx, content)
	if err != nil {
		return err
	}
	s.Events.Forget(snapshotRef(content), reasonFailed)
	return s.show(ctx, content, func(status *snapshotv1.VolumeSnapshotContentStatus) {
		status.SnapshotHandle, status.VolumeGroupSnapshotHandle, status.ReadyToUse, status.Error = &handle, group, new(true), nil
		status.CreationTime, status.RestoreSize = new(snapshot.Status.Taken.UnixNano()), new(snapshot.Status.SizeBytes)
	})
}

// miss complains of a content whose Snapshot has gone, unless that was erased with its group.
// The snapshot-controller deletes such a content some seconds later.
func (s *snapshotter) miss(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) error {
	if member(content) && content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete {
		if groups, err := s.groupsWith(ctx, content); err != nil || len(groups) == 0 {
			return err
		}
	}
	return s.complain(ctx, content, lost(snapshotapi.Handle(content)), nil)
}

// lost is the complaint about a snapshot that was taken and has no Snapshot. Taking it
// again would pass off today's data as that of the past.
func lost(handle string) string {
	return fmt.Sprintf("no Snapshot names %q; 'stowage recover' finds it if a pool still holds it", handle)
}

// moved reports whether a snapshot waits for a volume that has left its pool.
func (s *snapshotter) moved(snapshot *v1alpha1.Snapshot) bool {
	v, ok := s.ActiveVolume(snapshot.Spec.Source)
	return ok && v.Spec.PoolID != snapshot.Spec.PoolID && snapshot.Status.Phase == v1alpha1.Pending && !v1alpha1.IsEstablished(snapshot)
}

// source returns the ready copy of the volume with a handle.
func (s *snapshotter) source(handle string) (*v1alpha1.Volume, error) {
	v, ok := s.ActiveVolume(handle)
	if !ok || v.Status.Phase != v1alpha1.Ready {
		return nil, fmt.Errorf("volume %s has no ready copy; see 'stowage status'", handle)
	}
	return v, nil
}

func (s *snapshotter) request(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, handle string) error {
	v, err := s.source(*content.Spec.Source.VolumeHandle)
	if err != nil {
		return s.complain(ctx, content, err.Error(), loop.RetryIn(lookInterval))
	}
	snapshot := cluster.SnapshotOf(v, handle)
	if name := content.Spec.VolumeSnapshotClassName; name != nil {
		class, err := s.api.Classes().Get(ctx, *name, metav1.GetOptions{})
		if err == nil {
			snapshot.Spec.FreezeLimit, err = freezeLimit(class.Parameters)
		}
		if err != nil {
			return s.complain(ctx, content, fmt.Sprintf("VolumeSnapshotClass %s: %v", *name, err), loop.RetryIn(lookInterval))
		}
	}
	return s.CreateSnapshot(ctx, snapshot)
}

// freezeLimit reads a class's parameters. It returns nil if they set no limit.
func freezeLimit(parameters map[string]string) (*metav1.Duration, error) {
	var limit *metav1.Duration
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if key != keyFreezeLimit {
			return nil, fmt.Errorf("unknown parameter %q; the only one is %s", key, keyFreezeLimit)
		}
		length, err := time.ParseDuration(parameters[key])
		if err != nil || length <= 0 || length > maxFreezeLimit {
			return nil, fmt.Errorf("%s is %q; it must be a duration such as 30s, and at most %s", key, parameters[key], maxFreezeLimit)
		}
		limit = &metav1.Duration{Duration: length}
	}
	return limit, nil
}
