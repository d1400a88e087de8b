package main

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// diskDivisor makes one measurement of the disk that part of a run.
const diskDivisor = 8

// A writeStyle is a way to write files, with an fdatasync after each write.
type writeStyle struct {
	name         string
	bytes, files int
	// direct bypasses the page cache. inPlace writes the same block each time, so no sync has metadata to commit.
	direct, inPlace bool
}

var (
	largeWrites = []writeStyle{
		{name: "4 MiB appends", bytes: 4 * mib, files: 1},
		{name: "4 MiB appends, O_DIRECT", bytes: 4 * mib, files: 1, direct: true},
		{name: "4 MiB appends, O_DIRECT, 4 files at once", bytes: 4 * mib, files: 4, direct: true},
	}
	smallWrites = []writeStyle{
		{name: "4 KiB appends", bytes: 4096, files: 1},
		{name: "4 KiB in place, O_DIRECT", bytes: 4096, files: 1, direct: true, inPlace: true},
	}
)

// bestDiskRate is in MiB a second.
func (b *bench) bestDiskRate() (best float64, err error) {
	for _, style := range largeWrites {
		perSecond, err := b.syncedWrites(style)
		if err != nil {
			return 0, err
		}
		best = max(best, perSecond*float64(style.bytes)/mib)
	}
	return best, nil
}

// syncedWrites returns how many there are in a second, which is none if the file system lacks O_DIRECT.
func (b *bench) syncedWrites(style writeStyle) (perSecond float64, err error) {
	dir, err := os.MkdirTemp(b.dir, "disk-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// O_DIRECT needs memory that begins at a page.
	block, err := unix.Mmap(-1, 0, style.bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unix.Munmap(block)) }()
	copy(block, randomBytes(style.bytes))
	if err := prepareDisk(dir, runBytes); err != nil {
		return 0, err
	}
	var writes atomic.Int64
	var writers errgroup.Group
	start, inTime := time.Now(), during(b.duration/diskDivisor)
	for range style.files {
		writers.Go(func() error {
			return style.write(dir, block, func() bool { return writes.Add(1) < int64(runBytes/style.bytes) && inTime() })
		})
	}
	if err = writers.Wait(); style.direct && errors.Is(err, unix.EINVAL) {
		return 0, nil
	}
	return float64(writes.Load()) / time.Since(start).Seconds(), err
}

// write asks whether to go on after each write.
func (style writeStyle) write(dir string, block []byte, more func() bool) (err error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if style.direct {
		if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
			return err
		}
	}
	for offset := int64(0); ; {
		if _, err := file.WriteAt(block, offset); err != nil {
			return err
		}
		if err := unix.Fdatasync(int(file.Fd())); err != nil || !more() {
			return err
		}
		if !style.inPlace {
			offset += int64(len(block))
		}
	}
}
