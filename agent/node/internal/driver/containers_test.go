package driver

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"stowage.dev/stowage/volume"
)

func TestAVolumeStaysWhileAContainerOfItsPodRuns(t *testing.T) {
	const (
		filesystem = "/var/lib/kubelet/pods/ours/volumes/kubernetes.io~csi/pvc-1/mount"
		device     = "/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/publish/pvc-1/ours"
		hosts      = "/var/lib/kubelet/pods/ours/etc-hosts /etc/hosts"
	)
	// A process has a mount namespace, a root directory, and one mount's source and place.
	type process struct{ namespace, root, mount string }
	for name, c := range map[string]struct {
		target    string
		processes []process
		stays     bool
	}{
		"a filesystem":                  {filesystem, []process{{"1", "/", "/ /"}, {"2", "/", hosts}}, true},
		"a device":                      {device, []process{{"2", "/", hosts}}, true},
		"a container with its own list": {filesystem, []process{{"2", "/", "/ours/containers/main/0a /dev/termination-log"}}, true},
		"behind a chrooted process":     {filesystem, []process{{"2", "/var/empty", "/ /"}, {"2", "/", hosts}}, true},
		"another pod":                   {filesystem, []process{{"2", "/", "/var/lib/kubelet/pods/yours/etc-hosts /etc/hosts"}}, false},
		"a runtime's leftover":          {filesystem, []process{{"1", "/", "/var/lib/kubelet/pods/ours/etc-hosts /run/shared/hosts"}}, false},
		"not the kubelet's target":      {"/mnt/ours", []process{{"2", "/", hosts}}, false},
	} {
		proc := t.TempDir()
		for pid, p := range c.processes {
			dir := filepath.Join(proc, strconv.Itoa(pid))
			if err := errors.Join(
				os.MkdirAll(filepath.Join(dir, "ns"), 0o700),
				os.Symlink(p.namespace, filepath.Join(dir, "ns/mnt")),
				os.Symlink(p.root, filepath.Join(dir, "root")),
				os.WriteFile(filepath.Join(dir, "mountinfo"), []byte("30 20 8:1 "+p.mount+" rw - ext4 /dev/sda1 rw\n"), 0o600),
			); err != nil {
				t.Fatal(err)
			}
		}
		if err := checkStopped(proc, c.target); errors.Is(err, volume.ErrInUse) != c.stays {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
