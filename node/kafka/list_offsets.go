package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/partition"
)

// The timestamps that stand for a place in the log. The last three are about tiered storage: here
// everything is local, and nothing is remote.
const (
	latestOffset        = -1
	earliestOffset      = -2
	maxTimestampOffset  = -3
	earliestLocalOffset = -4
	latestRemoteOffset  = -5
	pendingUploadOffset = -6
)

var (
	errRepeatedPartition = &refusal{kerr.InvalidRequest, "the partition is listed more than once"}
	errUnknownTimestamp  = &refusal{kerr.UnsupportedVersion, "unknown special timestamp"}
)

// An offsetQuery is one partition's part of a ListOffsets request.
type offsetQuery struct {
	ref    topicRef
	wanted kmsg.ListOffsetsRequestTopicPartition
	answer *kmsg.ListOffsetsResponseTopicPartition
}

// listOffsets confirms all of its partitions at once, and then searches them one at a time,
// because a search can read and decompress a batch.
func (s *Server) listOffsets(c *call, request *kmsg.ListOffsetsRequest) {
	l := s.lookup(c, auth.Describe)
	response, queries := offsetQueries(request)
	for _, q := range queries {
		l.expect(l.topic(q.ref), q.wanted.Partition)
	}
	l.refresh(func() {
		var confirmations await.Countdown
		for _, q := range queries {
			if q.wanted.Timestamp == earliestOffset {
				continue // An old answer is as good as a new one: it never skips a record.
			}
			confirmations.Add()
			l.confirmedLog(q.ref, q.wanted.Partition, q.wanted.CurrentLeaderEpoch, func(_ broker.Log, err error) {
				q.answer.ErrorCode = errorCode(err)
				confirmations.Done()
			})
		}
		confirmations.Then(func() {
			oneByOne(len(queries),
				func(i int, next func()) { queries[i].search(l, request.IsolationLevel, next) },
				func() { c.reply(response) })
		})
	})
}

// offsetQueries lays out the reply. As in Kafka, a partition may be asked about only once.
func offsetQueries(request *kmsg.ListOffsetsRequest) (*kmsg.ListOffsetsResponse, []offsetQuery) {
	type key struct {
		topic string
		index int32
	}
	mentions := make(map[key]int)
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			mentions[key{topic.Topic, wanted.Partition}]++
		}
	}
	response := &kmsg.ListOffsetsResponse{Topics: make([]kmsg.ListOffsetsResponseTopic, len(request.Topics))}
	queries := make([]offsetQuery, 0, len(mentions))
	for i, topic := range request.Topics {
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: answers}
		for j, wanted := range topic.Partitions {
			answers[j].Default()
			answers[j].Partition = wanted.Partition
			if mentions[key{topic.Topic, wanted.Partition}] > 1 {
				answers[j].ErrorCode = errorCode(errRepeatedPartition)
			} else {
				queries = append(queries, offsetQuery{topicRef{name: topic.Topic}, wanted, &answers[j]})
			}
		}
	}
	return response, queries
}

func (q offsetQuery) search(l *lookup, isolation int8, next func()) {
	if q.answer.ErrorCode != 0 {
		next()
		return
	}
	done := func(found partition.Found, err error) {
		if q.answer.ErrorCode = errorCode(err); err == nil && found.Offset >= 0 {
			q.answer.Offset, q.answer.Timestamp, q.answer.LeaderEpoch = found.Offset, found.TimeMillis, found.Epoch
		}
		next()
	}
	none := partition.Found{Offset: -1}
	log, err := l.log(q.ref, q.wanted.Partition, q.wanted.CurrentLeaderEpoch)
	ifVisible := func(found partition.Found, err error) {
		if found.Offset >= visibleEnd(log, isolation) {
			found = none
		}
		done(found, err)
	}
	switch millis := q.wanted.Timestamp; {
	case err != nil:
		done(none, err)
	case millis >= 0:
		log.OffsetForTime(millis, ifVisible)
	case millis == maxTimestampOffset:
		log.OffsetOfMaxTime(ifVisible)
	case millis == latestOffset:
		done(partition.Found{Offset: visibleEnd(log, isolation), TimeMillis: -1, Epoch: log.Epoch()}, nil)
	case millis == earliestOffset || millis == earliestLocalOffset:
		done(partition.Found{Offset: log.Start(), TimeMillis: -1, Epoch: log.EpochAt(log.Start())}, nil)
	case millis == latestRemoteOffset || millis == pendingUploadOffset:
		done(none, nil)
	default:
		done(none, errUnknownTimestamp)
	}
}
