package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked reports that another process holds a directory's lock.
var ErrLocked = errors.New("in use by another process")

// Lock takes the lock of the directory at path, which it makes if need be. The lock lasts until it
// is closed or the process ends. The caller must keep the result: the garbage collector would
// close it.
func Lock(path string) (io.Closer, error) {
	if err := makeDir(filepath.Clean(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(path, "LOCK"), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}
	return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
}
