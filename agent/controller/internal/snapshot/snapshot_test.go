package snapshot

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/controller/internal/scene"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/internal/watch"
)

const handle = "snap-uid"

type stage struct {
	*scene.Scene

	api      snapshotapi.API
	contents *watch.Cache[*snapshotv1.VolumeSnapshotContent]
}

// start runs the loop over one volume and one content that asks for a snapshot of it.
func start(t *testing.T, edit func(*snapshotv1.VolumeSnapshotContent)) stage {
	s := newStage(t)
	s.addContent(edit)
	s.Go(func(ctx context.Context, state *cluster.State) error { return Run(ctx, state, s.api, "stowage") })
	return s
}

func newStage(t *testing.T) stage {
	s := stage{Scene: scene.New(t)}
	var err error
	s.api, err = snapshotapi.New(s.Client)
	s.Check(err)
	s.contents = watch.All(&snapshotv1.VolumeSnapshotContent{}, s.api.Contents())
	s.Check(watch.Start(t.Context(), s.contents))
	s.AddVolume(scene.Volume("data"))
	return s
}

func (s stage) addContent(edit func(*snapshotv1.VolumeSnapshotContent)) *snapshotv1.VolumeSnapshotContent {
	content := &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: "content", Finalizers: []string{finalizer}, Annotations: map[string]string{snapshotapi.BeingDeleted: "yes"}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: v1alpha1.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
			VolumeSnapshotRef: corev1.ObjectReference{UID: "uid"}, VolumeSnapshotClassName: new("stowage"),
			Source: snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("pvc-data")},
		},
	}
	edit(content)
	return scene.Add(s.Scene, s.contents, s.api.Contents().Create, content)
}

func (s stage) take(t *testing.T) {
	snapshot := scene.Await(s.Scene, s.Snapshots, handle, func(*v1alpha1.Snapshot) bool { return true })
	_, err := client.SetStatus(t.Context(), s.Client.Snapshots(), snapshot, v1alpha1.SnapshotStatus{
		Outcome: v1alpha1.Outcome{ObservedGeneration: 1, Phase: v1alpha1.Ready}, Taken: new(metav1.Unix(7, 0)), SizeBytes: 64 << 20,
	})
	s.Check(err)
	status := scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool { return c.Status != nil }).Status
	if !*status.ReadyToUse || *status.SnapshotHandle != handle || *status.CreationTime != int64(7*time.Second) || *status.RestoreSize != 64<<20 {
		t.Fatalf("the content shows %+v", status)
	}
	s.Check(s.api.Contents().Delete(t.Context(), "content", metav1.DeleteOptions{}))
}

func TestContentGoesOnlyAfterItsData(t *testing.T) {
	s := start(t, func(*snapshotv1.VolumeSnapshotContent) {})
	s.take(t)
	scene.Await(s.Scene, s.Snapshots, handle, func(s *v1alpha1.Snapshot) bool { return s.Spec.Order != nil })
	if s.Count(http.MethodPut, "volumesnapshotcontents") > 0 {
		t.Fatal("the finalizer went before the data")
	}
	s.Check(s.Client.Snapshots().Delete(t.Context(), handle, metav1.DeleteOptions{}))
	scene.Gone(s.Scene, s.contents, "content")
}

func TestRetainKeepsTheData(t *testing.T) {
	s := start(t, func(c *snapshotv1.VolumeSnapshotContent) {
		c.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain
	})
	s.take(t)
	scene.Gone(s.Scene, s.contents, "content")
	if snapshot, ok := s.Snapshots.Get(handle); !ok || snapshot.Spec.Order != nil || !v1alpha1.IsEstablished(snapshot) {
		t.Errorf("left %+v", snapshot)
	}
}

func TestLostSnapshotIsNotTakenAgain(t *testing.T) {
	s := start(t, func(c *snapshotv1.VolumeSnapshotContent) {
		c.Status = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: new(handle)}
	})
	s.Event("stowage recover")
	if s.Count(http.MethodPost, "snapshots") > 0 {
		t.Error("a new snapshot stands in for the old one")
	}
}

func TestADeletedClaimIsHeldOnlyByItsUnfinishedSnapshots(t *testing.T) {
	s := start(t, func(*snapshotv1.VolumeSnapshotContent) {})
	claims, snapshots := s.Client.Kube.CoreV1().PersistentVolumeClaims(scene.Namespace), s.api.Snapshots(scene.Namespace)
	for name, ready := range map[string]bool{"failed": false, "done": true} {
		_, err := snapshots.Create(t.Context(), &snapshotv1.VolumeSnapshot{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")}},
			Status:     &snapshotv1.VolumeSnapshotStatus{ReadyToUse: &ready},
		}, metav1.CreateOptions{})
		s.Check(err)
	}
	for _, name := range []string{"foreign", "kept", "data"} {
		pv := class.PersistentVolume(scene.Volume(name), corev1.PersistentVolumeReclaimDelete)
		if name == "foreign" {
			pv.Spec.CSI.Driver = "example.org"
		}
		claim := scene.Claim(name, "stowage", "64Mi")
		claim.Finalizers, claim.Spec.VolumeName = []string{snapshotapi.SourceFinalizer}, s.AddPersistentVolume(pv, corev1.VolumeBound).Name
		if s.AddClaim(claim); name != "kept" {
			s.Check(claims.Delete(t.Context(), name, metav1.DeleteOptions{}))
		}
	}
	s.Event("until VolumeSnapshot tenant/failed is ready or deleted")
	s.Check(snapshots.Delete(t.Context(), "failed", metav1.DeleteOptions{}))
	scene.Gone(s.Scene, s.Claims, "tenant/data")
	for _, name := range []string{"foreign", "kept"} {
		if claim, ok := s.Claims.Get("tenant/" + name); !ok || len(claim.Finalizers) == 0 {
			t.Errorf("claim %s has lost its finalizer", name)
		}
	}
}

func TestADeletedClaimIsReleasedAfterItsPersistentVolumeIsForgotten(t *testing.T) {
	s := start(t, func(*snapshotv1.VolumeSnapshotContent) {})
	for _, name := range []string{"foreign", "forgotten"} {
		storageClass := scene.Class(name, storagev1.VolumeBindingImmediate, nil)
		if name == "foreign" {
			storageClass.Provisioner = "example.org"
		}
		scene.Add(s.Scene, s.Classes, s.Client.Kube.StorageV1().StorageClasses().Create, storageClass)
		claim := scene.Claim(name, name, "64Mi")
		claim.Finalizers, claim.Spec.VolumeName = []string{snapshotapi.SourceFinalizer}, "pvc-"+name
		s.AddClaim(claim)
		s.Check(s.Client.Kube.CoreV1().PersistentVolumeClaims(scene.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	scene.Gone(s.Scene, s.Claims, "tenant/forgotten")
	if _, ok := s.Claims.Get("tenant/foreign"); !ok {
		t.Error("another driver's claim has lost its finalizer")
	}
}

func TestFreezeLimit(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{keyFreezeLimit, "30s", "30s"},
		{keyFreezeLimit, "30", "such as 30s"},
		{keyFreezeLimit, "0s", "such as 30s"},
		{keyFreezeLimit, "30h", "at most 10m"},
		{"freeze", "30s", `unknown parameter "freeze"`},
	} {
		limit, err := freezeLimit(map[string]string{c.key: c.value})
		got := fmt.Sprint(err)
		if err == nil {
			got = limit.Duration.String()
		}
		if !strings.Contains(got, c.want) || (err == nil) != (c.want == c.value) {
			t.Errorf("%s: %s gives %q, want %q", c.key, c.value, got, c.want)
		}
	}
}

// A node that was cut off may report a snapshot after the order to erase it.
func TestASnapshotThatIsBeingErasedIsNotOffered(t *testing.T) {
	s := newStage(t)
	snapshot := cluster.SnapshotOf(scene.Volume("data"), handle)
	snapshot.Spec.Order, snapshot.Status.Phase, snapshot.Status.Taken = snapshot.Spec.OrderTo(v1alpha1.Erase), v1alpha1.Ready, new(metav1.Unix(7, 0))
	s.Check(s.CreateSnapshot(t.Context(), snapshot))
	content := s.addContent(func(*snapshotv1.VolumeSnapshotContent) {})
	for range 2 {
		_ = (&snapshotter{State: s.State, api: s.api, contents: s.contents}).provide(t.Context(), content)
	}
	if content, _ = s.contents.Get("content"); content.Status != nil && content.Status.SnapshotHandle != nil {
		t.Errorf("the content shows %+v", content.Status)
	}
}
