package workload

import (
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// startPause is the mean time between the trimmer's reads of a start.
	startPause = time.Second
	// deletePercent of those reads are followed by a deletion.
	deletePercent = 25
	// farBeyond is added to an offset to get one that cannot exist.
	farBeyond = 1 << 32
)

func (c Config) limited() bool { return c.RetentionMillis > 0 || c.RetentionBytes > 0 }

// trims reports whether the start of a topic's partitions may move.
func (w *Workload) trims(topic string) bool {
	return topic == w.topics[0] && (w.config.limited() || w.config.DeleteRecords)
}

// topicConfigs turns the default of 7 days off, since clocks jump.
func (w *Workload) topicConfigs(topic string, minInsync int) []kmsg.CreateTopicsRequestTopicConfig {
	var configs []kmsg.CreateTopicsRequestTopicConfig
	set := func(name, value string) {
		configs = append(configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	set("min.insync.replicas", strconv.Itoa(minInsync))
	age := -1
	if w.trims(topic) && w.config.RetentionMillis > 0 {
		age = w.config.RetentionMillis
	}
	if sparse := w.sparseTopic(topic); sparse.Compacted {
		if w.compactionConfigs(sparse, set); sparse.Age > 0 {
			age = int(sparse.Age.Milliseconds())
		}
	}
	set("retention.ms", strconv.Itoa(age))
	if w.trims(topic) && w.config.RetentionBytes > 0 {
		set("retention.bytes", strconv.Itoa(w.config.RetentionBytes))
	}
	if w.config.Unclean {
		set("unclean.leader.election.enable", "true")
	}
	return configs
}

// runTrimmer watches the starts of the first topic's partitions and, if it may, moves them.
func runTrimmer(c *client) {
	c.awaitPartitions()
	c.goal = "finish deleting records"
	for c.w.phase == running {
		partition := pick(c.rng, c.w.trimmedPartitions()...)
		start, end, ok := c.readBounds(partition, false)
		if ok && c.w.config.DeleteRecords && chance(c.rng, deletePercent) {
			before := start + c.rng.Int64N(max(end-start, 0)+1)
			c.deleteRecords(partition, pick(c.rng, before, before, before, before, start/2, end, -1, end+farBeyond))
		}
		c.sleep(around(c.rng, startPause))
	}
	c.w.writerEnded()
}

func (w *Workload) trimmedPartitions() []checker.Partition {
	return slices.DeleteFunc(slices.Clone(w.partitions), func(p checker.Partition) bool { return !w.trims(p.Topic) })
}

// readBounds asks the leader for a partition's end and then its start. Only the answer about the end
// proves that the node still leads, so the start is as fresh as the first request.
func (c *client) readBounds(partition checker.Partition, final bool) (start, end int64, ok bool) {
	if c.leader(partition) == "" {
		if c.refresh(); c.leader(partition) == "" {
			return 0, 0, false
		}
	}
	leader, asked := endpoint{address: c.leader(partition)}, []checker.Partition{partition}
	first := c.ask(leader, listOffsetsRequest(asked, latest), 0)
	if end, ok = c.readOffsets(first, latest); ok {
		start, ok = c.readOffsets(c.ask(leader, listOffsetsRequest(asked, earliest), 0), earliest)
	}
	if !ok {
		c.forgetLeader(partition)
		return 0, 0, false
	}
	c.note("%s starts at %d, says %s", partition, start, leader.address)
	c.history.RecordStartRead(checker.StartRead{
		Span: checker.Span{Start: first.Start, End: c.now()}, Client: c.name,
		Partition: partition, Offset: start, Final: final,
	})
	return start, end, true
}

// awaitBounds is the finisher's readBounds, which does not give up.
func (c *client) awaitBounds(partition checker.Partition) (start, end int64) {
	for pace := (backoff{}); ; c.sleep(pace.next(c.rng)) {
		if start, end, ok := c.readBounds(partition, true); ok {
			return start, end
		}
	}
}

func (c *client) deleteRecords(partition checker.Partition, before int64) {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.TimeoutMillis = int32(c.timeout().Milliseconds())
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic:      partition.Topic,
		Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition.Index, Offset: before}},
	}}
	deletion := &checker.Deletion{
		Span: checker.Span{Start: c.now()}, Client: c.name, Partition: partition, Before: before,
	}
	// One that cannot succeed stays out of the history, where it would excuse any start.
	possible := before < farBeyond
	if possible {
		c.history.RecordDeletion(deletion)
	}
	k := c.ask(endpoint{address: c.leader(partition)}, request, c.timeout())
	if deletion.End = k.End; k.err != nil {
		if !k.written {
			deletion.Outcome = checker.Refused
		}
		return
	}
	topics := k.response.(*kmsg.DeleteRecordsResponse).Topics
	if len(topics) != 1 || len(topics[0].Partitions) != 1 {
		c.fault("the answer to %s is not about %s alone", k, partition)
		return
	}
	switch answer := topics[0].Partitions[0]; {
	case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
		if deletion.Outcome = checker.Refused; possible {
			c.symptom("%s denied that %s had reached offset %d", k, partition, before)
		}
	case !k.accepted(answer.ErrorCode, produceErrors):
		if !among(answer.ErrorCode, produceUndecided) {
			deletion.Outcome = checker.Refused
		}
	case !possible:
		c.fault("%s deleted %s up to offset %d, far beyond its end", k, partition, before)
	default:
		deletion.Outcome, deletion.NewStart = checker.Acked, answer.LowWatermark
		c.note("deleted %s up to offset %d; it starts at %d", partition, before, answer.LowWatermark)
	}
}

// reset moves a cursor that is out of range to the start, as auto.offset.reset=earliest does.
func (f *fetcher) reset(at *cursor) {
	if f.sparse != nil {
		f.sparse.rejoin(at)
		return
	}
	if at.position >= farBeyond || !f.w.config.Lossy && !f.w.trims(at.partition.Topic) {
		return
	}
	start, end, ok := f.readBounds(at.partition, f.final)
	if ok && (at.position < start || at.position > end) {
		*at = *newCursor(at.partition, start, -1)
		at.resetTo = start
	}
}

// awaitRetention gives the limits time to act, and then reads the starts for the checker.
func (c *client) awaitRetention(since time.Duration) {
	if !c.w.config.limited() {
		return
	}
	c.sleep(max(0, since+checker.RetentionGrace-c.now()))
	for _, partition := range c.w.trimmedPartitions() {
		c.goal = "read the start of " + partition.String()
		c.awaitBounds(partition)
	}
}
