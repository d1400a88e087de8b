package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/group"
	"tercet/node/txn"
)

const offsetCommitJoins = 5

// errStageAgain is retried by every client, at the same coordinator.
var errStageAgain = &refusal{kerr.CoordinatorLoadInProgress, "the transaction's coordinator did not answer"}

// txnOffsetCommit is offsetCommit inside a transaction. Version 3 names the member, and 5 joins the transaction
// without AddOffsetsToTxn.
func (s *Server) txnOffsetCommit(c *call, request *kmsg.TxnOffsetCommitRequest) {
	plain, topics := kmsg.NewPtrOffsetCommitRequest(), s.lookup(c, auth.Read)
	topics.barred = c.checkTransactionalOffsets(request.TransactionalID, request.Group)
	for _, t := range request.Topics {
		topic := kmsg.OffsetCommitRequestTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topics.expect(s.broker.Topic(t.Topic), p.Partition)
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
		plain.Topics = append(plain.Topics, topic)
	}
	topics.refresh(func() {
		screened, offsets := screenCommit(topics, plain)
		s.stage(request, offsets, func(err error) {
			code := transactionErrorCode(err, false)
			if errors.Is(err, group.ErrLimit) {
				code = kerr.InvalidCommitOffsetSize.Code
			}
			response := kmsg.NewPtrTxnOffsetCommitResponse()
			for _, t := range screened.Topics {
				answered := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic}
				for _, p := range t.Partitions {
					if p.ErrorCode == 0 {
						p.ErrorCode = code
					}
					answered.Partitions = append(answered.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition(p))
				}
				response.Topics = append(response.Topics, answered)
			}
			c.reply(response)
		})
	})
}

func (s *Server) stage(request *kmsg.TxnOffsetCommitRequest, offsets []group.Offset, done func(error)) {
	if _, err := s.broker.Coordinator(request.Group); err != nil || len(offsets) == 0 {
		done(err)
		return
	}
	finish := func(err error) {
		if errors.Is(err, txn.ErrEnded) || errors.Is(err, txn.ErrBusy) {
			err = errStageAgain
		}
		done(err)
	}
	producer, parties := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, s.broker.GroupAsParty(request.Group)
	s.broker.JoinTransaction(request.TransactionalID, producer, parties, request.Version >= offsetCommitJoins, func(ticket txn.Ticket, err error) {
		switch coordinator, moved := s.broker.Coordinator(request.Group); {
		case broker.IsTransient(err):
			done(errStageAgain)
		case err != nil:
			finish(err)
		case moved != nil:
			done(moved)
		default:
			coordinator.Stage(groupCaller(request.Group, request.MemberID, request.InstanceID, request.Generation), ticket, offsets, finish)
		}
	})
}
