package storage

import (
	"slices"

	"tercet/storage/disk"
)

// An empty file says that the cluster's nodes are no longer those that founded it. A node must know that before it
// reads its log, and even if that is damaged.
const grownName = "GROWN"

// NoteGrown durably marks the directory, for [HasGrown]. It blocks.
func NoteGrown(dir disk.Dir) error { return mark(dir, grownName) }

// HasGrown blocks.
func HasGrown(dir disk.Dir) (bool, error) {
	names, err := dir.List()
	return slices.Contains(names, grownName), err
}
