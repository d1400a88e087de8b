package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/txn"
)

// addPartitionsToTxn adds all of the partitions, or none.
func (s *Server) addPartitionsToTxn(c *call, request *kmsg.AddPartitionsToTxnRequest) {
	topics := s.lookup(c, auth.Write)
	topics.barred = c.check(auth.Write, auth.TransactionalID(request.TransactionalID))
	for _, t := range request.Topics {
		for _, index := range t.Partitions {
			topics.expect(s.broker.Topic(t.Topic), index)
		}
	}
	topics.refresh(func() {
		response, refused := kmsg.NewPtrAddPartitionsToTxnResponse(), false
		var parties txn.Parties
		for _, t := range request.Topics {
			topic, answered := s.broker.Topic(t.Topic), kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
			denied := topics.denied(topicRef{name: t.Topic}, topic)
			for _, index := range t.Partitions {
				p := kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index}
				if denied == nil && hasPartition(topic, index) {
					parties.Partitions = append(parties.Partitions, topic.Partitions[index])
				} else {
					p.ErrorCode, refused = errorCode(cmp.Or(denied, broker.ErrUnknownPartition)), true
				}
				answered.Partitions = append(answered.Partitions, p)
			}
			response.Topics = append(response.Topics, answered)
		}
		answer := func(code int16) {
			for _, t := range response.Topics {
				for i := range t.Partitions {
					if t.Partitions[i].ErrorCode == 0 {
						t.Partitions[i].ErrorCode = code
					}
				}
			}
			c.reply(response)
		}
		if refused || len(parties.Partitions) == 0 {
			answer(kerr.OperationNotAttempted.Code)
			return
		}
		s.addToTransaction(request, request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, parties, answer)
	})
}

func (s *Server) addToTransaction(request kmsg.Request, name string, producer txn.Producer, parties txn.Parties, done func(code int16)) {
	answer := func(_ txn.Ticket, err error) { done(transactionErrorCode(err, request.GetVersion() >= knowsFenced)) }
	if coordinator, err := s.broker.Transactions(name); err != nil {
		answer(txn.Ticket{}, err)
	} else {
		coordinator.Join(name, producer, parties, true, answer)
	}
}
