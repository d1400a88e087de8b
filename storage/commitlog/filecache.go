package commitlog

import (
	"errors"
	"io/fs"
	"slices"
	"sync"

	"tercet/storage/disk"
)

// maxCachedFiles bounds the segments that stay open between reads.
const maxCachedFiles = 64

// A fileCache shares open segments between readers. It is used only off the loop.
type fileCache struct {
	dir disk.Dir

	// mu is never held across a disk call, which would stall every reader, and the simulator.
	mu     sync.Mutex
	files  []*openFile // least recently used first
	closed bool
}

// An openFile is closed by the last of its holders: the cache, and the reads in progress.
type openFile struct {
	segment uint64
	file    disk.File
	holders int
}

// acquire returns the segment that holds the position. The caller must release it.
func (c *fileCache) acquire(at Position) (*openFile, error) {
	if open, err := c.find(at.Segment); open != nil || err != nil {
		return open, err
	}
	file, err := c.dir.Open(segmentName(at.Segment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damageAt(at, errMissing)
	}
	if err != nil {
		return nil, err
	}
	open := &openFile{segment: at.Segment, file: file, holders: 1}
	if evicted := c.keep(open); evicted != nil {
		c.release(evicted)
	}
	return open, nil
}

func (c *fileCache) find(segment uint64) (*openFile, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, fs.ErrClosed
	}
	for i, open := range slices.Backward(c.files) {
		if open.segment == segment {
			c.files = append(slices.Delete(c.files, i, i+1), open)
			open.holders++
			return open, nil
		}
	}
	return nil, nil
}

// keep adds the file, and returns the one that made room for it, if any. Two readers that miss
// together each add the segment, and the spare one ages out.
func (c *fileCache) keep(open *openFile) (evicted *openFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	if len(c.files) == maxCachedFiles {
		evicted = c.files[0]
		c.files = slices.Delete(c.files, 0, 1)
	}
	open.holders++
	c.files = append(c.files, open)
	return evicted
}

func (c *fileCache) release(open *openFile) {
	c.mu.Lock()
	open.holders--
	last := open.holders == 0
	c.mu.Unlock()
	if last {
		_ = open.file.Close() // it was only read, so nothing can be lost
	}
}

// forget lets go of a deleted segment, whose space is not free while it is open.
func (c *fileCache) forget(segment uint64) {
	var forgotten []*openFile
	c.mu.Lock()
	c.files = slices.DeleteFunc(c.files, func(open *openFile) bool {
		if open.segment == segment {
			forgotten = append(forgotten, open)
		}
		return open.segment == segment
	})
	c.mu.Unlock()
	for _, open := range forgotten {
		c.release(open)
	}
}

func (c *fileCache) close() {
	c.mu.Lock()
	files := c.files
	c.files, c.closed = nil, true
	c.mu.Unlock()
	for _, open := range files {
		c.release(open)
	}
}
