//go:build !linux

package memory

func unmapBinary() error { return nil }
