package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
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

// resetPeaks has the kernel measure each node's peak RSS anew.
func resetPeaks(c *cluster.Cluster) error {
	const resetPeakRSS = "5"
	for _, node := range c.Nodes {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", node.Process.PID()), []byte(resetPeakRSS), 0); err != nil {
			return err
		}
	}
	return nil
}

// describeMachine names the processor, the memory, and the file system of dir.
func describeMachine(dir string) (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	var system unix.Sysinfo_t
	var directory unix.Stat_t
	cpus, cpusErr := proc.CPUInfo()
	mounts, mountsErr := procfs.GetMounts()
	if err := errors.Join(cpusErr, mountsErr, unix.Sysinfo(&system), unix.Stat(dir, &directory)); err != nil {
		return "", err
	}
	fileSystem := "an unknown file system"
	for _, mount := range mounts {
		if mount.MajorMinorVer == fmt.Sprint(unix.Major(directory.Dev), ":", unix.Minor(directory.Dev)) {
			fileSystem = mount.FSType
		}
	}
	return fmt.Sprintf("%d cores of %s, %.0f GiB of memory and %s", runtime.NumCPU(), cmp.Or(cpus[0].ModelName, runtime.GOARCH),
		float64(system.Totalram)*float64(system.Unit)/(1<<30), fileSystem), nil
}

func randomBytes(size int) []byte {
	bytes := make([]byte, size)
	_, _ = rand.Read(bytes) // never fails
	return bytes
}
