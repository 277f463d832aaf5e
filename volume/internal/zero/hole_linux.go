package zero

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// NoData is what NextData gives when only a hole, or the end of the file, follows.
const NoData = math.MaxInt64

// NextData returns the first offset, from one on, that is no hole.
func NextData(file *os.File, from int64) (int64, error) {
	offset, err := file.Seek(from, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return NoData, nil
	case errors.Is(err, unix.EINVAL) && from >= 0: // A block device knows no holes.
		return from, nil
	}
	return offset, err
}
