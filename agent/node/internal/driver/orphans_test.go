package driver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/volume"
)

// remover is a plugin and a store whose targets are plain files.
type remover struct {
	volume.Plugin
	Store
}

func (r remover) NewCleaner(string) (volume.Cleaner, error)     { return r, nil }
func (remover) TearDown(_ context.Context, target string) error { return os.Remove(target) }
func (remover) Active(string) (volume.Copy, error)              { return volume.Copy{}, volume.ErrNotFound }

func TestSweepTakesOnlyOurDevicesOfPodsThatAreGone(t *testing.T) {
	dir := t.TempDir()
	write := func(path, text string) string {
		path = filepath.Join(dir, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	const devices = "plugins/kubernetes.io/csi/volumeDevices/"
	write(devices+"ours/data/vol_data.json", `{"driverName":"stowage.dev","volumeHandle":"pvc-1"}`)
	write(devices+"theirs/data/vol_data.json", `{"driverName":"other.example","volumeHandle":"pvc-2"}`)
	write("pods/running/etc-hosts", "")
	kept := map[string]bool{
		write(devices+"publish/ours/gone", ""):     false,
		write(devices+"publish/ours/running", ""):  true,
		write(devices+"publish/ours/starting", ""): true,
		write(devices+"publish/theirs/gone", ""):   true,
	}

	s := &Service{Plugin: remover{}, Store: remover{}, Changed: func(string) {}}
	suspects := s.sweep(t.Context(), KubeletDir(dir), nil)
	write("pods/starting/etc-hosts", "")
	s.sweep(t.Context(), KubeletDir(dir), suspects)
	for target, want := range kept {
		if _, err := os.Stat(target); (err == nil) != want {
			t.Errorf("%s: kept should be %t, and stat says %v", target, want, err)
		}
	}
}
