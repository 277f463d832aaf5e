package memory

import (
	"errors"
	"os"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unmapBinary drops the binary's read-only pages from this process. They stay in
// the page cache, and any that is used again comes back.
func unmapBinary() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	mappings, err := self.ProcMaps()
	for _, m := range mappings {
		// A loader relocates read-only data, which then no longer equals the file.
		if m.Pathname == binary && !m.Perms.Write && (m.Perms.Execute || !relocatable()) {
			if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED); errno != 0 {
				err = errors.Join(err, errno)
			}
		}
	}
	return err
}

// relocatable reports whether a dynamic loader had a hand in starting this process.
func relocatable() bool {
	const atBase = 7 // the loader's address, in the auxiliary vector
	vector, err := unix.Auxv()
	return err != nil || !slices.Contains(vector, [2]uintptr{atBase, 0})
}
