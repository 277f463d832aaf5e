package volume_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/subvolume"
	"stowage.dev/stowage/volume/volumetest"
)

const mib = volumetest.MiB

func TestMain(m *testing.M) { scratch.Main(m) }

func imageOf(filesystem string, mebibytes int64) volumetest.Subject {
	return volumetest.Subject{
		Backend: image.New(), Record: volume.Record{Filesystem: filesystem, Size: mebibytes * mib}, Disk: scratch.Spec{Filesystem: "ext4", Size: 8 << 30},
	}
}

// says waits until a volume is reported to lack room, for a cause.
func says(t *testing.T, n *volumetest.Node, c volume.Copy, cause string) (usage volume.Usage) {
	t.Helper()
	n.Eventually(func() (err error) {
		usage, err = n.Store.Usage(t.Context(), c.Key)
		if health := n.Store.Health(t.Context(), c.Key); !errors.Is(health, volume.ErrNoSpace) || !strings.Contains(health.Error(), cause) {
			return errors.Join(fmt.Errorf("with %+v the volume is not said to be %s", usage, cause), health)
		}
		return err
	})
	return usage
}

// takeAllBut leaves a writer only so much to fill.
func takeAllBut(n *volumetest.Node, target string, left int64) {
	space, err := mount.SpaceAt(target)
	n.Check(err)
	file, err := os.Create(filepath.Join(target, "bulk"))
	n.Check(err)
	defer file.Close()
	n.Check(unix.Fallocate(int(file.Fd()), 0, 0, space.AvailableBytes-left))
}

func TestAVolumeThatRefusesAWriterIsFullUntilItGrows(t *testing.T) {
	for name, subject := range map[string]volumetest.Subject{
		"xfs": imageOf("xfs", 300), "large xfs": imageOf("xfs", 3<<10), "ext4": imageOf("ext4", 16), "large ext4": imageOf("ext4", 500),
		"subvolume": {Backend: subvolume.New(), Disk: scratch.Spec{Filesystem: "btrfs"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := volumetest.NewNode(t, subject)
			c := n.Create()
			target := n.Publish(c)
			if c.Size > 100*mib {
				takeAllBut(n, target, 24*mib)
			}
			n.Check(n.Store.Health(t.Context(), c.Key))
			n.Pour(filepath.Join(target, "flood"), 64*mib)
			n.Check(mount.SyncFilesystem(target))
			mounted := says(t, n, c, "full")
			t.Logf("a writer is refused with %d KiB available", mounted.AvailableBytes>>10)

			// The superblock of an idle image counts what a mount keeps back as free.
			n.Unpublish(target)
			n.Eventually(func() error {
				idle := says(t, n, c, "full")
				if off := idle.UsedBytes - mounted.UsedBytes; max(off, -off) > mib || idle.AvailableBytes > mounted.AvailableBytes+mib {
					return fmt.Errorf("it had %+v, and idle it has %+v", mounted, idle)
				}
				return nil
			})

			if _, err := n.Store.Grow(t.Context(), c.Key, c.Size+128*mib); !errors.Is(err, volume.ErrGrowPending) {
				n.Check(err)
			}
			n.Write(n.Publish(c), "more")
			n.Check(n.Store.Health(t.Context(), c.Key))
		})
	}
}

// PostgreSQL removes a log segment of 16 MiB that it cannot finish, and tries again.
func TestAVolumeWithNoRoomForALogSegmentIsFull(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, imageOf("xfs", 300))
	c := n.Create()
	target := n.Publish(c)
	takeAllBut(n, target, 15*mib)
	segment := filepath.Join(target, "segment")
	if n.Pour(segment, 16*mib) == 16*mib {
		t.Fatal("the segment fits")
	}
	n.Check(errors.Join(os.Remove(segment), mount.SyncFilesystem(target)))
	says(t, n, c, "full")
}

func useAllInodes(n *volumetest.Node, dir string) {
	for i := 0; ; i++ {
		if err := unix.Mknod(filepath.Join(dir, strconv.Itoa(i)), unix.S_IFREG|0o600, 0); err != nil {
			n.Refused(unix.ENOSPC, err)
			return
		}
	}
}

func TestAVolumeWithNoInodesIsFullUntilItGrows(t *testing.T) {
	for name, subject := range map[string]volumetest.Subject{"ext4": imageOf("ext4", 16), "xfs": imageOf("xfs", 300)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := volumetest.NewNode(t, subject)
			c := n.Create()
			target := n.Publish(c)
			useAllInodes(n, target)
			if space, inodes := says(t, n, c, "out of inodes").Shares(); space > 0.5 || inodes < 0.99 {
				t.Errorf("%.2f of the space and %.2f of the inodes are said to be used", space, inodes)
			}
			n.Unpublish(target)
			says(t, n, c, "out of inodes")
			if _, err := n.Store.Grow(t.Context(), c.Key, c.Size+128*mib); !errors.Is(err, volume.ErrGrowPending) {
				n.Check(err)
			}
			n.Write(n.Publish(c), "more")
			n.Check(n.Store.Health(t.Context(), c.Key))
		})
	}
}

func TestADirectoryWithNoLimitIsFullOnlyWithItsDisk(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, volumetest.Subject{
		Backend: directory.New(), Record: volume.Record{Quota: volume.QuotaPreferred, Size: mib}, Disk: scratch.Spec{Filesystem: "ext4", Size: 32 * mib},
	})
	c := n.Create()
	target := n.Publish(c)
	n.Pour(filepath.Join(target, "beyond"), 2*mib)
	n.Check(n.Store.Health(t.Context(), c.Key))
	useAllInodes(n, target)
	says(t, n, c, "the disk of pool test is out of inodes")
}

func TestADirectoryOnBtrfsHasNoInodesToRunOutOf(t *testing.T) {
	t.Parallel()
	n := volumetest.NewNode(t, volumetest.Subject{
		Backend: directory.New(), Record: volume.Record{Quota: volume.QuotaPreferred, Size: 64 * mib}, Disk: scratch.Spec{Filesystem: "btrfs"},
	})
	c := n.Create()
	target := n.Publish(c)
	for i := range 20 {
		n.Check(os.WriteFile(filepath.Join(target, strconv.Itoa(i)), nil, 0o600))
	}
	usage, err := n.Store.Usage(t.Context(), c.Key)
	n.Check(err)
	if _, inodes := usage.Shares(); inodes > 0 || usage.Inodes > 0 || usage.Full() != nil {
		t.Errorf("got %+v", usage)
	}
}
