package transfer

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

const mebibyte = 1 << 20

func check(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func noise(seed uint64, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

func writeAt(name string, offset int64, data []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(data, offset)
	return err
}

// sparse makes a file that is all hole.
func sparse(t testing.TB, size int64) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "image")
	check(t, os.WriteFile(name, nil, 0o600), os.Truncate(name, size))
	return name
}

func allocated(t testing.TB, name string) int64 {
	t.Helper()
	var stat unix.Stat_t
	check(t, unix.Stat(name, &stat))
	return stat.Blocks * 512
}

// pass runs an exact pass, and returns its last progress.
func pass(t testing.TB, from, to string, options ReceiveOptions) (last Progress) {
	t.Helper()
	options.Exact, options.Progress = true, func(p Progress) { last = p }
	check(t, Local(t.Context(), from, to, SendOptions{Exact: true}, options))
	return last
}

// inventory describes each name in a tree, with none of the code under test.
func inventory(t testing.TB, root string) map[string]string {
	t.Helper()
	found, firstNames := map[string]string{}, map[uint64]string{}
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		check(t, err, unix.Lstat(path, &stat))
		name := strings.TrimPrefix(path, root)
		if _, known := firstNames[stat.Ino]; !known {
			firstNames[stat.Ino] = name
		}
		var content []byte
		if stat.Mode&unix.S_IFMT == unix.S_IFREG {
			content, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		found[name] = fmt.Sprintf("%o %d:%d %v dev=%d first=%s to=%s %x %q", stat.Mode, stat.Uid, stat.Gid, stat.Mtim,
			stat.Rdev, firstNames[stat.Ino], target, sha256.Sum256(content), attributesOf(t, path))
		return err
	}))
	return found
}

func attributesOf(t testing.TB, path string) (pairs []string) {
	t.Helper()
	buffer := make([]byte, 4096)
	length, err := unix.Llistxattr(path, buffer)
	check(t, err)
	for name := range strings.FieldsFuncSeq(string(buffer[:length]), func(r rune) bool { return r == 0 }) {
		length, err := unix.Lgetxattr(path, name, buffer)
		check(t, err)
		pairs = append(pairs, name+"="+string(buffer[:length]))
	}
	slices.Sort(pairs)
	return pairs
}

func sameTrees(t testing.TB, from, to string) {
	t.Helper()
	if diff := cmp.Diff(inventory(t, from), inventory(t, to)); diff != "" {
		t.Fatalf("the trees differ (-source +target):\n%s", diff)
	}
}

// sameImages checks that to is from, followed by zeros.
func sameImages(t testing.TB, from, to string) {
	t.Helper()
	want, err := os.ReadFile(from)
	got, otherErr := os.ReadFile(to)
	check(t, err, otherErr)
	if want = append(want, make([]byte, len(got)-len(want))...); !bytes.Equal(got, want) {
		t.Fatal("the images differ")
	}
}

// A replay is a connection that says the same whatever it is told.
type replay struct{ io.Reader }

func (replay) Write(p []byte) (int, error) { return len(p), nil }
func (replay) Close() error                { return nil }

// record returns what Send says to a receiver that has nothing yet.
func record(t testing.TB, source string, isTree bool) []byte {
	t.Helper()
	var said bytes.Buffer
	replies := bytes.Repeat([]byte{1}, 1024)
	if isTree {
		replies[0] = 0
	}
	check(t, Send(t.Context(), struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(bytes.NewReader(replies)), &said}, source, SendOptions{Exact: true}))
	return said.Bytes()
}
