package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"stowage.dev/stowage/mount"
)

const chunkSize = 1 << 20

var zeroChunk [chunkSize]byte

// A copier makes one image equal to another, in as many passes as it is asked for.
// It keeps a checksum of each chunk that it wrote, so a later pass reads only the
// source and writes only what differs.
type copier struct {
	target, source *os.File
	// written is keyed by offset. Every other chunk of the target is a hole.
	written map[int64]xxh3.Uint128
}

func newCopier(target, source *os.File) *copier {
	return &copier{target: target, source: source}
}

// copy makes the target equal to a source that is at rest.
func (c *copier) copy(ctx context.Context) error {
	if c.written == nil {
		if err := mount.Reflink(c.target, c.source); !errors.Is(err, mount.ErrNoReflink) {
			return err
		}
	}
	return c.pass(ctx)
}

// copyBulk copies a source that is changing. It syncs, so that its writing does
// not slow the next pass.
func (c *copier) copyBulk(ctx context.Context) error {
	if err := c.pass(ctx); err != nil {
		return err
	}
	return c.target.Sync()
}

func (c *copier) pass(ctx context.Context) error {
	stale := c.written
	c.written = make(map[int64]xxh3.Uint128, len(stale))
	err := eachChunk(ctx, c.source, func(offset int64, chunk []byte) error {
		sum := xxh3.Hash128(chunk)
		before, had := stale[offset]
		delete(stale, offset)
		c.written[offset] = sum
		if had && before == sum {
			return nil
		}
		_, err := c.target.WriteAt(chunk, offset)
		return err
	})
	if err != nil {
		return err
	}
	source, err := c.source.Stat()
	if err != nil {
		return err
	}
	// What is left had data in the last pass, and has none now.
	for offset := range stale {
		if _, err := c.target.WriteAt(zeroChunk[:min(chunkSize, source.Size()-offset)], offset); err != nil {
			return err
		}
	}
	return c.target.Truncate(source.Size())
}

// eachChunk visits the chunks of a file that are neither holes nor all zeros.
func eachChunk(ctx context.Context, file *os.File, visit func(offset int64, chunk []byte) error) error {
	buffer := mount.AlignedBuffer(chunkSize)
	for offset := int64(0); ctx.Err() == nil; offset += chunkSize {
		data, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		offset = data / chunkSize * chunkSize
		n, err := file.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !bytes.Equal(buffer[:n], zeroChunk[:n]) {
			if err := visit(offset, buffer[:n]); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}
