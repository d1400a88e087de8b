package workload

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// latest and earliest are the times that ask ListOffsets for a partition's end and start.
	latest, earliest = -1, -2
	// maxProbes bounds the probes that wait for one node.
	maxProbes = 4
	// probeWait lets a probe outlast a pause, so that it is the first thing that the node answers.
	probeWait = 5 * time.Second
	// After a sign of a failover, probes come every failoverProbePause, and then not for failoverRest.
	failoverProbePause = 40 * time.Millisecond
	failoverRest       = 5 * time.Second
)

// An offsetReader asks any node for offsets, whether or not it leads, and names no epoch. A deposed
// leader that still answers, or a new one that answers too soon, then breaks linearizability.
type offsetReader struct {
	*client
	// urgent is the number of quick probes still to send.
	urgent    int
	restUntil time.Duration
}

// suspectFailover tells the offset readers that a leader may be changing.
func (w *Workload) suspectFailover() {
	for _, r := range w.readers {
		if r.now() >= r.restUntil && w.config.FailoverProbes > 0 {
			r.urgent, r.restUntil = w.config.FailoverProbes, r.now()+failoverRest
			w.env.Loop.After(0, r.wake)
		}
	}
}

func (r *offsetReader) run() {
	r.awaitPartitions()
	var node string
	for r.w.phase == running {
		if len(r.cluster.topics) < len(r.w.createdTopics()) {
			r.refresh() // for the topic ids
		}
		if node == "" || r.urgent > 0 || chance(r.rng, 40) {
			node = pick(r.rng, r.w.env.Bootstrap...)
		}
		if n := r.connect(endpoint{address: node}); n.pending() < maxProbes {
			r.probe(n)
		}
		if r.urgent > 0 {
			r.urgent--
			r.sleep(around(r.rng, failoverProbePause))
		} else {
			r.awaitFor(around(r.rng, millis(r.w.config.ProbeIntervalMillis)), func() bool { return r.urgent > 0 })
		}
	}
}

func (r *offsetReader) probe(n *conn) {
	switch roll := r.rng.IntN(100); {
	case roll < 30 && len(r.w.groups) > 0:
		name := pick(r.rng, r.w.groups...).name
		n.send(r.offsetFetchRequest(name, r.w.partitions), probeWait, func(k *call) { r.readCommits(k, name) })
	case roll < 85:
		n.send(listOffsetsRequest(r.w.partitions, latest), probeWait, func(k *call) { r.readOffsets(k, latest) })
	default:
		age := r.rng.Int64N(pick(r.rng, time.Second, r.now()-r.w.started).Milliseconds() + 1)
		target := max(0, r.w.env.Loop.Now().UnixMilli()-age)
		n.send(listOffsetsRequest(r.w.partitions, target), probeWait, func(k *call) { r.readOffsets(k, target) })
	}
}

func listOffsetsRequest(partitions []checker.Partition, target int64) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = -1
	for _, list := range byTopic(partitions, topicOf) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: list[0].Topic}
		for _, partition := range list {
			topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: partition.Index, CurrentLeaderEpoch: -1, Timestamp: target,
			})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// readOffsets records the offsets in a finished ListOffsets call, and returns the last, if any.
func (c *client) readOffsets(k *call, target int64) (offset int64, ok bool) {
	if k.err != nil {
		return 0, false
	}
	for _, topic := range k.response.(*kmsg.ListOffsetsResponse).Topics {
		for _, answer := range topic.Partitions {
			if !k.accepted(answer.ErrorCode, offsetErrors) {
				continue
			}
			offset, ok = answer.Offset, true
			if target == earliest {
				continue // see readBounds
			}
			partition := checker.Partition{Topic: topic.Topic, Index: answer.Partition}
			if target == latest {
				c.note("%s ends at %d, says %s", partition, offset, k.conn.address)
				c.history.RecordEndRead(
					checker.EndRead{Span: k.Span, Client: c.name, Partition: partition, Offset: offset})
				continue
			}
			c.note("%s reaches time %d at offset %d, says %s", partition, target, offset, k.conn.address)
			c.history.RecordTimeLookup(checker.TimeLookup{
				Span: k.Span, Client: c.name, Partition: partition,
				Target: target, Offset: offset, Timestamp: answer.Timestamp,
			})
		}
	}
	return offset, ok
}
