// Package tree is what the backends share whose data is a directory in the pool's
// own filesystem: such a volume is given to a pod by a bind mount.
package tree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
)

// Base implements the methods of volume.Backend that are the same for all trees.
type Base struct{}

// Check refuses what only an image can give.
func Check(r volume.Record) error {
	switch {
	case r.Mode == volume.Block:
		return fmt.Errorf("%w: backend %s has no raw block volumes; use backend image", volume.ErrInvalid, r.Backend)
	case r.Filesystem != "":
		return fmt.Errorf("%w: backend %s has its pool's filesystem; remove the fstype or use backend image", volume.ErrInvalid, r.Backend)
	}
	_, err := parseOptions(r.MountOptions)
	return err
}

func parseOptions(list []string) (mount.Options, error) {
	options, err := mount.ParseOptions(list...)
	if err == nil {
		err = options.CheckBindable()
	}
	if err != nil {
		return options, fmt.Errorf("%w: %w; remove it from mountOptions", volume.ErrInvalid, err)
	}
	return options, nil
}

// Format opens the new tree to all users.
func (Base) Format(_ context.Context, c volume.Copy) error {
	if err := os.Chmod(c.Data(), 0o777); err != nil { //nolint:gosec // Only root can pass through the copy's directory.
		return err
	}
	return mount.Sync(c.Data())
}

// Health reports a tree that has gone, or whose filesystem has shut down.
func (Base) Health(c volume.Copy, _ string) error {
	root, err := os.Lstat(c.Data())
	if err == nil && !root.IsDir() {
		err = fmt.Errorf("%s is not a directory", c.Data())
	}
	if err == nil {
		err = mount.Probe(c.Data())
	}
	if err != nil {
		return fmt.Errorf("%w: %w; put the directory back, or restore a snapshot", volume.ErrDamaged, err)
	}
	return nil
}

type binder struct {
	copy    volume.Copy
	options mount.Options
}

// NewBuilder returns a builder that binds the tree to its target.
func (Base) NewBuilder(c volume.Copy, spec volume.Spec) (volume.Builder, error) {
	options, err := parseOptions(spec.MountOptions)
	if err != nil {
		return nil, err
	}
	return binder{c, options.WithReadOnly(spec.ReadOnly)}, nil
}

func (b binder) SetUp(_ context.Context, target string) error {
	if err := (Base{}).Health(b.copy, ""); err != nil {
		return err
	}
	return mount.Bind(b.copy.Data(), target, b.options)
}

// NewCleaner returns a cleaner that undoes the bind.
func (Base) NewCleaner(volume.Copy) volume.Cleaner { return binder{} }

func (binder) TearDown(ctx context.Context, target string) error { return mount.Remove(ctx, target) }

// Serves reports whether target is the tree's root.
func (Base) Serves(c volume.Copy, target string) (bool, error) {
	mounted, err := os.Stat(target)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	root, err := os.Stat(c.Data())
	return err == nil && os.SameFile(mounted, root), err
}

// ending is how the tree's path ends, wherever its pool is mounted.
func ending(c volume.Copy) string {
	return "/" + filepath.Join(filepath.Base(c.Dir), filepath.Base(c.Data()))
}

// Targets returns the places to which the whole tree is bound.
func (Base) Targets(c volume.Copy) ([]string, error) {
	suffix := ending(c)
	return mount.Points(func(m *mountinfo.Info) bool { return strings.HasSuffix(m.Root, suffix) })
}

// InUse reports whether any part of the tree is bound somewhere, or has something
// mounted on it, which erasing the tree would erase too.
func (Base) InUse(c volume.Copy) (bool, error) {
	part := ending(c) + "/"
	points, err := mount.Points(func(m *mountinfo.Info) bool {
		return strings.Contains(m.Root+"/", part) || strings.Contains(m.Mountpoint+"/", part)
	})
	return len(points) > 0, err
}

// Usage returns the figures of a tree that holds so many bytes and inodes.
func Usage(c volume.Copy, bytes, inodes int64) (volume.Usage, error) {
	disk, err := mount.SpaceAt(c.Dir)
	usage := volume.Usage{Bytes: c.Size, UsedBytes: bytes, AvailableBytes: max(0, min(c.Size-bytes, disk.AvailableBytes))}
	// btrfs has no limit on inodes, and reports that as none in all and none free.
	if disk.Inodes > 0 {
		usage.Inodes, usage.UsedInodes, usage.FreeInodes = inodes+disk.FreeInodes, inodes, disk.FreeInodes
	}
	return usage, err
}

// Loose returns the quota of a tree that is being filled from another of that size.
func Loose(size int64) int64 { return 2*size + 64<<20 }
