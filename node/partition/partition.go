package partition

import (
	"slices"
	"sort"

	"tercet/node/controller"
	"tercet/node/rate"
	"tercet/node/shard"
)

// maxEpochs is how many leader epochs a partition remembers the start of.
const maxEpochs = 64

// A Partition is one ordered log of batches. It holds the offsets in [start, end).
//
// recent is a run of batches that ends at end. The batches before it are in the index, or missing on
// this node. Its first saved are in the index too, or soon will be. Its elements never change.
type Partition struct {
	id controller.PartitionID

	// The replicated state.
	start, end int64
	// maxTime is the latest timestamp of any record, deleted or not, or -1.
	maxTime int64
	// written counts the bytes of every batch so far.
	written int64
	// firstTime and firstPosition are at most the storedAt and the end position of the batch at start.
	firstTime, firstPosition int64
	epochs                   []epochStart
	producers                map[int64]*producer
	// open is in the order of first offsets.
	open    []Open
	aborts  Aborts
	plan    Plan
	reports []report

	recent []extent
	saved  int
	// indexed is [start, end) as of the last checkpoint that is durable.
	indexed Span
	// What the next checkpoint must do to the index, besides adding recent batches. While it is
	// distrusted, it holds batches from trustedEnd on that a reform has replaced.
	inherited             []extent
	patches               []patch
	distrusted, mustErase bool
	trustedEnd            int64

	// inflow is for operators, and is not saved.
	inflow *rate.Meter

	compacted progress
	// purgedHere is an Aborted that this node's copy is known to have reached.
	purgedHere int64

	// The aborts whose markers lie below abortsSaved have been.
	abortsSaved               int64
	abortsForgotten           bool
	unsavedProducers          []int64
	unsaved, changed, dropped bool
	suspected                 bool
}

// An epochStart is the first offset that was written in a leader epoch, which is a Raft term.
type epochStart struct {
	epoch  int32
	offset int64
}

func newPartition(id controller.PartitionID) *Partition {
	return &Partition{id: id, maxTime: -1}
}

// ID is the partition's id.
func (p *Partition) ID() controller.PartitionID { return p.id }

// Start is the first offset.
func (p *Partition) Start() int64 { return p.start }

// End is the offset that the next record will get.
func (p *Partition) End() int64 { return p.end }

// Times returns at most the time at which the first record was stored, and the latest timestamp of any, or -1.
func (p *Partition) Times() (firstMillis, latestMillis int64) { return p.firstTime, p.maxTime }

// Indexed is the offsets that the last durable checkpoint covers.
func (p *Partition) Indexed() Span { return p.indexed }

// Dropped reports whether the partition has been deleted, or replaced by a snapshot's.
func (p *Partition) Dropped() bool { return p.dropped }

// append adds a batch, or a gap, of which the caller gives the count, the latest time and the place.
func (p *Partition) append(e extent, at *shard.Applying) (baseOffset int64) {
	epoch := int32(at.Term)
	if last := len(p.epochs) - 1; last < 0 || p.epochs[last].epoch != epoch {
		if len(p.epochs) == maxEpochs {
			p.epochs = slices.Delete(p.epochs, 0, 1)
		}
		p.epochs = append(p.epochs, epochStart{epoch: epoch, offset: p.end})
	}
	p.maxTime = max(p.maxTime, e.maxTime)
	e.base, e.epoch, e.reach, e.storedAt, e.position = p.end, epoch, p.maxTime, at.TimeMillis, p.written
	if p.start == p.end {
		p.firstTime, p.firstPosition = e.storedAt, e.endPosition()
	}
	if p.recent = append(p.recent, e); e.size() > 0 {
		p.inflow = p.inflow.Add(at.StampMillis, e.count)
	}
	p.end, p.written = e.end(), e.endPosition()
	return e.base
}

// EpochAt is the epoch in which the offset was written. It is -1 if that is forgotten, and
// current if nothing is there yet.
func (p *Partition) EpochAt(offset int64, current int32) int32 {
	if offset >= p.end {
		return current
	}
	after := sort.Search(len(p.epochs), func(i int) bool { return p.epochs[i].offset > offset })
	if after == 0 {
		return -1
	}
	return p.epochs[after-1].epoch
}

// EndOfEpoch returns the latest epoch with records, up to the wanted one, and the offset after
// them. For a forgotten epoch that offset is too high, which never makes a consumer rewind.
func (p *Partition) EndOfEpoch(wanted, current int32) (epoch int32, end int64) {
	switch {
	case wanted < 0 || wanted > current:
		return -1, -1
	case wanted == current:
		return current, p.end
	}
	epoch, end = wanted, p.end
	after := sort.Search(len(p.epochs), func(i int) bool { return p.epochs[i].epoch > wanted })
	if after > 0 {
		epoch = p.epochs[after-1].epoch
	}
	if after < len(p.epochs) {
		end = p.epochs[after].offset
	}
	return epoch, end
}

// Available returns how many bytes lie from the offset on, up to atMost. It takes a backlog that
// reaches into the index to be large enough.
func (p *Partition) Available(offset int64, atMost int) int {
	if offset >= p.end {
		return 0
	}
	extents, size := p.recentFrom(offset), 0
	if extents == nil {
		return atMost
	}
	for i := 0; i < len(extents) && size < atMost; i++ {
		size += extents[i].size()
	}
	return min(size, atMost)
}

// recentFrom returns the batches from the one that holds the offset on, or nil if that one is
// only in the index.
func (p *Partition) recentFrom(offset int64) []extent {
	if len(p.recent) == 0 || offset < p.recent[0].base {
		return nil
	}
	return p.recent[firstAfter(p.recent, offset):]
}

// firstAfter finds the first batch that ends after the offset.
func firstAfter(extents []extent, offset int64) int {
	return sort.Search(len(extents), func(i int) bool { return extents[i].end() > offset })
}
