package mount

import (
	"os"

	"golang.org/x/sys/unix"
)

// WriteBack writes out a file's dirty pages, after which a write through a mapping faults
// again. Unlike fsync it commits nothing, and leaves a failed write for its owner to hear of.
func WriteBack(file *os.File) error {
	const syncFlag = 0x1 // FIEMAP_FLAG_SYNC
	request := struct {
		_, length      uint64
		flags, _, _, _ uint32
	}{length: 1, flags: syncFlag}
	return pathError("write back", file.Name(), ioctl(file, mapRequest, &request))
}

// CopyOnlyWhatIsWritten is for a file on XFS with reflinks, or for all that is later made in
// a directory there. XFS otherwise sets 128 KiB aside around each write to a shared block,
// and charges that to the file's project, which scattered writes then fill.
func CopyOnlyWhatIsWritten(file *os.File) error {
	const hintFlag = 0x10000 // FS_XFLAG_COWEXTSIZE
	var attributes fileAttributes
	err := ioctl(file, getAttributesRequest, &attributes)
	if err != nil || attributes.flags&hintFlag != 0 {
		return pathError("get the attributes of", file.Name(), err)
	}
	var disk unix.Statfs_t
	if err = unix.Fstatfs(int(file.Fd()), &disk); err == nil {
		attributes.flags, attributes.copyUnit = attributes.flags|hintFlag, uint32(disk.Bsize)
		err = ioctl(file, setAttributesRequest, &attributes)
	}
	return pathError("set the unit of copy-on-write for", file.Name(), err)
}
