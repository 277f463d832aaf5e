// Package redo changes an image in place, or by way of a log that can be applied again and again.
package redo

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume/internal/zero"
)

const (
	// MaxRun is the most that one change covers.
	MaxRun = 1 << 20
	// writeOutStep bounds what waits in the page cache, where it would push out what pods read.
	writeOutStep = 32 << 20
)

var zeros [MaxRun]byte

// A Target takes changes to whole blocks of an image, in order, each of up to MaxRun bytes.
type Target interface {
	Write(offset int64, data []byte) error
	Zero(offset, length int64) error
	// Sync makes all of them durable.
	Sync() error
	Close() error
}

// ReadRun fills data from a file, unless all of that range is a hole.
func ReadRun(file *os.File, data []byte, offset int64) (hole bool, err error) {
	next, err := zero.NextData(file, offset)
	if err == nil && next >= offset+int64(len(data)) {
		return true, nil
	}
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		clear(data[n:])
		return false, nil
	}
	return false, err
}

// paced is a file that is written out in steps.
type paced struct {
	*os.File

	// admit, if set, is asked before each write.
	admit    func(bytes int64) error
	unsynced int
}

func (p *paced) Write(offset int64, data []byte) error {
	if p.admit != nil {
		if err := p.admit(int64(len(data))); err != nil {
			return err
		}
	}
	if _, err := p.WriteAt(data, offset); err != nil {
		return err
	}
	if p.unsynced += len(data); p.unsynced < writeOutStep {
		return nil
	}
	return p.Sync()
}

func (p *paced) Sync() error {
	p.unsynced = 0
	return mount.WriteOut(p.File)
}

type image struct {
	paced

	reserved bool
}

// OpenImage returns the image itself as a Target. A reserved one gets no holes.
func OpenImage(path string, reserved bool, admit func(bytes int64) error) (Target, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &image{paced{File: file, admit: admit}, reserved}, nil
}

func (m *image) Zero(offset, length int64) error {
	if !m.reserved {
		err := unix.Fallocate(int(m.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
		if !errors.Is(err, unix.EOPNOTSUPP) {
			return os.NewSyscallError("punch a hole in "+m.Name(), err)
		}
	}
	return m.Write(offset, zeros[:length])
}
