package disk

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

const (
	// maxParts is the kernel's limit on the vectors of one write, IOV_MAX.
	maxParts = 1024
	// A large write goes in steps of this size, and the disk starts on each while the next is copied.
	stepBytes = 2 << 20
)

func (f osFile) WriteAt(parts [][]byte, offset int64) error {
	for len(parts) > 0 {
		count, size := 0, 0
		for ; count < min(len(parts), maxParts) && size < stepBytes; count++ {
			size += len(parts[count])
		}
		group := parts[:count]
		parts = parts[len(group):]
		var written int
		err := f.call("write", func(fd int) (err error) {
			written, err = unix.Pwritev(fd, group, offset)
			return err
		})
		if err != nil {
			return err
		}
		// After a short write, plain writes finish the group or report the cause.
		for _, part := range group {
			if written < len(part) {
				if _, err := f.file.WriteAt(part[written:], offset+int64(written)); err != nil {
					return err
				}
			}
			written = max(written-len(part), 0)
			offset += int64(len(part))
		}
		if len(parts) > 0 {
			// This is only a hint. A write that fails is reported by the next sync.
			_ = unix.SyncFileRange(int(f.file.Fd()), offset-int64(size), int64(size), unix.SYNC_FILE_RANGE_WRITE)
		}
	}
	return nil
}

func (f osFile) Allocate(size int64) error {
	current, err := f.file.Seek(0, io.SeekEnd)
	if err != nil || current >= size {
		return err
	}
	err = f.call("allocate", func(fd int) error { return unix.Fallocate(fd, 0, current, size-current) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.extend(size)
	}
	return err
}

func (f osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

func (f osFile) Evict() error {
	return f.call("evict", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

// call makes a system call on the file, again if a signal interrupts it.
func (f osFile) call(operation string, syscall func(fd int) error) error {
	for {
		err := syscall(int(f.file.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: operation, Path: f.file.Name(), Err: err}
		}
	}
}
