package pool_test

import (
	"testing"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/subvolume"
	"stowage.dev/stowage/volume/volumetest"
)

func TestLostWrites(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		backend    volume.Backend
		filesystem string
	}{
		{image.New(), "ext4"}, {image.New(), "xfs"}, {image.New(), "btrfs"},
		{directory.New(), "ext4"}, {directory.New(), "xfs"}, {subvolume.New(), "btrfs"},
	} {
		t.Run(test.backend.Name()+" on "+test.filesystem, func(t *testing.T) {
			t.Parallel()
			volumetest.RunLostWrites(t, volumetest.Subject{
				Backend: test.backend, Record: volume.Record{Quota: volume.QuotaPreferred, Size: 16 * mib},
				Disk: scratch.Spec{Filesystem: test.filesystem, Size: 512 * mib},
			})
		})
	}
}
