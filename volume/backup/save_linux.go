package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/sync/errgroup"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/backup/internal/files"
	"stowage.dev/stowage/volume/backup/internal/repo"
	"stowage.dev/stowage/volume/backup/internal/restic"
	"stowage.dev/stowage/volume/internal/zero"
)

// readersFor keeps the disk busy while other chunks are hashed and compressed, in a few MiB.
func readersFor(chunk int64) int64 { return min(max(4<<20/chunk, 2), 4) }

// SaveChunks reads the chunks at offsets and sets them in the image, over what an earlier
// call set. Each is read only after offsets has yielded it, and not at all if it is a hole.
// from is as long as the image, and may be open for direct I/O. It may be written meanwhile,
// and closed once SaveChunks has returned.
func (w *Writer) SaveChunks(ctx context.Context, from *os.File, offsets iter.Seq[int64]) error {
	m := w.image
	if m == nil {
		return errors.New("no image is started")
	}
	group, inner := errgroup.WithContext(ctx)
	// An offset that comes twice goes to one reader, so the later read wins.
	var queues []chan int64
	var err error
	for offset := range offsets {
		if offset < 0 || offset >= m.size || offset%m.chunk != 0 {
			err = fmt.Errorf("%w: no chunk of the image starts at %d", volume.ErrInvalid, offset)
			break
		}
		if queues == nil {
			if err = w.loadImage(ctx); err != nil {
				break
			}
			w.root, queues = restic.ID{}, w.startReaders(inner, group, from)
		}
		select {
		case queues[offset/m.chunk%int64(len(queues))] <- offset:
			continue
		case <-inner.Done():
		}
		break
	}
	for _, queue := range queues {
		close(queue)
	}
	if err = cmp.Or(err, group.Wait(), ctx.Err()); err != nil {
		// Chunks were yielded and not set, so the image must not be committed.
		w.image, w.root = nil, restic.ID{}
	}
	return err
}

func (w *Writer) startReaders(ctx context.Context, group *errgroup.Group, from *os.File) []chan int64 {
	queues := make([]chan int64, readersFor(w.image.chunk))
	for i := range queues {
		queues[i] = make(chan int64, 16)
		group.Go(func() error {
			buffer := mount.AlignedBuffer(int(w.image.chunk))
			for offset := range queues[i] {
				ref, err := w.saveChunk(ctx, from, offset, buffer)
				if err != nil {
					return err
				}
				w.image.chunks[offset/w.image.chunk] = ref
			}
			return nil
		})
	}
	return queues
}

func (w *Writer) saveChunk(ctx context.Context, from *os.File, offset int64, buffer []byte) (repo.Ref, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	length := w.image.length(offset)
	if isHole(from, offset, length) {
		w.report.add(length, 0)
		return 0, nil
	}
	// Direct I/O takes only whole sectors, and may refuse the read after a short one.
	sectors := (length + mount.SectorSize - 1) / mount.SectorSize
	if n, err := from.ReadAt(buffer[:sectors*mount.SectorSize], offset); int64(n) < length {
		if errors.Is(err, io.EOF) {
			return 0, fmt.Errorf("%s is shorter than the image's %d bytes", from.Name(), w.image.size)
		}
		return 0, err
	}
	defer w.report.add(length, length)
	chunk := buffer[:length]
	if zero.All(chunk) {
		return 0, nil
	}
	return w.saver.Save(ctx, restic.Handle{ID: restic.Hash(chunk)}, chunk)
}

// isHole says no when it cannot tell. What lies past the end of the file is no hole.
func isHole(file *os.File, offset, length int64) bool {
	next, err := zero.NextData(file, offset)
	if next == zero.NoData {
		next, err = file.Seek(0, io.SeekEnd)
	}
	return err == nil && next >= offset+length
}

// SaveTree saves a directory. It reads only the files that changed since the snapshot
// parent, which may be "" or gone.
func (w *Writer) SaveTree(ctx context.Context, dir, parent string) error {
	w.image, w.root = nil, restic.ID{}
	earlier, err := w.earlier(ctx, parent)
	if err != nil {
		return err
	}
	if err := w.loadIndex(ctx); err != nil {
		return err
	}
	root, err := files.Save(ctx, dir, earlier.Tree, w.saver, w.saver, func(seen, read int64) {
		w.report.update(func(p *Progress) { p.Bytes, p.ReadBytes = seen, read })
	})
	if err == nil {
		w.root = root
	}
	return err
}
