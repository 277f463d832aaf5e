package snapshotapi

import (
	"errors"
	"testing"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/fakes/apiserver"
)

func orphansOf(t *testing.T, api API) ([]Orphan, error) {
	own, err := api.OwnContents(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return api.Orphans(t.Context(), own)
}

func TestOnlyAContentThatWasToGoWithItsSnapshotIsAnOrphan(t *testing.T) {
	s := start(t)
	type spec = snapshotv1.VolumeSnapshotContentSpec
	for name, change := range map[string]func(*spec){
		"orphan":   func(*spec) {},
		"retained": func(c *spec) { c.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain },
		"foreign":  func(c *spec) { c.Driver = "example.org" },
		"unbound":  func(c *spec) { c.VolumeSnapshotRef.UID = "" },
		"given":    func(c *spec) { c.Source = snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: new("snap-1")} },
		"put-back": func(c *spec) { c.VolumeSnapshotRef.Name = "again" },
	} {
		content := &snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{"example.org/hold"}}, Spec: spec{
			Driver: v1alpha1.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
			Source:            snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("pvc-1")},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: namespace, Name: "gone", UID: "old"},
		}}
		change(&content.Spec)
		_, err := s.Contents().Create(t.Context(), content, metav1.CreateOptions{})
		s.check(err)
	}
	again := &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Name: "again"}}
	_, err := s.Snapshots(namespace).Create(t.Context(), again, metav1.CreateOptions{})
	s.check(err)

	orphans, err := orphansOf(t, s.API)
	if err != nil || len(orphans) != 1 || orphans[0].Name != "orphan" {
		t.Fatalf("got %+v, %v", orphans, err)
	}
	s.check(s.Release(t.Context(), orphans[0]))
	if orphans, err = orphansOf(t, s.API); err != nil || len(orphans) > 0 {
		t.Errorf("while it is being erased, got %+v, %v", orphans, err)
	}
}

func TestAMemberThatWasNeverBoundIsAnOrphanOnceItsGroupHasGone(t *testing.T) {
	s := start(t)
	s.check(s.ask("both", "data", "wal"))
	for name, handle := range map[string]string{"awaited": GroupHandleFor(s.group("both").UID), "orphan": GroupHandleFor("gone")} {
		_, err := s.Contents().Create(t.Context(), &snapshotv1.VolumeSnapshotContent{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{groupHandleAnnotation: handle}},
			Spec: snapshotv1.VolumeSnapshotContentSpec{
				Driver: v1alpha1.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
				Source:            snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("pvc-1")},
				VolumeSnapshotRef: corev1.ObjectReference{Namespace: namespace, Name: name},
			},
		}, metav1.CreateOptions{})
		s.check(err)
	}
	if orphans, err := orphansOf(t, s.API); err != nil || len(orphans) != 1 || orphans[0].Name != "orphan" {
		t.Errorf("got %+v, %v", orphans, err)
	}
}

func TestAGroupThatCannotBeListedLeavesNoOrphan(t *testing.T) {
	s := start(t)
	s.check(s.ask("both", "data", "wal"))
	content := &groupv1.VolumeGroupSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: "of-both"}, Spec: groupv1.VolumeGroupSnapshotContentSpec{
		Driver: v1alpha1.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
		Source:                 groupv1.VolumeGroupSnapshotContentSource{VolumeHandles: []string{"pvc-1", "pvc-2"}},
		VolumeGroupSnapshotRef: corev1.ObjectReference{Namespace: namespace, Name: "both", UID: s.group("both").UID},
	}}
	_, err := s.GroupContents().Create(t.Context(), content, metav1.CreateOptions{})
	s.check(err)
	s.Fail(func(call apiserver.Call) error {
		if call.Resource == "volumegroupsnapshots" {
			return apierrors.NewForbidden(groupv1.Resource(call.Resource), "", errors.New("no such right"))
		}
		return nil
	})
	if orphans, err := orphansOf(t, s.API); !apierrors.IsForbidden(err) || len(orphans) > 0 {
		t.Errorf("got %+v, %v; want only the error", orphans, err)
	}
}
