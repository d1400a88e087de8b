package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"tercet/e2e/cluster"
)

const (
	// runBytes bounds what one run writes, over all replicas.
	runBytes = 4 << 30
	// minFreeBytes is the disk space that no run may eat into.
	minFreeBytes = 10 << 30
)

// usage is what a cluster's processes have used.
type usage struct {
	cpuSeconds    float64 // of all nodes together
	rss, peakRSS  float64 // of the largest node, in bytes
	clientSeconds float64 // of this program
}

func readUsage(c *cluster.Cluster) (usage, error) {
	var own unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &own); err != nil {
		return usage{}, err
	}
	total := usage{clientSeconds: time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()}
	for _, node := range c.Nodes {
		process, err := procfs.NewProc(node.Process.PID())
		if err != nil {
			return usage{}, err
		}
		stat, statErr := process.Stat()
		status, statusErr := process.NewStatus()
		if err := errors.Join(statErr, statusErr); err != nil {
			return usage{}, err
		}
		total.cpuSeconds += stat.CPUTime()
		total.rss = max(total.rss, float64(status.VmRSS))
		total.peakRSS = max(total.peakRSS, float64(status.VmHWM))
	}
	return total, nil
}

// prepareDisk checks that a run has room, and writes out what earlier runs left in the page cache, so that
// this one does not pay for them.
func prepareDisk(dir string, needed int64) error {
	directory, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = directory.Close() }()
	return errors.Join(unix.Syncfs(int(directory.Fd())), checkRoom(dir, needed))
}

// guardDisk ends the context once the disk is short of room, since a run may take more than was foreseen.
func guardDisk(parent context.Context, dir string) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(parent)
	go func() {
		for sleep(ctx, time.Second) == nil {
			if err := checkRoom(dir, 0); err != nil {
				stop(err)
			}
		}
	}()
	return ctx, stop
}

func checkRoom(dir string, needed int64) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return err
	}
	if free := int64(fs.Bavail) * fs.Bsize; free < minFreeBytes+needed {
		return fmt.Errorf("%s has %d GiB free and needs %d; make room or use -dir",
			dir, free>>30, (minFreeBytes+needed)>>30)
	}
	return nil
}

// diskRate returns the MiB a second at which a file grows when each write is synced.
func diskRate(dir string) (rate float64, err error) {
	const writeBytes, duration = 4 * mib, time.Second
	if err := prepareDisk(dir, runBytes); err != nil {
		return 0, err
	}
	file, err := os.CreateTemp(dir, "disk-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	block := randomBytes(writeBytes)
	written, start := 0, time.Now()
	for ; written < runBytes && time.Since(start) < duration; written += writeBytes {
		if _, err := file.Write(block); err != nil {
			return 0, err
		}
		if err := unix.Fdatasync(int(file.Fd())); err != nil {
			return 0, err
		}
	}
	return float64(written) / mib / time.Since(start).Seconds(), nil
}

func randomBytes(size int) []byte {
	bytes := make([]byte, size)
	_, _ = rand.Read(bytes) // never fails
	return bytes
}
