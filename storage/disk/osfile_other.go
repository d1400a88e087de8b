//go:build !linux

package disk

import "bytes"

func (f osFile) WriteAt(parts [][]byte, offset int64) error {
	_, err := f.file.WriteAt(bytes.Join(parts, nil), offset)
	return err
}

func (f osFile) Allocate(size int64) error { return f.extend(size) }

// Evict does nothing: only Linux can be asked to.
func (f osFile) Evict() error { return nil }

// Sync uses F_FULLFSYNC on macOS, where a plain fsync leaves the bytes in the drive's cache.
func (f osFile) Sync() error { return f.file.Sync() }
