package kafka

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/node/share"
	"tercet/node/txn"
	"tercet/storage/batch"
)

// maxMessageBytes keeps a message that quotes a client's input within what a reply can carry.
const maxMessageBytes = 1000

// An errorTable gives Kafka's codes for the core's errors, in order of precedence.
type errorTable []struct {
	core  error
	kafka *kerr.Error
}

// find gives nil for an error that is not listed.
func (t errorTable) find(err error) *kerr.Error {
	for _, known := range t {
		if errors.Is(err, known.core) {
			return known.kafka
		}
	}
	return nil
}

// code translates an error, or nil. A refusal has its own code.
func (t errorTable) code(err error, unlisted *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.kafka.Code
	}
	return cmp.Or(t.find(err), unlisted).Code
}

var errorCodes = errorTable{
	{shard.ErrNotLeader, kerr.NotLeaderForPartition},
	{shard.ErrTimeout, kerr.RequestTimedOut},
	{queue.ErrReformed, kerr.RequestTimedOut},
	// Of the codes that every client retries, this one says "not written" and keeps the leader.
	{shard.ErrOverloaded, kerr.NotEnoughReplicas},

	// This comes first, because its cause may be one of the next.
	{partition.ErrDamaged, kerr.KafkaStorageError},
	{batch.ErrCorrupt, kerr.CorruptMessage},
	{batch.ErrInvalid, kerr.InvalidRecord},
	{batch.ErrTooLarge, kerr.MessageTooLarge},

	{partition.ErrOutOfSequence, kerr.OutOfOrderSequenceNumber},
	{partition.ErrUnknownProducer, kerr.UnknownProducerID},
	{partition.ErrStaleProducerEpoch, kerr.InvalidProducerEpoch},
	{partition.ErrOffsetOutOfRange, kerr.OffsetOutOfRange},
	{partition.ErrTooManyTransactions, kerr.NotEnoughReplicas},

	{share.ErrNotHeld, kerr.InvalidRecordState},

	{txn.ErrInvalidName, kerr.InvalidRequest},
	{txn.ErrUnknown, kerr.InvalidProducerIDMapping},
	{txn.ErrFenced, kerr.InvalidProducerEpoch},
	{txn.ErrInvalidState, kerr.InvalidTxnState},
	{txn.ErrLimit, kerr.PolicyViolation},
	// When the client tries again, the transaction's coordinator is asked.
	{txn.ErrEnded, kerr.NotEnoughReplicas},

	{broker.ErrUnknownPartition, kerr.UnknownTopicOrPartition},
	{broker.ErrTooLarge, kerr.MessageTooLarge},
	{broker.ErrNotEnoughReplicas, kerr.NotEnoughReplicas},
	{broker.ErrDiskFull, kerr.KafkaStorageError},
	{broker.ErrNotDeletable, kerr.PolicyViolation},
	{broker.ErrNoLeader, kerr.LeaderNotAvailable},
	{broker.ErrAutoCreateOff, kerr.UnknownTopicOrPartition},
	{broker.ErrConfigsFixed, kerr.PolicyViolation},
	{broker.ErrPreferredLeads, kerr.ElectionNotNeeded},
	{broker.ErrPreferredUnfit, kerr.PreferredLeaderNotAvailable},

	{controller.ErrTopicExists, kerr.TopicAlreadyExists},
	{controller.ErrUnknownTopic, kerr.UnknownTopicOrPartition},
	{controller.ErrUnknownQueue, kerr.UnknownTopicOrPartition},
	{controller.ErrInvalidName, kerr.InvalidTopicException},
	{controller.ErrInvalidPartitions, kerr.InvalidPartitions},
	{controller.ErrInvalidReplication, kerr.InvalidReplicationFactor},
	{controller.ErrInvalidAssignment, kerr.InvalidReplicaAssignment},
	{controller.ErrInvalidConfig, kerr.InvalidConfig},
	{controller.ErrKeyless, kerr.InvalidRecord},
	{controller.ErrLimit, kerr.PolicyViolation},

	{auth.ErrInvalid, kerr.InvalidRequest},
	{auth.ErrNoCredential, kerr.ResourceNotFound},
	{auth.ErrFull, kerr.PolicyViolation},
	{broker.ErrAccessFixed, kerr.PolicyViolation},
}

// A refusal is an error that only this protocol has.
type refusal struct {
	kafka  *kerr.Error
	reason string
}

func (r *refusal) Error() string { return r.reason }

// errorCode translates an error, or nil. Clients take most codes to mean "nothing was written",
// so an error that is not listed becomes a timeout, which promises nothing.
func errorCode(err error) int16 { return errorCodes.code(err, kerr.RequestTimedOut) }

// errorMessage is the text that goes with a code, in the replies that have room for one.
func errorMessage(err error) *string {
	if err == nil {
		return nil
	}
	message := err.Error()
	return new(message[:min(len(message), maxMessageBytes)])
}
