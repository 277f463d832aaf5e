package main

import (
	"context"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alone ends any earlier writer that uses the same lock file, and waits until it has. The
// context that it returns ends when a later one asks the same, and release lets that one in.
//
// If the kubelet is killed while it starts a container, containerd can call the container
// exited and leave it running. The pod then gets a second one.
func alone(ctx context.Context, path string) (_ context.Context, release func(), err error) {
	lock, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	// Each writer asks by making the file longer.
	if _, err := lock.WriteString(" "); err != nil {
		return nil, nil, err
	}
	turn, err := lock.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, nil, err
	}
	ctx, end := context.WithCancel(ctx)
	go func() {
		defer end()
		for info, err := lock.Stat(); err == nil && info.Size() == turn; info, err = lock.Stat() {
			time.Sleep(time.Second)
		}
	}()
	return ctx, func() { _ = lock.Close() }, unix.Flock(int(lock.Fd()), unix.LOCK_EX)
}
