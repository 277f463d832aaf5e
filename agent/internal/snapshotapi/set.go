package snapshotapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/agent/internal/client"
)

// A Set is one instant of some claims: a VolumeSnapshot, or a VolumeGroupSnapshot
// with the VolumeSnapshots that it owns.
type Set struct {
	metav1.ObjectMeta

	// Group is true for a VolumeGroupSnapshot.
	Group bool
	Class string
	// Taken is the instant that it shows, and zero until there is one.
	Taken time.Time
	// Ready is true once every member can be restored.
	Ready bool
	// Error says why it is not ready. The cause may pass.
	Error string
	// Members are in the order of their claims' names.
	Members []Member

	content string
}

// A Member is one claim's part of a Set.
type Member struct {
	// Claim is empty for a snapshot that was made from an existing content.
	Claim string
	// Snapshot and Content name the VolumeSnapshot and its content, once they exist.
	Snapshot, Content string
	// Bytes is the size of the volume.
	Bytes int64

	uid types.UID
}

// Bound reports whether the snapshot-controller has given the Set a content.
func (s Set) Bound() bool { return s.content != "" }

// Claims returns the names of the members' claims.
func (s Set) Claims() []string {
	var names []string
	for _, member := range s.Members {
		if member.Claim != "" {
			names = append(names, member.Claim)
		}
	}
	return names
}

// List returns the Sets of a namespace, or of all, that match a label selector, oldest first.
func (a API) List(ctx context.Context, namespace, selector string) ([]Set, error) {
	matching := metav1.ListOptions{LabelSelector: selector}
	groups, err := a.groupSnapshots(ctx, namespace, matching)
	if err != nil {
		return nil, err
	}
	singles, err := a.snapshots(ctx, namespace, matching)
	if err != nil {
		return nil, err
	}
	// Members have no labels. They are read after their group, which is ready only once they exist.
	all := singles
	if selector != "" && len(groups) > 0 {
		if all, err = a.snapshots(ctx, namespace, metav1.ListOptions{}); err != nil {
			return nil, err
		}
	}
	var sets []Set
	for _, group := range groups {
		sets = append(sets, a.groupSet(ctx, group, all))
	}
	for _, snapshot := range singles {
		if groupOf(snapshot) == nil {
			sets = append(sets, singleSet(snapshot))
		}
	}
	slices.SortFunc(sets, func(a, b Set) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return sets, nil
}

// Get returns the Set with a name, or nil if there is none.
func (a API) Get(ctx context.Context, namespace, name string) (*Set, error) {
	group, groupErr := client.Lookup(ctx, a.Groups(namespace).Get, name)
	snapshot, err := client.Lookup(ctx, a.Snapshots(namespace).Get, name)
	switch err = errors.Join(groupErr, err); {
	case err != nil:
		return nil, fmt.Errorf("read snapshot %s/%s: %w", namespace, name, err)
	case group != nil && snapshot != nil:
		return nil, fmt.Errorf("both a VolumeSnapshot and a VolumeGroupSnapshot are named %s/%s; delete one with kubectl", namespace, name)
	case group != nil:
		all, err := a.snapshots(ctx, namespace, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return new(a.groupSet(ctx, group, all)), nil
	case snapshot == nil:
		return nil, nil
	case groupOf(snapshot) != nil:
		return nil, fmt.Errorf("VolumeSnapshot %s/%s is a member of the group snapshot %s; name that", namespace, name, groupOf(snapshot).Name)
	}
	return new(singleSet(snapshot)), nil
}

// GetOrMember is Get, but takes a group's member for a Set of its own. It needs a right
// to groups only for the name of one.
func (a API) GetOrMember(ctx context.Context, namespace, name string) (*Set, error) {
	if snapshot, _ := client.Lookup(ctx, a.Snapshots(namespace).Get, name); snapshot != nil {
		return new(singleSet(snapshot)), nil
	}
	return a.Get(ctx, namespace, name)
}

// Delete deletes a Set, unless it has gone or another has taken its name. It does not wait.
func (a API) Delete(ctx context.Context, set Set) error {
	remove := a.Snapshots(set.Namespace).Delete
	if set.Group {
		remove = a.Groups(set.Namespace).Delete
	}
	err := remove(ctx, set.Name, *metav1.NewPreconditionDeleteOptions(string(set.UID)))
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete snapshot %s/%s: %w", set.Namespace, set.Name, err)
	}
	return nil
}

func (a API) snapshots(ctx context.Context, namespace string, options metav1.ListOptions) (all []*snapshotv1.VolumeSnapshot, err error) {
	err = client.List(ctx, "VolumeSnapshots", a.Snapshots(namespace).List, options, &all)
	return all, client.IgnoreNotFound(err)
}

func (a API) groupSnapshots(ctx context.Context, namespace string, options metav1.ListOptions) (all []*groupv1.VolumeGroupSnapshot, err error) {
	err = client.List(ctx, "VolumeGroupSnapshots", a.Groups(namespace).List, options, &all)
	return all, client.IgnoreNotFound(err)
}

func groupOf(snapshot *snapshotv1.VolumeSnapshot) *metav1.OwnerReference {
	for i, owner := range snapshot.OwnerReferences {
		if owner.Kind == "VolumeGroupSnapshot" && strings.HasPrefix(owner.APIVersion, groupv1.GroupName+"/") {
			return &snapshot.OwnerReferences[i]
		}
	}
	return nil
}

func singleSet(snapshot *snapshotv1.VolumeSnapshot) Set {
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	member := Member{
		Claim: ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""), Snapshot: snapshot.Name,
		Content: ptr.Deref(status.BoundVolumeSnapshotContentName, ""), uid: snapshot.UID,
	}
	if status.RestoreSize != nil {
		member.Bytes = status.RestoreSize.Value()
	}
	return Set{
		ObjectMeta: snapshot.ObjectMeta, Class: ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, ""), Members: []Member{member}, content: member.Content,
		Taken: ptr.Deref(status.CreationTime, metav1.Time{}).Time, Ready: ptr.Deref(status.ReadyToUse, false), Error: message(status.Error),
	}
}

func (a API) groupSet(ctx context.Context, group *groupv1.VolumeGroupSnapshot, all []*snapshotv1.VolumeSnapshot) Set {
	status := ptr.Deref(group.Status, groupv1.VolumeGroupSnapshotStatus{})
	set := Set{
		ObjectMeta: group.ObjectMeta, Group: true, Class: ptr.Deref(group.Spec.VolumeGroupSnapshotClassName, ""),
		content: ptr.Deref(status.BoundVolumeGroupSnapshotContentName, ""),
		Taken:   ptr.Deref(status.CreationTime, metav1.Time{}).Time, Ready: ptr.Deref(status.ReadyToUse, false), Error: message(status.Error),
	}
	for _, snapshot := range all {
		if owner := groupOf(snapshot); owner != nil && owner.UID == group.UID {
			part := singleSet(snapshot)
			member := part.Members[0]
			// The snapshot-controller leaves the claim blank for good if it looks while a move replaces the PersistentVolume.
			if claim := snapshot.Spec.Source.PersistentVolumeClaimName; claim != nil && *claim == "" {
				if recorded := a.Recorded(ctx, member); recorded != nil {
					member.Claim = recorded.Spec.Claim.Name
				}
			}
			set.Members = append(set.Members, member)
			set.Ready, set.Error = set.Ready && part.Ready, cmp.Or(set.Error, part.Error)
		}
	}
	for claim := range strings.FieldsSeq(group.Annotations[claimsAnnotation]) {
		if slices.Contains(set.Claims(), claim) {
			continue
		}
		if ptr.Deref(status.ReadyToUse, false) && group.DeletionTimestamp == nil {
			set.Error = cmp.Or(set.Error, "it has no snapshot of claim "+claim)
		}
		set.Members, set.Ready = append(set.Members, Member{Claim: claim}), false
	}
	set.Ready = set.Ready && len(set.Members) > 0
	slices.SortFunc(set.Members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Claim, b.Claim), cmp.Compare(a.Snapshot, b.Snapshot))
	})
	return set
}

func message(err *snapshotv1.VolumeSnapshotError) string {
	if err == nil {
		return ""
	}
	return ptr.Deref(err.Message, "")
}
