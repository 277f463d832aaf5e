// Package snapshotapi reaches Kubernetes' VolumeSnapshot and VolumeGroupSnapshot
// resources, which a cluster may not have, and takes, lists and deletes both kinds alike.
package snapshotapi

import (
	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/gentype"

	"stowage.dev/stowage/agent/internal/client"
)

// groupHandleAnnotation is on the contents that the snapshot-controller makes for a group's members.
const groupHandleAnnotation = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"

// API holds the clients.
type API struct {
	set             *client.Set
	singles, groups *client.Group
}

// New prepares the clients. It makes no call.
func New(set *client.Set) (API, error) {
	singles, err := set.Group(snapshotv1.SchemeGroupVersion, snapshotv1.AddToScheme)
	if err != nil {
		return API{}, err
	}
	groups, err := set.Group(groupv1.SchemeGroupVersion, groupv1.AddToScheme)
	return API{set, singles, groups}, err
}

// Snapshots returns the client for a namespace's VolumeSnapshots.
func (a API) Snapshots(namespace string) *gentype.ClientWithList[*snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotList] {
	return client.For[snapshotv1.VolumeSnapshot, snapshotv1.VolumeSnapshotList](a.singles, "volumesnapshots", namespace)
}

// Contents returns the client for VolumeSnapshotContents.
func (a API) Contents() *gentype.ClientWithList[*snapshotv1.VolumeSnapshotContent, *snapshotv1.VolumeSnapshotContentList] {
	return client.For[snapshotv1.VolumeSnapshotContent, snapshotv1.VolumeSnapshotContentList](a.singles, "volumesnapshotcontents", "")
}

// Classes returns the client for VolumeSnapshotClasses.
func (a API) Classes() *gentype.ClientWithList[*snapshotv1.VolumeSnapshotClass, *snapshotv1.VolumeSnapshotClassList] {
	return client.For[snapshotv1.VolumeSnapshotClass, snapshotv1.VolumeSnapshotClassList](a.singles, "volumesnapshotclasses", "")
}

// Groups returns the client for a namespace's VolumeGroupSnapshots.
func (a API) Groups(namespace string) *gentype.ClientWithList[*groupv1.VolumeGroupSnapshot, *groupv1.VolumeGroupSnapshotList] {
	return client.For[groupv1.VolumeGroupSnapshot, groupv1.VolumeGroupSnapshotList](a.groups, "volumegroupsnapshots", namespace)
}

// GroupContents returns the client for VolumeGroupSnapshotContents.
func (a API) GroupContents() *gentype.ClientWithList[*groupv1.VolumeGroupSnapshotContent, *groupv1.VolumeGroupSnapshotContentList] {
	return client.For[groupv1.VolumeGroupSnapshotContent, groupv1.VolumeGroupSnapshotContentList](a.groups, "volumegroupsnapshotcontents", "")
}

// GroupClasses returns the client for VolumeGroupSnapshotClasses.
func (a API) GroupClasses() *gentype.ClientWithList[*groupv1.VolumeGroupSnapshotClass, *groupv1.VolumeGroupSnapshotClassList] {
	return client.For[groupv1.VolumeGroupSnapshotClass, groupv1.VolumeGroupSnapshotClassList](a.groups, "volumegroupsnapshotclasses", "")
}

// GroupHandle returns the handle of the group that a content is a member of, or "".
func GroupHandle(content *snapshotv1.VolumeSnapshotContent) string {
	if content.Status != nil && content.Status.VolumeGroupSnapshotHandle != nil {
		return *content.Status.VolumeGroupSnapshotHandle
	}
	return content.Annotations[groupHandleAnnotation]
}

// Handle returns the handle of the snapshot that a content stands for, or "" if
// it has none yet.
func Handle(content *snapshotv1.VolumeSnapshotContent) string {
	switch {
	case content.Spec.Source.SnapshotHandle != nil:
		return *content.Spec.Source.SnapshotHandle
	case content.Status != nil && content.Status.SnapshotHandle != nil:
		return *content.Status.SnapshotHandle
	case GroupHandle(content) != "":
		// The snapshot-controller is about to write it.
		return ""
	case content.Spec.VolumeSnapshotRef.UID != "":
		return singleHandle(content.Spec.VolumeSnapshotRef.UID)
	}
	return ""
}

// MemberHandles returns those of a group's Snapshots. They are known before any
// exists, so nothing has to mark a content while its group is being taken.
func MemberHandles(content *groupv1.VolumeGroupSnapshotContent) []string {
	if given := content.Spec.Source.GroupSnapshotHandles; given != nil {
		return given.VolumeSnapshotHandles
	}
	var handles []string
	if content.Status != nil && len(content.Status.VolumeSnapshotInfoList) > 0 {
		for _, info := range content.Status.VolumeSnapshotInfoList {
			handles = append(handles, info.SnapshotHandle)
		}
		return handles
	}
	for i := range content.Spec.Source.VolumeHandles {
		handles = append(handles, MemberHandle(content.Spec.VolumeGroupSnapshotRef.UID, i))
	}
	return handles
}

// GroupHandleFor returns the handle of the group that is taken for a VolumeGroupSnapshot.
func GroupHandleFor(group types.UID) string { return "group-" + string(group) }
