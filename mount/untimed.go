package mount

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	xfsHandleRequest = 0xc038586a // XFS_IOC_FD_TO_HANDLE
	xfsOpenRequest   = 0xc038586b // XFS_IOC_OPEN_BY_HANDLE
)

// xfsHandleArguments is the argument of both requests.
type xfsHandleArguments struct {
	fd        uint32
	_         uintptr
	flags     uint32
	in        *[128]byte
	inLength  uint32
	out       *[128]byte
	outLength *uint32
}

// openBacking opens the file of a loop device. A loop device turns each flush into
// a full fsync, so a changed modification time costs a commit of the pool's journal
// on top of the volume's own. XFS leaves the times alone for a file that is opened by
// its handle; other filesystems have no such way.
func openBacking(path string, access int) (*os.File, error) {
	file, err := OpenDirect(path, access)
	if err != nil {
		return nil, err
	}
	if kind, _, _ := Identify(path); kind != XFS || access == os.O_RDONLY {
		return file, nil
	}
	untimed, err := reopenByHandle(file)
	if err != nil {
		return file, nil //nolint:nilerr // It is only slower.
	}
	MarkModified(path)
	_ = file.Close()
	return untimed, nil
}

// MarkModified tells whoever copies an image by its time that it may have changed,
// which its loop device may not do. It is a courtesy, and so cannot fail.
func MarkModified(image string) { _ = os.Chtimes(image, time.Time{}, time.Now()) }

func reopenByHandle(file *os.File) (reopened *os.File, err error) {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err != nil {
		return nil, err
	}
	err = withFile(filepath.Dir(file.Name()), func(dir *os.File) error {
		request := xfsHandleArguments{fd: uint32(file.Fd()), out: new([128]byte), outLength: new(uint32)}
		if err := ioctl(dir, xfsHandleRequest, &request); err != nil {
			return err
		}
		request = xfsHandleArguments{flags: uint32(flags), in: request.out, inLength: *request.outLength}
		// The kernel ignores O_CLOEXEC here, and a child must not inherit the image.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), xfsOpenRequest, uintptr(unsafe.Pointer(&request)))
		if errno != 0 {
			return errno
		}
		unix.CloseOnExec(int(fd))
		reopened = os.NewFile(fd, file.Name())
		return nil
	})
	return reopened, err
}
