package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A builder makes the entries of a walk in another tree, keeping the files and
// directories that are there already.
type builder struct {
	root *node
	// open holds the directories from the root down to the current one.
	open []placed
	// kept holds the files with several names that an entry has taken over. A
	// later entry that finds one of them is another file, and must not share it.
	kept    map[inode]bool
	scratch []byte
}

// placed is a node whose entry has yet to be stamped on it.
type placed struct {
	node  *node
	entry entry
}

func newBuilder(root *node) *builder {
	return &builder{root: root, kept: map[inode]bool{}, scratch: make([]byte, maxAttribute)}
}

// add makes an entry. For a regular file it returns the node, which the caller
// fills and hands to finish.
func (b *builder) add(e entry) (file *node, err error) {
	if len(b.open) == 0 {
		return nil, b.enterRoot(e)
	}
	parent := b.open[len(b.open)-1].node
	if e.sameAs != "" {
		return nil, b.link(parent, e)
	}
	if len(b.open) > maxDepth {
		return nil, fmt.Errorf("%w: directories are nested more than %d deep", errMalformed, maxDepth)
	}
	n, err := place(parent, e.name, func(old *node) bool { return b.keeps(old, e) },
		func() error { return create(parent, e) })
	switch {
	case err != nil:
		return nil, err
	case e.kind() == unix.S_IFREG:
		return n, nil
	case e.kind() == unix.S_IFDIR:
		b.open = append(b.open, placed{n, e})
		return nil, nil
	default:
		return nil, b.finish(placed{n, e})
	}
}

func (b *builder) enterRoot(e entry) error {
	if e.name != "" || e.sameAs != "" || e.kind() != unix.S_IFDIR {
		return fmt.Errorf("%w: %q lies outside the tree", errMalformed, e.name)
	}
	root, err := pin(b.root.fd, ".", "")
	if err == nil {
		b.open = append(b.open, placed{root, e})
	}
	return err
}

func (b *builder) keeps(old *node, e entry) bool {
	if old.kind() != e.kind() {
		return false
	}
	if old.kind() != unix.S_IFREG {
		return old.kind() == unix.S_IFDIR
	}
	if old.stat.Nlink < 2 {
		return true
	}
	taken := b.kept[old.inode()]
	b.kept[old.inode()] = true
	return !taken
}

// place returns what parent has under a name if it will do, and else replaces it.
func place(parent *node, name string, willDo func(*node) bool, create func() error) (*node, error) {
	old, err := parent.child(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case willDo(old):
		return old, nil
	default:
		old.close()
		if err := os.RemoveAll(parent.alias() + "/" + name); err != nil {
			return nil, old.failed("replace", err)
		}
	}
	if err := create(); err != nil {
		return nil, parent.failed(fmt.Sprintf("create %q in", name), err)
	}
	return parent.child(name)
}

func create(parent *node, e entry) error {
	switch e.kind() {
	case unix.S_IFDIR:
		return unix.Mkdirat(parent.fd, e.name, 0o700)
	case unix.S_IFLNK:
		return unix.Symlinkat(e.target, parent.fd, e.name)
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
		return unix.Mknodat(parent.fd, e.name, e.kind()|0o600, int(e.device))
	default:
		return fmt.Errorf("%w: file type %#o", errMalformed, e.kind())
	}
}

func (b *builder) link(parent *node, e entry) error {
	first, err := b.root.descend(e.sameAs)
	if err != nil {
		return parent.failed(fmt.Sprintf("link %q in", e.name), err)
	}
	defer first.close()
	n, err := place(parent, e.name, func(old *node) bool { return old.inode() == first.inode() }, func() error {
		// This follows the alias to its inode, and no further.
		return unix.Linkat(unix.AT_FDCWD, first.alias(), parent.fd, e.name, unix.AT_SYMLINK_FOLLOW)
	})
	if err == nil {
		n.close()
	}
	return err
}

// leave completes the current directory.
func (b *builder) leave() error {
	if len(b.open) == 0 {
		return fmt.Errorf("%w: it leaves the tree", errMalformed)
	}
	last := b.open[len(b.open)-1]
	b.open = b.open[:len(b.open)-1]
	return b.finish(last)
}

func (b *builder) finish(p placed) error {
	defer p.node.close()
	return p.entry.stamp(p.node, b.scratch)
}

// close releases what a pass that failed has left open.
func (b *builder) close() {
	for _, directory := range b.open {
		directory.node.close()
	}
}
