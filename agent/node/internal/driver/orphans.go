package driver

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

const sweepInterval = 5 * time.Second

// SweepOrphans unpublishes, until ctx ends, the block devices that the kubelet has
// forgotten. It removes its own record of one before it calls the driver, so if it
// restarts in between it never calls, and the volume would stay in use for good.
func (s *Service) SweepOrphans(ctx context.Context, dir KubeletDir) {
	var suspects map[string]string
	wait.UntilWithContext(ctx, func(ctx context.Context) { suspects = s.sweep(ctx, dir, suspects) }, sweepInterval)
}

// sweep takes only the orphans that the last sweep saw too: a device can be
// published an instant before its pod has a directory.
func (s *Service) sweep(ctx context.Context, dir KubeletDir, suspects map[string]string) map[string]string {
	orphans := dir.orphans()
	for target, handle := range orphans {
		if suspects[target] == handle {
			klog.FromContext(ctx).Info("The kubelet has left a device of a pod that is gone", "volume", handle, "target", target)
			// A failure is logged, and the next sweep tries again.
			_, _ = s.NodeUnpublishVolume(ctx, &csi.NodeUnpublishVolumeRequest{VolumeId: handle, TargetPath: target})
		}
	}
	return orphans
}

// orphans returns the handle at each of this driver's block targets whose pod has no directory.
func (d KubeletDir) orphans() map[string]string {
	devices := filepath.Join(string(d), "plugins/kubernetes.io/csi/volumeDevices")
	orphans := map[string]string{}
	// A directory that cannot be read shows no orphan.
	volumes, _ := os.ReadDir(filepath.Join(devices, "publish"))
	for _, volume := range volumes {
		published := filepath.Join(devices, "publish", volume.Name())
		pods, _ := os.ReadDir(published)
		for _, pod := range pods {
			if _, err := os.Lstat(filepath.Join(string(d), "pods", pod.Name())); !errors.Is(err, fs.ErrNotExist) {
				continue
			}
			var data struct{ DriverName, VolumeHandle string }
			text, err := os.ReadFile(filepath.Join(devices, volume.Name(), "data/vol_data.json"))
			if err == nil && json.Unmarshal(text, &data) == nil && data.DriverName == v1alpha1.Driver {
				orphans[filepath.Join(published, pod.Name())] = data.VolumeHandle
			}
		}
	}
	return orphans
}
