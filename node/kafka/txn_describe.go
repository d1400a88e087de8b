package kafka

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/txn"
)

// describeTransactions reports on transactional ids.
func (s *Server) describeTransactions(c *call, request *kmsg.DescribeTransactionsRequest) {
	response, seen := kmsg.NewPtrDescribeTransactionsResponse(), seenSet[string]{}
	var reads await.Countdown
	for _, name := range request.TransactionalIDs {
		if seen.repeats(name) {
			continue
		}
		at := len(response.TransactionStates)
		response.TransactionStates = append(response.TransactionStates, kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: name})
		answer := func(d txn.Description, err error) {
			s.describeTransaction(c, &response.TransactionStates[at], d, err)
			reads.Done()
		}
		reads.Add()
		coordinator, err := s.broker.Transactions(name)
		if err = cmp.Or(c.check(auth.Describe, auth.TransactionalID(name)), err); err != nil {
			answer(txn.Description{}, err)
		} else {
			coordinator.Describe(name, answer)
		}
	}
	reads.Then(func() { c.reply(response) })
}

func (s *Server) describeTransaction(c *call, answer *kmsg.DescribeTransactionsResponseTransactionState, d txn.Description, err error) {
	answer.StartTimestamp, answer.ProducerID, answer.ProducerEpoch = -1, -1, -1
	if answer.ErrorCode = transactionErrorCode(err, true); errors.Is(err, txn.ErrUnknown) {
		answer.ErrorCode = kerr.TransactionalIDNotFound.Code
	}
	if err != nil {
		return
	}
	answer.State, answer.TimeoutMillis, answer.ProducerID, answer.ProducerEpoch = transactionState(d), int32(d.TimeoutMillis), d.ID, d.Epoch
	if d.State != txn.Empty {
		answer.StartTimestamp = d.StartMillis
	}
	positions := map[string]int{}
	for _, p := range d.Partitions {
		topic, index := s.broker.TopicOfPartition(p.ID)
		if topic == nil || !c.sees(topic.Name) {
			continue
		}
		if _, listed := positions[topic.Name]; !listed {
			positions[topic.Name] = len(answer.Topics)
			answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name})
		}
		listed := &answer.Topics[positions[topic.Name]]
		listed.Partitions = append(listed.Partitions, index)
	}
}

// transactionState is Kafka's name for it.
func transactionState(d txn.Description) string {
	phase := "Complete"
	if d.Ending {
		phase = "Prepare"
	}
	switch d.State {
	case txn.Ongoing:
		return "Ongoing"
	case txn.Committed:
		return phase + "Commit"
	case txn.Aborted:
		return phase + "Abort"
	default:
		return "Empty"
	}
}
