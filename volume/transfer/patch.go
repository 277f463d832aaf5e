package transfer

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume/internal/zero"
)

// writeBehind is how much is written before the disk is told to start on it, so
// that little is left for the sync at the end.
const writeBehind = 2 << 20

// A patch brings one file in line with the offers for it.
type patch struct {
	file *os.File
	// size is the source's, and length the target's, which for an image may be more.
	size, length int64
	reserved     bool
	// readBack is false in a bulk pass all of which the final one is sure to read.
	readBack bool
	seed     uint64
	// scratch holds one block, and is shared with the other patches of the pass.
	scratch []byte

	// offered is where the last offer ended, and data where the hole there does.
	offered, data int64
	// flushed is where writing behind has got to.
	flushed int64
}

// lacks takes the next offer, and reports whether the file needs that block.
func (p *patch) lacks(ctx context.Context, block extent, sum xxh3.Uint128) (bool, error) {
	if block.length == 0 || block.offset < p.offered || block.offset > p.size-block.length {
		return false, fmt.Errorf("%w: a block lies out of order or outside its file", errMalformed)
	}
	if err := p.clearTo(ctx, block.offset); err != nil {
		return false, err
	}
	p.offered = block.end()
	if p.data <= block.offset {
		var err error
		if p.data, err = zero.NextData(p.file, block.offset); err != nil {
			return false, err
		}
	}
	if p.data >= block.end() {
		return true, nil
	}
	content := p.scratch[:block.length]
	if _, err := p.file.ReadAt(content, block.offset); err != nil {
		return false, err
	}
	return xxh3.Hash128Seed(content, p.seed) != sum, nil
}

// skip leaves a range as it is.
func (p *patch) skip(ctx context.Context, from, to int64) error {
	if from < p.offered || to < from || to > p.size {
		return fmt.Errorf("%w: a range lies out of order or outside its file", errMalformed)
	}
	err := p.clearTo(ctx, from)
	p.offered = to
	return err
}

// write stores a block, and checks it against the checksum taken at the source.
func (p *patch) write(block extent, content []byte, sum xxh3.Uint128) error {
	if _, err := p.file.WriteAt(content, block.offset); err != nil {
		return err
	}
	if p.readBack {
		if _, err := p.file.ReadAt(content, block.offset); err != nil {
			return err
		}
	}
	if xxh3.Hash128Seed(content, p.seed) != sum {
		return fmt.Errorf("%w at offset %d of %s", errChecksum, block.offset, p.file.Name())
	}
	if block.end()-p.flushed >= writeBehind {
		startWriteBack(p.file, p.flushed, block.end()-p.flushed)
		p.flushed = block.end()
	}
	return nil
}

// clearTo makes the file read as zeros from the last offer up to an offset.
func (p *patch) clearTo(ctx context.Context, offset int64) error {
	return eachExtent(p.file, extent{p.offered, offset - p.offered}, func(stale extent) error {
		if !p.reserved {
			const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
			if err := unix.Fallocate(int(p.file.Fd()), punch, stale.offset, stale.length); !errors.Is(err, unix.ENOTSUP) {
				return os.NewSyscallError("punch a hole in "+p.file.Name(), err)
			}
		}
		return stale.split(blockSize, func(block extent) error {
			return errors.Join(context.Cause(ctx), p.overwrite(block))
		})
	})
}

func (p *patch) overwrite(block extent) error {
	content := p.scratch[:block.length]
	if _, err := p.file.ReadAt(content, block.offset); err != nil || zero.All(content) {
		return err
	}
	_, err := p.file.WriteAt(zeros[:block.length], block.offset)
	return err
}
