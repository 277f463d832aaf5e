// Package memory keeps the long-running modes small.
package memory

import (
	"os"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// Economise trades processor time for memory, for a heap that is mostly large caches.
func Economise() {
	const gcPercent = 50
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// Settle lets go of what only starting needed: one binary holds both modes and
// the CLI, and initialising all their packages maps most of it.
func Settle() {
	debug.FreeOSMemory()
	if err := unmapBinary(); err != nil {
		klog.V(1).InfoS("Keeping the memory that starting took", "err", err)
	}
}
