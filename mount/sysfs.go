package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func readSysfs(path ...string) (string, error) {
	value, err := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(value)), err
}

// setSysfs writes a setting only if it differs: each write to a queue stalls it.
func setSysfs(value string, path ...string) error {
	if current, err := readSysfs(path...); err != nil || current == value {
		return err
	}
	return os.WriteFile(filepath.Join(path...), []byte(value), 0)
}

// deviceName returns the kernel's name for a block device, such as "sda1".
func deviceName(device uint64) (string, error) {
	link, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device)))
	return filepath.Base(link), err
}

// AvoidZeroing stops an ext4 on the device from zeroing short unwritten extents:
// the loop driver turns that into holes in the image. Other filesystems need nothing.
func (l *Loop) AvoidZeroing() error {
	err := setSysfs("0", "/sys/fs/ext4", loopName(l.number), "extent_max_zeroout_kb")
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// HasErrors reports whether a mounted ext4 on the device has met errors since it
// was last checked. XFS shuts down instead; see Probe.
func (l *Loop) HasErrors() bool {
	count, err := readSysfs("/sys/fs/ext4", loopName(l.number), "errors_count")
	return err == nil && count != "0"
}
