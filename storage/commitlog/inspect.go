package commitlog

import (
	"errors"
	"io/fs"
	"math"
	"slices"

	"tercet/storage/disk"
)

// An Inspection reads a stopped log, however damaged, and writes nothing. Every call blocks.
type Inspection struct {
	// LogID comes from the superblock, or else from most of the segments.
	LogID uint64
	// Superblock is why no copy of it can be read, or nil.
	Superblock error
	// Checkpoint is a number that the index has durably held.
	Checkpoint uint64
	// Unsynced says that the last boot answered before it synced, and did not stop cleanly.
	Unsynced bool

	dir      disk.Dir
	synced   Position
	segments []inspected
}

type inspected struct {
	segmentHeader
	// damage is the header's. Only its number is then known.
	damage error
	// end is where the next segment's header puts it, or zero.
	end uint32
}

// A Find is a record, or a stretch of the log that is damaged.
type Find struct {
	// Record has kind 0 if there is no header to go by. Its body is then whatever bytes are there.
	Record
	Place  Place
	Damage *DamageError
	// Intact says that the record passed both checksums, if need be after mending its header.
	Intact bool
}

// IsMissing reports whether the damage is a file that is not there.
func (e *DamageError) IsMissing() bool { return errors.Is(e.Cause, errMissing) }

// SegmentName is the name of a segment's file.
func SegmentName(number uint64) string { return segmentName(number) }

// Before reports whether the place starts before the position.
func (p Place) Before(q Position) bool { return p.start().before(q) }

// Inspect reads the superblock and the segments' headers. It fails with [ErrNoLog] if there are neither.
func Inspect(dir disk.Dir) (*Inspection, error) {
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	stored, err := readSuperblock(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = &DamageError{File: superblockName, Cause: errMissing}
	} else if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	in := &Inspection{
		LogID: stored.LogID, Superblock: err, Checkpoint: stored.Checkpoint,
		Unsynced: stored.Flags&flagUnsynced != 0, dir: dir, synced: stored.Synced,
	}
	r, buf, votes := &recovery{dir: dir}, make([]byte, blockBytes), map[uint64]int{}
	for _, name := range names {
		number, ok := parseSegmentName(name)
		if !ok {
			continue
		}
		// With no log id to match, an intact header comes back as a foreign one.
		header, err := r.readHeader(number, buf)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return nil, err
		}
		if errors.Is(err, errForeign) && header.Number == number {
			err = nil
			if votes[header.LogID]++; in.Superblock != nil && votes[header.LogID] >= votes[in.LogID] {
				in.LogID = header.LogID
			}
		}
		header.Number = number
		in.segments = append(in.segments, inspected{segmentHeader: header, damage: err})
	}
	if len(in.segments) == 0 && !slices.Contains(names, superblockName) {
		return nil, ErrNoLog
	}
	in.link()
	return in, nil
}

// link gives each segment its end, and drops those that a recovery made void.
func (in *Inspection) link() {
	var kept []inspected
	var end Position
	for _, s := range slices.Backward(in.segments) {
		if end.Segment != 0 && s.Number > end.Segment {
			continue
		}
		if s.Number == end.Segment {
			s.end = end.Offset
		}
		if s.damage == nil && s.LogID != in.LogID {
			s.damage = damageAt(Position{Segment: s.Number}, errForeign)
		}
		if s.damage != nil {
			s.Previous, s.First = Position{}, segmentHeaderBytes
		}
		kept, end = append(kept, s), s.Previous
	}
	slices.Reverse(kept)
	in.segments = kept
}

// Walk visits the records and the damage from a position on, copies included. It leaves out a torn
// write at the end. The visitor may keep the bodies.
func (in *Inspection) Walk(from Position, visit func(Find)) error {
	missing := func(segment uint64) {
		visit(damaged(Position{Segment: segment}, errMissing))
	}
	var last uint64
	for i, s := range in.segments {
		if s.Number < from.Segment {
			continue
		}
		if last == 0 && from.Segment != 0 && s.Number != from.Segment {
			missing(from.Segment)
			last = from.Segment
		}
		if s.Previous.Segment > last && s.Number != from.Segment {
			missing(s.Previous.Segment)
		}
		if damage, ok := errors.AsType[*DamageError](s.damage); ok {
			visit(Find{Place: Place{Segment: s.Number}, Damage: damage})
		}
		if s.Number == from.Segment {
			s.First = max(s.First, from.Offset)
		}
		mayBeTorn := i == len(in.segments)-1 && in.Superblock == nil
		if err := in.walkSegment(s, mayBeTorn, visit); err != nil {
			return err
		}
		last = s.Number
	}
	if known := max(in.synced.Segment, from.Segment); last < known {
		missing(known)
	}
	return nil
}

func damaged(at Position, cause error) Find {
	return Find{
		Place:  Place{Segment: at.Segment, Offset: at.Offset},
		Damage: &DamageError{File: segmentName(at.Segment), Offset: at.Offset, Cause: cause},
	}
}

func (in *Inspection) walkSegment(segment inspected, mayBeTorn bool, visit func(Find)) error {
	file, err := in.dir.Open(segmentName(segment.Number))
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	s := &scanner{
		file: file, segment: segment.Number, seed: segmentSeed(in.LogID, segment.Number),
		limit: uint32(min(size, math.MaxInt32)),
	}
	durable := segment.end
	if durable != 0 {
		s.limit = min(s.limit, durable)
	} else if in.synced.Segment == segment.Number {
		durable = in.synced.Offset
	}
	for offset := segment.First; offset < s.limit; {
		find, next, err := s.find(offset)
		if err != nil {
			return err
		}
		if find.Damage != nil {
			blank := find.Kind == 0 && !slices.ContainsFunc(find.Body, func(b byte) bool { return b != 0 })
			s.window = s.window[:0] // it only moves forward, and both the find and the judge read ahead
			torn := s.judge(offset, durable, errBadHeader) == nil
			if s.window = s.window[:0]; torn && (mayBeTorn || blank && next == s.limit) {
				break
			}
			if blank && segment.damage != nil && offset == segment.First {
				offset = next // the first record of a boot starts a block
				continue
			}
		}
		visit(find)
		offset = next
	}
	if s.limit < durable {
		visit(damaged(s.at(s.limit), errCut))
	}
	return nil
}

// find returns what lies at offset, and where the next thing does.
func (s *scanner) find(offset uint32) (find Find, next uint32, err error) {
	header, ok, err := s.readHeader(offset)
	if err != nil {
		return Find{}, 0, err
	}
	if !ok {
		find = damaged(s.at(offset), errBadHeader)
		if header, ok = s.mendHeader(offset); !ok {
			return s.findHeadless(find)
		}
	}
	if header.kind >= firstOwnKind || header.flags&^knownFlags != 0 {
		return Find{}, 0, ErrNewerFormat
	}
	start := offset + RecordOverhead
	body := make([]byte, min(header.length, s.limit-start))
	if n := copy(body, s.window[start-s.windowOffset:]); n < len(body) {
		if err := readFull(s.file, body[n:], s.at(start+uint32(n))); err != nil {
			return Find{}, 0, err
		}
	}
	if find.Record, find.Intact = header.record(body); !find.Intact {
		find.Damage = damaged(s.at(offset), errBadBody).Damage
	}
	find.Place = bodyPlace(s.at(offset), find.Record)
	if next = start + header.length; header.flags&flagPadded != 0 {
		next = alignUp(next)
	}
	return find, next, nil
}

// mendHeader tries every change of one byte. Of 10,240 tries, a wrong one passes once in 400,000 times.
func (s *scanner) mendHeader(offset uint32) (recordHeader, bool) {
	if s.limit-offset < RecordOverhead {
		return recordHeader{}, false
	}
	buf := slices.Clone(s.window[offset-s.windowOffset:][:RecordOverhead])
	for i := range buf {
		for range 256 {
			buf[i]++
			header, ok := parseRecordHeader(buf, s.seed, offset)
			if ok && header.kind < firstOwnKind && header.flags&^knownFlags == 0 {
				return header, true
			}
		}
	}
	return recordHeader{}, false
}

// findHeadless gives a find the bytes up to the next intact header, or as many as a record can have.
func (s *scanner) findHeadless(find Find) (_ Find, next uint32, err error) {
	offset := find.Place.Offset
	for next = offset + 1; next < s.limit; next++ {
		if _, ok, err := s.readHeader(next); err != nil {
			return Find{}, 0, err
		} else if ok {
			break
		}
	}
	find.Place.Length = min(next-offset, RecordOverhead+MaxBodyBytes)
	find.Body = make([]byte, find.Place.Length)
	return find, next, readFull(s.file, find.Body, s.at(offset))
}

// Read returns the bytes at a place, without verifying them. It keeps some files open, until Close.
func (r *PlaceReader) Read(place Place) ([]byte, error) { return r.log.readExtent(place) }

// A PlaceReader reads a stopped log by place.
type PlaceReader struct{ log Log }

// NewPlaceReader opens nothing yet.
func NewPlaceReader(dir disk.Dir) *PlaceReader {
	return &PlaceReader{log: Log{files: &fileCache{dir: dir}}}
}

// Close closes the files.
func (r *PlaceReader) Close() { r.log.files.close() }
