package volumetest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"stowage.dev/stowage/volume"
)

// Content returns the bytes that Write gives a file of that name.
func Content(name string, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(name))).Read(content)
	return content
}

// WriteSynced writes at the start of a file or device, and syncs it.
func WriteSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(Err(file.Write(content)), file.Sync(), file.Close())
}

// Write writes and syncs a file of one MiB, whose content follows from its name.
func (n *Node) Write(dir, name string) {
	n.t.Helper()
	n.Check(WriteSynced(filepath.Join(dir, name), Content(name, MiB)))
}

// Has checks that a directory holds exactly these files, as Write made them.
func (n *Node) Has(dir string, names ...string) {
	n.t.Helper()
	entries, err := os.ReadDir(dir)
	n.Check(err)
	if len(entries) != len(names) {
		n.t.Fatalf("%s holds %v, want %v", dir, entries, names)
	}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(dir, name))
		n.Check(err)
		if !bytes.Equal(content, Content(name, MiB)) {
			n.t.Fatalf("%s in %s is not what was written", name, dir)
		}
	}
}

// CreateWith makes an idle volume that holds these files.
func (n *Node) CreateWith(names ...string) volume.Copy {
	n.t.Helper()
	c := n.Create()
	target := n.Publish(c)
	for _, name := range names {
		n.Write(target, name)
	}
	n.Unpublish(target)
	return n.Must(n.Store.Get(c.Key))
}

// Pour writes up to size bytes to a file as a user who is not root, and so has no
// way past a limit. It returns how many fitted.
func (n *Node) Pour(path string, size int64) int64 {
	n.t.Helper()
	file, err := os.Create(path)
	n.Check(err)
	defer file.Close()
	var complaint strings.Builder
	dd := exec.Command("dd", "if=/dev/zero", "bs=1M", "conv=fsync", "count="+strconv.FormatInt(size/MiB, 10)) //nolint:gosec // It is a number.
	dd.Stdout, dd.Stderr, dd.Dir, dd.Env = file, &complaint, "/", []string{"LC_ALL=C"}
	dd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000, Gid: 1000}}
	err = dd.Run()
	text := complaint.String()
	if full := strings.Contains(text, "No space left") || strings.Contains(text, "quota exceeded"); err != nil && !full || strings.Contains(text, "fsync") {
		n.t.Fatalf("dd: %v: %s", err, text)
	}
	info, err := file.Stat()
	n.Check(err)
	return info.Size()
}

// A Writer counts in two files, the first always synced before the second. At any
// one instant, therefore, the first is equal to the second or one ahead.
type Writer struct {
	node  *Node
	count atomic.Int64
	stop  atomic.Bool
	done  chan error
}

var counterFiles = [2]string{"first", "second"}

// StartWriter starts a writer in dir, and waits until it has written.
func (n *Node) StartWriter(dir string) *Writer {
	n.t.Helper()
	w := &Writer{node: n, done: make(chan error, 1)}
	go func() {
		defer close(w.done)
		for count := int64(1); !w.stop.Load(); count++ {
			for _, name := range counterFiles {
				if err := WriteSynced(filepath.Join(dir, name), fmt.Appendf(nil, "%019d", count)); err != nil {
					w.done <- err
					return
				}
			}
			w.count.Store(count)
		}
	}()
	n.t.Cleanup(w.Stop)
	w.Advance()
	return w
}

// Advance waits until the writer has synced once more, and returns its count.
func (w *Writer) Advance() int64 {
	w.node.t.Helper()
	before := w.count.Load()
	w.node.Eventually(func() error {
		if w.count.Load() == before && len(w.done) == 0 {
			return errors.New("the writer is stuck")
		}
		return nil
	})
	return w.count.Load()
}

// Stop ends the writer, and fails the test if it ever met an error.
func (w *Writer) Stop() {
	w.node.t.Helper()
	w.stop.Store(true)
	w.node.Check(<-w.done)
}

// ShowsOneInstant checks a copy of a Writer's directory, made after it had counted to least.
func (n *Node) ShowsOneInstant(dir string, least int64) {
	n.t.Helper()
	var counts [2]int64
	for i, name := range counterFiles {
		text, err := os.ReadFile(filepath.Join(dir, name))
		n.Check(err)
		counts[i], err = strconv.ParseInt(string(text), 10, 64)
		n.Check(err)
	}
	if ahead := counts[0] - counts[1]; counts[1] < least || ahead < 0 || ahead > 1 {
		n.t.Fatalf("the copy has counts %v; want at least %d, and the first at most one ahead", counts, least)
	}
}
