package pool_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"stowage.dev/stowage/fakes/need"
	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/subvolume"
	"stowage.dev/stowage/volume/volumetest"
)

// writeAt writes past the page cache, as a loop device does, and syncs.
func writeAt(n *volumetest.Node, path string, content []byte, offsets ...int64) {
	file, err := mount.OpenDirect(path, os.O_WRONLY)
	n.Check(err)
	defer file.Close()
	buffer := mount.AlignedBuffer(len(content))
	copy(buffer, content)
	for _, offset := range offsets {
		n.Check(errOf(file.WriteAt(buffer, offset)))
	}
	n.Check(file.Sync())
}

func steps(end, step int64) (offsets []int64) {
	for offset := int64(0); offset < end; offset += step {
		offsets = append(offsets, offset)
	}
	return offsets
}

func overwrite(n *volumetest.Node, c volume.Copy, size int64) {
	writeAt(n, c.Data(), volumetest.Content(c.Handle, mib), steps(size, mib)...)
}

// promiseTheRest makes a volume of all that is available, less its record.
func promiseTheRest(n *volumetest.Node) volume.Copy {
	r := n.Record()
	r.Mode, r.Size = volume.Block, n.Info().Available-mib/2
	return n.Must(n.Store.Create(context.Background(), name, r))
}

// shows waits until the snapshots keep so much, and so much has left the available space,
// each within slack. It then checks that a restart finds the same.
func shows(n *volumetest.Node, before, kept, spent, slack int64) {
	for range 2 {
		n.Eventually(func() error {
			info := n.Info()
			if gone := before - info.Available; max(info.Snapshots-kept, kept-info.Snapshots, gone-spent, spent-gone) > slack {
				return fmt.Errorf("snapshots keep %d KiB and %d KiB are spent; want %d and %d", info.Snapshots>>10, gone>>10, kept>>10, spent>>10)
			}
			return nil
		})
		n.Restart()
	}
}

func TestADayOfHourlySnapshotsFitsAndTheVolumeStaysReserved(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it writes 2 GiB")
	}
	n := volumetest.NewNode(t, volumetest.Subject{
		Backend: image.New(), Record: volume.Record{Size: 2 << 30}, Disk: scratch.Spec{Filesystem: "xfs", Size: 4 << 30},
	})
	n.Config.Reserve = "8Mi"
	c := n.Create()
	before := n.Info().Available
	path := filepath.Join(n.Publish(c), "table")
	first := volumetest.Content("table", 200*mib)
	n.Check(volumetest.WriteSynced(path, first))
	random := rand.New(rand.NewPCG(24, 1))
	var snapshots []volume.Copy
	for hour := range 24 {
		snapshots = append(snapshots, n.Must(n.TrySnapshot(c)))
		var pages []int64
		for range 128 {
			pages = append(pages, random.Int64N(200*mib/8192)*8192)
		}
		writeAt(n, path, volumetest.Content(fmt.Sprint(hour), 8192), pages...)
	}
	n.UnpublishAll()
	n.Restart()
	n.Eventually(func() error {
		info := n.Info()
		t.Logf("the snapshots keep %d MiB, and cost %d of the %d MiB that were available", info.Snapshots/mib, (before-info.Available)/mib, before/mib)
		if info.Snapshots < 220*mib || info.Snapshots > 320*mib || before-info.Available > 512*mib {
			return fmt.Errorf("the pool says %+v", info)
		}
		return nil
	})

	neighbour := promiseTheRest(n)
	n.Refused(volume.ErrNoSpace, errOf(n.Store.Grow(t.Context(), neighbour.Key, neighbour.Size+64*mib)))
	overwrite(n, c, c.Footprint())
	n.Refused(volume.ErrNoSpace, errOf(n.TrySnapshot(c)))

	n.Erase(c)
	n.Erase(neighbour)
	// XFS frees a removed file's blocks in the background.
	n.Eventually(func() error {
		if available := n.Info().Available; available < c.Size+mib {
			return fmt.Errorf("%d bytes are available", available)
		}
		return nil
	})
	restored, err := os.ReadFile(filepath.Join(n.Publish(n.Restore(snapshots[0], c.Size)), "table"))
	if err != nil || !bytes.Equal(restored, first) {
		t.Errorf("the first snapshot does not hold the first data (%v)", err)
	}
}

// XFS takes far more than a block for each of these writes.
func TestAVolumeCanOverwriteSharedBlocksThatLieFarApart(t *testing.T) {
	n := newNode(t, "xfs")
	n.Config.Reserve = "2Mi"
	c, block := n.Create(), volumetest.Content("block", 4096)
	writeAt(n, c.Data(), block, steps(c.Size, 128<<10)...)
	n.Must(n.TrySnapshot(c))
	promiseTheRest(n)
	writeAt(n, c.Data(), block, steps(c.Size, 128<<10)...)
	if space, err := mount.SpaceAt(n.Disk.Path); err != nil || space.AvailableBytes < mib {
		t.Errorf("the writes left the host %d bytes (%v)", space.AvailableBytes, err)
	}
}

func TestSharedBlocksAreCountedOnce(t *testing.T) {
	t.Parallel()
	for title, subject := range map[string]volumetest.Subject{
		"image on xfs":       {Backend: image.New(), Record: volume.Record{Mode: volume.Block}, Disk: scratch.Spec{Filesystem: "xfs"}},
		"thin on btrfs":      {Backend: image.New(), Record: volume.Record{Mode: volume.Block, Thin: true}, Disk: scratch.Spec{Filesystem: "btrfs"}},
		"directory on xfs":   {Backend: directory.New(), Record: volume.Record{Quota: volume.QuotaPreferred}, Disk: scratch.Spec{Filesystem: "xfs"}},
		"subvolume on btrfs": {Backend: subvolume.New(), Disk: scratch.Spec{Filesystem: "btrfs"}},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			subject.Record.Size = 64 * mib
			n := volumetest.NewNode(t, subject)
			c := n.Create()
			before, path := n.Info().Available, c.Data()
			if c.Backend != "image" {
				path = filepath.Join(path, "file")
				n.Check(os.WriteFile(path, nil, 0o600))
			}
			write := func(size int64) {
				writeAt(n, path, volumetest.Content("data", mib), steps(size, mib)...)
				n.Check(mount.SyncFilesystem(n.Disk.Path))
			}
			write(24 * mib)
			first, second := n.Must(n.TrySnapshot(c)), n.Must(n.TrySnapshot(c))
			shows(n, before, 24*mib, 24*mib, 2*mib)
			if c.Thin {
				need.Linux(t, 6, 1, "a thin image's snapshot on btrfs is counted for blocks that it shares")
			}
			write(8 * mib)
			third := n.Must(n.TrySnapshot(c))
			shows(n, before, 32*mib, 32*mib, 2*mib)
			n.Erase(first)
			shows(n, before, 32*mib, 32*mib, 2*mib)
			n.Holds(c, second, third)
		})
	}
}

func TestErasingSnapshotsGivesBackWhatOnlyTheyKept(t *testing.T) {
	n := newNode(t, "xfs")
	c := n.Create()
	before := n.Info().Available
	overwrite(n, c, 16*mib)
	first := n.Must(n.TrySnapshot(c))
	overwrite(n, c, 8*mib)
	second := n.Must(n.TrySnapshot(c))
	n.Erase(first)
	shows(n, before, 16*mib, 16*mib, mib)
	n.Erase(second)
	shows(n, before, 0, 0, mib)
}

func TestACloneCostsItsSizeAndItsSnapshotsNoBlockTwice(t *testing.T) {
	n := newNode(t, "xfs")
	source := n.Create()
	before := n.Info().Available
	overwrite(n, source, 16*mib)
	clone := n.Restore(source, source.Size)
	shows(n, before, 0, clone.Size, mib)
	n.Must(n.TrySnapshot(clone))
	shows(n, before, 16*mib, clone.Size+16*mib, mib)
	// No record ties the snapshot to the first volume any more, and still it holds that one's blocks.
	n.Erase(clone)
	shows(n, before, 16*mib, 16*mib, mib)

	restored := n.Restore(n.Store.Copies()[slices.IndexFunc(n.Store.Copies(), isSnapshot)], source.Size)
	n.Must(n.TrySnapshot(restored))
	shows(n, before, 16*mib, restored.Size+16*mib, mib)
}

func isSnapshot(c volume.Copy) bool { return c.Kind == volume.KindSnapshot }

// Whatever is done, and whenever the agent restarts, every volume can overwrite all of itself.
func TestNoHistoryPromisesAVolumesSpaceTwice(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n := newNode(t, "xfs")
			n.Subject.Record.Size, n.Config.Reserve = 8*mib, "1Mi"
			random := rand.New(rand.NewPCG(seed, 12))
			overwrite(n, n.Create(), 8*mib)
			for range 24 {
				copies := n.Store.Copies()
				slices.SortFunc(copies, func(a, b volume.Copy) int { return a.Created.Compare(b.Created) })
				switch c, step := copies[random.IntN(len(copies))], random.IntN(8); {
				case step < 3 && !isSnapshot(c):
					n.Must(n.TrySnapshot(c))
				case step < 5 && !isSnapshot(c):
					overwrite(n, c, (1+random.Int64N(4))*mib)
				case step == 5:
					n.Restore(c, c.Size)
				case step == 6 && len(copies) > 2:
					n.Erase(c)
				case step == 7:
					n.Restart()
				}
			}
			volumes := slices.DeleteFunc(n.Store.Copies(), isSnapshot)
			promiseTheRest(n)
			for _, c := range volumes {
				overwrite(n, c, c.Size)
			}
		})
	}
}

func TestWithoutReflinksASnapshotCostsItsData(t *testing.T) {
	t.Parallel()
	for _, subject := range []volumetest.Subject{
		{Backend: image.New(), Record: volume.Record{Mode: volume.Block}}, {Backend: directory.New(), Record: volume.Record{Quota: volume.QuotaPreferred}},
	} {
		t.Run(subject.Backend.Name(), func(t *testing.T) {
			t.Parallel()
			subject.Record.Size, subject.Disk = 256*mib, scratch.Spec{Filesystem: "ext4", Size: 512 * mib}
			n := volumetest.NewNode(t, subject)
			c := n.Create()
			leaveRoom(n, 20*mib)
			path := c.Data()
			if c.Backend != "image" {
				path = filepath.Join(path, "file")
			}
			n.Check(volumetest.WriteSynced(path, volumetest.Content("data", 8*mib)))
			first, second := n.Must(n.TrySnapshot(c)), n.Must(n.TrySnapshot(c))
			n.Refused(volume.ErrNoSpace, errOf(n.TrySnapshot(c)))
			shows(n, 20*mib, 16*mib, 16*mib, mib)
			n.Holds(c, first, second)
		})
	}
}

// writtenImages calls write between the pool's decision to take a snapshot and the backend's work.
type writtenImages struct {
	*image.Backend

	write func()
}

func (b writtenImages) Snapshot(ctx context.Context, from, to volume.Copy, freeze volume.Freeze) (time.Time, error) {
	b.write()
	return b.Backend.Snapshot(ctx, from, to, freeze)
}

func TestASnapshotThatOutgrowsTheRoomIsGivenUp(t *testing.T) {
	t.Parallel()
	for _, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			n := newNode(t, filesystem)
			c, written := n.Create(), false
			leaveRoom(n, 8*mib)
			n.Subject.Backend = writtenImages{image.New(), func() { overwrite(n, c, 16*mib); written = true }}
			n.Restart()
			if _, err := n.TrySnapshot(c); !errors.Is(err, volume.ErrNoSpace) || !written {
				t.Errorf("got %v; begun: %t", err, written)
			}
			n.Holds(c)
		})
	}
}
