package kafka

import (
	"slices"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/partition"
)

// maxReadsOfFetch is how many of one fetch's partitions may wait for the index or the disk at once.
const maxReadsOfFetch = 16

// A fetchReading fills a reply. Each read that is under way has been promised its room, so the reply never holds more
// than its limit, unless its first batch alone does.
type fetchReading struct {
	*fetching
	// The partitions are taken in turn, from first on.
	first, started, running          int
	limit, reserved, promised, taken int
	// advancing keeps a read that ends at once from deepening the stack.
	advancing bool
}

// read starts at a random partition, so that none starves behind busier ones. Taking turns would not
// do: some clients rotate their requests, and the two rotations could cancel out.
func (f *fetching) read() {
	c := f.call.connection
	limit := min(int(f.request.MaxBytes), maxFetchBytes, c.server.replies.Allowance())
	r := &fetchReading{fetching: f, limit: c.withinQuota(auth.Out, limit)}
	if count := len(f.partitions); count > 1 {
		r.first = f.loop.Rand().IntN(count)
	}
	for i := range f.partitions {
		r.reserved += max(0, int(f.partitions[i].wanted.PartitionMaxBytes))
	}
	r.reserved = max(0, min(r.reserved, r.limit))
	c.server.replies.Reserve(r.reserved)
	r.advance()
}

func (r *fetchReading) advance() {
	if r.advancing {
		return
	}
	r.advancing = true
	for count := len(r.partitions); r.started < count; r.started++ {
		p := &r.partitions[(r.first+r.started)%count]
		wanted, left := int(p.wanted.PartitionMaxBytes), r.limit-r.taken-r.promised
		// The read for the first batch goes alone, since nothing bounds that. And none is cut short for what another may not need.
		if r.running > 0 && (r.taken == 0 || wanted > left || r.running == maxReadsOfFetch) {
			break
		}
		r.readOne(p, max(0, min(wanted, left)))
	}
	if r.advancing = false; r.running == 0 {
		budget := r.call.connection.server.replies
		budget.Reserve(-r.reserved)
		budget.Owe(r.taken)
		r.reply(r.call.connection.charge(auth.Out, r.taken))
	}
}

func (r *fetchReading) readOne(p *fetchedPartition, room int) {
	log, ok := r.open(p)
	if !ok || r.call.connection.closed {
		return
	}
	p.start, p.stable, p.end = log.Start(), log.Stable(), log.End()
	span, aborts := partition.Span{From: p.wanted.FetchOffset, To: visibleEnd(log, r.request.IsolationLevel)}, log.Aborts()
	if span.From >= span.To || room == 0 && r.taken > 0 {
		return
	}
	lingering := log.Lingering()
	r.running, r.promised = r.running+1, r.promised+room
	log.Read(partition.Request{Span: span, MaxBytes: room, AtLeastOne: r.taken == 0}, func(batches []partition.Stored, err error) {
		r.running, r.promised = r.running-1, r.promised-room
		batches = slices.DeleteFunc(batches, lingering.Has)
		if p.errorCode = r.codeFor(err); err == nil && len(batches) > 0 {
			p.batches, span.To = batches, batches[len(batches)-1].End()
			for _, stored := range batches {
				r.broker.Meter(broker.Kafka).Delivered(int(stored.Batch.Count()), len(stored.Batch))
			}
			if r.taken += sizeOfBatches(batches); r.request.IsolationLevel == readCommitted {
				p.aborted = aborts[len(lingering):].Within(span)
			}
		}
		r.advance()
	})
}
