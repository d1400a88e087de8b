package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/node/controller"
	"tercet/node/shard"
)

// maxTopicsPerRequest bounds the work, and the reply, of a request that changes topics or
// describes their configs.
const maxTopicsPerRequest = 10_000

var (
	errTooManyTopics = &refusal{
		kerr.PolicyViolation, fmt.Sprintf("more than %d topics in one request", maxTopicsPerRequest),
	}
	errTooManyPartitions = &refusal{
		kerr.PolicyViolation, fmt.Sprintf("more than %d partitions in one request", controller.MaxPartitions),
	}
	errRepeatedTopic = &refusal{kerr.InvalidRequest, "it is listed more than once"}
)

// screenTopics returns, for each of a request's topics, nil or the reason to leave it unchanged.
func screenTopics[T any, K comparable](topics []T, key func(T) K) []error {
	mentions := make(map[K]int)
	for _, topic := range topics {
		mentions[key(topic)]++
	}
	problems := make([]error, len(topics))
	for i, topic := range topics {
		switch {
		case len(topics) > maxTopicsPerRequest:
			problems[i] = errTooManyTopics
		case mentions[key(topic)] > 1:
			problems[i] = errRepeatedTopic
		}
	}
	return problems
}

// A partitionTally bounds the partitions that one request has planned, since each plan takes memory
// until the controller has answered.
type partitionTally int

func (t *partitionTally) add(count int) error {
	if count <= controller.MaxPartitionsPerTopic { // more is refused unplanned
		*t += partitionTally(max(count, 0))
	}
	if *t > controller.MaxPartitions {
		return errTooManyPartitions
	}
	return nil
}

// adminOutcome is the code and message for a topic. Admin clients do not expect the data path's
// codes for "try again", but all know a timeout.
func adminOutcome(err error) (int16, *string) {
	if errors.Is(err, shard.ErrNotLeader) || errors.Is(err, shard.ErrOverloaded) {
		return kerr.RequestTimedOut.Code, errorMessage(err)
	}
	return errorCode(err), errorMessage(err)
}
