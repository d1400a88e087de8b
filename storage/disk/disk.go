// Package disk is the narrow view of a directory that the commit log needs, and its
// implementation on the operating system's files. The simulator supplies another.
package disk

// A Dir is one flat directory. Every call blocks, so it belongs off the loop; calls may run in
// parallel. A missing file is reported with fs.ErrNotExist.
type Dir interface {
	// Create makes an empty file, or fails with fs.ErrExist.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Rename atomically replaces the file named to.
	Rename(from, to string) error
	Remove(name string) error
	// List returns the names in sorted order.
	List() ([]string, error)
	// Sync makes earlier creations, renames and removals survive a power loss.
	Sync() error
	// Space returns the bytes that this process could still use, and the size of the file system.
	Space() (free, total int64, err error)
}

// A File holds bytes. What is written survives a crash of the process at once, and a power loss
// only after Sync; until then each page may be kept, dropped or torn, in any combination.
type File interface {
	// ReadAt follows io.ReaderAt.
	ReadAt(p []byte, offset int64) (int, error)
	// WriteAt grows the file if need be. It does not keep the bytes.
	WriteAt(p []byte, offset int64) error
	// WriteDirect is WriteAt for bytes that nobody will read soon. Where the system allows it, and they are whole
	// pages both in memory and in the file, they bypass the page cache. They still need a Sync.
	// A file that is written this way takes one call at a time.
	WriteDirect(p []byte, offset int64) error
	// Allocate grows the file with zeros to at least the size, so that later syncs are cheaper.
	Allocate(size int64) error
	// Sync makes the contents and the size durable.
	Sync() error
	// Evict makes later reads of synced pages come from the disk. After a failed sync, the page cache
	// can hold bytes that never got there.
	Evict() error
	Size() (int64, error)
	Close() error
}
