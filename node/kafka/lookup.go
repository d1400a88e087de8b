package kafka

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/shard"
)

// noEpoch in a request asks for no check of the leader epoch.
const noEpoch = -1

var (
	errUnknownTopicID = &refusal{kerr.UnknownTopicID, "no topic has this id"}
	errFencedEpoch    = &refusal{kerr.FencedLeaderEpoch, "the client's leader epoch is out of date"}
	errUnknownEpoch   = &refusal{kerr.UnknownLeaderEpoch, "the client's leader epoch is ahead of this node's"}
	errMetadataStale  = fmt.Errorf("%w: this node cannot reach the controller", shard.ErrNotLeader)
)

// A topicRef is how a request names a topic: by name, or in the newest versions by id.
type topicRef struct {
	name string
	id   controller.TopicID
	byID bool
}

// nameOrID is for the requests that may give either.
func nameOrID(name *string, id controller.TopicID) topicRef {
	ref := topicRef{id: id, byID: name == nil || id != controller.TopicID{}}
	if name != nil {
		ref.name = *name
	}
	return ref
}

func (ref topicRef) names(topic *controller.Topic) bool {
	if ref.byID {
		return ref.id == topic.ID
	}
	return ref.name == topic.Name
}

// A lookup finds the topics and partitions of one request.
//
// This node's metadata can lag, and clients act on "not found". So a handler first passes
// everything that it will need to expect, and then calls refresh if anything is missing.
type lookup struct {
	broker *broker.Broker
	call   *call
	// action is what the client must be allowed on each topic, or noTopicRight.
	action auth.Action
	// barred, if set, is why the request is refused for every topic.
	barred  error
	missing bool
	// stale means that the refresh failed, so what is missing may still exist.
	stale bool
}

// noTopicRight is for the requests that a right on the cluster allows.
const noTopicRight auth.Action = ""

func (s *Server) lookup(c *call, action auth.Action) *lookup {
	return &lookup{broker: s.broker, call: c, action: action}
}

// denied is why the client may not take the action on a topic, which is nil if it does not exist. Handlers ask
// before they say that it does not.
func (l *lookup) denied(ref topicRef, topic *controller.Topic) error {
	name := ref.name
	if topic != nil {
		name = topic.Name
	}
	if l.barred != nil || l.action == noTopicRight || ref.byID && topic == nil {
		return l.barred
	}
	if l.call.check(l.action, auth.Topic(name)) != nil {
		return errTopicDenied
	}
	return nil
}

// refreshNow is refresh for a request that must not act on an old state.
func (l *lookup) refreshNow(next func()) {
	l.missing = true
	l.refresh(next)
}

func (l *lookup) topic(ref topicRef) *controller.Topic {
	if offsets := l.broker.OffsetsTopic(); offsets != nil && ref.names(offsets) {
		return offsets
	}
	if ref.byID {
		return l.broker.TopicByID(ref.id)
	}
	return l.broker.Topic(ref.name)
}

// expect notes whether a topic, which may be nil, has a partition.
func (l *lookup) expect(topic *controller.Topic, index int32) {
	l.missing = l.missing || !hasPartition(topic, index)
}

// refresh calls next, at once if nothing is missing.
func (l *lookup) refresh(next func()) {
	if !l.missing || l.barred != nil {
		next()
		return
	}
	l.broker.Refresh(func(err error) {
		l.stale = err != nil
		next()
	})
}

// notFound is the error for a topic that is still missing after refresh.
func (l *lookup) notFound(ref topicRef) error {
	switch {
	case l.stale:
		return errMetadataStale
	case ref.byID:
		return errUnknownTopicID
	default:
		return controller.ErrUnknownTopic
	}
}

// log returns a partition that this node leads, in the epoch that the client believes it does, if the client may have it.
// The result is good until the next wait.
func (l *lookup) log(ref topicRef, index, clientEpoch int32) (broker.Log, error) {
	topic := l.topic(ref)
	if err := l.denied(ref, topic); err != nil {
		return broker.Log{}, err
	}
	if topic == nil {
		return broker.Log{}, l.notFound(ref)
	}
	if l.stale && !hasPartition(topic, index) {
		return broker.Log{}, errMetadataStale
	}
	log, err := l.broker.Led(topic, index)
	switch {
	case err != nil || clientEpoch == noEpoch || clientEpoch == log.Epoch():
		return log, err
	case clientEpoch < log.Epoch():
		return broker.Log{}, errFencedEpoch
	default:
		return broker.Log{}, errUnknownEpoch
	}
}

// confirmedLog is log, once a majority has agreed that this node still leads. Only then is the
// log's end known to be the newest.
func (l *lookup) confirmedLog(ref topicRef, index, clientEpoch int32, done func(broker.Log, error)) {
	log, err := l.log(ref, index, clientEpoch)
	if err != nil {
		done(log, err)
		return
	}
	log.Confirm(func(err error) {
		if err != nil {
			done(broker.Log{}, shard.ErrNotLeader)
			return
		}
		done(l.log(ref, index, clientEpoch))
	})
}

// otherLeader finds the node that leads a partition, unless that is this one.
func (l *lookup) otherLeader(ref topicRef, index int32) (_ kmsg.MetadataResponseBroker, epoch int32, found bool) {
	if topic := l.topic(ref); hasPartition(topic, index) {
		placement, nodes := l.broker.Placement(topic.Partitions[index]), l.broker.Nodes()
		if at := nodeIndex(nodes, placement.Leader); at >= 0 && placement.Leader != l.broker.NodeID() {
			return describeNode(nodes[at]), placement.Epoch, true
		}
	}
	return kmsg.MetadataResponseBroker{}, 0, false
}

func hasPartition(topic *controller.Topic, index int32) bool {
	return topic != nil && index >= 0 && int(index) < len(topic.Partitions)
}

func allIndexes(topic *controller.Topic) []int32 {
	indexes := make([]int32, len(topic.Partitions))
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}

// allTopics is the stored ones, by name, and then the one that shows groups.
func (s *Server) allTopics() []*controller.Topic {
	if offsets := s.broker.OffsetsTopic(); offsets != nil {
		return append(s.broker.Topics(), offsets)
	}
	return s.broker.Topics()
}

// visibleTopics is those of allTopics that the client may know of.
func (s *Server) visibleTopics(c *call) []*controller.Topic {
	return slices.DeleteFunc(s.allTopics(), func(topic *controller.Topic) bool { return !c.sees(topic.Name) })
}

// showsGroups reports whether the name is that of the offsets topic, which takes no change.
func (s *Server) showsGroups(name string) bool {
	return name == controller.OffsetsTopicName && s.broker.OffsetsTopic() != nil
}
