package mount

import (
	"context"
	"time"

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

// Release detaches a device of ours that is mounted nowhere. It reports whether it
// did; the device goes at Close.
func (l *Loop) Release() (bool, error) {
	if !l.Ours() {
		return false, nil
	}
	inUse := l.hasFilesystem
	if l.status.Flags&unix.LO_FLAGS_AUTOCLEAR == 0 {
		inUse = l.releaseViews
	}
	if used, err := inUse(); used || err != nil {
		return false, err
	}
	return true, l.Detach()
}

// hasFilesystem reports whether a filesystem has the device. One that is mounted
// nowhere gets a moment to end: a passing stat or fork can hold its last mount.
func (l *Loop) hasFilesystem() (bool, error) {
	claimed, err := l.claimed()
	if !claimed || err != nil {
		return false, err
	}
	if points, err := l.Points(); len(points) > 0 || err != nil {
		return true, err
	}
	for patience := time.Now().Add(passingHold); claimed && time.Now().Before(patience); {
		time.Sleep(retryInterval)
		claimed, err = l.claimed()
	}
	return claimed, err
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
