package directory

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
)

// walkRest is how many times as long as a walk took its result is reused. A small
// tree is thus always fresh, and a huge one costs a hundredth of a core.
const walkRest = 100

// walks measures the trees that have no quota to ask.
type walks struct {
	mu      sync.Mutex
	results map[volume.Key]walkResult
}

type walkResult struct {
	used    mount.Quota
	expires time.Time
}

func (w *walks) measure(ctx context.Context, c volume.Copy) (mount.Quota, error) {
	w.mu.Lock()
	last := w.results[c.Key]
	w.mu.Unlock()
	start := time.Now()
	if start.Before(last.expires) {
		return last.used, nil
	}
	used, err := walk(ctx, c.Data())
	// Reusing the result of a tiny tree would save nothing.
	if err != nil || used.UsedInodes < 1000 {
		return used, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.results == nil {
		w.results = map[volume.Key]walkResult{}
	}
	w.results[c.Key] = walkResult{used, time.Now().Add(walkRest * time.Since(start))}
	return used, nil
}

func (w *walks) forget(key volume.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.results, key)
}

// walk adds up the blocks of a tree, counting a file with several names once.
func walk(ctx context.Context, dir string) (mount.Quota, error) {
	var used mount.Quota
	root, err := os.OpenRoot(dir)
	if err != nil {
		return used, err
	}
	defer root.Close()
	linked := map[uint64]bool{}
	var visit func(*os.Root) error
	visit = func(parent *os.Root) error {
		return eachEntry(parent, func(entry fs.FileInfo, stat *syscall.Stat_t) error {
			if !entry.IsDir() && stat.Nlink > 1 {
				if linked[stat.Ino] {
					return nil
				}
				linked[stat.Ino] = true
			}
			used.UsedBytes += stat.Blocks * 512
			used.UsedInodes++
			if !entry.IsDir() || ctx.Err() != nil {
				return ctx.Err()
			}
			child, err := parent.OpenRoot(entry.Name())
			if err != nil {
				return nil //nolint:nilerr // The tenant has removed or replaced it.
			}
			defer child.Close()
			return visit(child)
		})
	}
	err = visit(root)
	return used, err
}

// eachEntry reads a directory in batches, so that memory does not grow with it.
func eachEntry(parent *os.Root, visit func(fs.FileInfo, *syscall.Stat_t) error) error {
	dir, err := parent.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		entries, err := dir.Readdir(256)
		for _, entry := range entries {
			if stat, ok := entry.Sys().(*syscall.Stat_t); ok {
				if err := visit(entry, stat); err != nil {
					return err
				}
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
