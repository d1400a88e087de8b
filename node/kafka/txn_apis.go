package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/broker"
	"tercet/node/peer"
	"tercet/node/txn"
)

// transactionAPIs are the table's rows for producer ids and transactions. Only brokers send AddPartitionsToTxn beyond
// version 3.
func transactionAPIs() []api {
	return []api{
		serve(0, 5, (*Server).initProducerID).limitedTo(smallFrameBytes),
		serve(0, 3, (*Server).addPartitionsToTxn),
		serve(0, 4, (*Server).addOffsetsToTxn).limitedTo(smallFrameBytes),
		serve(0, 5, (*Server).endTxn).limitedTo(smallFrameBytes),
		serve(0, 5, (*Server).txnOffsetCommit),
		serve(0, 2, (*Server).writeTxnMarkers),
		serve(0, 0, (*Server).describeProducers),
		serve(0, 0, (*Server).describeTransactions),
		serve(0, 2, (*Server).listTransactions).limitedTo(smallFrameBytes),
	}
}

// The versions from which a client knows PRODUCER_FENCED.
const (
	initKnowsFenced = 4
	knowsFenced     = 2
)

var transactionErrorCodes = errorTable{
	{txn.ErrInvalidName, kerr.InvalidRequest},
	{txn.ErrInvalidTimeout, kerr.InvalidTransactionTimeout},
	{txn.ErrUnknown, kerr.InvalidProducerIDMapping},
	{txn.ErrFenced, kerr.InvalidProducerEpoch},
	{txn.ErrInvalidState, kerr.InvalidTxnState},
	{txn.ErrBusy, kerr.ConcurrentTransactions},
	{txn.ErrLimit, kerr.PolicyViolation},
	{broker.ErrNotUpgraded, kerr.CoordinatorLoadInProgress},
}

// transactionErrorCode is groupErrorCode for the requests about a transaction.
func transactionErrorCode(err error, knowsFenced bool) int16 {
	if knowsFenced && errors.Is(err, txn.ErrFenced) {
		return kerr.ProducerFenced.Code
	}
	if known := transactionErrorCodes.find(err); known != nil {
		return known.Code
	}
	return groupErrorCode(err)
}

// describeFeatures tells clients that they may use the second version of transactions, and the newer kinds of group.
func (s *Server) describeFeatures(response *kmsg.ApiVersionsResponse) {
	if !s.broker.Supports(peer.LevelTransactions) {
		return
	}
	response.FinalizedFeaturesEpoch = peer.LevelTransactions
	for _, feature := range []kmsg.ApiVersionsResponseSupportedFeature{
		{Name: "group.version", MinVersion: 1, MaxVersion: 1}, {Name: "share.version", MinVersion: 1, MaxVersion: 1},
		{Name: "transaction.version", MinVersion: 1, MaxVersion: 2},
	} {
		response.SupportedFeatures = append(response.SupportedFeatures, feature)
		response.FinalizedFeatures = append(response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{
			Name: feature.Name, MinVersionLevel: feature.MaxVersion, MaxVersionLevel: feature.MaxVersion,
		})
	}
}
