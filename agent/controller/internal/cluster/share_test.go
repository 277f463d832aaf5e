package cluster

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestOnlyEqualMapsAreShared(t *testing.T) {
	s := newSharer()
	cached := func(size string, annotations map[string]string) *corev1.PersistentVolume {
		pv := &corev1.PersistentVolume{}
		pv.Annotations, pv.Spec.Capacity = annotations, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
		before := pv.DeepCopy()
		if s.persistentVolume(pv); !reflect.DeepEqual(pv, before) {
			t.Errorf("sharing changed %v to %v", before, pv)
		}
		return pv
	}
	first := cached("1Gi", map[string]string{"by": "us"})
	cached("1G", map[string]string{"by": "them"})
	cached("1073741824", map[string]string{"by": "us", "and": "more"})
	twin := cached("1Gi", map[string]string{"by": "us"})

	clear(first.Annotations)
	clear(first.Spec.Capacity)
	if len(twin.Annotations)+len(twin.Spec.Capacity) != 0 {
		t.Errorf("an equal object has maps of its own: %v", twin)
	}
}
