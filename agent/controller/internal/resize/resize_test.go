package resize

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/scene"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/rebind"
)

const handle, key = "pvc-data", scene.Namespace + "/data"

// bound has a claim of 64Mi that asks for more.
func bound(t *testing.T, request string) *scene.Scene {
	s := scene.New(t)
	v := s.AddVolume(scene.Volume("data"))
	pv := s.AddPersistentVolume(class.PersistentVolume(v, corev1.PersistentVolumeReclaimDelete), corev1.VolumeBound)
	claim := scene.Claim("data", "any", request)
	claim.Spec.VolumeName, claim.Status.Phase, claim.Status.Capacity = handle, corev1.ClaimBound, pv.Spec.Capacity
	s.AddClaim(claim)
	return s
}

func awaitAsked(s *scene.Scene, size string) {
	scene.Await(s, s.Volumes, handle, func(v *v1alpha1.Volume) bool { return v.Spec.Size.String() == size })
}

func notGrown(reason, size string) func(*v1alpha1.VolumeStatus) {
	return func(status *v1alpha1.VolumeStatus) {
		status.Size = new(resource.MustParse(size))
		status.Conditions = []metav1.Condition{{
			Type: v1alpha1.ConditionGrown, Status: metav1.ConditionFalse, Reason: reason, Message: "the cause",
			ObservedGeneration: status.ObservedGeneration,
		}}
	}
}

func awaitCondition(s *scene.Scene, kind corev1.PersistentVolumeClaimConditionType) *corev1.PersistentVolumeClaim {
	return scene.Await(s, s.Claims, key, func(c *corev1.PersistentVolumeClaim) bool {
		shown := c.Status.Conditions
		return len(shown) == 1 && shown[0].Type == kind && strings.Contains(shown[0].Message, "the cause")
	})
}

func awaitGrown(t *testing.T, s *scene.Scene, size string) {
	t.Helper()
	c := scene.Await(s, s.Claims, key, func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Capacity.Storage().String() == size })
	pv := scene.Await(s, s.PersistentVolumes, handle, func(*corev1.PersistentVolume) bool { return true })
	if len(c.Status.Conditions)+len(c.Status.AllocatedResourceStatuses) > 0 ||
		c.Status.AllocatedResources.Storage().String() != size || pv.Spec.Capacity.Storage().String() != size {
		t.Errorf("the claim shows %+v, and its PersistentVolume %v", c.Status, pv.Spec.Capacity)
	}
}

func TestInfeasibleRequestCanBeLowered(t *testing.T) {
	s := bound(t, "10Pi")
	s.Go(Run)
	awaitAsked(s, "10Pi")
	s.Answer(handle, v1alpha1.Ready, notGrown(v1alpha1.ReasonNoSpace, "64Mi"))
	c := awaitCondition(s, corev1.PersistentVolumeClaimControllerResizeError)
	if state := c.Status.AllocatedResourceStatuses[corev1.ResourceStorage]; state != corev1.PersistentVolumeClaimControllerResizeInfeasible {
		t.Errorf("the state is %q", state)
	} else if reason := c.Status.Conditions[0].Reason; reason != string(state) {
		t.Errorf("the condition's reason is %q", reason)
	}

	_, err := s.Client.Kube.CoreV1().PersistentVolumeClaims(c.Namespace).Patch(t.Context(), c.Name, types.MergePatchType,
		[]byte(`{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`), metav1.PatchOptions{})
	s.Check(err)
	awaitAsked(s, "2Gi")
	s.Answer(handle, v1alpha1.Ready)
	awaitGrown(t, s, "2Gi")
}

func TestCapacityWaitsForTheFilesystem(t *testing.T) {
	s := bound(t, "128Mi")
	s.Go(Run)
	awaitAsked(s, "128Mi")
	s.Answer(handle, v1alpha1.Ready, notGrown(v1alpha1.ReasonGrowPending, "128Mi"))
	if c := awaitCondition(s, corev1.PersistentVolumeClaimFileSystemResizePending); c.Status.Capacity.Storage().String() != "64Mi" {
		t.Errorf("the claim shows %v before the pod has it", c.Status.Capacity)
	}
	s.Answer(handle, v1alpha1.Ready)
	awaitGrown(t, s, "128Mi")
}

func addNode(s *scene.Scene, kubelet string) {
	scene.Add(s, s.Nodes, s.Client.Kube.CoreV1().Nodes().Create, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet}},
	})
}

func TestGrownClaimLetsItsKubeletRest(t *testing.T) {
	for kubelet, want := range map[string]string{"v1.34.3": "96Mi", "v1.35.0+k3s1": "96Mi", "v1.32.3-eks-1": "0"} {
		awaitAllocated := func(s *scene.Scene) {
			scene.Await(s, s.Claims, key, func(c *corev1.PersistentVolumeClaim) bool {
				allocated := c.Status.AllocatedResources
				return c.Status.Capacity.Storage().String() == "96Mi" && allocated.Storage().String() == want && (allocated == nil) == (want == "0")
			})
		}
		t.Run(kubelet, func(t *testing.T) {
			s := bound(t, "100M")
			addNode(s, kubelet)
			s.Go(Run)
			awaitAsked(s, "96Mi")
			s.Answer(handle, v1alpha1.Ready)
			awaitAllocated(s)
		})
		t.Run(kubelet+", grown earlier", func(t *testing.T) {
			s := bound(t, "100M")
			addNode(s, kubelet)
			c := scene.Await(s, s.Claims, key, func(*corev1.PersistentVolumeClaim) bool { return true })
			c.Status.Capacity[corev1.ResourceStorage], c.Status.AllocatedResources = resource.MustParse("96Mi"), c.Spec.Resources.Requests
			written, err := s.Client.Kube.CoreV1().PersistentVolumeClaims(c.Namespace).UpdateStatus(t.Context(), c, metav1.UpdateOptions{})
			s.Check(err)
			s.Claims.Await(t.Context(), written)
			s.Go(Run)
			awaitAllocated(s)
			if told := s.Told(""); len(told) > 0 {
				t.Errorf("events: %q", told)
			}
		})
	}
}

func TestGrowthWaitsForAMove(t *testing.T) {
	s := bound(t, "128Mi")
	incoming := scene.Volume("data")
	incoming.Name, incoming.Spec.Epoch, incoming.Spec.Role = handle+".1", 1, v1alpha1.Incoming
	s.AddVolume(incoming)
	s.Go(Run)
	s.Event("once its move has ended")
	s.Check(s.Client.Volumes().Delete(t.Context(), incoming.Name, metav1.DeleteOptions{}))
	awaitAsked(s, "128Mi")
}

func TestGrowthGoesOnOnceItsPersistentVolumeIsBack(t *testing.T) {
	s := bound(t, "128Mi")
	pv := scene.Await(s, s.PersistentVolumes, handle, func(*corev1.PersistentVolume) bool { return true })
	s.Check(rebind.Delete(t.Context(), s.Client.Kube.CoreV1().PersistentVolumes(), pv))
	scene.Gone(s, s.PersistentVolumes, handle)
	s.Go(Run)
	// The first pass must not be the one to find it.
	time.Sleep(200 * time.Millisecond)
	s.AddPersistentVolume(rebind.Of(pv).Remake(pv), corev1.VolumeBound)
	awaitAsked(s, "128Mi")
}
