//go:build !linux

package node

import (
	"context"
	"errors"
)

// Run fails: only Linux has the mounts and loop devices that a node needs.
func Run(context.Context, Options) error { return errors.New("node mode runs only on Linux") }
