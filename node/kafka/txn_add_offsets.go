package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/txn"
)

func (c *call) checkTransactionalOffsets(transactionalID, group string) error {
	if err := c.check(auth.Write, auth.TransactionalID(transactionalID)); err != nil {
		return err
	}
	return c.check(auth.Read, auth.Group(group))
}

// addOffsetsToTxn lets a transaction commit a group's offsets.
func (s *Server) addOffsetsToTxn(c *call, request *kmsg.AddOffsetsToTxnRequest) {
	if err := c.checkTransactionalOffsets(request.TransactionalID, request.Group); err != nil {
		c.reply(&kmsg.AddOffsetsToTxnResponse{ErrorCode: errorCode(err)})
		return
	}
	producer := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
	s.addToTransaction(request, request.TransactionalID, producer, s.broker.GroupAsParty(request.Group), func(code int16) {
		c.reply(&kmsg.AddOffsetsToTxnResponse{ErrorCode: code})
	})
}
