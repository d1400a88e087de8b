package commitlog

import (
	"hash/crc32"
	"slices"

	"tercet/storage/disk"
	"tercet/transport/failpoint"
)

// A segment is allocated ahead of its writes by a quarter of what this boot has written, within
// these limits. So a restart strands little space, and recovery has few zeros to read.
const (
	minAllocateBytes = 64 << 10
	maxAllocateBytes = 8 << 20
)

// A batch is the records of one flush, cut into runs.
type batch struct {
	records []Record
	runs    []run
	bytes   int
}

// A run is records that lie end to end, followed by padding to the end of a block.
type run struct {
	// start is at a block's start or, if the run opens a segment, just after the header.
	start Position
	count int
}

func (b *batch) reset() {
	clear(b.records)
	*b = batch{records: b.records[:0], runs: b.runs[:0]}
}

// A writer appends to the newest segment, off the loop and one call at a time.
type writer struct {
	dir          disk.Dir
	logID, boot  uint64
	segmentBytes uint32

	file      disk.File // nil before the first segment
	draft     bool      // the file does not have its name yet
	seed      seed
	end       Position // of what is written
	synced    uint32   // the offset up to which the file is durable
	allocated uint32
	bootBytes int64

	// Scratch space, kept between writes.
	headers []byte
	parts   [][]byte
}

// flush writes the batch, and syncs if it is told to or a new segment needs its name.
func (w *writer) flush(b *batch, sync bool) error {
	records := b.records
	for _, r := range b.runs {
		if err := w.write(r.start, records[:r.count]); err != nil {
			return err
		}
		records = records[r.count:]
	}
	failpoint.Crash("log-written")
	if !sync && !w.draft {
		return nil
	}
	return w.sync()
}

// write lays down one run, in a new segment if start lies in one.
func (w *writer) write(start Position, records []Record) error {
	w.headers = slices.Grow(w.headers[:0], segmentHeaderBytes+len(records)*RecordOverhead)
	w.parts = w.parts[:0]
	if start.Segment != w.end.Segment {
		header := segmentHeader{
			LogID: w.logID, Number: start.Segment, Boot: w.boot, Previous: w.end, First: start.Offset,
		}
		if err := w.roll(start.Segment); err != nil {
			return err
		}
		w.headers = appendEnvelope(w.headers, segmentMagic, &header)
		w.parts = append(w.parts, w.headers)
	}
	offset := w.end.Offset + uint32(len(w.headers))
	for i, record := range records {
		header := recordHeader{
			bodyCRC: crc32.Checksum(record.Body, castagnoli),
			length:  uint32(len(record.Body)),
			kind:    record.Kind,
			shard:   record.Shard,
			synced:  w.synced,
			term:    record.Term,
			index:   record.Index,
		}
		if i == len(records)-1 {
			header.flags = flagPadded
		}
		if record.copied {
			header.flags |= flagCopy
		}
		used := len(w.headers)
		w.headers = w.headers[:used+RecordOverhead]
		header.put(w.headers[used:], w.seed, offset)
		w.parts = append(w.parts, w.headers[used:], record.Body)
		offset += RecordOverhead + header.length
	}
	end := alignUp(offset)
	w.parts = append(w.parts, zeros[:end-offset])
	if err := w.allocate(end); err != nil {
		return err
	}
	err := w.file.WriteAt(w.parts, int64(w.end.Offset))
	clear(w.parts)
	w.bootBytes += int64(end - w.end.Offset)
	w.end.Offset = end
	return err
}

// allocate reserves space beyond a write that will reach end.
func (w *writer) allocate(end uint32) error {
	ahead := alignUp(uint32(min(w.bootBytes/4, maxAllocateBytes)))
	size := min(end+ahead, w.segmentBytes)
	if end <= w.allocated || size < end+minAllocateBytes {
		return nil
	}
	w.allocated = size
	return w.file.Allocate(int64(size))
}

// roll finishes the current segment and starts the draft of the next.
func (w *writer) roll(number uint64) error {
	if w.file != nil {
		if err := w.sync(); err != nil {
			return err
		}
		if err := w.close(); err != nil {
			return err
		}
	}
	file, err := w.dir.Create(segmentName(number) + draftSuffix)
	if err != nil {
		return err
	}
	w.file, w.draft, w.seed = file, true, segmentSeed(w.logID, number)
	w.end, w.synced, w.allocated = Position{Segment: number}, 0, 0
	return nil
}

func (w *writer) sync() error {
	if w.synced == w.end.Offset {
		return nil
	}
	var err error
	if w.draft {
		err = publish(w.dir, w.file, segmentName(w.end.Segment))
	} else {
		err = w.file.Sync()
	}
	if err == nil {
		w.draft, w.synced = false, w.end.Offset
	}
	return err
}

func (w *writer) close() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file = nil
	return file.Close()
}
