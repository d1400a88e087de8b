package commitlog

import (
	"errors"
	"fmt"
	"math"

	"tercet/storage/disk"
	"tercet/transport/failpoint"
)

const scanWindowBytes = 256 << 10

// A scanSpan is the part of one segment to replay.
type scanSpan struct {
	segment uint64
	from    uint32
	// synced is how much is known to have been durable. A bad record before it is damage.
	synced uint32
	// sealed says that the next segment's header puts the end exactly at synced.
	sealed bool
}

// A scanner reads segments from front to back, through a window that it reuses.
type scanner struct {
	logID uint64

	file    disk.File
	segment uint64
	seed    seed
	limit   uint32 // nothing from here on is read

	window       []byte
	windowOffset uint32
}

// scan visits the span's records, and returns the offset at which they end.
func (s *scanner) scan(file disk.File, span scanSpan, visit func(Record, Place) error) (uint32, error) {
	size, err := file.Size()
	if err != nil {
		return 0, err
	}
	s.file, s.segment, s.seed = file, span.segment, segmentSeed(s.logID, span.segment)
	s.limit, s.window = uint32(min(size, math.MaxInt32)), s.window[:0]
	if s.limit < max(span.synced, span.from) {
		// What lies before the cut is still of use to a caller that accepts the loss.
		cut := damageAt(s.at(s.limit), errCut)
		if _, err := s.scanRecords(span, visit); err != nil && !errors.Is(err, ErrDamaged) {
			return 0, err
		}
		return 0, cut
	}
	if span.sealed {
		s.limit = span.synced
	}
	return s.scanRecords(span, visit)
}

func (s *scanner) scanRecords(span scanSpan, visit func(Record, Place) error) (uint32, error) {
	for offset := span.from; offset < s.limit; {
		record, flags, err := s.read(offset)
		if errors.Is(err, errBadHeader) || errors.Is(err, errBadBody) {
			return offset, s.judge(offset, span.synced, err)
		}
		if err != nil {
			return 0, err
		}
		place := bodyPlace(s.at(offset), record)
		if flags&flagCopy == 0 {
			if err := visit(record, place); err != nil {
				return 0, err
			}
		}
		if offset = place.Offset + place.Length; flags&flagPadded != 0 {
			offset = alignUp(offset)
		}
	}
	return s.limit, nil
}

// read returns the record at offset. A bare errBadHeader or errBadBody may be a torn write.
func (s *scanner) read(offset uint32) (record Record, flags uint8, err error) {
	header, ok, err := s.readHeader(offset)
	if err != nil {
		return Record{}, 0, err
	}
	if !ok {
		return Record{}, 0, errBadHeader
	}
	if header.kind >= firstOwnKind || header.flags&^knownFlags != 0 {
		return Record{}, 0, fmt.Errorf("%w: %s has a record of kind %d with flags %#x at offset %d",
			ErrNewerFormat, segmentName(s.segment), header.kind, header.flags, offset)
	}
	offset += RecordOverhead
	if header.length > s.limit-offset {
		return Record{}, 0, errBadBody
	}
	body := make([]byte, header.length)
	if n := copy(body, s.window[offset-s.windowOffset:]); n < len(body) {
		if err := readFull(s.file, body[n:], s.at(offset+uint32(n))); err != nil {
			return Record{}, 0, err
		}
	}
	if record, ok = header.record(body); !ok && !failpoint.Bug("trust-torn-tail") {
		return Record{}, 0, errBadBody
	}
	return record, header.flags, nil
}

// readHeader leaves the window over the header. Offsets only rise within a segment.
func (s *scanner) readHeader(offset uint32) (header recordHeader, ok bool, err error) {
	if s.limit-offset < RecordOverhead {
		return recordHeader{}, false, nil
	}
	if len(s.window) == 0 || offset+RecordOverhead > s.windowOffset+uint32(len(s.window)) {
		size := int(min(s.limit-offset, scanWindowBytes))
		if cap(s.window) < size {
			s.window = make([]byte, size)
		}
		s.window, s.windowOffset = s.window[:size], offset
		if err := readFull(s.file, s.window, s.at(offset)); err != nil {
			return recordHeader{}, false, err
		}
	}
	header, ok = parseRecordHeader(s.window[offset-s.windowOffset:], s.seed, offset)
	return header, ok, nil
}

// judge returns nil if the bad record at offset can be a torn write, and damage if it was once
// durable. Every flush starts a block, with a record that says how much was durable before it.
func (s *scanner) judge(offset, synced uint32, cause error) error {
	for block := alignUp(offset + 1); synced <= offset && block < s.limit; block += blockBytes {
		header, ok, err := s.readHeader(block)
		if err != nil {
			return err
		}
		if ok {
			synced = header.synced
		}
	}
	if offset < synced {
		return damageAt(s.at(offset), cause)
	}
	return nil
}

func (s *scanner) at(offset uint32) Position { return Position{Segment: s.segment, Offset: offset} }
