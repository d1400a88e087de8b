package workload

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// The bits of a batch's attributes.
const transactionalBit, controlBit = 1 << 4, 1 << 5

// A scanner is a fetcher for the sparse topics.
type scanner struct {
	*fetcher
	feeds bool
	// each, if set, is given what has been read.
	each func(*checker.Scan)
}

func newScanner(c *client, committed bool) *scanner {
	s := &scanner{fetcher: newFetcher(c)}
	s.committed, s.sparse = committed, s
	return s
}

func (s *scanner) liftLimits() {
	s.minBytes, s.maxBytes, s.partitionBytes = 1, s.w.env.FetchBytes, s.w.env.FetchBytes
}

func isolation(committed bool) int8 {
	if committed {
		return 1
	}
	return 0
}

// take is [fetcher.consume] for a partition with gaps.
func (s *scanner) take(k *call, at *cursor, answer *kmsg.FetchResponseTopicPartition) bool {
	if answer.ErrorCode == kerr.OffsetOutOfRange.Code {
		if s.w.sparseTopic(at.partition.Topic).Age == 0 {
			s.symptom("%s denied that %s has offset %d", k, at.partition, at.position)
		}
		s.strays = append(s.strays, at)
		return false
	}
	if !k.accepted(answer.ErrorCode, fetchErrors) {
		s.forgetLeader(at.partition)
		return false
	}
	scan := &checker.Scan{
		Span: k.Span, Client: s.name, Partition: at.partition, Committed: s.committed, From: at.position, Next: at.position,
		LogStart: max(answer.LogStartOffset, 0), Stable: answer.LastStableOffset, LogEnd: answer.HighWatermark,
		Feeds: s.feeds, Final: s.final,
	}
	if at.end = scan.LogEnd; s.committed {
		at.end = scan.Stable
	} else if len(answer.AbortedTransactions) > 0 {
		s.fault("%s lists aborted transactions for a reader of everything", k)
	}
	if err := s.filter(scan, answer); err != nil {
		s.fault("%s for %s at offset %d: %v", k, at.partition, at.position, err)
		return false
	}
	if scan.Stable > scan.LogEnd || scan.Next > max(at.end, scan.From) {
		s.fault("%s returned %s up to offset %d, with a stable offset of %d and an end of %d",
			k, at.partition, scan.Next, scan.Stable, scan.LogEnd)
	}
	if scan.Next > scan.From && s.w.env.Note != nil {
		s.note("read %d messages of %s from %d to %d at %s; stable at %d, aborted %v",
			len(scan.Records), at.partition, scan.From, scan.Next, k.conn.address, scan.Stable, answer.AbortedTransactions)
	}
	s.history.RecordScan(scan)
	if at.position = scan.Next; s.each != nil {
		s.each(scan)
	}
	return true
}

// filter drops markers and aborted batches as the Java consumer does: a producer's batches are aborted from
// the offset that this very answer lists, until its next abort marker.
func (s *scanner) filter(scan *checker.Scan, answer *kmsg.FetchResponseTopicPartition) error {
	listed, aborting := slices.Clone(answer.AbortedTransactions), map[int64]bool{}
	return eachBatch(answer.RecordBatches, func(batch *kmsg.RecordBatch) error {
		last := batch.FirstOffset + int64(batch.LastOffsetDelta)
		if last < scan.Next || batch.NumRecords == 0 {
			return fmt.Errorf("it has %d records and ends at %d, which takes a reader at %d no further", batch.NumRecords, last, scan.Next)
		}
		if batch.FirstOffset > scan.Next || batch.NumRecords <= batch.LastOffsetDelta {
			s.w.txn.count(compactionGaps)
		}
		from := scan.Next
		scan.Next = last + 1
		listed = slices.DeleteFunc(listed, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			aborting[t.ProducerID] = aborting[t.ProducerID] || t.FirstOffset <= last
			return t.FirstOffset <= last
		})
		if batch.Attributes&controlBit != 0 {
			var marker kmsg.Record
			if err := marker.ReadFrom(batch.Records); err != nil || len(marker.Key) != 4 || batch.NumRecords != 1 {
				return fmt.Errorf("the marker %x is malformed", batch.Records)
			}
			scan.Markers = append(scan.Markers, checker.Marker{Offset: last, ProducerID: batch.ProducerID})
			if abort := binary.BigEndian.Uint16(marker.Key[2:]) == 0; abort {
				delete(aborting, batch.ProducerID)
			}
			return nil
		}
		if batch.Attributes&transactionalBit != 0 && aborting[batch.ProducerID] {
			s.w.txn.count(abortedSkipped)
			return nil
		}
		records, err := s.w.appendRecords(nil, batch)
		for _, record := range records {
			if record.Offset >= from || from > scan.From {
				scan.Records = append(scan.Records, record)
			}
		}
		return err
	})
}

// bound asks the leader for a partition's start, end or stable offset.
func (c *client) bound(partition checker.Partition, target int64, committed bool) (offset int64, known bool) {
	if c.leader(partition) == "" {
		if c.refresh(); c.leader(partition) == "" {
			return 0, false
		}
	}
	request := listOffsetsRequest([]checker.Partition{partition}, target)
	request.IsolationLevel = isolation(committed)
	k := c.ask(endpoint{address: c.leader(partition)}, request, 0)
	if k.err == nil {
		for _, topic := range k.response.(*kmsg.ListOffsetsResponse).Topics {
			for _, answer := range topic.Partitions {
				offset, known = answer.Offset, k.accepted(answer.ErrorCode, offsetErrors)
			}
		}
	}
	scan := &checker.Scan{Span: k.Span, Client: c.name, Partition: partition}
	switch {
	case !known:
		c.forgetLeader(partition)
		return 0, false
	case target == earliest:
		scan.LogStart = offset
	case committed:
		scan.Stable = offset
	}
	c.history.RecordScan(scan)
	return offset, true
}

// rejoin moves a cursor that is out of range to the start or, after a loss, to the end.
func (s *scanner) rejoin(at *cursor) {
	if start, known := s.bound(at.partition, earliest, false); known && at.position < start {
		at.position = start
	} else if end, known := s.bound(at.partition, latest, s.committed); known && s.w.config.Lossy {
		at.position = min(at.position, end)
	}
}
