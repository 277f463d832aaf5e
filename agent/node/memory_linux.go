package node

import (
	"errors"
	"os"
	"runtime/debug"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// shedStartupMemory lets go of what only starting needed. The binary also holds
// the controller and the CLI, and initialising their packages maps most of it.
// Those pages stay in the page cache, and any that the agent uses come back.
func shedStartupMemory() error {
	debug.FreeOSMemory()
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
		// Only code is sure to equal the file: a loader may have relocated the rest.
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
