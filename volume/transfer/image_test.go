package transfer

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume"
)

func TestOnlyDataAndDifferencesAreSent(t *testing.T) {
	const size = 64 * mebibyte
	from, to := sparse(t, size), sparse(t, size)
	check(t,
		writeAt(from, 0, noise(1, 6*mebibyte)),
		writeAt(from, 20*mebibyte, make([]byte, mebibyte)),
		writeAt(from, size-4096, noise(2, 4096)))

	first := pass(t, from, to, ReceiveOptions{})
	if want := (Progress{7*mebibyte + 4096, 7*mebibyte + 4096, 6*mebibyte + 4096}); first != want {
		t.Errorf("the first pass ended at %+v, want %+v", first, want)
	}
	if space := allocated(t, to); space > 7*mebibyte {
		t.Errorf("the target takes %d bytes", space)
	}
	if sent := pass(t, from, to, ReceiveOptions{}).SentBytes; sent != 0 {
		t.Errorf("%d bytes were sent for no change", sent)
	}

	check(t, writeAt(from, mebibyte+5, []byte("changed")), writeAt(from, 2*mebibyte, make([]byte, 4*mebibyte)))
	if sent := pass(t, from, to, ReceiveOptions{}).SentBytes; sent != blockSize {
		t.Errorf("%d bytes were sent for one changed block", sent)
	}
	if space := allocated(t, to); space > 3*mebibyte {
		t.Errorf("the target still takes %d bytes after most of it became zeros", space)
	}
	sameImages(t, from, to)
}

func TestReservedImageStaysAllocatedAndKeepsItsLength(t *testing.T) {
	const length = 8 * mebibyte
	from, to := sparse(t, 4*mebibyte), sparse(t, length)
	check(t, writeAt(from, mebibyte, noise(1, 5000)), writeAt(to, 0, noise(2, length)))
	pass(t, from, to, ReceiveOptions{Reserved: true})
	sameImages(t, from, to)
	if info, err := os.Stat(to); err != nil || info.Size() != length || allocated(t, to) < length {
		t.Errorf("the target is %v with %d bytes allocated: %v", info, allocated(t, to), err)
	}
}

func TestAnyImageBecomesAnyOther(t *testing.T) {
	const size = 2*mebibyte + 123
	from, to := sparse(t, size), sparse(t, size+mebibyte)
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		for _, name := range []string{from, to, from, to, from} {
			file, err := os.OpenFile(name, os.O_RDWR, 0)
			check(t, err)
			offset := random.Int64N(size)
			length := 1 + random.Int64N(min(size-offset, 600_000))
			switch random.IntN(4) {
			case 0:
				err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
			case 1:
				_, err = file.WriteAt(make([]byte, length), offset)
			default:
				_, err = file.WriteAt(noise(random.Uint64(), int(length)), offset)
			}
			check(t, err, file.Close())
		}
		pass(t, from, to, ReceiveOptions{Reserved: seed%2 == 0})
		sameImages(t, from, to)
	}
}

func TestInterruptedPassIsResumed(t *testing.T) {
	const size = 16 * mebibyte
	from, to := sparse(t, size), sparse(t, size)
	check(t, writeAt(from, 0, noise(1, size)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Local(ctx, from, to, SendOptions{}, ReceiveOptions{Progress: func(p Progress) {
		if p.SentBytes >= size/2 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the pass ended with %v", err)
	}
	if sent := pass(t, from, to, ReceiveOptions{}).SentBytes; sent != size/2 {
		t.Errorf("%d bytes were sent for the second half", sent)
	}
	sameImages(t, from, to)
}

func TestOnlyAnExactPassMindsAWriter(t *testing.T) {
	const size = 16 * mebibyte
	for exact, want := range map[bool]error{false: nil, true: volume.ErrInconsistent} {
		from := sparse(t, size)
		check(t, writeAt(from, 0, noise(1, size)), os.Chtimes(from, time.Time{}, time.Unix(1, 0)))
		err := Local(t.Context(), from, sparse(t, size), SendOptions{Exact: exact}, ReceiveOptions{Progress: func(p Progress) {
			check(t, writeAt(from, p.Bytes%size, []byte("x")))
		}})
		if !errors.Is(err, want) {
			t.Errorf("exact %t: got %v, want %v", exact, err, want)
		}
	}
}

func TestMismatchedEndsAreRefused(t *testing.T) {
	for name, test := range map[string]struct {
		from, to string
		exact    bool
		want     error
	}{
		"short target":         {sparse(t, 8192), sparse(t, 4096), false, volume.ErrNoSpace},
		"tree into image":      {t.TempDir(), sparse(t, 4096), false, volume.ErrInvalid},
		"image into tree":      {sparse(t, 4096), t.TempDir(), false, volume.ErrInvalid},
		"bulk in place of all": {sparse(t, 4096), sparse(t, 4096), true, volume.ErrInconsistent},
		"missing source":       {t.TempDir() + "/absent", t.TempDir(), false, os.ErrNotExist},
		"missing target":       {t.TempDir(), t.TempDir() + "/absent", false, os.ErrNotExist},
	} {
		if err := Local(t.Context(), test.from, test.to, SendOptions{}, ReceiveOptions{Exact: test.exact}); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

// Only the least time is checked, which no load on the machine can undercut.
func TestRateIsLimited(t *testing.T) {
	from, to := sparse(t, mebibyte), sparse(t, mebibyte)
	check(t, writeAt(from, 0, noise(1, mebibyte)))
	begun := time.Now()
	check(t, Local(t.Context(), from, to, SendOptions{BytesPerSecond: 2 * mebibyte}, ReceiveOptions{}))
	if took := time.Since(begun); took < 390*time.Millisecond {
		t.Errorf("half a second's data, less a burst of a tenth, took %s", took)
	}
	sameImages(t, from, to)
}
