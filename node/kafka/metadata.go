package kafka

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
)

const (
	// maxAutoCreations bounds the topics that one request creates. The client asks again for the rest.
	maxAutoCreations = 100

	// Below this version a request cannot forbid auto-creation.
	metadataAutoCreateFlag = 4
	// Below this version a topic's name cannot be null.
	metadataNullNames = 12
)

var errNotYet = &refusal{kerr.LeaderNotAvailable, "ask again"}

// A topicQuery is one topic of a Metadata request. Its error counts only if the topic is missing.
type topicQuery struct {
	ref topicRef
	err error
}

func (s *Server) metadata(c *call, request *kmsg.MetadataRequest) {
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		s.broker.AwaitElections(func() { s.answerMetadata(c, s.describeAllTopics(c, request)) })
		return
	}
	l := s.lookup(c, auth.Describe)
	queries := topicQueries(request)
	for _, q := range queries {
		if q.err == nil && (q.ref.byID || c.sees(q.ref.name)) {
			l.expect(l.topic(q.ref), 0)
		}
	}
	mayCreate := request.AllowAutoTopicCreation || request.Version < metadataAutoCreateFlag
	l.refresh(func() {
		s.settleMissing(l, queries, mayCreate, func() {
			s.broker.AwaitElections(func() { s.answerMetadata(c, s.describeTopics(l, queries, request)) })
		})
	})
}

// answerMetadata sends a client away if this node is cut off and has no leader to offer. Clients stay
// with a node for as long as it answers.
func (s *Server) answerMetadata(c *call, response *kmsg.MetadataResponse) {
	isLed := func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader >= 0 }
	hasLeader := func(t kmsg.MetadataResponseTopic) bool { return slices.ContainsFunc(t.Partitions, isLed) }
	useful := slices.ContainsFunc(response.Topics, hasLeader) || len(response.Topics) == 0 && s.broker.KnowsAnyLeader()
	// franz-go takes a hang-up at its first request for a failed login, and gives up.
	if useful || !s.broker.InMinority() || !c.connection.served {
		c.reply(response)
		return
	}
	s.logger.Debug("sending a Kafka client to another node", "client", c.clientHost)
	c.connection.close()
}

// topicQueries drops repeats, each of which would cost a whole topic in the reply.
func topicQueries(request *kmsg.MetadataRequest) []topicQuery {
	var queries []topicQuery
	seen := make(map[topicRef]bool)
	for _, topic := range request.Topics {
		q := topicQuery{ref: nameOrID(topic.Topic, topic.TopicID)}
		if q.ref.byID {
			q.ref.name = ""
		} else {
			q.err = controller.CheckKafkaName(q.ref.name)
		}
		if !seen[q.ref] {
			seen[q.ref] = true
			queries = append(queries, q)
		}
	}
	return queries
}

// settleMissing creates each missing topic, or notes why it does not.
func (s *Server) settleMissing(l *lookup, queries []topicQuery, mayCreate bool, done func()) {
	var creations await.Countdown
	started := 0
	for i := range queries {
		q := &queries[i]
		switch {
		case q.err != nil || l.topic(q.ref) != nil:
		case !q.ref.byID && !l.call.sees(q.ref.name):
		case l.stale || started == maxAutoCreations:
			q.err = errNotYet
		case mayCreate && !q.ref.byID:
			if q.err = s.checkAutoCreation(l.call, q.ref.name); q.err != nil {
				continue
			}
			started++
			creations.Add()
			s.broker.AutoCreateTopic(q.ref.name, func(_ *controller.Topic, err error) {
				if l.call.audit(err, "created a topic on first use", "topic", q.ref.name); errors.Is(err, broker.ErrAutoCreateOff) {
					started--
				}
				if q.err = err; err != nil && !isFinal(err) {
					q.err = errNotYet
				}
				creations.Done()
			})
		}
	}
	creations.Then(done)
}

func (s *Server) checkAutoCreation(c *call, name string) error {
	if !s.broker.AutoCreates() {
		return broker.ErrAutoCreateOff
	}
	return c.checkNewTopic(name)
}

// isFinal tells an answer from the controller from a failure to get one.
func isFinal(err error) bool {
	return errors.Is(err, broker.ErrAutoCreateOff) || !kerr.IsRetriable(kerr.ErrorForCode(errorCode(err)))
}

func (s *Server) describeAllTopics(c *call, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	nodes, topics := s.broker.Nodes(), s.visibleTopics(c)
	response := s.newMetadataResponse(c, request, nodes, len(topics))
	for i, topic := range topics {
		response.Topics[i] = s.describeTopic(c, request, topic, nodes)
	}
	return response
}

func (s *Server) describeTopics(l *lookup, queries []topicQuery, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	nodes := s.broker.Nodes()
	response := s.newMetadataResponse(l.call, request, nodes, len(queries))
	for i, q := range queries {
		topic := l.topic(q.ref)
		denied := l.denied(q.ref, topic)
		if topic != nil && denied == nil {
			response.Topics[i] = s.describeTopic(l.call, request, topic, nodes)
			continue
		}
		answer := &response.Topics[i]
		answer.Default()
		answer.ErrorCode, answer.TopicID = errorCode(cmp.Or(denied, q.err, l.notFound(q.ref))), q.ref.id
		if !q.ref.byID || request.Version < metadataNullNames {
			answer.Topic = &queries[i].ref.name
		}
	}
	return response
}

// newMetadataResponse names this node as the controller, since any node serves topic changes.
func (s *Server) newMetadataResponse(c *call, request *kmsg.MetadataRequest, nodes []broker.Node, topics int) *kmsg.MetadataResponse {
	response := kmsg.NewPtrMetadataResponse()
	response.AuthorizedOperations = c.operations(request.IncludeClusterAuthorizedOperations, auth.Cluster())
	response.ClusterID, response.ControllerID = new(s.broker.ClusterID()), s.broker.NodeID()
	response.Brokers = make([]kmsg.MetadataResponseBroker, len(nodes))
	for i, node := range nodes {
		response.Brokers[i] = describeNode(node)
	}
	response.Topics = make([]kmsg.MetadataResponseTopic, topics)
	return response
}

func (s *Server) describeTopic(c *call, request *kmsg.MetadataRequest, topic *controller.Topic, nodes []broker.Node) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID = &topic.Name, topic.ID
	answer.IsInternal = isInternal(topic)
	answer.AuthorizedOperations = c.operations(request.IncludeTopicAuthorizedOperations, auth.Topic(topic.Name))
	answer.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i := range topic.Partitions {
		answer.Partitions[i] = s.describePartition(topic, i, nodes)
	}
	return answer
}

// isInternal also makes patterns and mirrors pass over RocketMQ's retry and dead-letter topics, whose names Kafka
// would refuse.
func isInternal(topic *controller.Topic) bool {
	return topic.ShowsGroups() || controller.CheckKafkaName(topic.Name) != nil
}

func (s *Server) describePartition(topic *controller.Topic, index int, nodes []broker.Node) kmsg.MetadataResponseTopicPartition {
	placement := s.broker.Placement(topic.Partitions[index])
	answer := kmsg.MetadataResponseTopicPartition{
		Partition: int32(index), Leader: placement.Leader, LeaderEpoch: placement.Epoch,
		Replicas: placement.Replicas, ISR: placement.InSync, OfflineReplicas: placement.Offline,
	}
	if nodeIndex(nodes, placement.Leader) < 0 {
		answer.Leader, answer.ErrorCode = -1, kerr.LeaderNotAvailable.Code
	}
	return answer
}

// describeNode can ignore errors, because each node checks its own address when it starts.
func describeNode(node broker.Node) kmsg.MetadataResponseBroker {
	host, portText, _ := net.SplitHostPort(node.KafkaAddress)
	port, _ := strconv.ParseUint(portText, 10, 16)
	described := kmsg.MetadataResponseBroker{NodeID: node.ID, Host: host, Port: int32(port)}
	if node.Rack != "" {
		described.Rack = new(node.Rack)
	}
	return described
}

func nodeIndex(nodes []broker.Node, id int32) int {
	return slices.IndexFunc(nodes, func(node broker.Node) bool { return node.ID == id })
}
