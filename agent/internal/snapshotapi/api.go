// Package snapshotapi reaches Kubernetes' VolumeSnapshot resources, which a
// cluster may not have.
package snapshotapi

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/client-go/gentype"

	"stowage.dev/stowage/agent/internal/client"
)

// API holds the clients.
type API struct{ group *client.Group }

// New prepares the clients. It makes no call.
func New(set *client.Set) (API, error) {
	group, err := set.Group(snapshotv1.SchemeGroupVersion, snapshotv1.AddToScheme)
	return API{group}, err
}

// Snapshots returns the client for a namespace's VolumeSnapshots.
func (a API) Snapshots(namespace string) *gentype.ClientWithList[*snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotList] {
	return client.For[snapshotv1.VolumeSnapshot, snapshotv1.VolumeSnapshotList](a.group, "volumesnapshots", namespace)
}

// Contents returns the client for VolumeSnapshotContents.
func (a API) Contents() *gentype.ClientWithList[*snapshotv1.VolumeSnapshotContent, *snapshotv1.VolumeSnapshotContentList] {
	return client.For[snapshotv1.VolumeSnapshotContent, snapshotv1.VolumeSnapshotContentList](a.group, "volumesnapshotcontents", "")
}

// Classes returns the client for VolumeSnapshotClasses.
func (a API) Classes() *gentype.ClientWithList[*snapshotv1.VolumeSnapshotClass, *snapshotv1.VolumeSnapshotClassList] {
	return client.For[snapshotv1.VolumeSnapshotClass, snapshotv1.VolumeSnapshotClassList](a.group, "volumesnapshotclasses", "")
}

// Handle returns the handle of the snapshot that a content stands for, or "" if
// it has none yet.
func Handle(content *snapshotv1.VolumeSnapshotContent) string {
	switch {
	case content.Spec.Source.SnapshotHandle != nil:
		return *content.Spec.Source.SnapshotHandle
	case content.Status != nil && content.Status.SnapshotHandle != nil:
		return *content.Status.SnapshotHandle
	case content.Spec.VolumeSnapshotRef.UID != "":
		return "snap-" + string(content.Spec.VolumeSnapshotRef.UID)
	}
	return ""
}
