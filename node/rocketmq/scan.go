package rocketmq

import (
	"tercet/node/broker"
	"tercet/node/egress"
	"tercet/node/partition"
	"tercet/storage/batch"
)

// A scanResult says how far a scan came.
type scanResult struct {
	broker.Bounds
	// next follows the last record that was visited, and any gap after it that reaches the end.
	next int64
}

// So little is visited on the loop, where that costs less than handing it over and back.
const (
	maxQuickBytes   = 64 << 10
	maxQuickRecords = 64
)

// A visitor is given each record, as a rule off the loop, and returns whether to go on.
// The content is good only until then.
type visitor func(offset, millis int64, content batch.Content) bool

// scan visits the records of about maxBytes of batches, from the offset on. It is the only way in which this
// package reads a partition, so it is where memory is bounded. Its errors are those of [broker.Broker.Fetch].
func (s *Server) scan(q queue, offset int64, maxBytes int, visit visitor, done func(scanResult, error)) {
	s.scanWith(q, offset, maxBytes, false, visit, done)
}

// scanWith may run a visitor on the loop, if that is quick: it spends little on each byte.
func (s *Server) scanWith(q queue, offset int64, maxBytes int, quick bool, visit visitor, done func(scanResult, error)) {
	s.whenRoom(func() {
		s.Broker.Fetch(q.partition(), offset, maxBytes, func(fetched broker.Fetched, err error) {
			result, size := scanResult{Bounds: fetched.Bounds, next: offset}, 0
			finish := func() {
				s.Replies.Reserve(-size)
				s.reads.leave()
				done(result, err)
			}
			if err != nil || len(fetched.Batches) == 0 {
				if err == nil {
					result.next = max(offset, fetched.End)
				}
				finish()
				return
			}
			records := 0
			for _, stored := range fetched.Batches {
				size, records = size+len(stored.Batch), records+int(stored.Batch.Count())
				quick = quick && stored.Batch.Codec() == batch.None
			}
			if s.Replies.Reserve(size); quick && size <= maxQuickBytes && records <= maxQuickRecords {
				result.next, err = visitAll(fetched.Batches, offset, visit)
				finish()
				return
			}
			s.Loop.Offload(func() { result.next, err = visitAll(fetched.Batches, offset, visit) }, finish)
		})
	})
}

// whenRoom enters the turnstile for reads and waits for the budget inside it, so that only a few readers poll.
func (s *Server) whenRoom(read func()) {
	var try func()
	try = func() {
		if s.Replies.HasRoom() || s.closed {
			read()
		} else {
			s.Loop.After(egress.Retry, try)
		}
	}
	s.reads.enter(try)
}

func visitAll(batches []partition.Stored, from int64, visit visitor) (next int64, err error) {
	next, more := from, true
	for i := 0; i < len(batches) && more && err == nil; i++ {
		err = batches[i].Batch.Each(func(delta int32, millis int64, content batch.Content) bool {
			if offset := batches[i].BaseOffset + int64(delta); offset >= from {
				next, more = offset+1, visit(offset, millis, content)
			}
			return more
		})
	}
	return next, err
}

func recordOf(millis int64, content batch.Content) batch.Record {
	record := content.Record()
	record.TimeMillis = millis
	return record
}

// timeAt finds the timestamp of the first record from the offset on, or zero.
func (s *Server) timeAt(q queue, offset int64, done func(millis int64)) {
	var found int64
	s.scan(q, offset, 0, func(_, millis int64, _ batch.Content) bool {
		found = millis
		return false
	}, func(scanResult, error) { done(found) })
}
