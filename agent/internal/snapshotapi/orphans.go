package snapshotapi

import (
	"context"
	"fmt"
	"slices"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
)

// An Orphan is a content that has outlived the snapshot it was made for, in spite of the policy
// Delete. The snapshot-controller leaves one if a group is deleted before it is bound, and
// so does anyone who removes a finalizer. Nothing would ever erase its data.
type Orphan struct {
	metav1.ObjectMeta

	// Group is true for a VolumeGroupSnapshotContent.
	Group bool
	// Of is the snapshot that has gone.
	Of corev1.ObjectReference
}

// Kind is that of the snapshot.
func (o Orphan) Kind() string {
	if o.Group {
		return "VolumeGroupSnapshot"
	}
	return "VolumeSnapshot"
}

func (o Orphan) mark() string {
	if o.Group {
		return GroupBeingDeleted
	}
	return BeingDeleted
}

// OwnContents are those of Stowage's driver.
type OwnContents struct {
	Singles []*snapshotv1.VolumeSnapshotContent
	Groups  []*groupv1.VolumeGroupSnapshotContent
}

// OwnContents lists them. A cluster with no CRD for a kind has none of it.
func (a API) OwnContents(ctx context.Context) (own OwnContents, err error) {
	if err := client.List(ctx, "VolumeSnapshotContents", a.Contents().List, metav1.ListOptions{}, &own.Singles); client.IgnoreNotFound(err) != nil {
		return own, err
	}
	if err := client.List(ctx, "VolumeGroupSnapshotContents", a.GroupContents().List, metav1.ListOptions{}, &own.Groups); client.IgnoreNotFound(err) != nil {
		return own, err
	}
	own.Singles = slices.DeleteFunc(own.Singles, func(c *snapshotv1.VolumeSnapshotContent) bool { return c.Spec.Driver != v1alpha1.Driver })
	own.Groups = slices.DeleteFunc(own.Groups, func(c *groupv1.VolumeGroupSnapshotContent) bool { return c.Spec.Driver != v1alpha1.Driver })
	return own, nil
}

// Orphans finds them among some contents. A snapshot of the same name spares its content,
// whatever its UID: someone may be putting objects back.
func (a API) Orphans(ctx context.Context, among OwnContents) ([]Orphan, error) {
	candidates := among.madeForSnapshots()
	if len(candidates) == 0 {
		return nil, nil
	}
	// These are read last, since each is made before its content, or moments after.
	singles, err := a.snapshots(ctx, "", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	groups, err := a.groupSnapshots(ctx, "", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	type key struct {
		group           bool
		namespace, name string
	}
	present := map[key]bool{}
	for _, s := range singles {
		present[key{false, s.Namespace, s.Name}] = true
	}
	handles := map[string]bool{}
	for _, g := range groups {
		present[key{true, g.Namespace, g.Name}], handles[GroupHandleFor(g.UID)] = true, true
	}
	var orphans []Orphan
	for _, o := range candidates {
		going := o.DeletionTimestamp != nil && metav1.HasAnnotation(o.ObjectMeta, o.mark())
		// A member's content is made before its snapshot, and only while its group is there is it still bound.
		group := o.Annotations[groupHandleAnnotation]
		awaited := o.Of.UID == "" && (group == "" || handles[group])
		if !awaited && !going && !present[key{o.Group, o.Of.Namespace, o.Of.Name}] {
			orphans = append(orphans, o)
		}
	}
	return orphans, nil
}

// madeForSnapshots returns those that were provisioned with the policy Delete.
func (own OwnContents) madeForSnapshots() (made []Orphan) {
	for _, c := range own.Groups {
		if c.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete && len(c.Spec.Source.VolumeHandles) > 0 {
			made = append(made, Orphan{c.ObjectMeta, true, c.Spec.VolumeGroupSnapshotRef})
		}
	}
	for _, c := range own.Singles {
		if c.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete && c.Spec.Source.VolumeHandle != nil {
			made = append(made, Orphan{c.ObjectMeta, false, c.Spec.VolumeSnapshotRef})
		}
	}
	return made
}

// Release marks and deletes an orphan as the snapshot-controller would have, unless it has
// changed. Stowage's controller then erases its data.
func (a API) Release(ctx context.Context, o Orphan) (err error) {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:"yes"}}}`, o.ResourceVersion, o.mark())
	remove := a.Contents().Delete
	if o.Group {
		remove = a.GroupContents().Delete
		_, err = a.GroupContents().Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	} else {
		_, err = a.Contents().Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil {
		err = remove(ctx, o.Name, *metav1.NewPreconditionDeleteOptions(string(o.UID)))
	}
	return client.IgnoreNotFound(err)
}
