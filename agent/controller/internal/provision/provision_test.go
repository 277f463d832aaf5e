package provision

import (
	"context"
	"errors"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/controller/internal/reclaim"
	"stowage.dev/stowage/agent/controller/internal/scene"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/fakes/apiserver"
)

// twoNodes has classes "wait" and "now", 100Mi on node a and 1Gi on node b.
func twoNodes(t *testing.T) *scene.Scene {
	s := scene.New(t)
	for name, available := range map[string]string{"a": "100Mi", "b": "1Gi"} {
		scene.Add(s, s.Nodes, s.Client.Kube.CoreV1().Nodes().Create, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"zone": name}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
		scene.Add(s, s.Pools, s.Client.Pools().Create, scene.Pool(name, available))
	}
	addClass(s, scene.Class("wait", storagev1.VolumeBindingWaitForFirstConsumer, nil))
	addClass(s, scene.Class("now", storagev1.VolumeBindingImmediate, nil))
	return s
}

func addClass(s *scene.Scene, c *storagev1.StorageClass) {
	scene.Add(s, s.Classes, s.Client.Kube.StorageV1().StorageClasses().Create, c)
}

func run(ctx context.Context, state *cluster.State) error {
	snapshots, err := snapshotapi.New(state.Client)
	if err != nil {
		return err
	}
	return Run(ctx, state, snapshots)
}

func selected(name, size, node string) *corev1.PersistentVolumeClaim {
	claim := scene.Claim(name, "wait", size)
	claim.Annotations[storagehelpers.AnnSelectedNode] = node
	return claim
}

func addPod(t *testing.T, s *scene.Scene, claims ...string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "database"}}
	for _, name := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
	}
	_, err := s.Client.Kube.CoreV1().Pods(scene.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	s.Check(err)
}

func volumeOf(s *scene.Scene, claim string) *v1alpha1.Volume {
	return scene.Await(s, s.Volumes, "pvc-"+claim, func(*v1alpha1.Volume) bool { return true })
}

func awaitRescheduled(s *scene.Scene, claim string) {
	scene.Await(s, s.Claims, scene.Namespace+"/"+claim, func(c *corev1.PersistentVolumeClaim) bool {
		return c.Annotations[storagehelpers.AnnSelectedNode] == ""
	})
}

func noSpace(status *v1alpha1.VolumeStatus) {
	status.Reason, status.Message = v1alpha1.ReasonNoSpace, "the disk is full"
}

func TestClaimCostsThreeWritesAndSurvivesAFailedOne(t *testing.T) {
	s := twoNodes(t)
	failed := false
	s.Fail(func(call apiserver.Call) error {
		// With no binder here, the provisioner would go on to write the claim again.
		if call.Resource == "persistentvolumes/status" {
			return errors.New("not now")
		}
		if call.Method == http.MethodPost && call.Resource == "persistentvolumes" && !failed {
			failed = true
			return errors.New("etcd is down")
		}
		return nil
	})
	s.AddClaim(selected("data", "50M", "a"))
	s.Go(run)
	if v := volumeOf(s, "data"); v.Spec.Node != "a" || v.Spec.PoolID != "id-a" || v.Spec.Size.String() != "48Mi" {
		t.Fatalf("asked for %+v", v.Spec)
	}
	s.Answer("pvc-data", v1alpha1.Ready)

	pv := scene.Await(s, s.PersistentVolumes, "pvc-data", func(*corev1.PersistentVolume) bool { return true })
	if pv.Spec.ClaimRef.UID != "data" || pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0] != "a" {
		t.Errorf("made %+v", pv.Spec)
	}
	s.Event("etcd is down")
	if locks, volumes := s.Count(http.MethodPut, "persistentvolumeclaims"), s.Count(http.MethodPost, "volumes"); locks != 1 || volumes != 1 {
		t.Errorf("%d writes of the claim and %d of the Volume, want one each", locks, volumes)
	}
}

func TestBinderThatHasFallenBehindIsNotWaitedFor(t *testing.T) {
	s := twoNodes(t)
	late, immediate, unscheduled := selected("late", "1Mi", "b"), scene.Claim("immediate", "now", "1Mi"), scene.Claim("unscheduled", "wait", "1Mi")
	for _, claim := range []*corev1.PersistentVolumeClaim{immediate, unscheduled, late} {
		delete(claim.Annotations, storagehelpers.AnnStorageProvisioner)
		s.AddClaim(claim)
	}
	s.Go(run)
	s.Answer("pvc-late", v1alpha1.Ready)
	scene.Await(s, s.PersistentVolumes, "pvc-late", func(pv *corev1.PersistentVolume) bool { return pv.Status.Phase == corev1.VolumeBound })
	bound := scene.Await(s, s.Claims, scene.Namespace+"/late", func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
	if bound.Spec.VolumeName != "pvc-late" || bound.Status.Capacity.Storage().IsZero() || metav1.HasAnnotation(bound.ObjectMeta, storagehelpers.AnnBindCompleted) {
		t.Errorf("want the claim bound but for the binder's last step, got %+v", bound)
	}

	// An existing PersistentVolume may yet be found for the other two.
	if volumes := s.Count(http.MethodPost, "volumes"); volumes != 1 {
		t.Errorf("made %d Volumes, want 1", volumes)
	}
}

func TestBinderIsHelpedOnlyWithWhatItWouldBind(t *testing.T) {
	for name, edit := range map[string]func(*corev1.PersistentVolume){
		"":               func(*corev1.PersistentVolume) {},
		"another's":      func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef.UID = "other" },
		"nobody's":       func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef = nil },
		"being deleted":  func(pv *corev1.PersistentVolume) { pv.DeletionTimestamp = new(metav1.Now()) },
		"a block device": func(pv *corev1.PersistentVolume) { pv.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) },
		"too small":      func(pv *corev1.PersistentVolume) { pv.Spec.Capacity = nil },
		"limited":        func(pv *corev1.PersistentVolume) { pv.Spec.VolumeAttributesClassName = new("gold") },
	} {
		claim, v := selected("data", "1Mi", "a"), scene.Volume("data")
		v.Spec.AccessModes, v.Spec.VolumeMode = claim.Spec.AccessModes, corev1.PersistentVolumeFilesystem
		pv := class.PersistentVolume(v, "")
		edit(pv)
		if got := offeredTo(claim, pv); got != (name == "") {
			t.Errorf("a PersistentVolume that is %q: got %v", name, got)
		}
	}
}

func TestNoPersistentVolumeForAVolumeThatAnotherReplicaAbandoned(t *testing.T) {
	s := twoNodes(t)
	s.AddClaim(selected("data", "64Mi", "a"))
	v := s.AddVolume(scene.Volume("data")).DeepCopy()
	s.Hold("volumes")
	v.Spec.Order = &v1alpha1.Order{Action: v1alpha1.Abandon, Handle: v.Name}
	_, err := s.Client.Volumes().Update(t.Context(), v, metav1.UpdateOptions{})
	s.Check(err)

	p := &provisioner{State: s.State}
	r, err := p.read(scene.Namespace + "/data")
	s.Check(err)
	s.Check(p.createPersistentVolume(t.Context(), r))
	if s.Count(http.MethodPost, "persistentvolumes") > 0 {
		t.Error("the claim was given a volume that is being erased")
	}
}

func TestRefusalSendsThePodBackOnlyOnceNothingIsLeft(t *testing.T) {
	s := twoNodes(t)
	s.AddClaim(selected("data", "64Mi", "a"))
	s.Go(run)
	s.Go(reclaim.Run)
	s.Answer("pvc-data", v1alpha1.Refused, noSpace)
	s.Ordered("pvc-data", v1alpha1.Abandon)
	s.Event("the disk is full")
	if c, _ := s.Claims.Get(scene.Namespace + "/data"); c.Annotations[storagehelpers.AnnSelectedNode] != "a" {
		t.Fatal("the claim left the node before its Volume did")
	}
	s.Answer("pvc-data", v1alpha1.Erased)
	awaitRescheduled(s, "data")
}

func TestClaimsThatFitOnlyAloneAreAllSentBack(t *testing.T) {
	s := twoNodes(t)
	addPod(t, s, "data", "log")
	s.AddClaim(selected("data", "64Mi", "a"))
	s.AddClaim(selected("log", "48Mi", "a"))
	s.Go(run)
	awaitRescheduled(s, "data")
	awaitRescheduled(s, "log")
	if made := s.Count(http.MethodPost, "volumes"); made > 0 {
		t.Errorf("%d Volumes were made", made)
	}
	if pool, _ := s.Pools.Get("a.default"); pool.Spec.Shun == nil || pool.Spec.Shun.Bytes != 64<<20 || pool.Spec.Shun.NeededBytes != 112<<20 {
		t.Errorf("the scheduler is steered by %+v", pool.Spec.Shun)
	}
}

func TestOneRefusalUndoesThePodsOtherVolume(t *testing.T) {
	s := twoNodes(t)
	addPod(t, s, "data", "log")
	s.AddClaim(selected("data", "64Mi", "b"))
	s.AddClaim(selected("log", "64Mi", "b"))
	s.Go(run)
	s.Go(reclaim.Run)
	s.Answer("pvc-data", v1alpha1.Ready)
	s.Answer("pvc-log", v1alpha1.Refused, noSpace)
	for _, name := range []string{"pvc-log", "pvc-data"} {
		s.Ordered(name, v1alpha1.Abandon)
		s.Answer(name, v1alpha1.Erased)
	}
	awaitRescheduled(s, "data")
	awaitRescheduled(s, "log")
	if made := s.Count(http.MethodPost, "persistentvolumes"); made > 0 {
		t.Errorf("%d PersistentVolumes tie the pod to the node", made)
	}
}

func TestImmediateClaims(t *testing.T) {
	s := twoNodes(t)
	zoned := scene.Class("zoned", storagev1.VolumeBindingImmediate, nil)
	zoned.AllowedTopologies = []corev1.TopologySelectorTerm{{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: "zone", Values: []string{"a"}}},
	}}
	addClass(s, zoned)
	addPod(t, s, "placed", "follower")
	s.AddClaim(scene.Claim("roomiest", "now", "8Mi"))
	s.AddClaim(scene.Claim("zoned", "zoned", "8Mi"))
	s.AddClaim(scene.Claim("follower", "now", "8Mi"))
	s.AddClaim(selected("placed", "8Mi", "a"))
	s.Go(run)
	for claim, want := range map[string]string{"roomiest": "b", "zoned": "a", "follower": "a"} {
		if got := volumeOf(s, claim).Spec.Node; got != want {
			t.Errorf("claim %s is on node %s, want %s", claim, got, want)
		}
	}
}

func TestClaimWaitsForRoomAndTakesIt(t *testing.T) {
	s := twoNodes(t)
	s.AddClaim(scene.Claim("big", "now", "2Gi"))
	s.Go(run)
	s.Event("no node has room for 2Gi")
	pool, _ := s.Pools.Get("a.default")
	_, err := client.SetStatus(t.Context(), s.Client.Pools(), pool, scene.Pool("a", "2Gi").Status)
	s.Check(err)
	if node := volumeOf(s, "big").Spec.Node; node != "a" {
		t.Errorf("placed on %s", node)
	}
}

func TestWhatCannotBeServedIsToldWhyAndCostsNoWrite(t *testing.T) {
	s := twoNodes(t)
	for name, parameters := range map[string]map[string]string{
		"typo": {"thinn": "true"}, "lost": {"pool": "nvme"}, "strict": {"backend": "directory"},
	} {
		addClass(s, scene.Class(name, storagev1.VolumeBindingWaitForFirstConsumer, parameters))
		s.AddClaim(scene.Claim(name, name, "8Mi"))
	}
	shared := scene.Claim("shared", "now", "8Mi")
	shared.Spec.AccessModes[0] = corev1.ReadWriteMany
	s.AddClaim(shared)
	populated := scene.Claim("populated", "now", "8Mi")
	populated.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.com"), Kind: "Import", Name: "x"}
	s.AddClaim(populated)
	s.Go(run)

	for _, cause := range []string{`unknown parameter "thinn"`, `no node has a pool "nvme"`, "no project quotas", "ReadWriteMany"} {
		s.Event(cause)
	}
	if told := s.Told(""); len(told) != 4 {
		t.Errorf("events: %q", told)
	}
	if writes := s.Count(http.MethodPut, "persistentvolumeclaims") + s.Count(http.MethodPost, "volumes"); writes > 0 {
		t.Errorf("%d writes", writes)
	}
}

// addClones adds a bound claim, and a clone of it with each name, for a node.
func addClones(s *scene.Scene, nodes map[string]string) {
	source := scene.Claim("source", "wait", "64Mi")
	source.Spec.VolumeName = "pvc-source"
	s.AddClaim(source)
	s.AddPersistentVolume(class.PersistentVolume(s.AddVolume(scene.Volume("source")), corev1.PersistentVolumeReclaimDelete), corev1.VolumeBound)
	for name, node := range nodes {
		claim := selected(name, "64Mi", node)
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: kindClaim, Name: "source"}
		s.AddClaim(claim)
	}
}

// answerClone says, as its node, that a clone's snapshot has been taken.
func answerClone(t *testing.T, s *scene.Scene, name, reason string) {
	snapshot := scene.Await(s, s.Snapshots, name, func(*v1alpha1.Snapshot) bool { return true })
	_, err := client.SetStatus(t.Context(), s.Client.Snapshots(), snapshot,
		v1alpha1.SnapshotStatus{Outcome: v1alpha1.Outcome{ObservedGeneration: 1, Phase: v1alpha1.Ready, Reason: reason}})
	s.Check(err)
}

func TestCloneLeavesItsPoolOnlyThroughASnapshot(t *testing.T) {
	s := twoNodes(t)
	addClones(s, map[string]string{"near": "a", "far": "b"})
	s.Go(run)

	if near := volumeOf(s, "near").Spec; near.Source.Kind != v1alpha1.FromVolume || near.Filesystem != "ext4" {
		t.Errorf("the clone in the same pool is %+v", near)
	}
	answerClone(t, s, "clone-far", "")
	want := v1alpha1.Source{Kind: v1alpha1.FromSnapshot, Handle: "clone-far", Node: "a", Pool: v1alpha1.DefaultPool}
	if far := volumeOf(s, "far").Spec.Source; *far != want {
		t.Errorf("the clone on another node reads %+v", far)
	}
}

func TestAClonesSnapshotThatHasLostItsDataIsErased(t *testing.T) {
	s := twoNodes(t)
	addClones(s, map[string]string{"far": "b"})
	s.Go(run)

	answerClone(t, s, "clone-far", v1alpha1.ReasonMissing)
	scene.Await(s, s.Snapshots, "clone-far", func(snapshot *v1alpha1.Snapshot) bool { return snapshot.Spec.Order != nil })
}
