package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/txn"
)

var errNoProducerID = &refusal{kerr.CoordinatorLoadInProgress, "this node has no producer ids, and cannot reach the controller"}

// checkProducer lets whoever may write to some topic be idempotent.
func (c *call) checkProducer(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.check(auth.Write, auth.TransactionalID(*transactionalID))
	case c.connection.session.AllowsAny(auth.Write, auth.KindTopic):
		return nil
	}
	return c.check(auth.IdempotentWrite, auth.Cluster())
}

// initProducerID gives an idempotent producer a new id, whatever id it had before, and a transactional one a new
// epoch. From version 3 that says which producer it was.
func (s *Server) initProducerID(c *call, request *kmsg.InitProducerIDRequest) {
	answer := func(producer txn.Producer, err error) {
		if err != nil {
			producer = txn.NoProducer
		}
		c.reply(&kmsg.InitProducerIDResponse{
			ErrorCode: transactionErrorCode(err, request.Version >= initKnowsFenced), ProducerID: producer.ID, ProducerEpoch: producer.Epoch,
		})
	}
	if err := c.checkProducer(request.TransactionalID); err != nil {
		answer(txn.NoProducer, err)
		return
	}
	s.broker.NewProducerID(func(id int64, err error) {
		if err != nil {
			err = errNoProducerID
		}
		if err != nil || request.TransactionalID == nil {
			answer(txn.Producer{ID: id}, err)
			return
		}
		coordinator, err := s.broker.Transactions(*request.TransactionalID)
		if err != nil {
			answer(txn.NoProducer, err)
			return
		}
		was := txn.NoProducer
		if request.ProducerID >= 0 {
			was = txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
		}
		coordinator.Claim(*request.TransactionalID, was, time.Duration(request.TransactionTimeoutMillis)*time.Millisecond, id, answer)
	})
}
