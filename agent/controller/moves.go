package controller

import (
	"context"

	"stowage.dev/stowage/agent/controller/internal/cluster"
)

// runMoves carries out Moves until ctx ends. It runs on the leader, anew in each term.
func runMoves(ctx context.Context, _ *cluster.State) error {
	<-ctx.Done()
	return nil
}
