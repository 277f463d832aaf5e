//go:build e2e

package chaos

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"stowage.dev/stowage/volume"
)

func TestOnlyTheSealOfACopyOnALostDiskMayStay(t *testing.T) {
	root := t.TempDir()
	write := func(dir string, record volume.Record) string {
		dir = filepath.Join(root, dir, record.String())
		content, err := json.Marshal(record)
		if err := errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "record.json"), content, 0o600)); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	lost := volume.Record{Key: volume.Key{Handle: "pvc-1", Epoch: 4}, Created: time.Unix(100, 0)}
	later, other := lost, lost
	later.Created, other.Handle = time.Unix(200, 0), "pvc-2"
	write("lost/copies", lost)
	var c campaign
	if err := errors.Join(os.WriteFile(filepath.Join(root, "lost/stowage-pool.json"), []byte("{}"), 0o600), c.ruins.add(filepath.Join(root, "lost"))); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		write("a/unsaved", lost):  true,
		write("a/unsaved", other): false,
		write("b/unsaved", later): false,
		write("b/copies", lost):   false,
	} {
		if got := c.isGuard(path); got != want {
			t.Errorf("%s may stay: %t, want %t", path, got, want)
		}
	}
}
