package reclaim

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/controller/internal/scene"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/fakes/apiserver"
)

const handle = "pvc-data"

func established() *v1alpha1.Volume {
	v := scene.Volume("data")
	v1alpha1.Establish(v)
	return v
}

func deletable() *corev1.PersistentVolume {
	return class.PersistentVolume(scene.Volume("data"), corev1.PersistentVolumeReclaimDelete)
}

func TestReleasedVolumeLosesItsDataBeforeItsObjects(t *testing.T) {
	s := scene.New(t)
	s.AddVolume(established())
	s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
	s.Go(Run)

	s.Ordered(handle, v1alpha1.Erase)
	s.Answer(handle, v1alpha1.Ready, func(status *v1alpha1.VolumeStatus) { status.Message = "the file is immutable" })
	s.Event("node a: the file is immutable")
	if _, ok := s.PersistentVolumes.Get(handle); !ok {
		t.Fatal("the PersistentVolume went before its data")
	}
	s.Answer(handle, v1alpha1.Erased)
	scene.Gone(s, s.PersistentVolumes, handle)
	scene.Gone(s, s.Volumes, handle)
}

// Each case is a state that must not cost anyone their data.
func TestNoOrderWithoutCause(t *testing.T) {
	cases := map[string]func(*testing.T, *scene.Scene){
		"the PersistentVolume and the claim are missing": func(_ *testing.T, s *scene.Scene) { s.AddVolume(established()) },
		"the policy is Retain": func(_ *testing.T, s *scene.Scene) {
			s.AddPersistentVolume(class.PersistentVolume(s.AddVolume(established()), corev1.PersistentVolumeReclaimRetain), corev1.VolumeReleased)
		},
		"the policy has just become Retain": func(t *testing.T, s *scene.Scene) {
			s.AddVolume(established())
			pv := s.AddPersistentVolume(deletable(), corev1.VolumeReleased).DeepCopy()
			s.Hold("persistentvolumes")
			pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			_, err := s.Client.Kube.CoreV1().PersistentVolumes().Update(t.Context(), pv, metav1.UpdateOptions{})
			s.Check(err)
		},
		"the phase lags behind a claimRef to a living claim": func(_ *testing.T, s *scene.Scene) {
			s.AddVolume(established())
			s.AddClaim(scene.Claim("data", "any", "64Mi"))
			s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
		},
		"the phase lags behind a cleared UID": func(_ *testing.T, s *scene.Scene) {
			s.AddVolume(established())
			pv := deletable()
			pv.Spec.ClaimRef.UID = ""
			s.AddPersistentVolume(pv, corev1.VolumeReleased)
		},
		"another PersistentVolume has the handle": func(_ *testing.T, s *scene.Scene) {
			s.AddVolume(established())
			s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
			other := deletable()
			other.Name = "recreated"
			s.AddPersistentVolume(other, corev1.VolumeBound)
		},
		"a clone is being made of it": func(_ *testing.T, s *scene.Scene) {
			s.AddVolume(established())
			s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
			clone := scene.Volume("clone")
			clone.Spec.Source, clone.Status.Phase = &v1alpha1.Source{Kind: v1alpha1.FromVolume, Handle: handle}, v1alpha1.Pending
			s.AddVolume(clone)
		},
		"the claim cannot be read": func(_ *testing.T, s *scene.Scene) {
			s.AddVolume(established())
			s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
			s.Fail(func(call apiserver.Call) error {
				if call.Resource == "persistentvolumeclaims" {
					return errors.New("etcd is down")
				}
				return nil
			})
		},
		"the cache has not seen the new claim": func(t *testing.T, s *scene.Scene) {
			s.Hold("persistentvolumeclaims")
			_, err := s.Client.Kube.CoreV1().PersistentVolumeClaims(scene.Namespace).Create(t.Context(),
				scene.Claim("data", "any", "64Mi"), metav1.CreateOptions{})
			s.Check(err)
			s.AddVolume(scene.Volume("data"))
		},
		"the cache has not seen the new PersistentVolume": func(t *testing.T, s *scene.Scene) {
			s.Hold("persistentvolumes")
			_, err := s.Client.Kube.CoreV1().PersistentVolumes().Create(t.Context(), deletable(), metav1.CreateOptions{})
			s.Check(err)
			s.AddVolume(scene.Volume("data"))
		},
	}
	for name, arrange := range cases {
		t.Run(name, func(t *testing.T) {
			s := scene.New(t)
			arrange(t, s)
			_ = reclaimer{s.State}.reconcile(t.Context(), handle)
			v, err := s.Client.Volumes().Get(t.Context(), handle, metav1.GetOptions{})
			s.Check(err)
			if v.Spec.Order != nil {
				t.Errorf("got the order %+v", v.Spec.Order)
			}
		})
	}
}

func TestVolumeWhoseClaimLeftEarlyIsAbandoned(t *testing.T) {
	s := scene.New(t)
	s.AddClaim(scene.Claim("data", "any", "64Mi"))
	s.AddVolume(scene.Volume("data"))
	s.Go(Run)
	s.Check(s.Client.Kube.CoreV1().PersistentVolumeClaims(scene.Namespace).Delete(t.Context(), "data", metav1.DeleteOptions{}))
	s.Ordered(handle, v1alpha1.Abandon)
	s.Answer(handle, v1alpha1.Erased)
	scene.Gone(s, s.Volumes, handle)
}

func TestUsedVolumeIsKeptWhenItsNodeRefusesToAbandonIt(t *testing.T) {
	s := scene.New(t)
	s.AddVolume(scene.Volume("data"))
	s.Go(Run)
	s.Ordered(handle, v1alpha1.Abandon)
	s.Answer(handle, v1alpha1.Ready, func(status *v1alpha1.VolumeStatus) { status.Reason = v1alpha1.ReasonUsed })
	scene.Await(s, s.Volumes, handle, func(v *v1alpha1.Volume) bool { return v.Spec.Order == nil && v1alpha1.IsEstablished(v) })
}

func TestVolumeFollowsItsPersistentVolume(t *testing.T) {
	s := scene.New(t)
	s.AddVolume(scene.Volume("data"))
	pv := deletable()
	pv.Name, pv.Spec.PersistentVolumeReclaimPolicy = "rebound", corev1.PersistentVolumeReclaimRetain
	pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID = "heir", "heir"
	s.AddPersistentVolume(pv, corev1.VolumeBound)
	s.Go(Run)
	scene.Await(s, s.Volumes, handle, func(v *v1alpha1.Volume) bool { return v1alpha1.IsEstablished(v) && v.Spec.Claim.Name == "heir" })
	scene.Await(s, s.PersistentVolumes, "rebound", func(pv *corev1.PersistentVolume) bool { return !slices.Contains(pv.Finalizers, class.Finalizer) })
}

func TestPersistentVolumeStaysWhileAPoolHoldsUnnamedData(t *testing.T) {
	s := scene.New(t)
	pool := scene.Pool("a", "1Gi")
	pool.Status.Unclaimed = []v1alpha1.UnclaimedCopy{{Handle: handle}}
	s.Hold("pools")
	_, err := s.Client.Pools().Create(t.Context(), pool, metav1.CreateOptions{})
	s.Check(err)
	s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
	_ = reclaimer{s.State}.reconcile(t.Context(), handle)
	s.Event("stowage recover")
	if s.Count(http.MethodDelete, "persistentvolumes") > 0 {
		t.Error("the PersistentVolume was deleted")
	}
}

func TestSnapshotForACloneGoesOnceTheCloneIsBound(t *testing.T) {
	s := scene.New(t)
	claim := s.AddClaim(scene.Claim("clone", "any", "64Mi")).DeepCopy()
	snapshot := cluster.SnapshotOf(established(), "clone-clone")
	snapshot.Spec.CloneFor = &v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	scene.Add(s, s.Snapshots, s.Client.Snapshots().Create, snapshot)
	s.Check(reclaimer{s.State}.reconcile(t.Context(), snapshot.Name))
	if s.Count(http.MethodPut, "snapshots") > 0 {
		t.Fatal("the snapshot was given an order while the clone still needs it")
	}

	s.Go(Run)
	claim.Spec.VolumeName = "pvc-clone"
	_, err := s.Client.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(t.Context(), claim, metav1.UpdateOptions{})
	s.Check(err)
	scene.Await(s, s.Snapshots, snapshot.Name, func(s *v1alpha1.Snapshot) bool { return s.Spec.Order != nil })
}

// After an outage of the API server, one watch can come back long before another.
func TestPersistentVolumeWaitsForAVolumeThatTheCacheHasNotSeen(t *testing.T) {
	s := scene.New(t)
	s.Hold("volumes")
	_, err := s.Client.Volumes().Create(t.Context(), established(), metav1.CreateOptions{})
	s.Check(err)
	s.AddPersistentVolume(deletable(), corev1.VolumeReleased)
	_ = reclaimer{s.State}.reconcile(t.Context(), handle)
	if _, err := s.Client.Kube.CoreV1().PersistentVolumes().Get(t.Context(), handle, metav1.GetOptions{}); err != nil {
		t.Fatalf("the PersistentVolume went, and left its data behind for good: %v", err)
	}
}
