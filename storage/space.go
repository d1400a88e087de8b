package storage

import (
	"errors"
	"io/fs"

	"tercet/storage/disk"
)

const (
	// ballastName is a file that only takes up room. Deleting it lets a node write, and restart,
	// on a disk that something else has filled.
	ballastName     = "BALLAST"
	maxBallastBytes = 32 << 20
	// Less than this, or a sixteenth of the reserve, counts as no space.
	maxNegligibleBytes = 1 << 20
)

// Space is what a disk has left, how much of that is kept from messages, and its size.
type Space struct{ Free, Reserve, Total int64 }

// CheckSpace measures the disk, and drops or restores the ballast. The reserve is at most an eighth
// of the disk. It blocks.
//
// The caller expects so much to be free, by its last measurement and its own writes, or passes 0. If less is, another
// program is filling the disk and would take the ballast's room too. So the ballast stays until that program
// stops or has run out.
func CheckSpace(dir disk.Dir, reserve, expected int64) (Space, error) {
	free, total, err := dir.Space()
	if err != nil {
		return Space{}, err
	}
	space := Space{Free: free, Reserve: min(reserve, total/8), Total: total}
	negligible := min(space.Reserve/16, maxNegligibleBytes)
	filling := free >= negligible && free < expected-negligible
	switch {
	case free < space.Reserve/2 && !filling:
		if err = dir.Remove(ballastName); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	case free > 2*space.Reserve:
		err = layBallast(dir, min(space.Reserve/2, maxBallastBytes))
	}
	return space, err
}

func layBallast(dir disk.Dir, size int64) error {
	file, err := dir.Open(ballastName)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = dir.Create(ballastName)
	}
	if err != nil {
		return err
	}
	has, err := file.Size()
	if err == nil && has < size {
		err = errors.Join(file.Allocate(size), file.Sync())
	}
	return errors.Join(err, file.Close())
}
