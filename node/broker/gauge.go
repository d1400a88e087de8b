package broker

import (
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/transport/failpoint"
)

// A reader's lag is taken past so many bytes of markers, or of aborted batches.
const (
	markerSkipBytes  = 1 << 10
	abortedSkipBytes = 1 << 20
)

// A Spot is a reader's place in one partition: a queue's, or else the offset of a group, which is negative for none.
type Spot struct {
	Partition controller.PartitionID `json:"p"`
	Queue     controller.QueueID     `json:"q,omitzero"`
	Offset    int64                  `json:"o,omitzero"`
}

// A Reading says what lies ahead of a [Spot].
type Reading struct {
	// Absent says that the shard has no such partition or queue, or not yet.
	Absent     bool  `json:",omitzero"`
	Start, End int64 `json:",omitzero"`
	// Next is the first message that is not done. Lag counts those, and Age is how long ago the first was stored.
	Next, Lag int64         `json:",omitzero"`
	Age       time.Duration `json:",omitzero"`
	Inflow    float64       `json:",omitzero"`
	// WrittenMillis is when the partition last grew, if there is an inflow.
	WrittenMillis int64 `json:",omitzero"`
	// Lane is for a queue.
	Lane lease.Standing `json:",omitzero"`
	// Open is the partition's oldest open transaction.
	Open *partition.Open `json:",omitzero"`
}

// Gauge reads spots in a shard that this node leads. With confirm, a majority must first say that it does.
func (b *Broker) Gauge(id shard.ID, spots []Spot, confirm bool, done func([]Reading, error)) {
	led := b.led[id]
	switch {
	case led == nil || b.closed:
		done(nil, shard.ErrNotLeader)
	case confirm:
		led.Confirm(func(err error) {
			if err != nil {
				done(nil, err)
			} else {
				b.Gauge(id, spots, false, done)
			}
		})
	default:
		b.gauge(led, spots, done)
	}
}

func (b *Broker) gauge(led *ledShard, spots []Spot, done func([]Reading, error)) {
	readings, now := make([]Reading, len(spots)), b.NowMillis()
	var heads, ofGroups []*partition.Head
	var behind []int
	for i, spot := range spots {
		p := led.partitions.Partition(spot.Partition)
		if readings[i] = led.read(spot, p, now); readings[i].Lag == 0 {
			continue
		}
		head := &partition.Head{Partition: p, Offset: readings[i].Next}
		if heads, behind = append(heads, head), append(behind, i); spot.Queue == 0 {
			ofGroups = append(ofGroups, head)
		}
	}
	b.reader.FindHeads(heads, func() {
		b.passHidden(led, ofGroups, func() {
			for n, i := range behind {
				r, head := &readings[i], heads[n]
				if spots[i].Queue == 0 {
					r.Next = min(head.Offset, r.End)
					r.Lag = r.End - r.Next
				}
				if r.Lag > 0 && head.StoredAt != 0 {
					r.Age = time.Duration(max(now-head.StoredAt, 0)) * time.Millisecond
				}
			}
			done(readings, nil)
		})
	})
}

func (s *ledShard) read(spot Spot, p *partition.Partition, nowMillis int64) Reading {
	if p == nil {
		return Reading{Absent: true}
	}
	r := Reading{Start: p.Start(), End: p.End(), Inflow: p.Inflow(nowMillis)}
	if r.Inflow > 0 {
		r.WrittenMillis = p.LastWrite()
	}
	if open, found := p.OldestOpen(); found {
		r.Open = &open
	}
	if spot.Queue == 0 {
		r.Next = min(max(spot.Offset, r.Start), r.End)
		if spot.Offset < 0 && failpoint.Bug("lag-needs-an-offset") {
			r.Next = r.End
		}
		r.Lag = r.End - r.Next
		return r
	}
	lane, found := s.dispatcher.Survey(spot.Queue, spot.Partition)
	r.Absent, r.Lane, r.Next, r.Lag = !found, lane, lane.Oldest, lane.Ready+lane.Held
	return r
}

// passHidden moves heads past markers and aborted batches. Many clients never commit beyond the last message that they
// were given, and would seem to lag for ever.
func (b *Broker) passHidden(led *ledShard, heads []*partition.Head, done func()) {
	var moved []*partition.Head
	var from func(int)
	from = func(i int) {
		for ; i < len(heads); i++ {
			h, next := heads[i], i+1
			p, aborts := h.Partition, h.Partition.Aborts()
			request := partition.Request{Span: partition.Span{From: h.Offset, To: p.Stable()}, MaxBytes: markerSkipBytes}
			if len(aborts.Within(partition.Span{From: h.Offset, To: h.Offset + 2})) > 0 {
				request.MaxBytes, request.AtLeastOne = abortedSkipBytes, true
			} else if !h.MayBeMarker {
				continue
			}
			if request.From >= request.To || p.Dropped() || b.closed {
				continue
			}
			b.keeper.Read(led.replica, p, request, func(batches []partition.Stored, _ error) { // with none it stays put
				for _, stored := range batches {
					if !aborts.Hides(stored.BaseOffset, stored.Batch) {
						break
					}
					h.Offset = stored.End()
				}
				moved = append(moved, h)
				from(next)
			})
			return
		}
		b.reader.FindHeads(moved, done)
	}
	from(0)
}

// StirringQueues is [lease.Dispatcher.Stirring], or nothing if this node does not lead the shard.
func (b *Broker) StirringQueues(id shard.ID) []controller.QueueID {
	led, now := b.led[id], b.NowMillis()
	if led == nil {
		return nil
	}
	return led.dispatcher.Stirring(func(id controller.PartitionID) float64 {
		if p := led.partitions.Partition(id); p != nil {
			return p.Inflow(now)
		}
		return 0
	})
}

// EveryQueue lists them by id, the hidden ones too.
func (b *Broker) EveryQueue() []*controller.Queue { return b.metadata.Queues() }

// GroupHome is the shard in which a group lives.
func (b *Broker) GroupHome(name string) shard.ID { return b.metadata.HomeOf(name) }

// GroupHomes lists all such shards.
func (b *Broker) GroupHomes() []controller.Shard { return slices.Clone(b.metadata.Homes()) }

// CoordinatorOf returns a home's coordinator, if that is on this node.
func (b *Broker) CoordinatorOf(home shard.ID) (*group.Coordinator, error) {
	if led := b.led[home]; led != nil && led.coordinator != nil && !b.closed {
		return led.coordinator, nil
	}
	return nil, group.ErrNotCoordinator
}
