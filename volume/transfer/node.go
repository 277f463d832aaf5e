package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume"
)

const (
	// maxDepth bounds the nesting of directories, each of which holds descriptors.
	maxDepth = 1000
	maxName  = unix.NAME_MAX
	maxPath  = maxDepth * (maxName + 1)
)

// A node pins one inode of any type without opening it, so that swapping its
// name for a link or a device cannot redirect what is done to it afterwards.
type node struct {
	fd int
	// path is relative to the root of the tree, whose own is empty.
	path string
	stat unix.Stat_t
}

// An inode identifies a file under all of its names.
type inode struct{ device, number uint64 }

func pin(parent int, name, relative string) (*node, error) {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	n := &node{fd: fd, path: relative}
	if err := unix.Fstat(fd, &n.stat); err != nil {
		n.close()
		return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return n, nil
}

func pinRoot(name string) (*node, error) { return pin(unix.AT_FDCWD, name, "") }

func (n *node) child(name string) (*node, error) {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
		return nil, fmt.Errorf("%w: %q is no file name", errMalformed, name)
	}
	return pin(n.fd, name, path.Join(n.path, name))
}

// descend follows a path below n. It fails at a link on the way.
func (n *node) descend(relative string) (*node, error) {
	at := n
	for name := range strings.SplitSeq(relative, "/") {
		next, err := at.child(name)
		if at != n {
			at.close()
		}
		if err != nil {
			return nil, err
		}
		at = next
	}
	return at, nil
}

func (n *node) close() { _ = unix.Close(n.fd) }

func (n *node) kind() uint32 { return n.stat.Mode & unix.S_IFMT }

func (n *node) inode() inode { return inode{n.stat.Dev, n.stat.Ino} }

// allocated returns roughly how much of a file is not holes.
func (n *node) allocated() int64 { return min(n.stat.Size, n.stat.Blocks*512) }

// alias returns a path that leads to the very inode, even if it is a link, for
// the system calls that take no O_PATH descriptor.
func (n *node) alias() string { return "/proc/self/fd/" + strconv.Itoa(n.fd) }

// open opens a regular file or a directory, leaving its access time alone if it may.
func (n *node) open(flags int) (*os.File, error) {
	fd, err := unix.Open(n.alias(), flags|unix.O_CLOEXEC|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		fd, err = unix.Open(n.alias(), flags|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, n.failed("open", err)
	}
	return os.NewFile(uintptr(fd), n.String()), nil
}

// unchanged fails if the node was written to after it was pinned.
func (n *node) unchanged() error {
	var now unix.Stat_t
	if err := unix.Fstat(n.fd, &now); err != nil {
		return n.failed("stat", err)
	}
	if now.Mtim != n.stat.Mtim || now.Size != n.stat.Size {
		return fmt.Errorf("%w: %s changed while it was being copied; stop whatever writes to it", volume.ErrInconsistent, n)
	}
	return nil
}

// String quotes the path, which is a tenant's text and ends up in events.
func (n *node) String() string { return strconv.Quote("/" + n.path) }

// failed names the node in the error of a system call, if there is one.
func (n *node) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, n, err)
}

// classify marks the errors that mean a full target.
func classify(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w: %w", volume.ErrNoSpace, err)
	}
	return err
}
