package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
)

// Snapshot shares the image's blocks where the pool has reflinks, and copies them
// where it has none.
func (b *Backend) Snapshot(ctx context.Context, from, to volume.Copy, freeze volume.Freeze) (time.Time, error) {
	if from.Mode == volume.Block && to.Mode == volume.Filesystem {
		if _, err := mount.ReadSuperblock(from.Data()); errors.Is(err, mount.ErrNoFilesystem) {
			return time.Time{}, fmt.Errorf("%w: the raw block source holds no ext4 or XFS; ask for volumeMode Block", volume.ErrInvalid)
		}
	}
	used, err := b.InUse(from)
	if err != nil {
		return time.Time{}, err
	}
	// Direct I/O, because the loop device writes past the page cache.
	source, err := mount.OpenDirect(from.Data(), os.O_RDONLY)
	if err != nil {
		return time.Time{}, missing(from, err)
	}
	defer source.Close()
	target, err := mount.CreateImage(to.Data())
	if err != nil {
		return time.Time{}, err
	}
	defer target.Close()

	copier := newCopier(target, source)
	switch {
	case !used:
		return time.Now(), copier.copy(ctx)
	case from.Mode == volume.Block:
		return reflinkDevice(from, target, source)
	default:
		return copyMounted(ctx, from, copier, freeze)
	}
}

// reflinkDevice needs no freeze: the pool's filesystem holds up writes during a reflink.
func reflinkDevice(from volume.Copy, target, source *os.File) (time.Time, error) {
	if err := eachDevice(from, (*mount.Loop).Sync); err != nil {
		return time.Time{}, err
	}
	err := mount.Reflink(target, source)
	if errors.Is(err, mount.ErrNoReflink) {
		err = fmt.Errorf("%w: a raw block volume that is in use cannot be frozen, and its pool has no reflinks; stop its pods first, or use a pool on XFS or btrfs",
			volume.ErrInconsistent)
	}
	return time.Now(), err
}

// copyMounted does all that it can before the freeze, and the rest during it.
func copyMounted(ctx context.Context, from volume.Copy, copier *copier, freeze volume.Freeze) (time.Time, error) {
	var instant time.Time
	err := withMount(ctx, from, func(root string) error {
		if err := mount.SyncFilesystem(root); err != nil {
			return err
		}
		if !mount.HasReflink(from.Dir) {
			if err := copier.copyBulk(ctx); err != nil {
				return err
			}
			if err := mount.SyncFilesystem(root); err != nil {
				return err
			}
		}
		return whileFrozen(ctx, root, freeze, func(ctx context.Context) error {
			instant = time.Now()
			return copier.copy(ctx)
		})
	})
	return instant, err
}

// whileFrozen runs work with the filesystem at root frozen. It thaws at the limit
// even if work is stuck, and then fails.
func whileFrozen(ctx context.Context, root string, freeze volume.Freeze, work func(context.Context) error) error {
	thawed, err := freeze.Record()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, freeze.Limit, fmt.Errorf(
		"%w: the copy needed the volume frozen for more than %s; raise freezeLimit in the snapshot class, stop its pods first, or use a pool on XFS or btrfs",
		volume.ErrFreezeLimit, freeze.Limit))
	defer cancel()
	if err := mount.Freeze(root); err != nil {
		thawed()
		if errors.Is(err, mount.ErrFrozen) {
			return underOthersFreeze(ctx, root, freeze, work)
		}
		return err
	}
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
		defer func() { <-done }()
	}
	return errors.Join(err, thaw(root, thawed))
}

var errThawedEarly = errors.New("the volume was thawed before its copy was whole")

func thaw(root string, thawed func()) error {
	err := mount.Thaw(root)
	if err != nil && !errors.Is(err, mount.ErrNotFrozen) {
		return err
	}
	thawed()
	if err != nil {
		return errThawedEarly
	}
	return nil
}

// underOthersFreeze uses a freeze that a backup hook has made, and leaves it in place.
func underOthersFreeze(ctx context.Context, root string, freeze volume.Freeze, work func(context.Context) error) error {
	if err := work(ctx); err != nil {
		return err
	}
	// Only another freeze can tell whether theirs has lasted.
	thawed, err := freeze.Record()
	if err != nil {
		return err
	}
	if err = mount.Freeze(root); err == nil {
		return errors.Join(errThawedEarly, thaw(root, thawed))
	}
	thawed()
	if errors.Is(err, mount.ErrFrozen) {
		return nil
	}
	return err
}

// Thaw thaws the image's filesystem, which a freeze keeps alive even with no mount left.
func (*Backend) Thaw(c volume.Copy) error {
	loop, err := findLoop(c)
	if errors.Is(err, mount.ErrNotAttached) {
		return nil
	}
	if err != nil {
		return err
	}
	defer loop.Close()
	root, err := mount.Filesystem(loop.Path(), c.Filesystem, mount.Options{})
	if err != nil {
		return err
	}
	defer root.Close()
	if err := mount.Thaw(root.Path()); !errors.Is(err, mount.ErrNotFrozen) {
		return err
	}
	return nil
}
