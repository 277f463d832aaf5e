package mount

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

// Unpublish removes target, and releases the loop device that it was the last to use.
func Unpublish(ctx context.Context, target string) error {
	loop, err := LoopAt(target)
	if err != nil {
		return Remove(ctx, target)
	}
	defer loop.Close()
	if err := Remove(ctx, target); err != nil {
		return err
	}
	_, err = loop.Release()
	return err
}

// Release detaches a device of ours that is mounted nowhere, and leaves it as its
// next user expects it. It reports whether it did; the device goes after Close.
func (l *Loop) Release() (bool, error) {
	if !l.Ours() {
		return false, nil
	}
	inUse := l.Claimed
	if l.status.Flags&unix.LO_FLAGS_AUTOCLEAR == 0 {
		inUse = l.releaseViews
	}
	if used, err := inUse(); used || err != nil {
		return false, err
	}
	err := l.AllowDiscards(true)
	return true, errors.Join(err, l.Detach())
}

// releaseViews detaches the views whose device file is mounted nowhere, and
// reports whether that of l or of a view is mounted still.
func (l *Loop) releaseViews() (bool, error) {
	views, err := l.Views()
	if err != nil {
		return false, err
	}
	defer CloseLoops(views)
	used := false
	for _, device := range append(views, l) {
		points, err := device.Points()
		if err == nil && len(points) == 0 && device != l {
			err = device.Detach()
		}
		if err != nil {
			return false, err
		}
		used = used || len(points) > 0
	}
	return used, nil
}
