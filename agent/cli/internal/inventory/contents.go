package inventory

import (
	"context"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
)

// SnapshotContents reads which snapshots Kubernetes knows of. A cluster with no
// snapshot CRDs knows of none.
func SnapshotContents(ctx context.Context, c *client.Set, o *Objects) error {
	group, err := c.Group(snapshotv1.SchemeGroupVersion, snapshotv1.AddToScheme)
	if err != nil {
		return err
	}
	var contents []*snapshotv1.VolumeSnapshotContent
	list := client.For[snapshotv1.VolumeSnapshotContent, snapshotv1.VolumeSnapshotContentList](group, "volumesnapshotcontents", "").List
	if err := List(ctx, "VolumeSnapshotContents", list, metav1.ListOptions{}, &contents); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	o.SnapshotContents = map[string]string{}
	for _, content := range contents {
		switch {
		case content.Spec.Driver != v1alpha1.Driver:
		case content.Spec.Source.SnapshotHandle != nil:
			o.SnapshotContents[*content.Spec.Source.SnapshotHandle] = content.Name
		default:
			o.SnapshotContents["snap-"+string(content.Spec.VolumeSnapshotRef.UID)] = content.Name
		}
	}
	return nil
}
