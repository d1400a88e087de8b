package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tercet/storage/disk"
	"tercet/transport/failpoint"
)

// A recovery finds where the log ends, reading each segment from the checkpoint on.
type recovery struct {
	dir      disk.Dir
	stored   superblock
	segments []uint64 // ascending
	drafts   []string
}

func (r *recovery) removeDrafts() error {
	for _, name := range r.drafts {
		if err := r.dir.Remove(name); err != nil {
			return err
		}
	}
	r.drafts = nil
	return nil
}

// replay visits the records after from and returns the log's end, up to which it is then durable.
// If it meets damage, it has visited the records before that, and returns their end.
func (r *recovery) replay(from Position, visit func(Record, Place) error) (Position, error) {
	known := r.stored.Synced
	if known.before(from) {
		known = from
	}
	headers, chainErr := r.readChain(from, known)
	if chainErr != nil && !errors.Is(chainErr, ErrDamaged) {
		return from, chainErr
	}
	end := from
	s := &scanner{logID: r.stored.LogID}
	for i, header := range headers {
		span := scanSpan{segment: header.Number, from: header.First, synced: header.First}
		if header.Number == from.Segment {
			span.from = from.Offset
		}
		if header.Number == known.Segment {
			span.synced = known.Offset
		}
		if i+1 < len(headers) {
			span.synced, span.sealed = headers[i+1].Previous.Offset, true
		}
		end = Position{Segment: header.Number, Offset: span.from}
		offset, err := r.replaySegment(s, span, func(record Record, place Place) error {
			end.Offset = place.Offset + place.Length
			return visit(record, place)
		})
		if err != nil {
			return end, cmp.Or(chainErr, err)
		}
		end.Offset = offset
	}
	return end, chainErr
}

func (r *recovery) replaySegment(s *scanner, span scanSpan, visit func(Record, Place) error) (uint32, error) {
	file, err := r.dir.Open(segmentName(span.segment))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if !span.sealed {
		// After a crash of the process alone, the last records may be only in the page cache. After
		// a failed sync they may be there for good, so only the disk is believed.
		if err := file.Sync(); err != nil {
			return 0, err
		}
		if !failpoint.Bug("trust-page-cache") {
			if err := file.Evict(); err != nil {
				return 0, err
			}
		}
	}
	return s.scan(file, span, visit)
}

// readChain returns the headers of the segments from the one that holds from to the newest. It
// checks that none is missing, given that the log once reached known, and returns those before a break.
func (r *recovery) readChain(from, known Position) ([]segmentHeader, error) {
	first, found := slices.BinarySearch(r.segments, from.Segment)
	if !found && from.Segment != 0 {
		return nil, damageAt(from, errMissing)
	}
	var headers []segmentHeader
	var last uint64
	buf := make([]byte, blockBytes)
	for _, number := range r.segments[first:] {
		header, err := r.readHeader(number, buf)
		if err != nil {
			return headers, err
		}
		switch previous := header.Previous.Segment; {
		case number == from.Segment: // what precedes the checkpoint may have been cleaned away
		case previous > last:
			return headers, damageAt(Position{Segment: previous}, errMissing)
		case previous < last:
			return headers, damageAt(Position{Segment: last}, errForeign)
		}
		headers, last = append(headers, header), number
	}
	if last < known.Segment {
		return headers, damageAt(Position{Segment: known.Segment}, errMissing)
	}
	return headers, nil
}

// readHeader never meets a torn header, since a segment is named only once that is durable.
func (r *recovery) readHeader(number uint64, buf []byte) (segmentHeader, error) {
	var header segmentHeader
	file, err := r.dir.Open(segmentName(number))
	if err != nil {
		return header, err
	}
	defer file.Close()
	if err := readFull(file, buf, Position{Segment: number}); err != nil {
		return header, err
	}
	switch err := openEnvelope(buf, segmentMagic, &header); {
	case errors.Is(err, ErrNewerFormat):
		return header, fmt.Errorf("%s: %w", segmentName(number), err)
	case err != nil:
		return header, damageAt(Position{Segment: number}, err)
	case header.LogID != r.stored.LogID || header.Number != number:
		return header, damageAt(Position{Segment: number}, errForeign)
	}
	return header, nil
}
