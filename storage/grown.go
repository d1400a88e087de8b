package storage

import (
	"errors"
	"io/fs"
	"slices"

	"tercet/storage/disk"
)

// Empty files say what has become of the cluster's nodes. A node must know that before it reads its log, and even if
// that is damaged.
const (
	grownName = "GROWN"
	aloneName = "ALONE"
)

// Company is what a directory says of its node's peers.
type Company struct {
	// Grown is set for good once the nodes are not those that founded the cluster. Alone is set while this is the only one left.
	Grown, Alone bool
}

// ReadCompany blocks.
func ReadCompany(dir disk.Dir) (Company, error) {
	names, err := dir.List()
	return Company{Grown: slices.Contains(names, grownName), Alone: slices.Contains(names, aloneName)}, err
}

// NoteCompany durably marks the directory as grown, and as alone or not. It blocks.
func NoteCompany(dir disk.Dir, alone bool) error {
	if alone {
		return errors.Join(mark(dir, grownName), mark(dir, aloneName))
	}
	if err := dir.Remove(aloneName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return mark(dir, grownName)
}
