package storage

import (
	"errors"
	"io/fs"
	"slices"

	"tercet/storage/commitlog"
	"tercet/storage/disk"
	"tercet/storage/index"
)

// An empty file says that the data beside it must not be used again. It takes its second name once files
// that were set aside earlier are out of the way.
const (
	condemnedName = "CONDEMNED"
	movingName    = "CONDEMNED.moving"
)

// ErrCondemned reports a directory in which an earlier process found damage that it could not mend.
var ErrCondemned = errors.New("the index was found damaged before this start")

// IsDamage tells an error that rebuilding from peers would cure from one, such as a wrong
// permission or a newer format, that could strike every node at once.
func IsDamage(err error) bool {
	return errors.Is(err, commitlog.ErrDamaged) || errors.Is(err, ErrIndexDamaged) ||
		errors.Is(err, index.ErrCorrupt) || errors.Is(err, ErrCondemned)
}

// Condemn durably marks the directory, for [CheckNotCondemned]. It blocks.
func Condemn(dir disk.Dir) error { return mark(dir, condemnedName) }

func mark(dir disk.Dir, name string) error {
	file, err := dir.Create(name)
	if err == nil {
		err = file.Close()
	} else if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return errors.Join(err, dir.Sync())
}

// CheckNotCondemned blocks.
func CheckNotCondemned(dir disk.Dir) error {
	names, err := dir.List()
	if slices.Contains(names, condemnedName) || slices.Contains(names, movingName) {
		return ErrCondemned
	}
	return err
}

// SetAside leaves an empty directory and index, and keeps the old files under other names. If it is
// interrupted, the directory stays condemned. It blocks.
func SetAside(dir disk.Dir, setIndexAside func() error) error {
	names, err := dir.List()
	if err != nil {
		return err
	}
	var steps []func() error
	if !slices.Contains(names, movingName) {
		steps = append(steps,
			func() error { return Condemn(dir) },
			func() error { return commitlog.NumberAside(dir) },
			func() error { return dir.Rename(condemnedName, movingName) },
			dir.Sync)
	}
	for _, step := range append(steps,
		func() error { return commitlog.SetAside(dir) },
		setIndexAside,
		func() error { return dir.Remove(movingName) },
		dir.Sync,
	) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
