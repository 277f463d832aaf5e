package subvolume

import (
	"os"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/volumetest"
)

func on(filesystem string) volumetest.Subject {
	return volumetest.Subject{Backend: New(), Disk: scratch.Spec{Filesystem: filesystem}}
}

func TestSuite(t *testing.T) {
	t.Parallel()
	volumetest.Run(t, on("btrfs"))
}

func TestNeedsBtrfs(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, on("ext4"))
	n.Refused(volume.ErrUnsupported, volumetest.Err(n.Store.Create(t.Context(), volumetest.Pool, n.Record())))
	if offered := n.Info().Backends; len(offered) != 0 {
		t.Errorf("the pool offers %v", offered)
	}
	n.Holds()
}

func TestNestedSubvolumesAreNotSnapshottedButAreErased(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, on("btrfs"))
	c := n.Create()
	target := n.Publish(c)
	nested := filepath.Join(target, "dir", "nested")
	n.Check(os.Mkdir(filepath.Dir(nested), 0o700))
	n.Check(mount.CreateSubvolume(nested))
	n.Check(mount.CreateSubvolume(filepath.Join(nested, "deeper")))
	n.Write(nested, "file")
	n.Refused(volume.ErrInconsistent, volumetest.Err(n.TrySnapshot(c)))
	n.Unpublish(target)
	n.Erase(c)
	n.Holds()
}

func TestRestoreHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, on("btrfs"))
	c := n.Restore(n.Must(n.TrySnapshot(n.CreateWith("file"))), 48*volumetest.MiB)
	if fitted := n.Pour(filepath.Join(n.Publish(c), "flood"), 2*c.Size); fitted > c.Size || fitted < 40*volumetest.MiB {
		t.Errorf("%d bytes fitted into %d", fitted, c.Size)
	}
}
