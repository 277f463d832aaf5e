package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume"
)

// namesAtOnce is how much of a directory is in memory at a time.
const namesAtOnce = 256

// A walker visits a tree depth first, in the order in which directories list it.
type walker struct {
	// exact fails the walk if the tree changes under it. Otherwise whatever
	// vanishes is left out.
	exact bool
	visit func(*node) error
	// leave, if set, follows the last of a directory's contents.
	leave func() error
}

func (w walker) walk(ctx context.Context, n *node, depth int) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if depth > maxDepth {
		return fmt.Errorf("%w: directories are nested more than %d deep", volume.ErrUnsupported, maxDepth)
	}
	if err := w.visit(n); err != nil {
		return err
	}
	if n.kind() == unix.S_IFDIR {
		if err := w.contents(ctx, n, depth); err != nil {
			return err
		}
	}
	if w.exact {
		return n.unchanged()
	}
	return nil
}

func (w walker) contents(ctx context.Context, n *node, depth int) error {
	directory, err := n.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer directory.Close()
	for {
		names, err := directory.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) || w.vanished(err) {
			break
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := w.walkChild(ctx, n, name, depth+1); err != nil {
				return err
			}
		}
	}
	if w.leave == nil {
		return nil
	}
	return w.leave()
}

func (w walker) walkChild(ctx context.Context, parent *node, name string, depth int) error {
	child, err := parent.child(name)
	if w.vanished(err) {
		return nil
	}
	if err != nil {
		return parent.failed("read", err)
	}
	defer child.close()
	return w.walk(ctx, child, depth)
}

func (w walker) vanished(err error) bool { return !w.exact && errors.Is(err, fs.ErrNotExist) }
