package controller

import (
	"context"

	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/controller/internal/move"
)

// runMoves carries out Moves until ctx ends. It runs on the leader, anew in each term.
func runMoves(ctx context.Context, state *cluster.State) error { return move.Run(ctx, state) }
