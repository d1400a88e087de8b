package kafka

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/group"
	"tercet/node/queue"
	"tercet/node/share"
	"tercet/storage/batch"
)

// maxShareFetchBytes caps the records in one reply, which the last of them may pass.
const maxShareFetchBytes = 4 << 20

var (
	errOpeningAcks = &refusal{kerr.InvalidRequest, "a request that opens a share session cannot acknowledge"}
	errUnopened    = &refusal{kerr.UnknownTopicOrPartition, "no member of the share group has been assigned this topic"}
)

// shareFetch acknowledges, and then fetches. It never passes MaxRecords, so both of version 2's modes are alike.
func (s *Server) shareFetch(c *call, request *kmsg.ShareFetchRequest) {
	session, err := s.shareSessionFor(c, request)
	if err != nil {
		c.reply(&kmsg.ShareFetchResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
		return
	}
	sc := s.newShareCall(c, session)
	for _, t := range request.Topics {
		for _, p := range t.Partitions {
			sc.acknowledge(group.Partition{Topic: t.TopicID, Index: p.Partition}, acksOf(p.AcknowledgementBatches))
		}
	}
	epoch := session.epoch
	// A session that has gone on without this request must not be given records through it.
	overtaken := func() bool { return session.connection == nil || session.epoch != epoch || c.connection.closed }
	sc.afterAcks(request.ShareSessionEpoch, func() {
		if request.IsRenewAck || request.MaxRecords <= 0 {
			c.reply(sc.finish())
			return
		}
		for _, p := range session.partitions {
			topic := sc.topic(topicRef{byID: true, id: p.Topic})
			sc.expect(topic, p.Index)
			sc.missing = sc.missing || s.shares.Queue(session.key.group, topic) == nil
		}
		sc.refresh(func() {
			if overtaken() {
				c.reply(sc.finish())
			} else {
				sc.fetch(c, request)
			}
		})
	})
}

func (s *Server) shareSessionFor(c *call, request *kmsg.ShareFetchRequest) (*shareSession, error) {
	if err := c.check(auth.Read, auth.Group(emptyIfNull(request.GroupID))); err != nil {
		return nil, err
	}
	var added, forgotten []group.Partition
	for _, t := range request.Topics {
		for _, p := range t.Partitions {
			if request.ShareSessionEpoch == openingEpoch && len(p.AcknowledgementBatches) > 0 {
				return nil, errOpeningAcks
			}
			added = append(added, group.Partition{Topic: t.TopicID, Index: p.Partition})
		}
	}
	for _, t := range request.ForgottenTopicsData {
		for _, index := range t.Partitions {
			forgotten = append(forgotten, group.Partition{Topic: t.TopicID, Index: index})
		}
	}
	session, err := s.shareSessionOf(c, request.GroupID, request.MemberID, request.ShareSessionEpoch)
	if err == nil && len(added)+len(forgotten) > 0 {
		err = s.shareSessions.change(session, added, forgotten)
	}
	return session, err
}

func (sc *shareCall) fetch(c *call, request *kmsg.ShareFetchRequest) {
	if sc.groupRevoked() {
		c.reply(sc.finish())
		return
	}
	var wanted []share.Wanted
	wait := min(time.Duration(request.MaxWaitMillis)*time.Millisecond, maxTimeout)
	for _, p := range sc.session.partitions {
		ref := topicRef{byID: true, id: p.Topic}
		_, err := sc.log(ref, p.Index, noEpoch)
		if err == nil {
			if q := sc.server.shares.Queue(sc.session.key.group, sc.topic(ref)); q != nil {
				wanted = append(wanted, share.Wanted{Queue: q.ID, Topic: sc.topic(ref), Index: p.Index})
				continue
			}
			err = errUnopened
		}
		answer := sc.answerFor(p)
		answer.ErrorCode, answer.ErrorMessage, wait = errorCode(err), errorMessage(err), 0
	}
	mostBytes := c.connection.withinQuota(auth.Out, min(max(int(request.MaxBytes), 1), maxShareFetchBytes, sc.server.replies.Allowance()))
	most := queue.Amount{Count: int64(request.MaxRecords), Bytes: int64(mostBytes)}
	c.hurry, c.onClose, c.recheck = sc.session.Hurry, sc.session.Abandon, func() { sc.recheck(wanted) }
	sc.session.Fetch(wanted, most, wait, func(acquired share.Acquired) {
		c.hurry, c.onClose, c.recheck = nil, nil, nil
		taken := 0
		for _, w := range wanted {
			p := w.Topic.Partitions[w.Index]
			if records := acquired[p.ID]; len(records) > 0 {
				answer := sc.answerFor(group.Partition{Topic: w.Topic.ID, Index: w.Index})
				answer.Records, answer.AcquiredRecords = packRecords(records, sc.broker.Placement(p).Epoch), acquiredRanges(records)
				taken += len(answer.Records)
				sc.broker.Meter(broker.Kafka).Delivered(len(records), len(answer.Records))
			}
		}
		sc.server.replies.Owe(taken)
		sc.response.ThrottleMillis = c.connection.charge(auth.Out, taken)
		// A reply starts the connection's next request, which must not run inside whatever ended this fetch.
		sc.server.loop.Later(func() { c.reply(sc.finish()) })
	})
}

// groupRevoked fails the response if the client may no longer read as the group.
func (sc *shareCall) groupRevoked() bool {
	err := sc.call.check(auth.Read, auth.Group(sc.session.key.group))
	sc.response.ErrorCode, sc.response.ErrorMessage = errorCode(err), errorMessage(err)
	return err != nil
}

// recheck ends a waiting fetch with no records if it has lost a right.
func (sc *shareCall) recheck(wanted []share.Wanted) {
	revoked := sc.groupRevoked()
	for _, w := range wanted {
		if err := sc.denied(topicRef{}, w.Topic); err != nil {
			answer := sc.answerFor(group.Partition{Topic: w.Topic.ID, Index: w.Index})
			answer.ErrorCode, answer.ErrorMessage, revoked = errorCode(err), errorMessage(err), true
		}
	}
	if revoked {
		sc.session.Abandon()
	}
}

// packRecords makes a batch of each run of offsets.
func packRecords(rising []share.Record, leaderEpoch int32) (packed []byte) {
	var contents []batch.Content
	for i, r := range rising {
		if contents = append(contents, r.Content); i+1 < len(rising) && rising[i+1].Offset == r.Offset+1 {
			continue
		}
		run := rising[i+1-len(contents):]
		b := batch.PackTimed(contents, func(i int) int64 { return run[i].TimeMillis })
		packed = append(b.AppendPrefix(slices.Grow(packed, len(b)), run[0].Offset, leaderEpoch), b[batch.PrefixSize:]...)
		contents = contents[:0]
	}
	return packed
}

func acquiredRanges(rising []share.Record) (ranges []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) {
	for i, r := range rising {
		if i == 0 || r.Offset != rising[i-1].Offset+1 || r.Deliveries != rising[i-1].Deliveries {
			ranges = append(ranges, kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{FirstOffset: r.Offset, DeliveryCount: r.Deliveries})
		}
		ranges[len(ranges)-1].LastOffset = r.Offset
	}
	return ranges
}
