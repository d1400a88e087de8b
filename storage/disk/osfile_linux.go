package disk

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

// WriteDirect takes EINVAL as the refusal of a file system without direct I/O, or of bytes that are not aligned for it.
func (f *osFile) WriteDirect(p []byte, offset int64) error {
	err := f.setDirect(true)
	if err == nil {
		_, err = f.file.WriteAt(p, offset)
	}
	if errors.Is(err, unix.EINVAL) {
		return f.WriteAt(p, offset)
	}
	return err
}

func (f *osFile) setDirect(direct bool) error {
	if direct == f.direct {
		return nil
	}
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	return f.call("set flags", func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
		if err == nil {
			f.direct = direct
		}
		return err
	})
}

// startWriteback is only a hint. A write that fails is reported by the next sync.
func (f *osFile) startWriteback(offset int64, size int) {
	_ = unix.SyncFileRange(int(f.file.Fd()), offset, int64(size), unix.SYNC_FILE_RANGE_WRITE)
}

func (f *osFile) Allocate(size int64) error {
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

func (f *osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

func (f *osFile) Evict() error {
	return f.call("evict", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

// call makes a system call on the file, again if a signal interrupts it.
func (f *osFile) call(operation string, syscall func(fd int) error) error {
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
