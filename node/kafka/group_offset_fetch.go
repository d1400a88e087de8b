package kafka

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
	"tercet/node/group"
)

type (
	askedOffsets    = kmsg.OffsetFetchRequestGroup
	topicOffsets    = kmsg.OffsetFetchResponseGroupTopic
	partitionOffset = kmsg.OffsetFetchResponseGroupTopicPartition
)

var errRepeatedGroup = &refusal{kerr.InvalidRequest, "the request names this group twice"}

// offsetFetch reads committed offsets. From version 2 a null list of topics asks for all of them,
// 8 made it a batch of groups, and 10 names topics by id. From 7 a client can ask to be refused an
// offset that an open transaction may change.
func (s *Server) offsetFetch(c *call, request *kmsg.OffsetFetchRequest) {
	groups := request.Groups
	if request.Version < 8 {
		groups = []askedOffsets{soleGroupOf(request)}
	}
	response := kmsg.NewPtrOffsetFetchResponse()
	response.Groups = make([]kmsg.OffsetFetchResponseGroup, len(groups))
	seen := seenSet[string]{}
	var fetches await.Countdown
	for i, asked := range groups {
		answered := &response.Groups[i]
		answered.Group = asked.Group
		if seen.repeats(asked.Group) {
			answered.ErrorCode = groupErrorCode(errRepeatedGroup)
			continue
		}
		if err := c.check(auth.Describe, auth.Group(asked.Group)); err != nil {
			failOffsetFetch(answered, asked, err)
			continue
		}
		fetch := s.fetchNamedOffsets
		if asked.Topics == nil {
			fetch = s.fetchAllOffsets
		}
		fetches.Add()
		fetch(s.lookup(c, auth.Describe), request, asked, func(topics []topicOffsets, err error) {
			answered.Topics = topics
			if err != nil {
				failOffsetFetch(answered, asked, err)
			}
			fetches.Done()
		})
	}
	fetches.Then(func() {
		if request.Version < 8 {
			flattenSoleGroup(response)
		}
		c.reply(response)
	})
}

func (s *Server) fetchCommitted(asked askedOffsets, done func(group.Offsets, error)) {
	coordinator, err := s.broker.Coordinator(asked.Group)
	if err != nil {
		done(group.Offsets{}, err)
		return
	}
	coordinator.FetchAs(groupCaller(asked.Group, emptyIfNull(asked.MemberID), nil, asked.MemberEpoch), done)
}

func (s *Server) fetchNamedOffsets(topics *lookup, request *kmsg.OffsetFetchRequest, asked askedOffsets, done func([]topicOffsets, error)) {
	for _, t := range asked.Topics {
		topic := topics.topic(offsetTopicRef(request.Version, t.Topic, t.TopicID))
		for _, index := range t.Partitions {
			topics.expect(topic, index)
		}
	}
	topics.refresh(func() {
		// "No offset" makes a consumer reset its position, so it must not be a guess.
		if topics.stale {
			done(nil, errMetadataStale)
			return
		}
		s.fetchCommitted(asked, func(committed group.Offsets, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			done(pickOffsets(topics, request, asked, committed), nil)
		})
	})
}

func pickOffsets(topics *lookup, request *kmsg.OffsetFetchRequest, asked askedOffsets, committed group.Offsets) []topicOffsets {
	var picked []topicOffsets
	seen := seenSet[controller.PartitionID]{}
	for _, t := range asked.Topics {
		ref := offsetTopicRef(request.Version, t.Topic, t.TopicID)
		topic := topics.topic(ref)
		answered, denied := topicOffsets{Topic: t.Topic, TopicID: t.TopicID}, topics.denied(ref, topic)
		for _, index := range t.Partitions {
			p := noOffset(index, errorCode(denied))
			if denied == nil && hasPartition(topic, index) {
				id := topic.Partitions[index].ID
				if seen.repeats(id) {
					continue
				}
				if request.RequireStable && committed.Unstable(id) {
					p.ErrorCode = kerr.UnstableOffsetCommit.Code
				} else if offset, found := committed.Get(id); found {
					p = describeOffset(index, offset)
				}
			} else if topic == nil && ref.byID {
				p.ErrorCode = errorCode(errUnknownTopicID)
			}
			answered.Partitions = append(answered.Partitions, p)
		}
		picked = append(picked, answered)
	}
	return picked
}

func (s *Server) fetchAllOffsets(topics *lookup, request *kmsg.OffsetFetchRequest, asked askedOffsets, done func([]topicOffsets, error)) {
	s.fetchCommitted(asked, func(committed group.Offsets, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		offsets := committed.All()
		unstable := map[controller.PartitionID]bool{}
		for _, offset := range offsets {
			topics.expect(s.broker.TopicOfPartition(offset.Partition))
			unstable[offset.Partition] = request.RequireStable && committed.Unstable(offset.Partition)
		}
		topics.refresh(func() {
			if topics.stale {
				done(nil, errMetadataStale)
				return
			}
			done(slices.DeleteFunc(s.offsetsByTopic(offsets, unstable), func(t topicOffsets) bool { return !topics.call.sees(t.Topic) }), nil)
		})
	})
}

// offsetsByTopic sorts by topic name, and leaves out the offsets of deleted topics.
func (s *Server) offsetsByTopic(offsets []group.Offset, unstable map[controller.PartitionID]bool) []topicOffsets {
	byName := map[string]topicOffsets{}
	for _, offset := range offsets {
		if topic, index := s.broker.TopicOfPartition(offset.Partition); topic != nil {
			answer := describeOffset(index, offset)
			if unstable[offset.Partition] {
				answer = noOffset(index, kerr.UnstableOffsetCommit.Code)
			}
			byName[topic.Name] = topicOffsets{Topic: topic.Name, TopicID: topic.ID, Partitions: append(byName[topic.Name].Partitions, answer)}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b topicOffsets) int { return cmp.Compare(a.Topic, b.Topic) })
}

func describeOffset(index int32, o group.Offset) partitionOffset {
	return partitionOffset{Partition: index, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata}
}

func noOffset(index int32, code int16) partitionOffset {
	return partitionOffset{Partition: index, Offset: -1, LeaderEpoch: noEpoch, Metadata: new(""), ErrorCode: code}
}

// failOffsetFetch repeats the error for each partition, which is the only place that it has
// before version 2.
func failOffsetFetch(answered *kmsg.OffsetFetchResponseGroup, asked askedOffsets, err error) {
	answered.ErrorCode = groupErrorCode(err)
	if answered.ErrorCode == kerr.CoordinatorNotAvailable.Code {
		answered.ErrorCode = kerr.NotCoordinator.Code // Older Java consumers do not retry the other here.
	}
	for _, t := range asked.Topics {
		failed := topicOffsets{Topic: t.Topic, TopicID: t.TopicID}
		for _, index := range t.Partitions {
			failed.Partitions = append(failed.Partitions, noOffset(index, answered.ErrorCode))
		}
		answered.Topics = append(answered.Topics, failed)
	}
}

// soleGroupOf and flattenSoleGroup convert from and to the versions before 8.
func soleGroupOf(request *kmsg.OffsetFetchRequest) askedOffsets {
	asked := askedOffsets{Group: request.Group}
	if request.Topics != nil || request.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
	}
	for i, t := range request.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	return asked
}

func flattenSoleGroup(response *kmsg.OffsetFetchResponse) {
	response.ErrorCode = response.Groups[0].ErrorCode
	for _, t := range response.Groups[0].Topics {
		flat := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			flat.Partitions = append(flat.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, flat)
	}
}
