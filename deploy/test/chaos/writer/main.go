// Writer is the program in a chaos campaign's pods. It notes what its volumes hold,
// and then appends records until it is stopped.
package main

import (
	"context"
	"flag"
	"log"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"stowage.dev/stowage/deploy/test/chaos/internal/ledger"
)

const (
	pause = 100 * time.Millisecond
	// burst is odd, so that every other rest falls between two volumes' records.
	burst = 7
)

func main() {
	notes := flag.String("notes", "", "the directory for the notes, outside the volumes")
	name := flag.String("name", "", "the workload's name")
	node := flag.String("node", "", "the node's name")
	pod := flag.String("pod", "", "the pod's UID")
	rest := flag.Duration("rest", pause, "the pause after every few records")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	// The lock is the pod's own, so that the ledger still sees two pods that write at once.
	ctx, release, err := alone(ctx, filepath.Join(*notes, *pod))
	if err != nil {
		log.Print(err)
		return
	}
	defer release()

	// Each argument is a file or a block device.
	w, err := ledger.Open(flag.Args(), *notes, *name, *node)
	for count := 1; err == nil && ctx.Err() == nil; count++ {
		err = w.Append()
		wait := pause
		if count%burst == 0 {
			wait = *rest
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	if err != nil {
		log.Print(err)
	}
	// A new container would get the same mount, so one that failed waits to be replaced.
	<-ctx.Done()
}
