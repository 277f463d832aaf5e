// Package memory keeps the long-running modes small.
package memory

import (
	"os"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// gcPercent is far below Go's 100, because the heap is mostly caches that stay.
const gcPercent = 35

// Settle lets go of what only starting needed: one binary holds both modes and
// the CLI, and initialising all their packages maps most of it.
func Settle() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	debug.FreeOSMemory()
	if err := unmapBinary(); err != nil {
		klog.V(1).InfoS("Keeping the memory that starting took", "err", err)
	}
}
