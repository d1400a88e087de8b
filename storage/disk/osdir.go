package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	dirMode  = 0o750
	fileMode = 0o640
	// The disk is started on a write of this size at once, so that it works while the next is copied.
	eagerBytes = 512 << 10
)

// An OSDir is a [Dir] on the operating system's files. It holds nothing open.
type OSDir struct {
	path string
}

// OpenDir returns the directory at path. It makes the directory and its parents, durably, if they
// are missing.
func OpenDir(path string) (*OSDir, error) {
	if err := makeDir(filepath.Clean(path)); err != nil {
		return nil, err
	}
	return &OSDir{path: path}, nil
}

func makeDir(path string) error {
	parent := filepath.Dir(path)
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "open", Path: path, Err: errors.New("not a directory")}
	case err == nil:
		// An earlier process may have died between making it and syncing its parent. A parent that
		// cannot be read was not made here.
		if err := syncDir(parent); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		return nil
	case !errors.Is(err, fs.ErrNotExist) || parent == path:
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Create implements [Dir].
func (d *OSDir) Create(name string) (File, error) {
	file, err := os.OpenFile(filepath.Join(d.path, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, err
	}
	return &osFile{file: file}, nil
}

// Open implements [Dir].
func (d *OSDir) Open(name string) (File, error) {
	file, err := os.OpenFile(filepath.Join(d.path, name), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &osFile{file: file}, nil
}

// Rename implements [Dir].
func (d *OSDir) Rename(from, to string) error {
	return os.Rename(filepath.Join(d.path, from), filepath.Join(d.path, to))
}

// Remove implements [Dir].
func (d *OSDir) Remove(name string) error { return os.Remove(filepath.Join(d.path, name)) }

// List implements [Dir].
func (d *OSDir) List() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

// Sync implements [Dir].
func (d *OSDir) Sync() error { return syncDir(d.path) }

// Space implements [Dir].
func (d *OSDir) Space() (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(d.path, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: d.path, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return int64(stat.Bavail) * block, int64(stat.Blocks) * block, nil
}

// An osFile gets its other methods from the file for its operating system.
type osFile struct {
	file *os.File
	// direct is set while the file is in the mode for direct writes.
	direct bool
}

func (f *osFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.setDirect(false); err != nil {
		return 0, err
	}
	return f.file.ReadAt(p, offset)
}

func (f *osFile) WriteAt(p []byte, offset int64) error {
	if err := f.setDirect(false); err != nil {
		return err
	}
	_, err := f.file.WriteAt(p, offset)
	if len(p) >= eagerBytes {
		f.startWriteback(offset, len(p))
	}
	return err
}

func (f *osFile) Close() error { return f.file.Close() }

func (f *osFile) Size() (int64, error) {
	info, err := f.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// extend grows the file without reserving blocks for it.
func (f *osFile) extend(size int64) error {
	current, err := f.Size()
	if err != nil || current >= size {
		return err
	}
	return f.file.Truncate(size)
}
