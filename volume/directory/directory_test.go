package directory

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/volumetest"
)

// Project quotas are tested under a stock kernel, in package volumetest.
func on(filesystem string) volumetest.Subject {
	return volumetest.Subject{Backend: New(), Record: volume.Record{Quota: volume.QuotaPreferred}, Disk: scratch.Spec{Filesystem: filesystem}}
}

func TestSuite(t *testing.T) {
	t.Parallel()
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			volumetest.Run(t, on(filesystem))
		})
	}
}

func TestPlanRefuses(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		record volume.Record
		want   error
	}{
		"a quota by default":    {volume.Record{}, volume.ErrUnsupported},
		"a required quota":      {volume.Record{Quota: volume.QuotaRequired}, volume.ErrUnsupported},
		"an unknown quota":      {volume.Record{Quota: "maybe"}, volume.ErrInvalid},
		"a block volume":        {volume.Record{Quota: volume.QuotaPreferred, Mode: volume.Block}, volume.ErrInvalid},
		"a filesystem":          {volume.Record{Quota: volume.QuotaPreferred, Filesystem: "xfs"}, volume.ErrInvalid},
		"a filesystem's option": {volume.Record{Quota: volume.QuotaPreferred, MountOptions: []string{"discard"}}, volume.ErrInvalid},
	} {
		if _, err := New().Plan(volume.Disk{Filesystem: "ext4"}, test.record); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestEraseStaysInsideTheVolume(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, on("ext4"))
	c, outside := n.Create(), t.TempDir()
	n.Write(outside, "other")
	n.Check(os.Symlink(outside, filepath.Join(c.Data(), "link")))
	inside := filepath.Join(c.Data(), "mounted")
	n.Check(mount.Bind(outside, inside, mount.Options{}))
	n.Refused(volume.ErrInUse, n.Store.Erase(t.Context(), volumetest.Pool, c.Key))
	n.Check(mount.Remove(t.Context(), inside))
	n.Erase(c)
	n.Has(outside, "other")
}
