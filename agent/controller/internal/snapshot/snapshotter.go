// Package snapshot serves the VolumeSnapshotContents and VolumeGroupSnapshotContents that
// the upstream snapshot-controller makes for this driver, in place of the usual sidecar.
package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/internal/watch"
)

const (
	workers      = 8
	reasonFailed = "SnapshotFailed"
	// lookInterval is how soon something that is not watched is noticed: the
	// snapshot CRDs, a class, a pool's unclaimed copy.
	lookInterval = 3 * time.Second
)

type snapshotter struct {
	*cluster.State

	api      snapshotapi.API
	contents *watch.Cache[*snapshotv1.VolumeSnapshotContent]
	// naming returns the contents that stand for the snapshot with a handle.
	naming func(handle string) []*snapshotv1.VolumeSnapshotContent
}

// Run waits for the snapshot CRDs, creates the classes if one is named, and then
// works until ctx ends. Its keys are the names of contents.
func Run(ctx context.Context, state *cluster.State, api snapshotapi.API, className string) error {
	s := &snapshotter{State: state, api: api, contents: watch.All(&snapshotv1.VolumeSnapshotContent{}, api.Contents())}
	ctx, cancel := context.WithCancel(ctx)
	var others sync.WaitGroup
	defer others.Wait()
	defer cancel()
	// This needs no CRDs: deleting them strands claims too.
	others.Go(func() { s.releaseSources(ctx) })

	if err := awaitAPI(ctx, "snapshots", func(ctx context.Context) error { return s.prepare(ctx, className) }); err != nil {
		return err
	}
	s.naming = s.contents.Index("handle", func(c *snapshotv1.VolumeSnapshotContent) []string { return []string{snapshotapi.Handle(c)} })
	if err := watch.Start(ctx, s.contents); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Serving snapshots")
	others.Go(func() { s.serveGroups(ctx, className) })

	names := loop.New("snapshot", workers, s.reconcile)
	addNaming := func(handle string) {
		for _, content := range s.naming(handle) {
			names.Add(content.Name)
		}
	}
	s.contents.OnChange(ctx, func(c *snapshotv1.VolumeSnapshotContent) { addNaming(snapshotapi.Handle(c)) })
	state.Snapshots.OnChange(ctx, func(snapshot *v1alpha1.Snapshot) { addNaming(snapshot.Spec.Handle) })
	s.onSourceChange(ctx, addNaming)
	names.Run(ctx)
	return nil
}

// onSourceChange calls add with the handle of each unfinished snapshot of a volume that changes.
// Its node may have said its last word before another copy took over.
func (s *snapshotter) onSourceChange(ctx context.Context, add func(handle string)) {
	s.Volumes.OnChange(ctx, func(v *v1alpha1.Volume) {
		_, waiting := s.Readers(v.Spec.Handle)
		for _, snapshot := range waiting {
			add(snapshot.Spec.Handle)
		}
	})
}

// awaitAPI calls prepare until that succeeds or ctx ends. NotFound means that CRDs are missing, and is no news.
func awaitAPI(ctx context.Context, what string, prepare func(context.Context) error) error {
	return wait.PollUntilContextCancel(ctx, lookInterval, true, func(ctx context.Context) (bool, error) {
		err := prepare(ctx)
		if client.IgnoreNotFound(err) != nil {
			klog.FromContext(ctx).Error(err, "Cannot serve "+what+" yet")
		}
		return err == nil, nil
	})
}

// prepare fails with NotFound while the cluster has no snapshot CRDs. The class
// cannot ship in the manifest, which must apply without them.
func (s *snapshotter) prepare(ctx context.Context, className string) error {
	if _, err := s.api.Contents().List(ctx, metav1.ListOptions{Limit: 1}); err != nil || className == "" {
		return err
	}
	_, err := s.api.Classes().Get(ctx, className, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = s.api.Classes().Create(ctx, &snapshotv1.VolumeSnapshotClass{
			ObjectMeta: metav1.ObjectMeta{Name: className}, Driver: v1alpha1.Driver,
			DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
		}, metav1.CreateOptions{})
	}
	return err
}

func (s *snapshotter) reconcile(ctx context.Context, name string) error {
	content, ok := s.contents.Get(name)
	switch {
	case !ok || content.Spec.Driver != v1alpha1.Driver || !slices.Contains(content.Finalizers, finalizer):
		// Without the finalizer the content could vanish, and leave its snapshot behind.
		return nil
	case doomed(content):
		return s.release(ctx, content)
	}
	return s.provide(ctx, content)
}

// show writes a content's status, if it has changed.
func (s *snapshotter) show(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, change func(*snapshotv1.VolumeSnapshotContentStatus)) error {
	updated := content.DeepCopy()
	if updated.Status == nil {
		updated.Status = &snapshotv1.VolumeSnapshotContentStatus{}
	}
	change(updated.Status)
	if equality.Semantic.DeepEqual(content.Status, updated.Status) {
		return nil
	}
	if err := watch.Write(ctx, s.contents, s.api.Contents().UpdateStatus, updated); err != nil {
		return fmt.Errorf("update the status of VolumeSnapshotContent %s: %w", content.Name, err)
	}
	return nil
}

// complain puts a cause in the content's status, which the snapshot-controller
// copies to the VolumeSnapshot, and in an event on that. It returns next.
func (s *snapshotter) complain(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, cause string, next error) error {
	if cause == "" {
		return next
	}
	s.Events.Warn(snapshotRef(content), reasonFailed, cause)
	return cmp.Or(s.show(ctx, content, func(status *snapshotv1.VolumeSnapshotContentStatus) {
		status.ReadyToUse, status.Error = cmp.Or(status.ReadyToUse, new(false)), withCause(status.Error, cause)
	}), next)
}

// withCause returns the error to show, which keeps its time for as long as its cause is the same.
func withCause(shown *snapshotv1.VolumeSnapshotError, cause string) *snapshotv1.VolumeSnapshotError {
	if shown != nil && ptr.Deref(shown.Message, "") == cause {
		return shown
	}
	return &snapshotv1.VolumeSnapshotError{Message: &cause, Time: new(metav1.Now())}
}

func snapshotRef(content *snapshotv1.VolumeSnapshotContent) *snapshotv1.VolumeSnapshot {
	ref := content.Spec.VolumeSnapshotRef
	return &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
}
