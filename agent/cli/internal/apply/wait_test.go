package apply

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

var completed = map[string]string{storagehelpers.AnnBindCompleted: "yes"}

func TestWaitOutlastsABinderThatIsBehind(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}
	if pending, err := progress(claim); pending == "" || err != nil {
		t.Errorf("before the binder has completed the binding: got %q, %v", pending, err)
	}
	claim.Annotations = completed
	if pending, err := progress(claim); pending != "" || err != nil {
		t.Errorf("afterwards: got %q, %v", pending, err)
	}
}

func TestWaitEndsOnlyOnARequestThatCannotBeMet(t *testing.T) {
	const infeasible, going = corev1.PersistentVolumeClaimControllerResizeInfeasible, corev1.PersistentVolumeClaimControllerResizeInProgress
	size := func(text string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(text)}
	}
	for name, c := range map[string]struct {
		state corev1.ClaimResourceStatus
		// allocated is empty on Kubernetes 1.31.
		allocated string
		ends      bool
	}{
		"infeasible":           {infeasible, "2Gi", true},
		"an earlier request":   {infeasible, "1Pi", false},
		"tried again":          {going, "2Gi", false},
		"infeasible, on 1.31":  {infeasible, "", true},
		"tried again, on 1.31": {going, "", false},
	} {
		claim := &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{
			Phase: corev1.ClaimBound, Capacity: size("1Gi"),
			Conditions: []corev1.PersistentVolumeClaimCondition{{Type: corev1.PersistentVolumeClaimControllerResizeError, Reason: string(c.state)}},
		}}
		claim.Annotations, claim.Spec.Resources.Requests = completed, size("2Gi")
		if c.allocated != "" {
			claim.Status.AllocatedResources = size(c.allocated)
			claim.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: c.state}
		}
		if _, err := progress(claim); (err != nil) != c.ends {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
