package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/internal/watch"
)

const groupFinalizer = "groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection"

// A grouper serves VolumeGroupSnapshotContents.
type grouper struct {
	*snapshotter

	groups *watch.Cache[*groupv1.VolumeGroupSnapshotContent]
	// having returns the groups that have the snapshot with a handle.
	having func(handle string) []*groupv1.VolumeGroupSnapshotContent
}

// serveGroups is Run for groups, whose CRDs may come later than the others, or never.
func (s *snapshotter) serveGroups(ctx context.Context, className string) {
	g := &grouper{snapshotter: s, groups: watch.All(&groupv1.VolumeGroupSnapshotContent{}, s.api.GroupContents())}
	g.having = g.groups.Index("member", snapshotapi.MemberHandles)
	if awaitAPI(ctx, "group snapshots", func(ctx context.Context) error { return g.prepare(ctx, className) }) != nil ||
		watch.Start(ctx, g.groups) != nil {
		return
	}
	klog.FromContext(ctx).Info("Serving group snapshots")

	names := loop.New("snapshot-group", workers, g.reconcile)
	g.groups.OnChange(ctx, func(content *groupv1.VolumeGroupSnapshotContent) { names.Add(content.Name) })
	addHaving := func(handle string) {
		for _, content := range g.having(handle) {
			names.Add(content.Name)
		}
	}
	s.Snapshots.OnChange(ctx, func(snapshot *v1alpha1.Snapshot) { addHaving(snapshot.Spec.Handle) })
	s.onSourceChange(ctx, addHaving)
	names.Run(ctx)
}

// prepare fails with NotFound while the cluster has no CRDs for groups.
func (g *grouper) prepare(ctx context.Context, className string) error {
	if _, err := g.api.GroupContents().List(ctx, metav1.ListOptions{Limit: 1}); err != nil || className == "" {
		return err
	}
	_, defaults, err := g.api.OwnClasses(ctx, true)
	if err != nil {
		return err
	}
	class := &groupv1.VolumeGroupSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: className}, Driver: v1alpha1.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	}
	// Each driver has a default of its own, and two are as bad as none.
	if len(defaults) == 0 {
		class.Annotations = map[string]string{snapshotapi.DefaultGroupClass: "true"}
	}
	if _, err := g.api.GroupClasses().Create(ctx, class, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (g *grouper) reconcile(ctx context.Context, name string) error {
	content, ok := g.groups.Get(name)
	switch {
	case !ok || content.Spec.Driver != v1alpha1.Driver || !slices.Contains(content.Finalizers, groupFinalizer):
		return nil
	case groupDoomed(content):
		return g.release(ctx, content)
	}
	return g.provide(ctx, content)
}

// groupDoomed reports whether a content is being deleted and no VolumeGroupSnapshot needs it.
func groupDoomed(content *groupv1.VolumeGroupSnapshotContent) bool {
	unbound := content.Spec.Source.GroupSnapshotHandles != nil && content.Spec.VolumeGroupSnapshotRef.UID == ""
	return content.DeletionTimestamp != nil && (unbound || metav1.HasAnnotation(content.ObjectMeta, snapshotapi.GroupBeingDeleted))
}

// release lets a content go, once its members are erased if the policy says so.
func (g *grouper) release(ctx context.Context, content *groupv1.VolumeGroupSnapshotContent) error {
	if content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete {
		gone, err := g.erase(ctx, erasure{
			handles:  slices.DeleteFunc(slices.Clone(snapshotapi.MemberHandles(content)), g.wanted),
			why:      "its VolumeGroupSnapshotContent was deleted, with policy Delete",
			complain: func(cause string, next error) error { return g.complain(ctx, content, cause, next) },
			stands:   func() (bool, error) { return unchanged(ctx, g.api.GroupContents().Get, content) },
		})
		if !gone {
			return err
		}
	}
	content = content.DeepCopy()
	content.Finalizers = slices.DeleteFunc(content.Finalizers, func(name string) bool { return name == groupFinalizer })
	if _, err := g.api.GroupContents().Update(ctx, content, metav1.UpdateOptions{}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("release VolumeGroupSnapshotContent %s: %w", content.Name, err)
	}
	return nil
}

// wanted reports whether a snapshot is still offered by another group, or on its own.
func (g *grouper) wanted(handle string) bool {
	return g.offered(handle) || slices.ContainsFunc(g.having(handle), func(other *groupv1.VolumeGroupSnapshotContent) bool {
		return other.Spec.Driver == v1alpha1.Driver && !groupDoomed(other)
	})
}

// show writes a content's status, if it has changed.
func (g *grouper) show(ctx context.Context, content *groupv1.VolumeGroupSnapshotContent, status groupv1.VolumeGroupSnapshotContentStatus) error {
	if equality.Semantic.DeepEqual(content.Status, &status) {
		return nil
	}
	content = content.DeepCopy()
	content.Status = &status
	if err := watch.Write(ctx, g.groups, g.api.GroupContents().UpdateStatus, content); err != nil {
		return fmt.Errorf("update the status of VolumeGroupSnapshotContent %s: %w", content.Name, err)
	}
	return nil
}

// complain puts a cause in the content's status, and in an event on the VolumeGroupSnapshot. It returns next.
func (g *grouper) complain(ctx context.Context, content *groupv1.VolumeGroupSnapshotContent, cause string, next error) error {
	if cause == "" {
		return next
	}
	g.Events.Warn(groupRef(content), reasonFailed, cause)
	status := *cmp.Or(content.Status, &groupv1.VolumeGroupSnapshotContentStatus{})
	status.ReadyToUse, status.Error = cmp.Or(status.ReadyToUse, new(false)), withCause(status.Error, cause)
	return cmp.Or(g.show(ctx, content, status), next)
}

func groupRef(content *groupv1.VolumeGroupSnapshotContent) *groupv1.VolumeGroupSnapshot {
	ref := content.Spec.VolumeGroupSnapshotRef
	return &groupv1.VolumeGroupSnapshot{
		TypeMeta:   metav1.TypeMeta{APIVersion: groupv1.SchemeGroupVersion.String(), Kind: "VolumeGroupSnapshot"},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID},
	}
}
