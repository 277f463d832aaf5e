package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/volume"
)

// checkStopped fails while a container of a target's pod has a process.
//
// A kubelet that starts while it cannot resolve a claim, as when its PersistentVolume is being
// replaced, unpublishes the volume and leaves the containers running. They keep their own mounts.
// The target is all that shows them to the agent, so without it the copy would count as idle,
// and be moved or erased under its writers.
func checkStopped(proc, target string) error {
	pod := kubelet.PodOf(target)
	if pod == "" || proc == "" {
		return nil
	}
	seen := map[[2]string]bool{}
	// What cannot be read is no process, or one that has just ended.
	entries, _ := os.ReadDir(proc)
	for _, entry := range entries {
		process := filepath.Join(proc, entry.Name())
		namespace, err := os.Readlink(filepath.Join(process, "ns/mnt"))
		root, _ := os.Readlink(filepath.Join(process, "root"))
		view := [2]string{namespace, root}
		if err != nil || seen[view] {
			continue
		}
		mounts, err := kubeletFiles(process, pod)
		if len(mounts) > 0 {
			return fmt.Errorf("%w: process %s still runs in a container of pod %s; the volume is unmounted once that has ended",
				volume.ErrInUse, entry.Name(), pod)
		}
		seen[view] = err == nil
	}
	return nil
}

// kubeletFiles returns a process's mounts of the two files that the kubelet gives to a pod's containers.
func kubeletFiles(process, pod string) ([]*mountinfo.Info, error) {
	table, err := os.Open(filepath.Join(process, "mountinfo"))
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) {
		given := (m.Mountpoint == "/etc/hosts" || m.Mountpoint == "/dev/termination-log") && strings.Contains(m.Root, "/"+pod+"/")
		return !given, given
	})
}
