package mount

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ioctl makes a request whose argument is a structure that x/sys does not wrap.
func ioctl[T any](file *os.File, request uintptr, argument *T) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(argument)))
	if errno != 0 {
		return errno
	}
	return nil
}

// ioctlAt makes such a request of the file or directory at path.
func ioctlAt[T any](path string, request uintptr, argument *T) error {
	return withFile(path, func(file *os.File) error { return ioctl(file, request, argument) })
}

// withFile calls use with path open for reading.
func withFile(path string, use func(*os.File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// pathError names the operation and the path in err, if there is one.
func pathError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: operation, Path: path, Err: err}
}
