package offline

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"tercet/storage/commitlog"
	"tercet/storage/disk"
)

// lockSource keeps a node out of the directory. Unlike [disk.Lock] it makes no file, so it works on a
// read-only mount.
func lockSource(dir string) (io.Closer, error) {
	if _, err := os.Stat(filepath.Join(dir, "log")); err != nil {
		return nil, fmt.Errorf("cannot read %q: %w; give a node's --data-dir", dir, err)
	}
	file, err := os.Open(filepath.Join(dir, "LOCK"))
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	} else if err != nil {
		return nil, fmt.Errorf("%w; run this as the node's user", err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("the data directory %q is in use by another process; stop the node first", dir)
		}
		return nil, fmt.Errorf("cannot lock %q: %w; copy it to a local disk", dir, err)
	}
	return file, nil
}

// A frozenDir shows the files whose names end in a suffix, without it. Changes succeed and go nowhere,
// which is enough for a recovery: it never reads what it wrote.
type frozenDir struct{ path, suffix string }

func (frozenDir) Create(string) (disk.File, error) { return frozenFile{}, nil }
func (frozenDir) Rename(_, _ string) error         { return nil }
func (frozenDir) Remove(string) error              { return nil }
func (frozenDir) Sync() error                      { return nil }
func (frozenDir) Space() (_, _ int64, _ error)     { return 0, 0, errors.ErrUnsupported }

func (d frozenDir) Open(name string) (disk.File, error) {
	file, err := os.Open(filepath.Join(d.path, name+d.suffix))
	if err != nil {
		return nil, err
	}
	return frozenFile{file}, nil
}

func (d frozenDir) List() (names []string, _ error) {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), d.suffix); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func (d frozenDir) describe(name string) string { return "log/" + name + d.suffix }

func (d frozenDir) describeSegment(number uint64) string {
	return d.describe(commitlog.SegmentName(number))
}

// A frozenFile has no file if it was created.
type frozenFile struct{ file *os.File }

func (frozenFile) WriteAt([]byte, int64) error     { return nil }
func (frozenFile) WriteDirect([]byte, int64) error { return nil }
func (frozenFile) Allocate(int64) error            { return nil }
func (frozenFile) Sync() error                     { return nil }
func (frozenFile) Evict() error                    { return nil }

// ReadAt gives zeros for a block that the disk cannot read. Checksums then name what it held.
func (f frozenFile) ReadAt(p []byte, offset int64) (int, error) {
	const blockBytes = 4096
	n, err := f.file.ReadAt(p, offset)
	for errors.Is(err, syscall.EIO) {
		bad := min(len(p)-n, blockBytes-int((offset+int64(n))%blockBytes))
		clear(p[n : n+bad])
		var more int
		more, err = f.file.ReadAt(p[n+bad:], offset+int64(n+bad))
		n += bad + more
	}
	return n, err
}

func (f frozenFile) Size() (int64, error) {
	if f.file == nil {
		return 0, nil
	}
	info, err := f.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f frozenFile) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}
