package transfer

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Local runs one pass between two paths of this machine.
func Local(ctx context.Context, from, to string, send SendOptions, receive ReceiveOptions) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("make a socket pair: %w", err)
	}
	source, target := os.NewFile(uintptr(ends[0]), "source"), os.NewFile(uintptr(ends[1]), "target")
	defer source.Close()
	defer target.Close()

	ctx, stop := context.WithCancelCause(ctx)
	sent := make(chan error, 1)
	go func() {
		err := Send(ctx, source, from, send)
		if err != nil {
			// The receiver then fails with this very error, not just its text.
			stop(err)
		}
		sent <- err
	}()
	err = Receive(ctx, target, to, receive)
	stop(err)
	if cause := <-sent; err != nil && cause != nil {
		return cause
	}
	return err
}
