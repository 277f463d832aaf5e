package mount

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	// passingHold is how long a mount or a device is given to fall idle. A stat, udev,
	// or a child that has yet to exec can each hold one for an instant.
	passingHold   = 3 * time.Second
	retryInterval = 5 * time.Millisecond
)

// IsPoint reports whether something is mounted at path. It reads no mount table,
// and works on a filesystem that has shut down.
func IsPoint(path string) (bool, error) {
	own, err := mountID(path)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	parent, err := mountID(filepath.Dir(filepath.Clean(path)))
	return own != parent, err
}

func mountID(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", pathError("open", path, err)
	}
	defer unix.Close(fd)
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return "", err
	}
	for line := range bytes.Lines(info) {
		if bytes.HasPrefix(line, []byte("mnt_id:")) {
			return string(line), nil
		}
	}
	return "", fmt.Errorf("the kernel names no mount for %s", path)
}

// IsReadOnly reports whether the mount at path is read-only.
func IsReadOnly(path string) (bool, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(path, &fs)
	return fs.Flags&unix.ST_RDONLY != 0, pathError("statfs", path, err)
}

// Remove unmounts target and removes it, never recursively. It may be gone already.
func Remove(ctx context.Context, target string) error {
	patience := time.Now().Add(passingHold)
	for {
		err := unix.Unmount(target, unix.UMOUNT_NOFOLLOW)
		switch {
		case err == nil: // There may be another mount underneath.
		case errors.Is(err, unix.ENOENT):
			return nil
		case errors.Is(err, unix.EINVAL):
			return os.Remove(target)
		case errors.Is(err, unix.EBUSY) && ctx.Err() == nil && time.Now().Before(patience):
			time.Sleep(retryInterval)
		default:
			return pathError("unmount", target, err)
		}
	}
}

// Points searches the mount table, and returns the mount points that match.
func Points(match func(*mountinfo.Info) bool) ([]string, error) {
	var points []string
	// Before Linux 5.8 a reader can miss a line when another mount goes, and
	// "none" is the answer that lets data be erased.
	for try := 0; try < 2 && len(points) == 0; try++ {
		mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !match(m), false })
		if err != nil {
			return nil, fmt.Errorf("reading the mount table: %w", err)
		}
		for _, m := range mounts {
			points = append(points, m.Mountpoint)
		}
	}
	return points, nil
}

// Probe returns an error if the filesystem at path has shut down. It reads an
// attribute, because ext4 goes on answering stat from memory.
func Probe(path string) error {
	_, err := unix.Getxattr(path, "user.stowage.probe", nil)
	if err == nil || errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return pathError("read", path, err)
}
