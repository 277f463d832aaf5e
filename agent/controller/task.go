package controller

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// A task works until ctx ends. The leader's tasks are called anew in each term.
type task func(ctx context.Context) error

// together runs the tasks that are not nil, and stops all when one fails.
func together(ctx context.Context, tasks ...task) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range tasks {
		if run != nil {
			group.Go(func() error { return run(ctx) })
		}
	}
	return group.Wait()
}
