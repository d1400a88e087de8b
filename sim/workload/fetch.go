package workload

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// maxStarved is how many answers in a row may be empty while they say that there is more to read.
const maxStarved = 20

// A cursor is a reader's place in a partition.
type cursor struct {
	partition checker.Partition
	position  int64
	// epoch is that of the message before position, or -1 if unknown.
	epoch int32
	// validated is the leader epoch under which the position was last checked for truncation.
	validated int32
	// end is the high watermark in the last answer.
	end int64
	// resetTo is where the cursor last jumped to because it was out of range.
	resetTo int64
}

func newCursor(partition checker.Partition, position int64, epoch int32) *cursor {
	return &cursor{partition: partition, position: position, epoch: epoch, validated: epoch}
}

func cursorTopic(at *cursor) string { return at.partition.Topic }

func findCursor(cursors []*cursor, partition checker.Partition) *cursor {
	if i := slices.IndexFunc(cursors, func(at *cursor) bool { return at.partition == partition }); i >= 0 {
		return cursors[i]
	}
	return nil
}

// A fetcher reads partitions from their leaders, one leader at a time.
type fetcher struct {
	*client
	maxWait                            time.Duration
	minBytes, maxBytes, partitionBytes int32
	// group and final are passed on to the history.
	group string
	final bool
	// sparse, if set, takes the answers. Only then may committed be set.
	sparse    *scanner
	committed bool

	turn    int
	starved int
	// strays are the cursors that the last answer called out of range.
	strays []*cursor

	sessions fetchSessions
}

func newFetcher(c *client) *fetcher {
	ampleBytes := c.w.env.FetchBytes
	return &fetcher{
		client:         c,
		sessions:       drawFetchSessions(c),
		maxWait:        millis(pick(c.rng, 0, 100, 300, 500)),
		minBytes:       pick[int32](c.rng, 1, 1, 1, 500),
		maxBytes:       pick[int32](c.rng, 1, 2000, ampleBytes, ampleBytes, ampleBytes),
		partitionBytes: pick[int32](c.rng, 1, 500, 8000, ampleBytes, ampleBytes),
	}
}

// poll fetches the next cursor in turn, and the others that share its leader. It reports whether that
// leader served them all.
func (f *fetcher) poll(cursors []*cursor) bool {
	f.turn = (f.turn + 1) % len(cursors)
	first := cursors[f.turn].partition
	if f.leader(first) == "" {
		if f.refresh(); f.leader(first) == "" {
			return false
		}
	}
	leader := endpoint{address: f.leader(first)}
	asked := slices.DeleteFunc(slices.Concat(cursors[f.turn:], cursors[:f.turn]), func(at *cursor) bool {
		return f.leader(at.partition) != leader.address
	})
	return f.validate(leader, asked) && f.fetch(leader, asked)
}

func (f *fetcher) request(cursors []*cursor) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch = -1, -1
	request.IsolationLevel = isolation(f.committed)
	request.MaxWaitMillis = int32(f.maxWait.Milliseconds())
	request.MinBytes, request.MaxBytes = f.minBytes, f.maxBytes
	for _, list := range byTopic(cursors, cursorTopic) {
		name := list[0].partition.Topic
		topic := kmsg.FetchRequestTopic{Topic: name, TopicID: f.topicID(name)}
		for _, at := range list {
			asked := kmsg.NewFetchRequestTopicPartition()
			asked.Partition, asked.FetchOffset = at.partition.Index, at.position
			asked.CurrentLeaderEpoch = f.cluster.routes[at.partition].epoch
			asked.PartitionMaxBytes = f.partitionBytes
			topic.Partitions = append(topic.Partitions, asked)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func (f *fetcher) fetch(leader endpoint, cursors []*cursor) bool {
	k := f.askInSession(leader, f.request(cursors))
	if k.err != nil || !k.accepted(k.response.(*kmsg.FetchResponse).ErrorCode, nil) {
		f.forgetLeaders(cursors)
		return false
	}
	served, fed, behind := 0, false, false
	for _, topic := range k.response.(*kmsg.FetchResponse).Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			at := findCursor(cursors, f.named(topic.Topic, topic.TopicID, answer.Partition))
			if at == nil {
				f.fault("the answer to %s lists a partition that was not asked for", k)
				continue
			}
			from := at.position
			if f.consume(k, at, answer) {
				served++
				fed, behind = fed || at.position != from, behind || at.position < at.end
			}
		}
	}
	if f.starved++; fed || !behind || served < len(cursors) {
		f.starved = 0
	} else if f.starved == maxStarved {
		f.fault("%s returned no whole batch %d times in a row, though it had more", k, maxStarved)
	}
	for _, at := range f.strays {
		f.reset(at)
	}
	f.strays = nil
	return served == len(cursors)
}

// consume records one partition's answer and moves the cursor on.
func (f *fetcher) consume(k *call, at *cursor, answer *kmsg.FetchResponseTopicPartition) bool {
	poll := checker.Poll{
		Span: k.Span, Client: f.name, Group: f.group, Final: f.final, Partition: at.partition, From: at.position,
	}
	if answer.RecordBatches == nil {
		f.fault("%s got null records for %s, which librdkafka rejects", k, at.partition)
	}
	if f.sparse != nil {
		return f.sparse.take(k, at, answer)
	}
	if answer.ErrorCode == kerr.OffsetOutOfRange.Code {
		f.note("%s has no offset %d, says %s", at.partition, at.position, k.conn.address)
		poll.OutOfRange = true
		f.history.RecordPoll(poll)
		f.strays = append(f.strays, at)
		return false
	}
	if !k.accepted(answer.ErrorCode, fetchErrors) {
		f.forgetLeader(at.partition)
		return false
	}
	var err error
	if poll.Records, err = f.w.readBatches(answer.RecordBatches, at.position); err != nil {
		f.fault("%s for %s at offset %d: %v", k, at.partition, at.position, err)
		return false
	}
	at.end = answer.HighWatermark
	if len(poll.Records) == 0 {
		return true
	}
	f.history.RecordPoll(poll)
	last := poll.Records[len(poll.Records)-1]
	if last.Offset >= at.end {
		f.fault("%s returned offset %d of %s, with a high watermark of %d", k, last.Offset, at.partition, at.end)
	}
	if f.w.env.Note != nil {
		f.note("read %s offsets %d to %d from %s", at.partition, poll.Records[0].Offset, last.Offset, k.conn.address)
	}
	at.position, at.epoch = last.Offset+1, last.Epoch
	return true
}

func (c *client) forgetLeaders(cursors []*cursor) {
	for _, at := range cursors {
		c.forgetLeader(at.partition)
	}
}

// validate asks each partition's new leader whether the log was truncated below the cursor, as the Java
// consumer does. It reports whether all were answered.
func (f *fetcher) validate(leader endpoint, cursors []*cursor) bool {
	for _, at := range cursors {
		current := f.cluster.routes[at.partition].epoch
		if at.epoch < 0 || current <= at.validated || current < at.epoch {
			continue
		}
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: at.partition.Topic,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
				{Partition: at.partition.Index, CurrentLeaderEpoch: current, LeaderEpoch: at.epoch},
			},
		}}
		k := f.ask(leader, request, 0)
		if k.err == nil {
			for _, topic := range k.response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
				if len(topic.Partitions) == 1 && k.accepted(topic.Partitions[0].ErrorCode, offsetErrors) {
					at.validated = current
					f.history.RecordEpochEnd(checker.EpochEnd{
						Span: k.Span, Client: f.name, Partition: at.partition,
						Epoch: at.epoch, Position: at.position, Offset: topic.Partitions[0].EndOffset,
					})
					if end := topic.Partitions[0].EndOffset; f.w.config.Lossy && end >= 0 && end < at.position {
						f.note("%s was truncated from %d to %d", at.partition, at.position, end)
						at.position, at.epoch = end, -1
					}
				}
			}
		}
		if at.validated != current {
			f.forgetLeader(at.partition)
			return false
		}
	}
	return true
}
