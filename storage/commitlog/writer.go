package commitlog

import (
	"math/bits"

	"tercet/storage/disk"
	"tercet/transport/failpoint"
)

// A segment is allocated ahead of its writes by a quarter of what this boot has written, within
// these limits. So a restart strands little space, and recovery has few zeros to read.
const (
	minAllocateBytes = 64 << 10
	maxAllocateBytes = 8 << 20
)

const (
	// A run is put together, and written, in steps. The disk wants large direct ones, and the others stay in the processor's cache.
	directStepBytes = 8 << 20
	cachedStepBytes = 512 << 10
	// A write that is synced at once costs less without the page cache. From minDirectBytes on, any write does.
	minDirectBytes = 256 << 10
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

	// staged is the start of buffer, and goes at end. Go aligns a buffer of 2^n blocks to a block, as a direct write needs.
	buffer, staged []byte
	header         [RecordOverhead]byte
	// wantedInCache is set while readers are behind the tail, and will come for this flush's records later.
	wantedInCache bool
	syncs         bool
}

// flush writes the batch, and syncs if it is told to or a new segment needs its name.
func (w *writer) flush(b *batch, sync bool) error {
	records := b.records
	w.syncs = sync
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
	var opening []byte
	if start.Segment != w.end.Segment {
		opening = appendEnvelope(nil, segmentMagic, &segmentHeader{
			LogID: w.logID, Number: start.Segment, Boot: w.boot, Previous: w.end, First: start.Offset,
		})
		if err := w.roll(start.Segment); err != nil {
			return err
		}
	}
	offset := w.end.Offset + uint32(len(opening))
	end := offset
	for _, record := range records {
		end += RecordOverhead + uint32(record.bodyBytes())
	}
	padding := zeros[:alignUp(end)-end]
	step := cachedStepBytes
	if !w.wantedInCache {
		step = directStepBytes
	}
	if step = min(step, int(alignUp(end)-w.end.Offset)); step > cap(w.buffer) {
		w.buffer = make([]byte, 0, 1<<bits.Len(uint(step-1)))
	}
	if err := w.allocate(alignUp(end)); err != nil {
		return err
	}
	w.staged = w.buffer[:0:step]
	w.staged = append(w.staged, opening...)
	for i, record := range records {
		header := recordHeader{
			bodyCRC: record.checksum(),
			length:  uint32(record.bodyBytes()),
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
		header.put(w.header[:], w.seed, offset)
		if err := w.stage(w.header[:], record.Body); err != nil {
			return err
		}
		for _, part := range record.More {
			if err := w.stage(part.Bytes); err != nil {
				return err
			}
		}
		offset += RecordOverhead + header.length
	}
	if err := w.stage(padding); err != nil {
		return err
	}
	return w.writeStaged()
}

// stage copies the parts, and writes a step whenever there is no room for more.
func (w *writer) stage(parts ...[]byte) error {
	for _, part := range parts {
		for len(part) > 0 {
			if len(w.staged) == cap(w.staged) {
				if err := w.writeStaged(); err != nil {
					return err
				}
			}
			fits := min(len(part), cap(w.staged)-len(w.staged))
			w.staged, part = append(w.staged, part[:fits]...), part[fits:]
		}
	}
	return nil
}

func (w *writer) writeStaged() error {
	step, at := w.staged, int64(w.end.Offset)
	w.staged = w.staged[:0]
	w.bootBytes += int64(len(step))
	w.end.Offset += uint32(len(step))
	if !w.wantedInCache && (w.syncs || len(step) >= minDirectBytes) {
		return w.file.WriteDirect(step, at)
	}
	return w.file.WriteAt(step, at)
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
