package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/txn"
)

const endRenewsEpoch = 5

// endTxn commits or aborts. From version 5 that also gives the producer a new epoch.
func (s *Server) endTxn(c *call, request *kmsg.EndTxnRequest) {
	answer := func(next txn.Producer, err error) {
		if err != nil {
			next = txn.NoProducer
		}
		c.reply(&kmsg.EndTxnResponse{
			ErrorCode: transactionErrorCode(err, request.Version >= knowsFenced), ProducerID: next.ID, ProducerEpoch: next.Epoch,
		})
	}
	if err := c.check(auth.Write, auth.TransactionalID(request.TransactionalID)); err != nil {
		answer(txn.NoProducer, err)
		return
	}
	producer, renew := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, request.Version >= endRenewsEpoch
	end := func(spare int64, err error) {
		if err != nil {
			answer(producer, errNoProducerID)
		} else if coordinator, err := s.broker.Transactions(request.TransactionalID); err != nil {
			answer(producer, err)
		} else {
			coordinator.End(request.TransactionalID, producer, request.Commit, renew, spare, answer)
		}
	}
	if renew && producer.NeedsSpare() {
		s.broker.NewProducerID(end)
	} else {
		end(-1, nil)
	}
}
