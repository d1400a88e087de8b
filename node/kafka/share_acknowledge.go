package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/group"
	"tercet/node/share"
)

var errMalformedAcks = &refusal{
	kerr.InvalidRequest, "acknowledgements must rise without overlap, and have one known type for a range or for each of its offsets",
}

// A shareCall is one ShareFetch or ShareAcknowledge request under way. The answer to the second is a part of that to
// the first.
type shareCall struct {
	lookup
	server   *Server
	session  *shareSession
	response kmsg.ShareFetchResponse
	// answers has one for each partition that the response will name, in the order of named.
	answers map[group.Partition]*kmsg.ShareFetchResponseTopicPartition
	named   []group.Partition
	acks    await.Countdown
}

func (s *Server) newShareCall(c *call, session *shareSession) *shareCall {
	return &shareCall{
		lookup: *s.lookup(c, auth.Read), server: s, session: session, answers: map[group.Partition]*kmsg.ShareFetchResponseTopicPartition{},
		response: kmsg.ShareFetchResponse{AcquisitionLockTimeoutMillis: int32(session.LockDuration().Milliseconds())},
	}
}

// shareAcknowledge cannot open a session. Version 2 added renewals.
func (s *Server) shareAcknowledge(c *call, request *kmsg.ShareAcknowledgeRequest) {
	var session *shareSession
	err := c.check(auth.Read, auth.Group(emptyIfNull(request.GroupID)))
	if err == nil && request.ShareSessionEpoch == openingEpoch {
		err = errShareEpoch
	}
	if err == nil {
		session, err = s.shareSessionOf(c, request.GroupID, request.MemberID, request.ShareSessionEpoch)
	}
	if err != nil {
		c.reply(&kmsg.ShareAcknowledgeResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
		return
	}
	sc := s.newShareCall(c, session)
	for _, t := range request.Topics {
		for _, p := range t.Partitions {
			sc.acknowledge(group.Partition{Topic: t.TopicID, Index: p.Partition}, acksOf(p.AcknowledgementBatches))
		}
	}
	sc.afterAcks(request.ShareSessionEpoch, func() { c.reply(acknowledgementsOf(sc.finish())) })
}

func acknowledgementsOf(fetched *kmsg.ShareFetchResponse) *kmsg.ShareAcknowledgeResponse {
	response := &kmsg.ShareAcknowledgeResponse{AcquisitionLockTimeoutMillis: fetched.AcquisitionLockTimeoutMillis}
	for _, t := range fetched.Topics {
		topic := kmsg.ShareAcknowledgeResponseTopic{TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ShareAcknowledgeResponseTopicPartition{
				Partition: p.Partition, ErrorCode: p.AcknowledgeErrorCode, ErrorMessage: p.AcknowledgeErrorMessage,
				CurrentLeader: kmsg.ShareAcknowledgeResponseTopicPartitionCurrentLeader(p.CurrentLeader),
			})
		}
		response.Topics = append(response.Topics, topic)
	}
	for _, node := range fetched.NodeEndpoints {
		response.NodeEndpoints = append(response.NodeEndpoints, kmsg.ShareAcknowledgeResponseNodeEndpoint(node))
	}
	return response
}

func (sc *shareCall) answerFor(p group.Partition) *kmsg.ShareFetchResponseTopicPartition {
	if sc.answers[p] == nil {
		sc.answers[p], sc.named = &kmsg.ShareFetchResponseTopicPartition{Partition: p.Index, Records: []byte{}}, append(sc.named, p)
		sc.answers[p].CurrentLeader.LeaderID, sc.answers[p].CurrentLeader.LeaderEpoch = -1, -1
	}
	return sc.answers[p]
}

// The two requests have the same acknowledgements under different names.
type (
	ackBatch      = kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch
	fetchAckBatch = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch
)

func acksOf[B ackBatch | fetchAckBatch](batches []B) []share.Ack {
	acks := make([]share.Ack, len(batches))
	for i := range batches {
		b := ackBatch(batches[i])
		acks[i] = share.Ack{First: b.FirstOffset, Last: b.LastOffset, Verdicts: b.AcknowledgeTypes}
	}
	return acks
}

func validAcks(acks []share.Ack) bool {
	last := int64(-1)
	for _, ack := range acks {
		unknown := slices.ContainsFunc(ack.Verdicts, func(v share.Verdict) bool { return v < share.Gap || v > share.Renew })
		if count := int64(len(ack.Verdicts)); unknown || ack.First <= last || ack.Last < ack.First || count != 1 && count-1 != ack.Last-ack.First {
			return false
		}
		last = ack.Last
	}
	return true
}

// acknowledge does not need this node to lead the partition still, since leases outlast leaders.
func (sc *shareCall) acknowledge(p group.Partition, acks []share.Ack) {
	answer, ref := sc.answerFor(p), topicRef{byID: true, id: p.Topic}
	sc.acks.Add()
	finish := func(err error) {
		if errors.Is(err, share.ErrNotHeld) {
			_, unled := sc.log(ref, p.Index, noEpoch)
			err = cmp.Or(unled, err)
		}
		if err != nil {
			answer.AcknowledgeErrorCode, answer.AcknowledgeErrorMessage = errorCode(err), errorMessage(err)
		}
		sc.acks.Done()
	}
	switch topic := sc.topic(ref); {
	case len(acks) == 0:
		finish(nil)
	case sc.denied(ref, topic) != nil:
		finish(errTopicDenied)
	case !validAcks(acks):
		finish(errMalformedAcks)
	case !hasPartition(topic, p.Index):
		finish(share.ErrNotHeld)
	default:
		sc.session.Acknowledge(topic.Partitions[p.Index].ID, acks, finish)
	}
}

// afterAcks calls next once the request's acknowledgements have taken effect or failed.
func (sc *shareCall) afterAcks(epoch int32, next func()) {
	if sc.session.DropMoved(); epoch == closingEpoch {
		sc.server.closeShareSession(sc.session)
	}
	sc.acks.Then(next)
}

// finish gathers the answers by topic, and names the leaders that the client does not know.
func (sc *shareCall) finish() *kmsg.ShareFetchResponse {
	response, places := &sc.response, map[[16]byte]int{}
	for _, p := range sc.named {
		answer := sc.answers[p]
		if moved := kerr.NotLeaderForPartition.Code; answer.ErrorCode == moved || answer.AcknowledgeErrorCode == moved {
			if node, epoch, found := sc.otherLeader(topicRef{byID: true, id: p.Topic}, p.Index); found {
				answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = node.NodeID, epoch
				if !slices.ContainsFunc(response.NodeEndpoints, func(e kmsg.ShareFetchResponseNodeEndpoint) bool { return e.NodeID == node.NodeID }) {
					response.NodeEndpoints = append(response.NodeEndpoints, kmsg.ShareFetchResponseNodeEndpoint(node))
				}
			}
		}
		at, found := places[p.Topic]
		if !found {
			at, places[p.Topic] = len(response.Topics), len(response.Topics)
			response.Topics = append(response.Topics, kmsg.ShareFetchResponseTopic{TopicID: p.Topic})
		}
		response.Topics[at].Partitions = append(response.Topics[at].Partitions, *answer)
	}
	return response
}
