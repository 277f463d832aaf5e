package transfer

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume"
)

const (
	// maxAttribute is the kernel's limit on a value, and on a file's list of names.
	maxAttribute = 64 << 10
	// maxAttributes bounds the names and values of one file together.
	maxAttributes = 1 << 20
)

// An entry is all that is copied of one name in a tree, but a file's content.
type entry struct {
	// name is empty for the root.
	name string
	// sameAs is the path of an earlier name of the same inode. If it is set,
	// the fields below are not.
	sameAs string

	mode, owner, group uint32
	size               int64
	device             uint64
	accessed, modified unix.Timespec
	// target is the text of a symbolic link.
	target     string
	attributes map[string]string
}

func (e entry) kind() uint32 { return e.mode & unix.S_IFMT }

// A describer turns the nodes of one walk into entries.
type describer struct {
	// linked holds a file with several names until the last of them is seen.
	linked  map[inode]firstName
	scratch []byte
}

type firstName struct {
	path string
	seen uint64
}

func newDescriber() *describer {
	return &describer{linked: map[inode]firstName{}, scratch: make([]byte, maxAttribute)}
}

func (d *describer) describe(n *node) (entry, error) {
	_, name := path.Split(n.path)
	if earlier := d.earlierName(n); earlier != "" {
		return entry{name: name, sameAs: earlier}, nil
	}
	e := entry{
		name: name, mode: n.stat.Mode, owner: n.stat.Uid, group: n.stat.Gid,
		size: n.stat.Size, device: n.stat.Rdev, accessed: n.stat.Atim, modified: n.stat.Mtim,
	}
	if n.kind() == unix.S_IFLNK {
		length, err := unix.Readlinkat(n.fd, "", d.scratch)
		if err != nil {
			return e, n.failed("read the link", err)
		}
		e.target = string(d.scratch[:length])
	}
	var err error
	e.attributes, err = readAttributes(n, d.scratch)
	return e, err
}

func (d *describer) earlierName(n *node) string {
	if n.kind() == unix.S_IFDIR || n.stat.Nlink < 2 {
		return ""
	}
	first, known := d.linked[n.inode()]
	if !known {
		d.linked[n.inode()] = firstName{path: n.path, seen: 1}
		return ""
	}
	first.seen++
	d.linked[n.inode()] = first
	if first.seen >= uint64(n.stat.Nlink) { //nolint:unconvert // Nlink has 32 bits on arm64.
		delete(d.linked, n.inode())
	}
	return first.path
}

// portable is false for the attributes that belong to a host or a filesystem
// rather than to the tenant.
func portable(attribute string) bool {
	return attribute != "" && attribute != "security.selinux" &&
		!strings.HasPrefix(attribute, "btrfs.") && !strings.HasPrefix(attribute, "trusted.SGI_ACL_")
}

func readAttributes(n *node, scratch []byte) (map[string]string, error) {
	// Asking for the length first spares the kernel a large buffer for each file.
	length, err := unix.Listxattr(n.alias(), nil)
	if err == nil && length > 0 {
		length, err = unix.Listxattr(n.alias(), scratch)
	}
	if errors.Is(err, unix.ENOTSUP) {
		length, err = 0, nil
	}
	if err != nil {
		return nil, n.failed("list the attributes of", err)
	}
	attributes, total := map[string]string{}, 0
	for name := range strings.SplitSeq(string(scratch[:length]), "\x00") {
		if !portable(name) {
			continue
		}
		length, err := unix.Getxattr(n.alias(), name, scratch)
		if errors.Is(err, unix.ENODATA) {
			continue
		}
		if err != nil {
			return nil, n.failed(fmt.Sprintf("read the attribute %q of", name), err)
		}
		if total += len(name) + length; total > maxAttributes {
			return nil, fmt.Errorf("%w: %s has more than %d bytes of attributes", volume.ErrUnsupported, n, maxAttributes)
		}
		attributes[name] = string(scratch[:length])
	}
	return attributes, nil
}

// stamp gives a node an entry's metadata. It comes after the content, and in
// this order, because writing and chown both clear set-ID bits and capabilities.
func (e entry) stamp(n *node, scratch []byte) error {
	if err := unix.Fchownat(n.fd, "", int(e.owner), int(e.group), unix.AT_EMPTY_PATH); err != nil {
		return n.failed("set the owner of", err)
	}
	if err := e.stampAttributes(n, scratch); err != nil {
		return err
	}
	if n.kind() != unix.S_IFLNK {
		if err := unix.Chmod(n.alias(), e.mode&^unix.S_IFMT); err != nil {
			return n.failed("set the mode of", err)
		}
	}
	return n.failed("set the times of", unix.UtimesNano(n.alias(), []unix.Timespec{e.accessed, e.modified}))
}

func (e entry) stampAttributes(n *node, scratch []byte) error {
	present, err := readAttributes(n, scratch)
	if err != nil {
		return err
	}
	for name := range present {
		if _, wanted := e.attributes[name]; wanted {
			continue
		}
		if err := unix.Removexattr(n.alias(), name); err != nil {
			return n.failed(fmt.Sprintf("remove the attribute %q of", name), err)
		}
	}
	for name, value := range e.attributes {
		if old, ok := present[name]; !portable(name) || ok && old == value {
			continue
		}
		if err := unix.Setxattr(n.alias(), name, []byte(value), 0); err != nil {
			return n.failed(fmt.Sprintf("set the attribute %q of", name), err)
		}
	}
	return nil
}
