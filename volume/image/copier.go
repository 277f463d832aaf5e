package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume/internal/zero"
)

const (
	chunkSize = 1 << 20
	// bulkStep bounds how long one reflink, or one sync of the copy, holds up the source's writers.
	bulkStep = 8 << 20
	// maxSums keeps the checksums within about 3 MiB. They then cover 48 GiB of data.
	maxSums = 48 << 10
)

// A copier makes one image equal to another, in as many passes as it is asked for.
// A later pass writes only what differs, and reads the target only where it has kept no
// checksum of a chunk.
type copier struct {
	target, source *os.File
	// sums is keyed by offset, and nil before the first pass.
	sums map[int64]xxh3.Uint128
	// shares says that the target is made of reflinks instead, of which there are no checksums.
	shares   bool
	unsynced int
}

func newCopier(target, source *os.File) *copier {
	return &copier{target: target, source: source}
}

// copy makes the target equal to a source that is at rest.
func (c *copier) copy(ctx context.Context) error {
	if c.sums == nil {
		if err := mount.Reflink(c.target, c.source); !errors.Is(err, mount.ErrNoReflink) {
			return err
		}
	}
	return c.pass(ctx, c.write)
}

// copyBulk copies a source that is changing. It syncs, so that its writing does
// not slow what follows.
func (c *copier) copyBulk(ctx context.Context, reflinks bool) error {
	err := mount.ErrNoReflink
	if reflinks {
		err = c.shareBulk(ctx)
	}
	if errors.Is(err, mount.ErrNoReflink) {
		if err = c.dropShared(); err == nil {
			err = c.pass(ctx, c.writeThrough)
		}
	}
	if err != nil {
		return err
	}
	return c.target.Sync()
}

func (c *copier) shareBulk(ctx context.Context) error {
	source, err := c.source.Stat()
	if err != nil {
		return err
	}
	c.shares = true
	if err := c.target.Truncate(source.Size()); err != nil {
		return err
	}
	return eachStep(ctx, bulkStep, []*os.File{c.source}, func(offset int64) error {
		return mount.ReflinkRange(c.target, c.source, offset, min(bulkStep, source.Size()-offset))
	})
}

// dropShared empties a target that is made of reflinks, so that copy can start anew.
func (c *copier) dropShared() error {
	if !c.shares {
		return nil
	}
	c.shares = false
	return c.target.Truncate(0)
}

// copyRanges copies ranges again after copyBulk, and returns their total length.
func (c *copier) copyRanges(ctx context.Context, ranges iter.Seq2[int64, int64], write writer) (int64, error) {
	var total int64
	buffer := mount.AlignedBuffer(chunkSize)
	for offset, length := range ranges {
		total += length
		for end := offset + length; offset < end; offset += length {
			length = min(end-offset, chunkSize-offset%chunkSize)
			if err := cmp.Or(context.Cause(ctx), c.copyPiece(offset, buffer[:length], write)); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

// copyPiece copies a range that lies within one chunk, and is as long as buffer.
func (c *copier) copyPiece(offset int64, buffer []byte, write writer) error {
	if c.shares {
		// A pool whose blocks are larger than the range refuses.
		if err := mount.ReflinkRange(c.target, c.source, offset, int64(len(buffer))); !errors.Is(err, mount.ErrNoReflink) {
			return err
		}
	}
	if _, err := c.source.ReadAt(buffer, offset); err != nil {
		return err
	}
	if !c.shares {
		if zero.All(buffer) {
			if data, err := zero.NextData(c.target, offset); err != nil || data >= offset+int64(len(buffer)) {
				return err
			}
		}
		delete(c.sums, offset-offset%chunkSize)
	}
	return write(offset, buffer)
}

// A writer is writeThrough while the source's writers run, and write while they wait.
type writer func(offset int64, data []byte) error

func (c *copier) write(offset int64, data []byte) error {
	_, err := c.target.WriteAt(data, offset)
	return err
}

// writeThrough syncs after every step. Synced all at once, a large copy would fill the
// disk's queue or cache, and the source's writers would wait behind it.
func (c *copier) writeThrough(offset int64, data []byte) error {
	if err := c.write(offset, data); err != nil {
		return err
	}
	if c.unsynced += len(data); c.unsynced < bulkStep {
		return nil
	}
	c.unsynced = 0
	return mount.WriteOut(c.target)
}

func (c *copier) pass(ctx context.Context, write writer) error {
	if c.sums == nil {
		c.sums = map[int64]xxh3.Uint128{}
	}
	buffer, old := mount.AlignedBuffer(chunkSize), make([]byte, chunkSize)
	err := eachStep(ctx, chunkSize, []*os.File{c.source, c.target}, func(offset int64) error {
		n, err := c.source.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		chunk := buffer[:n]
		sum := xxh3.Hash128(chunk)
		before, known := c.sums[offset]
		same := before == sum
		if !known {
			if same, err = c.targetHas(offset, chunk, old[:n]); err != nil {
				return err
			}
		}
		if known || len(c.sums) < maxSums {
			c.sums[offset] = sum
		}
		if same {
			return nil
		}
		return write(offset, chunk)
	})
	if err != nil {
		return err
	}
	source, err := c.source.Stat()
	if err != nil {
		return err
	}
	return c.target.Truncate(source.Size())
}

// targetHas compares a chunk with the target, which is zeros past its end.
func (c *copier) targetHas(offset int64, chunk, scratch []byte) (bool, error) {
	if data, err := zero.NextData(c.target, offset); err != nil || data >= offset+int64(len(chunk)) {
		return zero.All(chunk), err
	}
	n, err := c.target.ReadAt(scratch, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	return bytes.Equal(chunk[:n], scratch[:n]) && zero.All(chunk[n:]), nil
}

// eachStep visits the multiples of step that start a range which is not all hole in every file.
func eachStep(ctx context.Context, step int64, files []*os.File, visit func(offset int64) error) error {
	// Data that appears in a hole which has been looked at is a change for a later pass.
	data := slices.Repeat([]int64{-1}, len(files))
	for offset := int64(0); ctx.Err() == nil; offset += step {
		for i, file := range files {
			if data[i] >= offset {
				continue
			}
			var err error
			if data[i], err = zero.NextData(file, offset); err != nil {
				return err
			}
		}
		first := slices.Min(data)
		if first == math.MaxInt64 {
			return nil
		}
		offset = first - first%step
		if err := visit(offset); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
