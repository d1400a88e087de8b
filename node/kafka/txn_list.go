package kafka

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/txn"
)

// maxPatternBytes bounds the work of matching one transactional id.
const maxPatternBytes = 256

var transactionStates = []string{
	"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence",
}

// listTransactions lists the transactional ids that this node coordinates. Version 1 filters by age, and 2 by name.
func (s *Server) listTransactions(c *call, request *kmsg.ListTransactionsRequest) {
	response := kmsg.NewPtrListTransactionsResponse()
	for _, state := range request.StateFilters {
		if !slices.Contains(transactionStates, state) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, state)
		}
	}
	text := emptyIfNull(request.TransactionalIDPattern)
	pattern, err := regexp.Compile("^(?:" + text[:min(len(text), maxPatternBytes)] + ")$")
	if err != nil || len(text) > maxPatternBytes {
		response.ErrorCode = kerr.InvalidRegularExpression.Code
		c.reply(response)
		return
	}
	var all []txn.Description
	var reads await.Countdown
	for _, coordinator := range s.broker.TransactionCoordinators() {
		reads.Add()
		coordinator.List(func(some []txn.Description, err error) {
			if all = append(all, some...); err != nil {
				response.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			}
			reads.Done()
		})
	}
	reads.Then(func() {
		all = slices.DeleteFunc(all, func(d txn.Description) bool { return !c.allows(auth.Describe, auth.TransactionalID(d.Name)) })
		now := s.broker.NowMillis()
		s.loop.Offload(func() {
			for _, d := range all {
				state := transactionState(d)
				switch {
				case len(request.StateFilters) > 0 && !slices.Contains(request.StateFilters, state):
				case len(request.ProducerIDFilters) > 0 && !slices.Contains(request.ProducerIDFilters, d.ID):
				case request.DurationFilterMillis >= 0 && now-d.StartMillis <= request.DurationFilterMillis:
				case text == "" || pattern.MatchString(d.Name):
					response.TransactionStates = append(response.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
						TransactionalID: d.Name, ProducerID: d.ID, TransactionState: state,
					})
				}
			}
		}, func() { c.reply(response) })
	})
}
