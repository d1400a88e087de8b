//go:build !linux

package disk

func (f *osFile) WriteDirect(p []byte, offset int64) error { return f.WriteAt(p, offset) }

func (*osFile) setDirect(bool) error { return nil }

func (*osFile) startWriteback(int64, int) {}

func (f *osFile) Allocate(size int64) error { return f.extend(size) }

// Evict does nothing: only Linux can be asked to.
func (f *osFile) Evict() error { return nil }

// Sync uses F_FULLFSYNC on macOS, where a plain fsync leaves the bytes in the drive's cache.
func (f *osFile) Sync() error { return f.file.Sync() }
