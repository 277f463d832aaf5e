package snapshot

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/controller/internal/scene"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/internal/watch"
)

type groupContent = groupv1.VolumeGroupSnapshotContent

var both = []string{"snap-uid-0", "snap-uid-1"}

type groupStage struct {
	stage

	t      *testing.T
	groups *watch.Cache[*groupContent]
}

// startGroups runs the loops over data and wal on node a, and far and old on node b, whose agent knows no groups.
func startGroups(t *testing.T) groupStage {
	s := groupStage{stage: newStage(t), t: t}
	s.groups = watch.All(&groupContent{}, s.api.GroupContents())
	s.Check(watch.Start(t.Context(), s.groups))
	pool := scene.Pool("a", "1Gi")
	pool.Status.Features = []v1alpha1.Feature{v1alpha1.FeatureGroups}
	scene.Add(s.Scene, s.Pools, s.Client.Pools().Create, pool)
	scene.Add(s.Scene, s.Pools, s.Client.Pools().Create, scene.Pool("b", "1Gi"))
	s.AddVolume(scene.Volume("wal"))
	for _, name := range []string{"far", "old"} {
		v := scene.Volume(name)
		v.Spec.Node, v.Spec.PoolID = "b", "id-b"
		s.AddVolume(v)
	}
	s.Go(func(ctx context.Context, state *cluster.State) error { return Run(ctx, state, s.api, "stowage") })
	return s
}

func (s groupStage) ask(policy snapshotv1.DeletionPolicy, source groupv1.VolumeGroupSnapshotContentSource) {
	scene.Add(s.Scene, s.groups, s.api.GroupContents().Create, &groupContent{
		ObjectMeta: metav1.ObjectMeta{Name: "group", Finalizers: []string{groupFinalizer}, Annotations: map[string]string{snapshotapi.GroupBeingDeleted: "yes"}},
		Spec: groupv1.VolumeGroupSnapshotContentSpec{
			Driver: v1alpha1.Driver, DeletionPolicy: policy, Source: source,
			VolumeGroupSnapshotRef: corev1.ObjectReference{UID: "uid"}, VolumeGroupSnapshotClassName: new("stowage"),
		},
	})
}

func (s groupStage) askFor(policy snapshotv1.DeletionPolicy, volumes ...string) {
	s.ask(policy, groupv1.VolumeGroupSnapshotContentSource{VolumeHandles: volumes})
}

func (s groupStage) snapshot(name string) *v1alpha1.Snapshot {
	return scene.Await(s.Scene, s.Snapshots, name, func(*v1alpha1.Snapshot) bool { return true })
}

// answer plays the node.
func (s groupStage) answer(phase v1alpha1.Phase, message string, names ...string) {
	for _, name := range names {
		_, err := client.SetStatus(s.t.Context(), s.Client.Snapshots(), s.snapshot(name), v1alpha1.SnapshotStatus{
			Outcome: v1alpha1.Outcome{ObservedGeneration: 1, Phase: phase, Message: message}, Taken: new(metav1.Unix(7, 0)), SizeBytes: 64 << 20,
		})
		s.Check(err)
	}
}

func (s groupStage) failed(cause string) *groupv1.VolumeGroupSnapshotContentStatus {
	s.t.Helper()
	return scene.Await(s.Scene, s.groups, "group", func(c *groupContent) bool {
		return c.Status != nil && c.Status.Error != nil && strings.Contains(*c.Status.Error.Message, cause)
	}).Status
}

func (s groupStage) ready() *groupv1.VolumeGroupSnapshotContentStatus {
	s.t.Helper()
	return scene.Await(s.Scene, s.groups, "group", func(c *groupContent) bool { return c.Status != nil && *c.Status.ReadyToUse }).Status
}

func (s groupStage) takeBoth(policy snapshotv1.DeletionPolicy) {
	s.askFor(policy, "pvc-data", "pvc-wal")
	s.answer(v1alpha1.Ready, "", both...)
	s.ready()
}

// erased waits for the order to erase each Snapshot, and then plays the node and the reclaimer.
func (s groupStage) erased(names ...string) {
	s.t.Helper()
	for _, name := range names {
		scene.Await(s.Scene, s.Snapshots, name, func(s *v1alpha1.Snapshot) bool { return s.Spec.Order != nil })
	}
	for _, name := range names {
		s.Check(s.Client.Snapshots().Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	}
}

func (s groupStage) kept(names ...string) {
	s.t.Helper()
	for _, name := range names {
		if snapshot, err := s.Client.Snapshots().Get(s.t.Context(), name, metav1.GetOptions{}); err != nil || snapshot.Spec.Order != nil {
			s.t.Errorf("%s is not kept: %+v, %v", name, snapshot, err)
		}
	}
}

func (s groupStage) drop() {
	s.Check(s.api.GroupContents().Delete(s.t.Context(), "group", metav1.DeleteOptions{}))
}

func (s groupStage) dropContent() {
	s.Check(s.api.Contents().Delete(s.t.Context(), "content", metav1.DeleteOptions{}))
}

func naming(handle string) func(*snapshotv1.VolumeSnapshotContent) {
	return func(c *snapshotv1.VolumeSnapshotContent) {
		c.Spec.Source = snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle}
	}
}

// addMember makes the content of the first member, as the snapshot-controller does.
func (s groupStage) addMember() {
	content := s.addContent(func(c *snapshotv1.VolumeSnapshotContent) {
		c.Annotations["groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"] = "group-uid"
	})
	content.Status = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &both[0]}
	_, err := s.api.Contents().UpdateStatus(s.t.Context(), content, metav1.UpdateOptions{})
	s.Check(err)
	scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool { return c.Status != nil && c.Status.ReadyToUse != nil })
}

func TestAGroupIsOfferedWholeAndErasedWhole(t *testing.T) {
	s := startGroups(t)
	s.askFor(snapshotv1.VolumeSnapshotContentDelete, "pvc-data", "pvc-wal")
	for _, name := range both {
		if group := s.snapshot(name).Spec.Group; !slices.Equal(group, both) {
			t.Errorf("%s is in the group %q", name, group)
		}
	}
	s.answer(v1alpha1.Ready, "", both[0])
	s.answer(v1alpha1.Pending, "no room", both[1])
	if status := s.failed("node a: no room"); *status.ReadyToUse || status.VolumeGroupSnapshotHandle != nil || status.VolumeSnapshotInfoList != nil {
		t.Errorf("half a group shows %+v", status)
	}
	s.answer(v1alpha1.Ready, "", both[1])
	status := s.ready()
	if last := status.VolumeSnapshotInfoList[1]; status.Error != nil || *status.VolumeGroupSnapshotHandle != "group-uid" || status.CreationTime.Unix() != 7 ||
		last.VolumeHandle != "pvc-wal" || last.SnapshotHandle != both[1] || *last.RestoreSize != 64<<20 {
		t.Errorf("the group shows %+v", status)
	}
	if class, err := s.api.GroupClasses().Get(t.Context(), "stowage", metav1.GetOptions{}); err != nil || class.Annotations[snapshotapi.DefaultGroupClass] != "true" {
		t.Errorf("the class is %+v, %v", class, err)
	}

	restore := scene.Volume("restore")
	restore.Spec.Source, restore.Status.Phase = &v1alpha1.Source{Handle: both[1]}, v1alpha1.Filling
	s.AddVolume(restore)
	s.drop()
	s.failed("once claim restore is restored")
	s.kept(both...)
	s.Answer(restore.Name, v1alpha1.Ready)
	s.erased(both...)
	scene.Gone(s.Scene, s.groups, "group")
}

func TestARetainedGroupKeepsItsData(t *testing.T) {
	s := startGroups(t)
	s.takeBoth(snapshotv1.VolumeSnapshotContentRetain)
	s.drop()
	scene.Gone(s.Scene, s.groups, "group")
	s.kept(both...)

	s.ask(snapshotv1.VolumeSnapshotContentDelete, groupv1.VolumeGroupSnapshotContentSource{
		GroupSnapshotHandles: &groupv1.GroupSnapshotHandles{VolumeGroupSnapshotHandle: "again", VolumeSnapshotHandles: both},
	})
	s.ready()
	s.addContent(naming(both[0]))
	scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool { return snapshotapi.GroupHandle(c) == "again" })
	s.drop()
	s.erased(both...)
}

func TestGroupsThatCannotBeTaken(t *testing.T) {
	t.Parallel()
	var many []string
	for i := range v1alpha1.MaxGroup + 1 {
		many = append(many, fmt.Sprint("pvc-", i))
	}
	for cause, volumes := range map[string][]string{
		"claim data is on node a and claim far on node b": {"pvc-data", "pvc-far"},
		"lacks the feature Groups":                        {"pvc-far", "pvc-old"},
		"33 claims, and the most is 32":                   many,
		"pvc-absent has no ready copy":                    {"pvc-data", "pvc-absent"},
		"pvc-data twice":                                  {"pvc-data", "pvc-data"},
	} {
		t.Run(cause, func(t *testing.T) {
			s := startGroups(t)
			s.askFor(snapshotv1.VolumeSnapshotContentDelete, volumes...)
			s.failed(cause)
			s.Event(cause)
			s.drop()
			scene.Gone(s.Scene, s.groups, "group")
			if s.Count(http.MethodPost, "snapshots") > 0 {
				t.Error("a part of the group was asked for")
			}
		})
	}
}

func TestAMemberIsNeitherTakenNorErasedAlone(t *testing.T) {
	s := startGroups(t)
	s.takeBoth(snapshotv1.VolumeSnapshotContentDelete)
	s.addMember()
	s.dropContent()
	scene.Gone(s.Scene, s.contents, "content")

	s.addContent(naming(both[1]))
	s.dropContent()
	scene.Gone(s.Scene, s.contents, "content")
	s.kept(both...)
	if made := s.Count(http.MethodPost, "snapshots"); made != len(both) {
		t.Errorf("%d Snapshots were made", made)
	}
}

func TestAMemberThatIsOfferedElsewhereOutlivesItsGroup(t *testing.T) {
	s := startGroups(t)
	s.takeBoth(snapshotv1.VolumeSnapshotContentDelete)
	s.addContent(naming(both[1]))
	scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool { return c.Status != nil })
	s.drop()
	s.erased(both[0])
	scene.Gone(s.Scene, s.groups, "group")
	s.kept(both[1])
	s.dropContent()
	s.erased(both[1])
}

func TestAMemberOfAnErasedGroupIsNotMissed(t *testing.T) {
	s := startGroups(t)
	s.takeBoth(snapshotv1.VolumeSnapshotContentDelete)
	s.addMember()
	s.drop()
	s.erased(both...)
	scene.Gone(s.Scene, s.groups, "group")
	if content, _ := s.contents.Get("content"); content.Status.Error != nil {
		t.Errorf("it says: %s", *content.Status.Error.Message)
	}
}

func TestALostMemberIsNotTakenAgain(t *testing.T) {
	s := startGroups(t)
	s.takeBoth(snapshotv1.VolumeSnapshotContentDelete)
	s.addMember()
	s.Check(s.Client.Snapshots().Delete(t.Context(), both[0], metav1.DeleteOptions{}))
	s.failed("stowage recover")
	scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool { return c.Status.Error != nil })
	s.kept(both[1])
	if made := s.Count(http.MethodPost, "snapshots"); made != len(both) {
		t.Errorf("%d Snapshots were made", made)
	}
}

func TestAGroupStartsOverWhenAVolumeMovesFirst(t *testing.T) {
	s := startGroups(t)
	s.askFor(snapshotv1.VolumeSnapshotContentDelete, "pvc-data", "pvc-wal")
	s.answer(v1alpha1.Ready, "", both[0])
	s.snapshot(both[1])
	wal, _ := s.Volumes.Get("pvc-wal")
	s.Check(s.ChangeVolume(t.Context(), wal, func(v *v1alpha1.Volume) { v.Spec.PoolID = "id-other" }))
	s.answer(v1alpha1.Pending, "pvc-wal has moved", both[1])
	s.erased(both...)
	scene.Await(s.Scene, s.Snapshots, both[1], func(s *v1alpha1.Snapshot) bool { return s.Spec.PoolID == "id-other" })
	s.answer(v1alpha1.Ready, "", both...)
	s.ready()
}

func TestAPassingRefusalIsShownAndThenCleared(t *testing.T) {
	s := startGroups(t)
	s.addContent(func(*snapshotv1.VolumeSnapshotContent) {})
	s.answer(v1alpha1.Pending, "no room", handle)
	scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool {
		return c.Status != nil && c.Status.Error != nil && *c.Status.Error.Message == "node a: no room"
	})
	s.answer(v1alpha1.Ready, "", handle)
	scene.Await(s.Scene, s.contents, "content", func(c *snapshotv1.VolumeSnapshotContent) bool { return *c.Status.ReadyToUse && c.Status.Error == nil })
}

func TestASnapshotFollowsAVolumeThatMovesAfterItsNodeHasAnswered(t *testing.T) {
	// In the middle of a switch the old node has no volume, and no other has one yet.
	move := func(s groupStage) {
		// The passes that the complaint itself brings must not be the ones to notice.
		time.Sleep(200 * time.Millisecond)
		next := scene.Volume("data")
		next.Name, next.Spec.Epoch, next.Spec.PoolID = "pvc-data.1", 1, "id-other"
		s.AddVolume(next)
	}
	t.Run("alone", func(t *testing.T) {
		s := startGroups(t)
		s.Check(s.CreateSnapshot(t.Context(), cluster.SnapshotOf(scene.Volume("data"), handle)))
		s.answer(v1alpha1.Pending, "not found", handle)
		scene.Await(s.Scene, s.Snapshots, handle, func(s *v1alpha1.Snapshot) bool { return s.Status.Message != "" })
		s.addContent(func(*snapshotv1.VolumeSnapshotContent) {})
		s.Event("not found")
		move(s)
		s.erased(handle)
		scene.Await(s.Scene, s.Snapshots, handle, func(s *v1alpha1.Snapshot) bool { return s.Spec.PoolID == "id-other" })
	})
	t.Run("in a group", func(t *testing.T) {
		s := startGroups(t)
		s.askFor(snapshotv1.VolumeSnapshotContentDelete, "pvc-data", "pvc-wal")
		s.answer(v1alpha1.Pending, "not found", both...)
		s.failed("not found")
		move(s)
		s.erased(both...)
		scene.Await(s.Scene, s.Snapshots, both[0], func(s *v1alpha1.Snapshot) bool { return s.Spec.PoolID == "id-other" })
	})
}
