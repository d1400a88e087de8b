package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxParts is the kernel's limit on the vectors of one write, IOV_MAX.
	maxParts = 1024

	// Writes of minDirectBytes or more bypass the page cache, which would cost them several times
	// the CPU. Smaller ones gain little, and leave their pages for readers.
	minDirectBytes    = 128 << 10
	directAlignment   = 4096
	directBufferBytes = 2 << 20
)

var directBuffers = sync.Pool{New: func() any {
	buf := make([]byte, directBufferBytes+directAlignment)
	skip := -uintptr(unsafe.Pointer(&buf[0])) % directAlignment
	return (*[directBufferBytes]byte)(buf[skip:])
}}

// openDirect returns nil if the file system has no direct I/O.
func openDirect(path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return nil
	}
	return file
}

func (f osFile) WriteAt(parts [][]byte, offset int64) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if f.direct != nil && size >= minDirectBytes && size%directAlignment == 0 && offset%directAlignment == 0 {
		// EINVAL is not a failed write: the file system wants a coarser alignment.
		if err := f.writeDirect(parts, offset); !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return f.writeBuffered(parts, offset)
}

// writeDirect copies the parts through an aligned buffer. The kernel drops the cached pages that
// it overwrites, so buffered reads see the new bytes.
func (f osFile) writeDirect(parts [][]byte, offset int64) error {
	buf := directBuffers.Get().(*[directBufferBytes]byte)
	defer directBuffers.Put(buf)
	used := 0
	for _, part := range parts {
		for len(part) > 0 {
			if used == len(buf) {
				if _, err := f.direct.WriteAt(buf[:], offset); err != nil {
					return err
				}
				offset, used = offset+int64(used), 0
			}
			n := copy(buf[used:], part)
			part, used = part[n:], used+n
		}
	}
	_, err := f.direct.WriteAt(buf[:used], offset)
	return err
}

func (f osFile) writeBuffered(parts [][]byte, offset int64) error {
	for len(parts) > 0 {
		group := parts[:min(len(parts), maxParts)]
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
