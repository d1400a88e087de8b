package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/txn"
)

// addOffsetsToTxn lets a transaction commit a group's offsets.
func (s *Server) addOffsetsToTxn(c *call, request *kmsg.AddOffsetsToTxnRequest) {
	producer := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
	s.addToTransaction(request, request.TransactionalID, producer, s.broker.GroupAsParty(request.Group), func(code int16) {
		c.reply(&kmsg.AddOffsetsToTxnResponse{ErrorCode: code})
	})
}
