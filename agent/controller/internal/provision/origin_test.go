package provision

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

func TestSourceSuitsAClaim(t *testing.T) {
	const files, block = corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock
	storage := func(backend string, mode corev1.PersistentVolumeMode, filesystem, size string) v1alpha1.Storage {
		return v1alpha1.Storage{Backend: backend, VolumeMode: mode, Filesystem: filesystem, Size: resource.MustParse(size)}
	}
	xfs, raw := storage("image", files, "xfs", "1Gi"), storage("image", block, "", "1Gi")
	for _, c := range []struct {
		source origin
		wanted v1alpha1.Storage
		want   string
	}{
		{origin{storage: xfs}, xfs, "<nil>"},
		{origin{storage: xfs}, storage("image", files, "", "2Gi"), "<nil>"},
		{origin{storage: xfs}, storage("image", files, "", "512Mi"), "its size is 1Gi"},
		{origin{storage: xfs}, storage("image", files, "ext4", "1Gi"), "its filesystem is xfs"},
		{origin{storage: xfs}, storage("directory", files, "", "1Gi"), "its backend is image"},
		{origin{storage: xfs}, raw, allowModeChange},
		{origin{storage: xfs, anyMode: true}, raw, "<nil>"},
		{origin{storage: raw, anyMode: true}, xfs, "<nil>"},
		{origin{storage: raw, anyMode: true}, storage("image", files, "", "1Gi"), "names the filesystem"},
	} {
		if got := fmt.Sprint(c.source.suits(c.wanted)); !strings.Contains(got, c.want) {
			t.Errorf("%+v into %+v: got %q, want %q", c.source, c.wanted, got, c.want)
		}
	}
}
