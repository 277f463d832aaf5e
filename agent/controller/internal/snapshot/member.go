package snapshot

import (
	"context"
	"slices"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/snapshotapi"
)

// member reports whether a content is a part of a group, and so is neither taken nor erased on its own.
func member(content *snapshotv1.VolumeSnapshotContent) bool {
	return snapshotapi.GroupHandle(content) != ""
}

// groupHandle returns the handle of the group that a content stands for.
func groupHandle(content *groupv1.VolumeGroupSnapshotContent) string {
	switch {
	case content.Spec.Source.GroupSnapshotHandles != nil:
		return content.Spec.Source.GroupSnapshotHandles.VolumeGroupSnapshotHandle
	case content.Status != nil && content.Status.VolumeGroupSnapshotHandle != nil:
		return *content.Status.VolumeGroupSnapshotHandle
	}
	return snapshotapi.GroupHandleFor(content.Spec.VolumeGroupSnapshotRef.UID)
}

// groupsWith returns the groups, other than doomed ones, that have the snapshot which a
// member or a pre-provisioned content names. It asks the API server, since the loop that
// watches groups may not have started.
func (s *snapshotter) groupsWith(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) ([]*groupv1.VolumeGroupSnapshotContent, error) {
	if content.Spec.Source.SnapshotHandle == nil && !member(content) {
		return nil, nil
	}
	var groups []*groupv1.VolumeGroupSnapshotContent
	err := client.List(ctx, "VolumeGroupSnapshotContents", s.api.GroupContents().List, metav1.ListOptions{}, &groups)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	return slices.DeleteFunc(groups, func(group *groupv1.VolumeGroupSnapshotContent) bool {
		return group.Spec.Driver != v1alpha1.Driver || groupDoomed(group) || !slices.Contains(snapshotapi.MemberHandles(group), snapshotapi.Handle(content))
	}), nil
}

// joins returns the handle of the pre-provisioned group that a content becomes a
// member of as it turns ready, or nil.
func (s *snapshotter) joins(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) (*string, error) {
	if content.Status != nil && content.Status.SnapshotHandle != nil {
		return content.Status.VolumeGroupSnapshotHandle, nil
	}
	groups, err := s.groupsWith(ctx, content)
	for _, group := range groups {
		if group.Spec.Source.GroupSnapshotHandles != nil && group.Spec.VolumeGroupSnapshotRef.Namespace == content.Spec.VolumeSnapshotRef.Namespace {
			return new(groupHandle(group)), nil
		}
	}
	return nil, err
}
