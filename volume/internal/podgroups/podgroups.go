//go:build linux

// Package podgroups gives a test a host with a real cgroup v2 tree of its own, in which
// it makes groups as a kubelet would and runs processes.
package podgroups

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/fakes/need"
)

// A Host has its tree at sys/fs/cgroup under Root.
type Host struct {
	Root string

	t testing.TB
}

// New returns a host whose tree is empty. It is removed when the test ends.
func New(t testing.TB) *Host {
	t.Helper()
	need.Root(t)
	h := &Host{Root: t.TempDir(), t: t}
	whole := filepath.Join(h.Root, "whole")
	h.check(errors.Join(os.Mkdir(whole, 0o700), os.MkdirAll(filepath.Join(h.Root, "sys/fs"), 0o700)))
	// A new mount would reset the options of the machine's own, so that one is used if it is there.
	mounted := []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}
	if i := slices.IndexFunc(mounted, isVersion2); i >= 0 {
		whole = mounted[i]
	} else if err := unix.Mount("none", whole, "cgroup2", 0, ""); err == nil {
		t.Cleanup(func() { h.check(unix.Unmount(whole, unix.MNT_DETACH)) })
	}
	own, err := os.MkdirTemp(whole, "stowage-test-")
	if err != nil || !isVersion2(own) {
		need.Missing(t, "a cgroup v2 tree that it can write to")
	}
	t.Cleanup(func() { h.remove(own) })
	h.check(os.Symlink(own, h.Path("")))
	return h
}

func isVersion2(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// Path returns the directory of a group.
func (h *Host) Path(group string) string { return filepath.Join(h.Root, "sys/fs/cgroup", group) }

// Make makes a group and its parents, and returns its directory.
func (h *Host) Make(group string) string {
	h.t.Helper()
	h.check(os.MkdirAll(h.Path(group), 0o700))
	return h.Path(group)
}

// Place makes a command start in a group.
func (h *Host) Place(group string, command *exec.Cmd) {
	h.t.Helper()
	dir, err := os.Open(h.Make(group))
	h.check(err)
	h.t.Cleanup(func() { _ = dir.Close() })
	command.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{})
	command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(dir.Fd())
}

// Start runs a command in a group until the test ends.
func (h *Host) Start(group string, command *exec.Cmd) {
	h.t.Helper()
	h.Place(group, command)
	h.check(command.Start())
	h.t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
}

func (h *Host) remove(top string) {
	var groups []string
	h.check(filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			groups = append(groups, path)
		}
		return err
	}))
	for _, group := range slices.Backward(groups) {
		h.check(os.Remove(group))
	}
}

func (h *Host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}
