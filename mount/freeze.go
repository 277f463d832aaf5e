package mount

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	freezeRequest = 0xc0045877 // FIFREEZE
	thawRequest   = 0xc0045878 // FITHAW
)

var (
	// ErrFrozen means that the filesystem was frozen already.
	ErrFrozen = errors.New("the filesystem is frozen already")
	// ErrNotFrozen means that the filesystem was not frozen.
	ErrNotFrozen = errors.New("the filesystem is not frozen")
)

// Freeze flushes the filesystem at root and holds up its writers until Thaw, even
// if this process ends.
func Freeze(root string) error {
	err := ioctlAt(root, freezeRequest, new(int32))
	if errors.Is(err, unix.EBUSY) {
		return ErrFrozen
	}
	return pathError("freeze", root, err)
}

// Thaw lets the writers of the filesystem at root go on.
func Thaw(root string) error {
	err := ioctlAt(root, thawRequest, new(int32))
	if errors.Is(err, unix.EINVAL) {
		return ErrNotFrozen
	}
	return pathError("thaw", root, err)
}

// SyncFilesystem makes everything on the filesystem of path durable.
func SyncFilesystem(path string) error {
	return withFile(path, func(file *os.File) error { return pathError("sync", path, unix.Syncfs(int(file.Fd()))) })
}

// Sync makes one file, or one directory's entries, durable.
func Sync(path string) error { return withFile(path, (*os.File).Sync) }
