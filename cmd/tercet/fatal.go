package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"tercet/node"
	"tercet/storage/commitlog"
	"tercet/storage/disk"
)

// reexecDelay keeps a failure that comes back at once from spinning.
const reexecDelay = time.Second

// fatal ends the process as a crash would, which the stored data is made to survive. If a new
// process can mend the failure, it takes this one's place. It may be called anywhere.
func (sv *server) fatal(err error) {
	sv.dying.Lock()
	if errors.Is(err, node.ErrRestart) {
		sv.logger.Error("restarting", "error", err)
		time.Sleep(reexecDelay)
		if !sv.toldToStop.Load() {
			err = fmt.Errorf("cannot restart: %w", reexec())
		}
	}
	sv.logger.Error("exiting", "error", err)
	os.Exit(1)
}

// reexec returns only if it fails. Go opens everything close-on-exec, which frees the lock and the ports.
func reexec() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

// number renames a directory, if it exists, to the first free one of path-1, path-2 and so on.
func number(path string) error {
	for n := 1; ; n++ {
		switch err := os.Rename(path, fmt.Sprint(path, "-", n)); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case !errors.Is(err, fs.ErrExist):
			return err
		}
	}
}

// setIndexAside keeps the index under another name, and numbers any that was kept before.
func setIndexAside(dataDir string) error {
	current := filepath.Join(dataDir, "index")
	if _, err := os.Lstat(current); err == nil {
		if err := number(current + commitlog.AsideSuffix); err != nil {
			return err
		}
		if err := os.Rename(current, current+commitlog.AsideSuffix); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Even with no index: the last process may have died between the rename and this sync.
	parent, err := disk.OpenDir(dataDir)
	if err != nil {
		return err
	}
	return parent.Sync()
}
