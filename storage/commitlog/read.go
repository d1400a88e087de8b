package commitlog

import (
	"bytes"
	"errors"
	"io"

	"tercet/storage/disk"
)

// Places are read together if the gaps between them and their whole extent are within these.
const (
	maxGapBytes    = 2 * blockBytes
	maxExtentBytes = 1 << 20
)

// ReadRecords reads and verifies the records whose whole bodies lie at the places, which must be
// durable. It blocks, so it belongs off the loop; calls may run in parallel.
func (l *Log) ReadRecords(places []Place) ([]Record, error) {
	whole := make([]Place, len(places))
	for i, p := range places {
		if p.Offset < RecordOverhead || p.Length > MaxBodyBytes {
			return nil, damageAt(p.start(), errBadPlace)
		}
		p.Offset, p.Length = p.Offset-RecordOverhead, p.Length+RecordOverhead
		whole[i] = p
	}
	ranges, err := l.ReadRanges(whole)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(places))
	var s seed
	for i, p := range whole {
		if i == 0 || p.Segment != whole[i-1].Segment {
			s = segmentSeed(l.logID, p.Segment)
		}
		header, ok := parseRecordHeader(ranges[i], s, p.Offset)
		if !ok {
			return nil, damageAt(p.start(), errBadHeader)
		}
		if header.length != places[i].Length {
			return nil, damageAt(places[i].start(), errBadPlace)
		}
		if records[i], ok = header.record(ranges[i][RecordOverhead:]); !ok {
			return nil, damageAt(p.start(), errBadBody)
		}
	}
	return records, nil
}

// ReadRanges returns the bytes at the places, which must be durable, without verifying them.
// Neighbours in ascending order share a read. It blocks, so it belongs off the loop; calls may run
// in parallel.
func (l *Log) ReadRanges(places []Place) ([][]byte, error) {
	ranges := make([][]byte, 0, len(places))
	for len(places) > 0 {
		extent, count, wanted := coalesce(places)
		buf, err := l.readExtent(extent)
		if err != nil {
			return nil, err
		}
		for _, p := range places[:count] {
			part := buf[p.Offset-extent.Offset:][:p.Length:p.Length]
			if 2*wanted < len(buf) {
				// Shared, the result would pin far more memory than its caller counts.
				part = bytes.Clone(part)
			}
			ranges = append(ranges, part)
		}
		places = places[count:]
	}
	return ranges, nil
}

// coalesce returns an extent that covers the first count places, and how many bytes those hold.
func coalesce(places []Place) (extent Place, count, wanted int) {
	extent, wanted = places[0], int(places[0].Length)
	for count = 1; count < len(places); count++ {
		p := places[count]
		start := int64(p.Offset) - int64(extent.Offset)
		gap, length := start-int64(extent.Length), start+int64(p.Length)
		if p.Segment != extent.Segment || gap < 0 || gap > maxGapBytes || length > maxExtentBytes {
			break
		}
		extent.Length = uint32(length)
		wanted += int(p.Length)
	}
	return extent, count, wanted
}

func (l *Log) readExtent(extent Place) ([]byte, error) {
	if extent.Length > RecordOverhead+MaxBodyBytes {
		return nil, damageAt(extent.start(), errBadPlace)
	}
	open, err := l.files.acquire(extent.start())
	if err != nil {
		return nil, err
	}
	defer l.files.release(open)
	buf := make([]byte, extent.Length)
	return buf, readFull(open.file, buf, extent.start())
}

// readFull fills buf with bytes that the file is known to have held.
func readFull(file disk.File, buf []byte, at Position) error {
	n, err := file.ReadAt(buf, int64(at.Offset))
	if n == len(buf) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		err = errCut
	}
	at.Offset += uint32(n)
	return damageAt(at, err)
}
