package workload

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// endingGrace is how long transactions may stay open beyond their timeout, once nobody begins any.
	endingGrace = 10 * time.Second
	// compactionGrace is how long the tables may go without shrinking, after their last write.
	compactionGrace = 30 * time.Second
	// lastKey is in the last message of each partition, which compaction never removes.
	lastKey = "last"
)

// runTxnFinisher waits for what must happen after healing, but only for so long, and then shows the checkers
// how things stand.
func runTxnFinisher(c *client) {
	x := &c.w.txn
	c.goal = "begin, since it was waiting for the transactional producers"
	c.await(func() bool { return c.w.phase > running && x.created && x.writers == 0 })
	w := newWriter(c)
	w.writeLast(x.inputs)
	ends, stable := c.awaitStable(x.inputs)
	if stable && x.Processors > 0 {
		c.awaitProcessing(ends)
	}
	if stable && x.Sharers > 0 {
		c.awaitSharing()
	}
	c.goal, x.processed = "see the processors end", true
	c.await(func() bool { return x.processors == 0 })
	c.awaitStable(x.all)
	c.awaitEndings()

	w.writeLast(x.tables)
	c.awaitCompaction()
	for _, partition := range x.all {
		c.pass(partition, false, true)
		c.pass(partition, true, true)
	}
	c.w.writerEnded()
}

func (w *writer) writeLast(partitions []checker.Partition) {
	for _, partition := range partitions {
		w.goal = fmt.Sprintf("write to %s", partition)
		for !w.writePlain(true, partition, []checker.Entry{{Key: lastKey}}) {
			w.sleep(recheck)
		}
	}
}

// awaitStable returns the partitions' ends, and whether their stable offsets got there in time.
func (c *client) awaitStable(partitions []checker.Partition) (ends []int64, stable bool) {
	deadline := c.now() + millis(c.w.txn.TimeoutMillis) + endingGrace
	for _, partition := range partitions {
		c.goal = "read the stable offset of " + partition.String()
		for ; ; c.sleep(recheck) {
			offset, known := c.bound(partition, latest, true)
			end, endKnown := c.bound(partition, latest, false)
			if known && endKnown && offset == end {
				ends = append(ends, end)
				break
			}
			if c.now() > deadline {
				return nil, false
			}
		}
	}
	return ends, true
}

func (c *client) awaitProcessing(ends []int64) {
	c.goal = "read the stable offsets of " + pipelineGroup
	c.versions[kmsg.OffsetFetch] = max(c.versions[kmsg.OffsetFetch], offsetFetchStable)
	for m := (&member{client: c}); ; c.sleep(recheck) {
		if !m.hasCoordinator(pipelineGroup) {
			continue
		}
		cursors := c.stableOffsets(m, c.w.txn.inputs)
		i := slices.IndexFunc(cursors, func(at *cursor) bool { return at.position < ends[at.partition.Index] })
		if i >= 0 {
			at := cursors[i]
			c.goal = fmt.Sprintf("see %s reach offset %d of %s: it had committed %d",
				pipelineGroup, ends[at.partition.Index], at.partition, at.position)
		} else if cursors != nil {
			return
		}
	}
}

// awaitEndings asks every node for the transactions that it coordinates.
func (c *client) awaitEndings() {
	c.goal = "list the transactions"
	deadline := c.now() + millis(c.w.txn.TimeoutMillis) + endingGrace
	for _, node := range c.w.env.Bootstrap {
		for ; ; c.sleep(recheck) {
			request := kmsg.NewPtrListTransactionsRequest()
			request.StateFilters = []string{"Ongoing", "PrepareCommit", "PrepareAbort"}
			k := c.ask(endpoint{address: node}, request, 0)
			if k.err != nil || !k.accepted(k.response.(*kmsg.ListTransactionsResponse).ErrorCode, coordinatorErrors) {
				continue
			}
			open := k.response.(*kmsg.ListTransactionsResponse).TransactionStates
			if len(open) > 0 && c.now() < deadline {
				continue
			}
			for _, t := range open {
				c.history.RecordOpenTransaction(checker.OpenTransaction{At: k.End, ID: t.TransactionalID, State: t.TransactionState})
			}
			break
		}
	}
}

// awaitCompaction waits for as long as the tables keep shrinking, or have to wait for a repair.
func (c *client) awaitCompaction() {
	looked := c.now()
	for least, shrank := math.MaxInt, c.now(); c.now() < shrank+compactionGrace; c.sleep(time.Second) {
		total := 0
		for _, partition := range c.w.txn.tables {
			total += c.surplus(partition)
		}
		if total == 0 {
			return
		}
		if total < least {
			least, shrank = total, c.now()
		} else if c.w.env.Copying() {
			c.w.txn.heldUp, shrank = c.w.txn.heldUp+c.now()-looked, c.now()
		}
		looked = c.now()
	}
}

// HeldUp is how long the end of the run has waited for tombstones that a repair kept in place.
func (w *Workload) HeldUp() time.Duration { return w.txn.heldUp }

// surplus counts the messages of a table beyond one for each key that has a committed value.
func (c *client) surplus(partition checker.Partition) int {
	stored, live := len(c.pass(partition, false, false)), map[string]bool{}
	for _, record := range c.pass(partition, true, false) {
		if entry := c.w.txn.entries[record.ID]; entry.Tombstone {
			delete(live, entry.Key)
		} else {
			live[entry.Key] = true
		}
	}
	return max(stored-len(live), 0)
}

// pass reads a partition from its start until it has all that a reader can have.
func (c *client) pass(partition checker.Partition, committed, final bool) (records []checker.Record) {
	c.goal = fmt.Sprintf("read %s to its end", partition)
	s, at := newScanner(c, committed), newCursor(partition, 0, -1)
	s.liftLimits()
	s.maxWait, s.final = 0, final
	s.each = func(scan *checker.Scan) { records = append(records, scan.Records...) }
	for pace := (backoff{}); ; {
		from := at.position
		if s.poll([]*cursor{at}) && !behind(at) {
			return records
		}
		if at.position == from {
			c.sleep(pace.next(c.rng))
		}
	}
}
