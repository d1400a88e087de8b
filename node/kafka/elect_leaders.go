package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/shard"
)

// The kinds of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

var (
	errUncleanElection = &refusal{kerr.PolicyViolation, "Tercet recovers whole shards: run `tercet cluster recover`"}
	errElectionType    = &refusal{kerr.InvalidRequest, "unknown election type"}
)

// electLeaders holds one election for each shard, whose partitions share the outcome.
func (s *Server) electLeaders(c *call, request *kmsg.ElectLeadersRequest) {
	l := s.lookup(c, noTopicRight)
	l.barred = c.check(auth.Alter, auth.Cluster())
	l.refreshNow(func() {
		topics := request.Topics
		if topics == nil && l.barred == nil {
			for _, topic := range s.allTopics() {
				topics = append(topics, kmsg.ElectLeadersRequestTopic{Topic: topic.Name, Partitions: allIndexes(topic)})
			}
		}
		var elections await.Countdown
		byShard := map[shard.ID]*error{}
		elect := func(id shard.ID) *error {
			if byShard[id] == nil {
				byShard[id] = new(error)
				elections.Add()
				s.broker.ElectPreferred(id, requestTimeout(request.TimeoutMillis), func(err error) {
					c.audit(err, "elected a shard's preferred leader", "shard", id)
					*byShard[id] = err
					elections.Done()
				})
			}
			return byShard[id]
		}
		var outcomes []*error
		for _, wanted := range topics {
			for _, index := range wanted.Partitions {
				ref := topicRef{name: wanted.Topic}
				if err := checkElection(l, request.ElectionType, ref, index); err != nil {
					outcomes = append(outcomes, &err)
				} else {
					outcomes = append(outcomes, elect(l.topic(ref).Partitions[index].Shard))
				}
			}
		}
		elections.Then(func() {
			response := electionResults(topics, outcomes, request.Topics == nil)
			response.ErrorCode = errorCode(l.barred)
			c.reply(response)
		})
	})
}

func checkElection(l *lookup, kind int8, ref topicRef, index int32) error {
	switch topic := l.topic(ref); {
	case l.barred != nil:
		return l.barred
	case kind == uncleanElection:
		return errUncleanElection
	case kind != preferredElection:
		return errElectionType
	case topic == nil:
		return l.notFound(ref)
	case !hasPartition(topic, index):
		return broker.ErrUnknownPartition
	}
	return nil
}

// electionResults takes an outcome for each partition, in order. As in Kafka, a request for all partitions hears
// only of those that needed an election.
func electionResults(topics []kmsg.ElectLeadersRequestTopic, outcomes []*error, onlyNeeded bool) *kmsg.ElectLeadersResponse {
	response := kmsg.NewPtrElectLeadersResponse()
	for _, topic := range topics {
		answer := kmsg.ElectLeadersResponseTopic{Topic: topic.Topic}
		for i, index := range topic.Partitions {
			if err := *outcomes[i]; !onlyNeeded || !errors.Is(err, broker.ErrPreferredLeads) {
				result := kmsg.ElectLeadersResponseTopicPartition{Partition: index}
				result.ErrorCode, result.ErrorMessage = adminOutcome(err)
				answer.Partitions = append(answer.Partitions, result)
			}
		}
		if outcomes = outcomes[len(topic.Partitions):]; len(answer.Partitions) > 0 {
			response.Topics = append(response.Topics, answer)
		}
	}
	return response
}
