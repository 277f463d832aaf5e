package transfer

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume/internal/zero"
)

// extentsAtOnce is how many extents are looked up before the first is read.
// Read-ahead into allocated but unwritten space makes it look like data, so
// looking them up one by one would crawl through all of a reserved image.
const extentsAtOnce = 1024

// An extent is a range of a file.
type extent struct{ offset, length int64 }

func (e extent) end() int64 { return e.offset + e.length }

// nextExtent returns the first range, from an offset on and before limit, that is no hole. It is empty at limit if there is none.
func nextExtent(file *os.File, from, limit int64) (extent, error) {
	start, err := zero.NextData(file, from)
	if err != nil || start >= limit {
		return extent{offset: limit}, err
	}
	end, err := file.Seek(start, unix.SEEK_HOLE)
	// A block device has no holes, and a file may have been cut short meanwhile.
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENXIO) {
		end, err = limit, nil
	}
	return extent{start, min(end, limit) - start}, err
}

// eachExtent visits the parts of a range that are no holes.
func eachExtent(file *os.File, within extent, visit func(extent) error) error {
	for from := within.offset; from < within.end(); {
		var found []extent
		for from < within.end() && len(found) < extentsAtOnce {
			next, err := nextExtent(file, from, within.end())
			if err != nil {
				return err
			}
			if from = next.end(); next.length > 0 {
				found = append(found, next)
			}
		}
		for _, e := range found {
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// split visits the pieces of an extent between multiples of size.
func (e extent) split(size int64, visit func(extent) error) error {
	for offset := e.offset; offset < e.end(); {
		piece := extent{offset, min(size-offset%size, e.end()-offset)}
		if err := visit(piece); err != nil {
			return err
		}
		offset = piece.end()
	}
	return nil
}

// startWriteBack is a hint to write out a range's dirty pages. It does not wait for them, and
// so takes no failure from the file's owner either.
func startWriteBack(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}
