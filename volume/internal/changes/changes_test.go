package changes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/fakes/need"
	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
)

func TestMain(m *testing.M) { scratch.Main(m) }

const size = 16 << 20

// disk is a real loop device, open for direct I/O.
type disk struct {
	Device

	t     *testing.T
	image string
	loop  *mount.Loop
	file  *os.File
}

func newDisk(t *testing.T) *disk {
	need.Root(t)
	d := &disk{t: t, image: filepath.Join(t.TempDir(), "image")}
	d.check(os.WriteFile(d.image, bytes.Repeat([]byte{0xff}, size), 0o600))
	var err error
	d.loop, err = mount.AttachLoopWithSectors(t.Context(), d.image, sectorSize)
	d.check(err)
	t.Cleanup(func() { d.check(errors.Join(d.loop.Detach(), d.loop.Close())) })
	d.file, err = mount.OpenDirect(d.loop.Path(), os.O_RDWR)
	d.check(err)
	t.Cleanup(func() { d.check(d.file.Close()) })
	d.Device, err = Open(d.loop.Path())
	d.check(err)
	return d
}

func (d *disk) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *disk) track(kibibytes int, interval time.Duration) *Tracker {
	tracker, err := track(d.Device, kibibytes, interval)
	d.check(err)
	d.t.Cleanup(tracker.Close)
	return tracker
}

func (d *disk) write(offset, length int64, fill byte) error {
	buffer := mount.AlignedBuffer(int(length))
	for i := range buffer {
		buffer[i] = fill
	}
	_, err := d.file.WriteAt(buffer, offset)
	return err
}

// disturb writes, discards, zeroes, flushes or reads somewhere.
func (d *disk) disturb(random *rand.Rand) error {
	length := (1 + random.Int64N(64)) * sectorSize
	span := [2]int64{random.Int64N((size-length)/sectorSize) * sectorSize, length}
	request := uintptr(unix.BLKDISCARD)
	switch random.IntN(10) {
	case 0:
	case 1:
		request = unix.BLKZEROOUT
	case 2:
		return d.file.Sync()
	case 3:
		_, err := d.file.ReadAt(mount.AlignedBuffer(int(length)), span[0])
		return err
	default:
		return d.write(span[0], length, byte(random.Uint32()))
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), request, uintptr(unsafe.Pointer(&span))); errno != 0 {
		return errno
	}
	return nil
}

func TestTheChangesMakeACopyEqualUnderRandomWriters(t *testing.T) {
	for seed := range uint64(3) {
		d := newDisk(t)
		var writers sync.WaitGroup
		for writer := range uint64(3) {
			writers.Go(func() {
				random := rand.New(rand.NewPCG(seed, writer))
				for range 200 {
					if err := d.disturb(random); err != nil {
						t.Error(err)
					}
					time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				}
			})
		}
		tracker, twin := d.track(ringKibibytes, drainInterval), mount.AlignedBuffer(size)
		_, err := d.file.ReadAt(twin, 0)
		d.check(err)
		copied := int64(0)
		catchUp := func(changed *Set, err error) {
			d.check(err)
			for offset, length := range changed.Ranges() {
				_, err := d.file.ReadAt(twin[offset:offset+length], offset)
				d.check(err)
				copied += length
			}
		}
		for range 10 {
			catchUp(tracker.Take())
		}
		writers.Wait()
		d.check(d.write(0, sectorSize, 1))
		catchUp(tracker.TakeLast())
		if image, err := os.ReadFile(d.image); err != nil || !bytes.Equal(image, twin) || copied >= size {
			t.Errorf("seed %d: after %d bytes, the copy is equal: %t (%v)", seed, copied, bytes.Equal(image, twin), err)
		}
	}
}

// After a gap of 2^27 ns, the kernel puts a time stamp among the events.
func TestEventsOnEitherSideOfALongGapAreRead(t *testing.T) {
	d := newDisk(t)
	tracker := d.track(ringKibibytes, time.Hour)
	const rounds = 3
	for block := range int64(rounds * 10) {
		d.check(d.write(2*block*blockSize, sectorSize, 1))
		if block%10 == 0 {
			time.Sleep(150 * time.Millisecond)
		}
	}
	changed, err := tracker.TakeLast()
	if d.check(err); changed.Bytes() != rounds*10*blockSize {
		t.Errorf("%d bytes have changed", changed.Bytes())
	}
}

func TestAPageIsReadOrRefused(t *testing.T) {
	const stamp, short = 30, 3
	garbled := errGarbled.Error()
	for want, words := range map[string][]uint32{
		"7+8 9+1 <nil>":  {48, short, 7, 0, 8, stamp, 1, typeLongEvent, 16, 9, 0, 1, typePadding},
		"5+2 <nil>":      {28, 1<<typeBits | typePadding, 8, short, short, 5, 0, 2},
		errLost.Error():  {commitLost},
		"1+1 " + garbled: {24, short, 1, 0, 1, typeLongEvent, 99},
		"2+2 " + garbled: {24, short, 2, 0, 2, 1, 0},
		garbled:          {8, short},
	} {
		page, err := binary.Append(nil, binary.LittleEndian, words)
		got := ""
		err = errors.Join(err, layout{data: word, sectors: 2 * word}.eachWrite(page, func(sector, sectors int64) error {
			got += fmt.Sprintf("%d+%d ", sector, sectors)
			return nil
		}))
		if got += fmt.Sprint(err); got != want {
			t.Errorf("%v: got %q, want %q", words, got, want)
		}
	}
}

func TestWhatCannotBeProvedIsAnError(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*disk, *Tracker)
		want   string
	}{
		"a ring buffer that overflows": {func(d *disk, _ *Tracker) {
			for block := range int64(2000) {
				d.check(d.write(block*blockSize, sectorSize, 1))
			}
		}, "has lost events"},
		"a trace that is switched off for a while": {func(d *disk, tracker *Tracker) {
			toggle := filepath.Join(tracker.trace.dir, "tracing_on")
			d.check(errors.Join(os.WriteFile(toggle, []byte("0"), 0), d.write(0, blockSize, 1), os.WriteFile(toggle, []byte("1"), 0)))
		}, "differ by 8 sectors"},
		"growth": {func(d *disk, _ *Tracker) {
			d.check(errors.Join(os.Truncate(d.image, 2*size), d.loop.Resize(), d.write(size, blockSize, 1)))
		}, "has grown"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			tracker := d.track(4, time.Hour)
			c.happen(d, tracker)
			// The doubt stays.
			for range 2 {
				if _, err := tracker.TakeLast(); !strings.Contains(fmt.Sprint(err), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			}
		})
	}
}

func TestOnlyAWriteDisturbsAStillDevice(t *testing.T) {
	d := newDisk(t)
	d.check(d.WhileStill(func() error {
		_, err := d.file.ReadAt(mount.AlignedBuffer(blockSize), 0)
		return err
	}))
	if err := d.WhileStill(func() error { return d.write(0, sectorSize, 1) }); !errors.Is(err, ErrWritten) {
		t.Errorf("got %v", err)
	}
}

// A write that is held up under the device is in flight, and not counted yet.
func TestAWriteInFlightDisturbsAStillDevice(t *testing.T) {
	under := scratch.NewDisk(t, scratch.Spec{Filesystem: "ext4", Size: 4 * size})
	t.Setenv("TMPDIR", under.Path)
	t.Run("frozen", func(t *testing.T) {
		d := newDisk(t)
		// On Linux 5.10 a freeze does not hold up a loop device's direct writes.
		d.check(unix.IoctlSetInt(int(d.file.Fd()), unix.LOOP_SET_DIRECT_IO, 0))
		done := make(chan error)
		d.check(mount.Freeze(under.Path))
		go func() { done <- d.write(0, blockSize, 1) }()
		var err error
		for patience := time.Now().Add(time.Minute); err == nil && time.Now().Before(patience); {
			err = d.WhileStill(func() error { return nil })
		}
		// A write that had slipped through would disturb only one call.
		again := d.WhileStill(func() error { return nil })
		d.check(errors.Join(mount.Thaw(under.Path), <-done))
		if !errors.Is(err, ErrWritten) || !errors.Is(again, ErrWritten) {
			t.Errorf("got %v, and then %v", err, again)
		}
	})
}

func TestASweepTakesOnlyWhatNobodyReads(t *testing.T) {
	d := newDisk(t)
	tracker := d.track(ringKibibytes, drainInterval)
	left := tracker.trace.dir + "-left"
	d.check(os.Mkdir(left, 0o700))
	Sweep()
	if _, err := os.Stat(left); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the instance that was left: %v", errors.Join(err, os.Remove(left)))
	}
	d.check(d.write(0, blockSize, 1))
	_, err := tracker.TakeLast()
	d.check(err)
}

func TestASetStaysSmallAndCoversWhatIsAdded(t *testing.T) {
	const tebibyte = 1 << 40
	for size, want := range map[int64]string{
		1<<20 + 512: "0+8192 262144+4096 1048576+512 ",
		tebibyte:    "0+65536 262144+65536 1099511562240+65536 ",
	} {
		s, got := newSet(size), ""
		s.add(4095, 2)
		s.add(64*blockSize, 512)
		s.add(size-512, 512)
		for offset, length := range s.Ranges() {
			got += fmt.Sprintf("%d+%d ", offset, length)
		}
		if got != want || len(s.pages) > maxBits/64/pageWords+1 {
			t.Errorf("%d bytes: got %q in %d pages, want %q", size, got, len(s.pages), want)
		}
	}
}

// A signal may end any one wait, so the test wants only that waits go on outlasting reads.
func TestATraceIsAwaitedUntilSomethingIsWritten(t *testing.T) {
	d := newDisk(t)
	trace, err := startTrace(d.Device, ringKibibytes)
	d.check(err)
	defer trace.close()
	for outlasted, early := 0, 0; outlasted < 3; {
		woken := make(chan struct{})
		go func() { trace.await(); close(woken) }()
		_, err := d.file.ReadAt(mount.AlignedBuffer(size), 0)
		d.check(err)
		select {
		case <-woken:
			if early++; early == 10 {
				t.Fatal("the waits end with nothing written")
			}
			continue
		default:
			outlasted++
		}
		d.check(d.write(0, sectorSize, 1))
		<-woken
		d.check(trace.drain(func(int64, int64) error { return nil }))
	}
}
