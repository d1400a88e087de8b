package commitlog

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"tercet/storage/disk"
)

// AsideSuffix marks the files of a log that was given up.
const AsideSuffix = ".damaged"

// A Segment is one file of the log.
type Segment struct {
	Number uint64
	Bytes  int64
}

// Segments lists the files, in order. One that cannot be opened counts as empty. It blocks.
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
		segment := Segment{Number: number}
		file, err := l.files.dir.Open(name)
		if err == nil {
			segment.Bytes, err = file.Size()
			_ = file.Close() // it was only measured
		}
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			return nil, err
		}
		segments = append(segments, segment)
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

// HasAside reports whether [SetAside] has left any file. It blocks.
func HasAside(dir disk.Dir) (bool, error) {
	names, err := dir.List()
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, AsideSuffix) }), err
}

// NumberAside gives the files that were last set aside a number, so that the next do not replace them. It
// blocks.
func NumberAside(dir disk.Dir) error {
	names, err := dir.List()
	last := 0
	for _, name := range names {
		if _, digits, numbered := strings.Cut(name, AsideSuffix+"-"); numbered {
			number, _ := strconv.Atoi(digits) // another program's file counts as 0
			last = max(last, number)
		}
	}
	for i := 0; i < len(names) && err == nil; i++ {
		if strings.HasSuffix(names[i], AsideSuffix) {
			err = dir.Rename(names[i], names[i]+"-"+strconv.Itoa(last+1))
		}
	}
	return errors.Join(err, dir.Sync())
}

// RemoveAside deletes what [SetAside] last kept, and counts the files. It blocks.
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
