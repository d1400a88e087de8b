package workload

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// A lane is one producer's batches for one partition.
//
// Those in flight are all on one connection, and among the first few of the queue. After a failure nothing
// more is sent until all have been answered. So batches reach a leader in order, and a retried one is
// always among those that the partition remembers.
type lane struct {
	partition checker.Partition
	// queue starts at the oldest batch that is not settled.
	queue        []*batch
	nextSequence int32

	flying  int
	address string
	halted  bool
	// orphaned is set when the partition has lost batches that it acknowledged.
	orphaned bool
	pace     backoff
	retryAt  time.Duration
}

// A batch is a send, and its progress.
type batch struct {
	lane     *lane
	send     *checker.Send
	records  []byte
	sequence int32
	tries    int
	// attempt is set while the batch is in flight.
	attempt *checker.Attempt
	settled bool
}

// next returns the batch that the lane would send now, if any.
func (l *lane) next(depth int) *batch {
	if l.halted && l.flying > 0 {
		return nil
	}
	for _, b := range l.queue[:min(depth, len(l.queue))] {
		if b.attempt == nil && !b.settled {
			return b
		}
	}
	return nil
}

// dispatch sends all that can be sent, and returns when it should next be called if no answer comes.
func (p *producer) dispatch() time.Duration {
	for {
		due := time.Duration(math.MaxInt64)
		var via *conn
		var batches []*batch
		for _, l := range p.lanes {
			b := l.next(p.depth)
			if b == nil {
				continue
			}
			if l.flying == 0 {
				l.address = p.leader(l.partition)
			}
			switch {
			case p.now() < l.retryAt:
				due = min(due, l.retryAt)
			case l.address == "":
				due = min(due, p.findLeaders())
			default:
				n := p.connect(endpoint{address: l.address})
				if via == n || via == nil && n.pending() < p.depth {
					via, batches = n, append(batches, b)
				}
			}
		}
		if via == nil {
			return due
		}
		p.produce(via, batches)
	}
}

// findLeaders refreshes the metadata without parking, and returns when to call it again.
func (p *producer) findLeaders() time.Duration {
	if !p.refreshing {
		if p.now() < p.cluster.nextRefresh {
			return p.cluster.nextRefresh
		}
		p.refreshing = true
		p.startRefresh(func() { p.refreshing, p.changed = false, true })
	}
	return math.MaxInt64
}

func (p *producer) produce(via *conn, batches []*batch) {
	request := kmsg.NewPtrProduceRequest()
	// The node's own time limit falls on either side of the client's.
	request.Acks, request.TimeoutMillis = p.acks, int32(p.timeout().Milliseconds())*pick[int32](p.rng, 1, 4)/2
	for _, list := range byTopic(batches, func(b *batch) string { return b.lane.partition.Topic }) {
		name := list[0].lane.partition.Topic
		topic := kmsg.ProduceRequestTopic{Topic: name, TopicID: p.topicID(name)}
		for _, b := range list {
			topic.Partitions = append(topic.Partitions,
				kmsg.ProduceRequestTopicPartition{Partition: b.lane.partition.Index, Records: b.records})
			b.attempt = p.history.RecordAttempt(b.send, via.serial, p.now())
			b.tries++
			b.lane.flying++
			b.lane.halted = false
		}
		request.Topics = append(request.Topics, topic)
	}
	via.send(request, 0, func(k *call) {
		p.changed = true
		for _, b := range batches {
			b.attempt.End = k.End
			b.attempt.Outcome, b.attempt.Offset = p.judge(k, b)
			p.settle(k, b)
		}
	})
}

// judge returns what a finished call proves about one of its batches.
func (p *producer) judge(k *call, b *batch) (checker.Outcome, int64) {
	if !k.written {
		return checker.Refused, -1
	}
	if k.response == nil {
		return checker.Unknown, -1
	}
	answer := p.answerFor(k.response.(*kmsg.ProduceResponse), b.lane.partition)
	if answer == nil {
		p.fault("the answer to %s leaves out %s", k, b.lane.partition)
		return checker.Unknown, -1
	}
	legal := produceErrors
	if p.idempotent && among(answer.ErrorCode, behindRefusedBatch) {
		legal = behindRefusedBatch
		if b == b.lane.queue[0] {
			b.lane.orphaned = p.w.config.Lossy
			p.symptom("%s got %s for sequence %d of producer %d on %s, though all before it were acknowledged",
				k, kerr.TypedErrorForCode(answer.ErrorCode).Message, b.sequence, p.id, b.lane.partition)
		}
	}
	if k.accepted(answer.ErrorCode, legal) {
		return checker.Acked, answer.BaseOffset
	}
	if answer.BaseOffset != -1 {
		p.fault("%s got error code %d with offset %d in place of -1, which some clients take for success",
			k, answer.ErrorCode, answer.BaseOffset)
	}
	if among(answer.ErrorCode, produceUndecided) {
		return checker.Unknown, -1
	}
	return checker.Refused, -1
}

func (c *client) answerFor(
	response *kmsg.ProduceResponse, partition checker.Partition,
) *kmsg.ProduceResponseTopicPartition {
	for _, topic := range response.Topics {
		for i, answer := range topic.Partitions {
			if c.named(topic.Topic, topic.TopicID, answer.Partition) == partition {
				return &topic.Partitions[i]
			}
		}
	}
	return nil
}

// settle ends a batch's attempt, and either retires the batch or schedules a retry.
func (p *producer) settle(k *call, b *batch) {
	l, attempt, messages := b.lane, b.attempt, b.send.Messages
	b.attempt = nil
	l.flying--
	if p.w.env.Note != nil {
		p.note("messages %d to %d for %s, try %d, at %s: %s", messages[0].ID, messages[len(messages)-1].ID,
			l.partition, b.tries, k.conn.address, describe(attempt))
	}
	switch {
	case attempt.Outcome == checker.Acked:
		b.settled, l.pace = true, backoff{}
		p.w.acked += len(messages)
	case p.acks == 0 && k.err == nil:
		b.settled = true
		if chance(p.rng, 10) {
			p.forgetLeader(l.partition) // no answer will ever say that it has moved
		}
	default:
		if !p.idempotent && b.tries > p.retries {
			b.settled = true
			p.kept -= len(messages)
		}
		if !l.halted {
			p.halt(l)
		}
	}
	for len(l.queue) > 0 && l.queue[0].settled {
		l.queue = slices.Delete(l.queue, 0, 1)
	}
	if l.orphaned && l.flying == 0 {
		p.abandon(l)
	}
}

func (p *producer) halt(l *lane) {
	if l.pace == (backoff{}) {
		p.w.suspectFailover()
	}
	l.halted, l.retryAt = true, p.now()+l.pace.next(p.rng)
	if chance(p.rng, 80) { // otherwise try the same node again, as a client with stale metadata does
		p.forgetLeader(l.partition)
	}
}

func describe(attempt *checker.Attempt) string {
	switch attempt.Outcome {
	case checker.Acked:
		return "acknowledged at offset " + strconv.FormatInt(attempt.Offset, 10)
	case checker.Refused:
		return "refused"
	default:
		return "outcome unknown"
	}
}
