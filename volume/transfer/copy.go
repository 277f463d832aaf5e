package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume/internal/entry"
	"stowage.dev/stowage/volume/internal/walk"
)

const (
	// copyStep is how much is copied between two looks at the context.
	copyStep = 16 << 20
	// mostSteps bounds the work for a file that is huge, and mostly holes.
	mostSteps    = 4096
	largestBlock = 64 << 10
)

// CopyTree makes the directory to, which it creates if need be, equal to the
// directory from: contents, holes, owners, modes, times, links, special files
// and extended attributes. Files share their blocks where the filesystem can.
// It fails with volume.ErrInconsistent if it sees from change, and with
// volume.ErrNoSpace if to is full. It does not sync.
func CopyTree(ctx context.Context, from, to string) error {
	if err := copyTree(ctx, from, to); err != nil {
		return fmt.Errorf("copy %s to %s: %w", from, to, entry.Classify(err))
	}
	return nil
}

func copyTree(ctx context.Context, from, to string) error {
	source, err := walk.PinDirectory(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.Mkdir(to, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	target, err := walk.PinDirectory(to)
	if err != nil {
		return err
	}
	defer target.Close()
	err = prune(ctx, target, func(questions []question) ([]int64, error) { return answerAll(source, questions) })
	if err != nil {
		return err
	}
	return (&copying{check: (*walk.Node).Unchanged}).run(ctx, from, to)
}

func answerAll(source *walk.Node, questions []question) ([]int64, error) {
	sizes := make([]int64, len(questions))
	for i, q := range questions {
		var err error
		if sizes[i], err = q.answer(source); err != nil {
			return nil, err
		}
	}
	return sizes, nil
}

func (p *copying) copyContent(ctx context.Context, from *walk.Node, source *os.File, to *walk.Node) (err error) {
	target, err := to.Open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	if p.live {
		err = p.reflinkAgain(ctx, source, target, from.Stat.Size)
	} else if err = target.Truncate(0); err == nil {
		err = mount.Reflink(target, source)
	}
	// A reflink is refused past the end of a file that has shrunk, which the next pass takes.
	if err == nil || ctx.Err() != nil || p.live && mayHaveShrunk(from, err) {
		return context.Cause(ctx)
	}
	if err := target.Truncate(0); err != nil {
		return err
	}
	if err := target.Truncate(from.Stat.Size); err != nil {
		return err
	}
	return eachExtent(source, extent{0, from.Stat.Size}, func(data extent) error {
		return data.split(copyStep, func(piece extent) error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			return copyExtent(source, target, piece)
		})
	})
}

// mayHaveShrunk reports whether a file that a reflink has refused has changed since it was pinned.
func mayHaveShrunk(n *walk.Node, refusal error) bool {
	var now unix.Stat_t
	return errors.Is(refusal, mount.ErrNoReflink) && unix.Fstat(n.FD, &now) == nil && (now.Ctim != n.Stat.Ctim || now.Size != n.Stat.Size)
}

// reflinkAgain goes in steps, since the source's writers wait for each. The kernel passes
// quickly over the blocks that the target shares already.
func (p *copying) reflinkAgain(ctx context.Context, source, target *os.File, size int64) error {
	step := (size/(copyStep*mostSteps) + 1) * copyStep
	// A reflink writes back its range, but with the writers held up, so that is done ahead. All
	// of the large files at once would fill the disk's queue, and commits would wait behind them.
	paced := p.besideWriters && size > step
	if paced {
		p.large.Lock()
		defer p.large.Unlock()
	} else if err := mount.WriteBack(source); err != nil {
		return err
	}
	old, err := target.Stat()
	if err != nil {
		return err
	}
	// A last block that is not full can be shared only as the last one.
	if err := target.Truncate(min(old.Size(), size) &^ (largestBlock - 1)); err != nil {
		return err
	}
	offset := int64(0)
	for ; size-offset > step; offset += step {
		if paced {
			startWriteBack(source, offset+step, step)
		}
		if err := cmp.Or(context.Cause(ctx), mount.ReflinkRange(target, source, offset, step)); err != nil {
			return err
		}
	}
	return mount.ReflinkRange(target, source, offset, 0)
}

func copyExtent(source, target *os.File, e extent) error {
	for _, file := range []*os.File{source, target} {
		if _, err := file.Seek(e.offset, io.SeekStart); err != nil {
			return err
		}
	}
	// Between two files this is copy_file_range. A source that has shrunk is
	// reported by the walk.
	_, err := io.Copy(target, io.LimitReader(source, e.length))
	return err
}
