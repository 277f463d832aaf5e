package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/backup/internal/restic"
	"stowage.dev/stowage/volume/internal/walk"
	"stowage.dev/stowage/volume/internal/zero"
)

const (
	chunkSize = 1 << 20
	// zeroSize is the length of the only chunk from which restic makes holes.
	zeroSize = chunkSize / 2
	// readUnit is the largest block that a filesystem may ask direct reads to keep to.
	readUnit = 64 << 10
	// buffers is how many chunks are being read or saved at once.
	buffers = 5
	// leasePatience is longer than the kernel gives a tenant to let go of a lease.
	leasePatience = time.Minute
)

var (
	zeros  [zeroSize]byte
	zeroID = sync.OnceValue(func() restic.ID { return restic.Hash(zeros[:]) })
)

// A reader cuts files into chunks, and saves them in the background.
type reader struct {
	to Saver
	// fail ends the context of the save.
	fail context.CancelCauseFunc
	// report is told of each stretch of a file, and of how much of it was read.
	report func(seen, read int64)

	idle      chan []byte
	saving    sync.WaitGroup
	zeroSaved bool
}

func newReader(to Saver, fail context.CancelCauseFunc, report func(seen, read int64)) *reader {
	r := &reader{to: to, fail: fail, report: report, idle: make(chan []byte, buffers)}
	for range buffers {
		r.idle <- mount.AlignedBuffer(chunkSize)
	}
	return r
}

// wait returns once the content of all files that were read is filled in.
func (r *reader) wait(ctx context.Context) error {
	r.saving.Wait()
	return context.Cause(ctx)
}

// read sets a node's size and content. It leaves out what the file has grown by since
// it was pinned, and ends early if the file does.
func (r *reader) read(ctx context.Context, from *walk.Node, n *node) error {
	size := from.Stat.Size
	if size/chunkSize > int64(maxChunks) {
		return tooLarge(from)
	}
	// The list never moves, so that IDs can be written to it in the background.
	if n.Content = make(chunks, 0, size/zeroSize+1); size == 0 {
		return nil
	}
	file, err := openSource(ctx, from)
	if err != nil {
		return err
	}
	defer file.Close()
	for data := int64(0); n.Size < size && err == nil; {
		if len(n.Content) > maxChunks {
			return tooLarge(from)
		}
		if data <= n.Size {
			if data, size, err = file.nextData(n.Size, size); err != nil {
				break
			}
		}
		if data-n.Size >= zeroSize {
			err = r.addZeros(ctx, n)
			r.report(zeroSize, 0)
			continue
		}
		end := min(size, n.Size-n.Size%chunkSize+chunkSize)
		if err = r.readChunk(ctx, file, n, end-n.Size); n.Size < end {
			break
		}
	}
	return from.Failed("read", err)
}

func tooLarge(file *walk.Node) error {
	return fmt.Errorf("%w: %s has %d bytes, in more chunks than a backup can list; remove or split it", volume.ErrUnsupported, file, file.Stat.Size)
}

func (r *reader) addZeros(ctx context.Context, n *node) error {
	n.Content, n.Size = append(n.Content, zeroID()), n.Size+zeroSize
	if r.zeroSaved {
		return context.Cause(ctx)
	}
	r.zeroSaved = true
	_, err := r.to.SaveData(ctx, zeros[:])
	return err
}

func (r *reader) readChunk(ctx context.Context, file source, n *node, length int64) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	buffer := <-r.idle
	data, err := file.read(buffer, n.Size, length)
	r.report(int64(len(data)), int64(len(data)))
	// Zeros give the same chunks whether or not they are a hole.
	for err == nil && len(data) >= zeroSize && zero.All(data[:zeroSize]) {
		data, err = data[zeroSize:], r.addZeros(ctx, n)
	}
	if err != nil || len(data) == 0 {
		r.idle <- buffer
		return err
	}
	endsInZeros := len(data) == chunkSize && zero.All(data[zeroSize:])
	if endsInZeros {
		data = data[:zeroSize]
	}
	n.Content, n.Size = append(n.Content, restic.ID{}), n.Size+int64(len(data))
	id := &n.Content[len(n.Content)-1]
	r.saving.Go(func() {
		var err error
		if *id, err = r.to.SaveData(ctx, data); err != nil {
			r.fail(err)
		}
		r.idle <- buffer
	})
	if endsInZeros {
		return r.addZeros(ctx, n)
	}
	return nil
}

// A source is read past the page cache where it can be. That neither fills the cache,
// nor takes from it what the tenant is using.
type source struct {
	*os.File

	direct bool
}

func openSource(ctx context.Context, n *walk.Node) (source, error) {
	// With O_NONBLOCK, the wait for a tenant's lease can be ended.
	flags := unix.O_RDONLY | unix.O_NONBLOCK | unix.O_DIRECT
	for deadline := time.Now().Add(leasePatience); ; {
		file, err := n.Open(flags)
		direct := flags&unix.O_DIRECT != 0
		switch {
		case errors.Is(err, unix.EINVAL) && direct:
			flags &^= unix.O_DIRECT
		case errors.Is(err, unix.EWOULDBLOCK) && time.Now().Before(deadline):
			if err := sleep(ctx, 20*time.Millisecond); err != nil {
				return source{}, err
			}
		default:
			return source{file, direct}, err
		}
	}
}

// nextData returns where the hole at an offset ends, and where the file now does, both at
// most size. On ext4 and btrfs the seek also waits out a write, as a read does on XFS.
func (s source) nextData(offset, size int64) (data, end int64, err error) {
	data, err = zero.NextData(s.File, offset)
	if data == zero.NoData {
		data, err = s.Seek(0, io.SeekEnd)
		size = min(size, max(data, offset))
	}
	return min(data, size), size, err
}

// read returns less than length only at the end of the file.
func (s source) read(buffer []byte, offset, length int64) ([]byte, error) {
	got, err := s.ReadAt(buffer[:(length+readUnit-1)/readUnit*readUnit], offset)
	// A direct read that goes on from the last byte is not aligned.
	if errors.Is(err, io.EOF) || errors.Is(err, unix.EINVAL) && got > 0 {
		err = nil
	}
	if !s.direct {
		_ = unix.Fadvise(int(s.Fd()), offset, length, unix.FADV_DONTNEED)
	}
	return buffer[:min(int64(got), length)], err
}
