package kafka

import (
	"encoding/binary"
	"iter"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/partition"
	"tercet/storage/batch"
)

// maxCopiedBytes is the size up to which copying a batch costs less than two more parts to send.
const maxCopiedBytes = 256

// The tagged fields of a leader hint: one of a partition, and one of the whole reply.
const currentLeaderTag, nodeEndpointsTag = 1, 0

// Upper bounds on the fields around the batches, in any version, without hints.
const (
	fetchReplyOverhead     = 32
	fetchTopicOverhead     = 24
	fetchPartitionOverhead = 48
	fetchAbortedOverhead   = 20
)

// encodeFetchReply returns a whole frame, in parts. Unlike kmsg's encoder it does not copy the
// batches: each is sent from the buffer that all its readers share, behind its own prefix.
func encodeFetchReply(correlationID, sessionID, throttleMillis int32, request *kmsg.FetchRequest, partitions []fetchedPartition,
	leaders ...kmsg.MetadataResponseBroker,
) [][]byte {
	w := newFetchWriter(request, partitions)
	w.own = appendReplyHeader(w.own, correlationID, w.flexible)
	w.own = kbin.AppendInt32(w.own, throttleMillis)
	if w.version >= fetchSessions {
		w.own = kbin.AppendInt16(w.own, 0) // Error code.
		w.own = kbin.AppendInt32(w.own, sessionID)
	}
	topics := 0
	for range byTopic(partitions) {
		topics++
	}
	w.length(topics)
	for ref, run := range byTopic(partitions) {
		switch {
		case w.version >= fetchTopicIDs:
			w.own = kbin.AppendUuid(w.own, ref.id)
		case w.flexible:
			w.own = kbin.AppendCompactString(w.own, ref.name)
		default:
			w.own = kbin.AppendString(w.own, ref.name)
		}
		w.length(len(run))
		for i := range run {
			w.partition(&run[i])
		}
		w.noTags()
	}
	w.endpoints(leaders)
	return w.finish()
}

// byTopic cuts the partitions wherever the topic changes. As in Kafka, a session can list a topic more than once.
func byTopic(partitions []fetchedPartition) iter.Seq2[*topicRef, []fetchedPartition] {
	return func(yield func(*topicRef, []fetchedPartition) bool) {
		for from, to := 0, 0; from < len(partitions); from = to {
			ref := partitions[from].ref
			for to < len(partitions) && *partitions[to].ref == *ref {
				to++
			}
			if !yield(ref, partitions[from:to]) {
				return
			}
		}
	}
}

// A fetchWriter builds a frame from bytes of its own and shared ones, alternately.
type fetchWriter struct {
	version  int16
	flexible bool
	parts    [][]byte
	// own is what has been written since the last part.
	own []byte
}

// newFetchWriter reserves all the memory that the reply needs.
func newFetchWriter(request *kmsg.FetchRequest, partitions []fetchedPartition) fetchWriter {
	ownBytes, parts := fetchReplyOverhead+fetchPartitionOverhead*len(partitions), 1
	for ref := range byTopic(partitions) {
		ownBytes += fetchTopicOverhead + len(ref.name)
	}
	for i := range partitions {
		ownBytes += fetchAbortedOverhead * len(partitions[i].aborted)
		for _, stored := range partitions[i].batches {
			if len(stored.Batch) <= maxCopiedBytes {
				ownBytes += len(stored.Batch)
			} else {
				ownBytes += batch.PrefixSize
				parts += 2
			}
		}
	}
	return fetchWriter{
		version: request.Version, flexible: request.IsFlexible(),
		parts: make([][]byte, 0, parts), own: make([]byte, 0, ownBytes),
	}
}

func (w *fetchWriter) partition(p *fetchedPartition) {
	w.own = kbin.AppendInt32(w.own, p.wanted.Partition)
	w.own = kbin.AppendInt16(w.own, p.errorCode)
	w.own = kbin.AppendInt64(w.own, p.end) // High watermark.
	w.own = kbin.AppendInt64(w.own, p.stable)
	if w.version >= fetchLogStart {
		w.own = kbin.AppendInt64(w.own, p.start)
	}
	w.length(len(p.aborted))
	for _, aborted := range p.aborted {
		w.own = kbin.AppendInt64(kbin.AppendInt64(w.own, aborted.Producer), aborted.First)
		w.noTags()
	}
	if w.version >= fetchReadReplica {
		w.own = kbin.AppendInt32(w.own, -1) // No preferred replica.
	}
	w.length(sizeOfBatches(p.batches)) // Never null, which librdkafka refuses.
	for _, stored := range p.batches {
		w.own = stored.Batch.AppendPrefix(w.own, stored.BaseOffset, stored.Epoch)
		if rest := stored.Batch[batch.PrefixSize:]; len(stored.Batch) <= maxCopiedBytes {
			w.own = append(w.own, rest...)
		} else {
			w.parts = append(w.parts, w.own, rest)
			w.own = w.own[len(w.own):]
		}
	}
	if p.leader == 0 {
		w.noTags()
		return
	}
	w.oneTag(currentLeaderTag, append(kbin.AppendInt32(kbin.AppendInt32(nil, p.leader), p.leaderEpoch), 0))
}

// endpoints ends the reply, with the addresses of the leaders that it hints at.
func (w *fetchWriter) endpoints(leaders []kmsg.MetadataResponseBroker) {
	if len(leaders) == 0 {
		w.noTags()
		return
	}
	list := kbin.AppendCompactArrayLen(nil, len(leaders))
	for _, node := range leaders {
		list = kbin.AppendInt32(kbin.AppendCompactString(kbin.AppendInt32(list, node.NodeID), node.Host), node.Port)
		list = append(kbin.AppendCompactNullableString(list, node.Rack), 0)
	}
	w.oneTag(nodeEndpointsTag, list)
}

func (w *fetchWriter) oneTag(tag byte, value []byte) {
	w.own = append(kbin.AppendUvarint(append(w.own, 1, tag), uint32(len(value))), value...)
}

// length writes the length of an array or of a byte string, which are encoded alike.
func (w *fetchWriter) length(n int) {
	if w.flexible {
		w.own = kbin.AppendCompactArrayLen(w.own, n)
	} else {
		w.own = kbin.AppendArrayLen(w.own, n)
	}
}

func (w *fetchWriter) noTags() {
	if w.flexible {
		w.own = append(w.own, 0)
	}
}

func (w *fetchWriter) finish() [][]byte {
	if len(w.own) > 0 {
		w.parts = append(w.parts, w.own)
	}
	size := 0
	for _, part := range w.parts {
		size += len(part)
	}
	binary.BigEndian.PutUint32(w.parts[0], uint32(size-lengthSize))
	return w.parts
}

func sizeOfBatches(batches []partition.Stored) int {
	size := 0
	for _, stored := range batches {
		size += len(stored.Batch)
	}
	return size
}
