package claims

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	// ErrShrink refuses a request for less than the claim has.
	ErrShrink = errors.New("a claim cannot shrink")
	// ErrImmutable refuses a change that Kubernetes does not allow. The error's
	// text names the fields.
	ErrImmutable = errors.New("cannot be changed")
)

// LabelsEqual reports whether the existing claim has all the desired labels.
func LabelsEqual(existing, desired *corev1.PersistentVolumeClaim) bool {
	for key, want := range desired.Labels {
		if have, ok := existing.Labels[key]; !ok || have != want {
			return false
		}
	}
	return true
}

// SetLabels sets the desired labels, and keeps all others. It pairs with LabelsEqual.
func SetLabels(existing, desired *corev1.PersistentVolumeClaim) error {
	for key, value := range desired.Labels {
		metav1.SetMetaDataLabel(&existing.ObjectMeta, key, value)
	}
	return nil
}

// LabelsAndSizeEqual reports whether the existing claim has the desired labels,
// requests the desired size, and agrees on each immutable field. What the desired
// claim leaves unset is not compared.
func LabelsAndSizeEqual(existing, desired *corev1.PersistentVolumeClaim) bool {
	return LabelsEqual(existing, desired) && !resizes(existing, desired) && len(immutableChanges(existing, desired)) == 0
}

// SetLabelsAndGrow sets the desired labels and size. It refuses with ErrShrink or
// ErrImmutable, and pairs with LabelsAndSizeEqual.
func SetLabelsAndGrow(existing, desired *corev1.PersistentVolumeClaim) error {
	if fields := immutableChanges(existing, desired); len(fields) > 0 {
		return fmt.Errorf("%s %w; make a new claim", strings.Join(fields, " and "), ErrImmutable)
	}
	if resizes(existing, desired) {
		if err := checkResize(existing, desired); err != nil {
			return err
		}
		existing.Spec.Resources.Requests[corev1.ResourceStorage] = desired.Spec.Resources.Requests.Storage().DeepCopy()
	}
	return SetLabels(existing, desired)
}

func resizes(existing, desired *corev1.PersistentVolumeClaim) bool {
	want := desired.Spec.Resources.Requests.Storage()
	return !want.IsZero() && !want.Equal(*existing.Spec.Resources.Requests.Storage())
}

func checkResize(existing, desired *corev1.PersistentVolumeClaim) error {
	want, have := desired.Spec.Resources.Requests.Storage(), existing.Spec.Resources.Requests.Storage()
	bound := existing.Status.Phase == corev1.ClaimBound
	// A request that has not been met may be lowered, to anything above the capacity.
	stillGrows := bound && want.Cmp(*existing.Status.Capacity.Storage()) > 0
	switch {
	case want.Cmp(*have) < 0 && !stillGrows:
		return fmt.Errorf("spec.resources.requests.storage is %s, and %s is less: %w", have, want, ErrShrink)
	case !bound:
		return fmt.Errorf("spec.resources.requests.storage %w until the claim is bound", ErrImmutable)
	}
	return nil
}

// immutableChanges names the fixed fields that the desired claim sets differently.
func immutableChanges(existing, desired *corev1.PersistentVolumeClaim) []string {
	have, want, same := existing.Spec, desired.Spec, equality.Semantic.DeepEqual
	var fields []string
	for _, field := range []struct {
		name      string
		set, same bool
	}{
		{"accessModes", len(want.AccessModes) > 0, sets.New(want.AccessModes...).Equal(sets.New(have.AccessModes...))},
		{"storageClassName", want.StorageClassName != nil, same(want.StorageClassName, have.StorageClassName)},
		{"volumeMode", want.VolumeMode != nil, same(want.VolumeMode, have.VolumeMode)},
		{"volumeName", want.VolumeName != "", want.VolumeName == have.VolumeName},
		{"selector", want.Selector != nil, same(want.Selector, have.Selector)},
		{"dataSource", want.DataSource != nil, same(want.DataSource, have.DataSource)},
		{"dataSourceRef", want.DataSourceRef != nil, same(want.DataSourceRef, have.DataSourceRef)},
		{"resources.limits", len(want.Resources.Limits) > 0, same(want.Resources.Limits, have.Resources.Limits)},
	} {
		if field.set && !field.same {
			fields = append(fields, "spec."+field.name)
		}
	}
	return fields
}
