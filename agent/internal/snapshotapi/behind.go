package snapshotapi

import (
	"cmp"
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
)

func singleHandle(snapshot types.UID) string { return "snap-" + string(snapshot) }

// MemberHandle returns the name of the Snapshot that is taken for one of the volumes of a VolumeGroupSnapshot.
func MemberHandle(group types.UID, index int) string { return fmt.Sprintf("snap-%s-%d", group, index) }

// Resolve returns the Snapshots of the Set with a name, which must be ready.
func (a API) Resolve(ctx context.Context, namespace, name string) ([]*v1alpha1.Snapshot, error) {
	set, err := a.Get(ctx, namespace, name)
	switch {
	case err != nil:
		return nil, err
	case set == nil || set.DeletionTimestamp != nil:
		return nil, fmt.Errorf("there is no snapshot %s/%s; see `stowage snapshot list -n %[1]s`", namespace, name)
	case !set.Ready:
		return nil, fmt.Errorf("snapshot %s/%s is not ready: %s", namespace, name, cmp.Or(set.Error, "it is still being taken"))
	}
	snapshots := make([]*v1alpha1.Snapshot, len(set.Members))
	for i, member := range set.Members {
		content, err := a.Contents().Get(ctx, member.Content, metav1.GetOptions{})
		switch {
		case err != nil:
			return nil, fmt.Errorf("read the content of VolumeSnapshot %s/%s: %w", set.Namespace, member.Snapshot, err)
		case content.Spec.VolumeSnapshotRef.UID != member.uid:
			return nil, fmt.Errorf("the content of VolumeSnapshot %s/%s belongs to another", set.Namespace, member.Snapshot)
		case content.Spec.Driver != v1alpha1.Driver:
			return nil, foreign(*set, content.Spec.Driver)
		}
		if snapshots[i], err = a.set.Snapshots().Get(ctx, Handle(content), metav1.GetOptions{}); err != nil {
			return nil, fmt.Errorf("find the data of VolumeSnapshot %s/%s: %w", namespace, member.Snapshot, err)
		}
	}
	return snapshots, nil
}

// Recorded returns the Snapshot behind a member, or nil if it cannot be read.
func (a API) Recorded(ctx context.Context, member Member) *v1alpha1.Snapshot {
	content, err := a.Contents().Get(ctx, member.Content, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	snapshot, _ := client.Lookup(ctx, a.set.Snapshots().Get, Handle(content))
	return snapshot
}

// Answer returns what a Set's node has said of it, if anything.
func (a API) Answer(ctx context.Context, set Set) (v1alpha1.Outcome, error) {
	handle := singleHandle(set.UID)
	if set.Group {
		// The others share the outcome of the first.
		handle = MemberHandle(set.UID, 0)
	}
	snapshot, err := client.Lookup(ctx, a.set.Snapshots().Get, handle)
	if snapshot == nil {
		return v1alpha1.Outcome{}, err
	}
	return snapshot.Status.Outcome, nil
}

// Retained reports whether a Set's data stays when it is deleted. It fails for another driver's.
func (a API) Retained(ctx context.Context, set Set) (bool, error) {
	driver, policy := v1alpha1.Driver, snapshotv1.VolumeSnapshotContentDelete
	switch {
	case set.content == "":
	case set.Group:
		if content, err := client.Lookup(ctx, a.GroupContents().Get, set.content); err != nil {
			return false, err
		} else if content != nil {
			driver, policy = content.Spec.Driver, content.Spec.DeletionPolicy
		}
	default:
		if content, err := client.Lookup(ctx, a.Contents().Get, set.content); err != nil {
			return false, err
		} else if content != nil {
			driver, policy = content.Spec.Driver, content.Spec.DeletionPolicy
		}
	}
	if driver != v1alpha1.Driver {
		return false, foreign(set, driver)
	}
	return policy == snapshotv1.VolumeSnapshotContentRetain, nil
}

func foreign(set Set, driver string) error {
	return fmt.Errorf("snapshot %s/%s was taken by another driver, %s", set.Namespace, set.Name, driver)
}
