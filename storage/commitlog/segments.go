package commitlog

import (
	"errors"
	"io/fs"
	"strings"

	"tercet/storage/disk"
)

// AsideSuffix marks the files of a log that was given up.
const AsideSuffix = ".damaged"

// A Segment is one file of the log.
type Segment struct {
	Number uint64
	Bytes  int64
}

// Segments lists the files, in order. It blocks.
func (l *Log) Segments() ([]Segment, error) {
	names, err := l.files.dir.List()
	if err != nil {
		return nil, err
	}
	var segments []Segment
	for _, name := range names {
		number, ok := parseSegmentName(name)
		if !ok {
			continue
		}
		file, err := l.files.dir.Open(name)
		if err != nil {
			return nil, err
		}
		size, err := file.Size()
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		segments = append(segments, Segment{Number: number, Bytes: size})
	}
	return segments, nil
}

// Remove deletes a segment that lies before the last checkpoint. If a power loss brings it back, it
// is merely unused. It blocks.
func (l *Log) Remove(segment uint64) error {
	err := l.files.dir.Remove(segmentName(segment))
	l.files.forget(segment)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// SetAside renames a log's files, so that a new log can be made beside them. It blocks.
func SetAside(dir disk.Dir) error {
	names, err := dir.List()
	for i := 0; i < len(names) && err == nil; i++ {
		if _, segment := parseSegmentName(names[i]); segment || names[i] == superblockName {
			err = dir.Rename(names[i], names[i]+AsideSuffix)
		}
	}
	return errors.Join(err, dir.Sync())
}

// RemoveAside deletes what [SetAside] kept, and counts the files. It blocks.
func RemoveAside(dir disk.Dir) (removed int, err error) {
	names, err := dir.List()
	for i := 0; i < len(names) && err == nil; i++ {
		if strings.HasSuffix(names[i], AsideSuffix) {
			err = dir.Remove(names[i])
			removed++
		}
	}
	return removed, err
}
