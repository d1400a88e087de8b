package workload

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// findCoordinator asks one node for a group's coordinator. The address is empty if that fails.
func (c *client) findCoordinator(group string) endpoint { return c.locate(0, group) }

// hasCoordinator asks for the group's, unless the member knows it.
func (m *member) hasCoordinator(group string) bool {
	if m.coordinator.address == "" {
		m.coordinator = m.findCoordinator(group)
	}
	return m.coordinator.address != ""
}

func (c *client) locate(keyType int8, key string) endpoint {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey, request.CoordinatorKeys = keyType, key, []string{key}
	k := c.ask(c.anyNode(), request, 0)
	if k.err != nil {
		c.cluster.informant = ""
		return endpoint{}
	}
	response := k.response.(*kmsg.FindCoordinatorResponse)
	code, host, port := response.ErrorCode, response.Host, response.Port
	for _, found := range response.Coordinators {
		code, host, port = found.ErrorCode, found.Host, found.Port
	}
	if !k.accepted(code, coordinatorErrors) {
		return endpoint{}
	}
	return endpoint{address: hostPort(host, port), group: true}
}

// offsetFetchRequest leaves out the topics whose ids the client has yet to learn.
func (c *client) offsetFetchRequest(group string, partitions []checker.Partition) *kmsg.OffsetFetchRequest {
	request, batched := kmsg.NewPtrOffsetFetchRequest(), kmsg.NewOffsetFetchRequestGroup()
	request.Group, request.Topics = group, []kmsg.OffsetFetchRequestTopic{}
	batched.Group, batched.Topics = group, []kmsg.OffsetFetchRequestGroupTopic{}
	for _, list := range byTopic(partitions, topicOf) {
		name := list[0].Topic
		if _, known := c.cluster.topics[name]; !known {
			continue
		}
		var indexes []int32
		for _, partition := range list {
			indexes = append(indexes, partition.Index)
		}
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: indexes})
		batched.Topics = append(batched.Topics,
			kmsg.OffsetFetchRequestGroupTopic{Topic: name, TopicID: c.topicID(name), Partitions: indexes})
	}
	request.Groups = []kmsg.OffsetFetchRequestGroup{batched}
	return request
}

// readCommits records the offsets in a finished OffsetFetch call, and returns a cursor at each.
func (c *client) readCommits(k *call, group string) []*cursor {
	var cursors []*cursor
	c.eachOffset(k, func(partition checker.Partition, answer kmsg.OffsetFetchResponseTopicPartition) {
		if !k.accepted(answer.ErrorCode, cursorErrors) {
			return
		}
		read := checker.CommitRead{
			Span: k.Span, Client: c.name, Group: group, Partition: partition, Offset: answer.Offset,
		}
		if answer.Metadata != nil && *answer.Metadata != "" {
			var err error
			if read.Tag, err = strconv.ParseUint(*answer.Metadata, 10, 64); err != nil {
				c.fault("%s got the metadata %q, which nobody committed", k, *answer.Metadata)
			}
		}
		c.note("%s is at %d in %s (commit %d), says %s", group, read.Offset, partition, read.Tag, k.conn.address)
		c.history.RecordCommitRead(read)
		cursors = append(cursors, newCursor(partition, max(answer.Offset, 0), answer.LeaderEpoch))
	})
	return cursors
}

// eachOffset passes on the answer for each partition of a finished OffsetFetch call, in any version.
func (c *client) eachOffset(k *call, record func(checker.Partition, kmsg.OffsetFetchResponseTopicPartition)) {
	if k.err != nil {
		return
	}
	response := k.response.(*kmsg.OffsetFetchResponse)
	if !k.accepted(response.ErrorCode, coordinatorErrors) {
		return
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			record(checker.Partition{Topic: topic.Topic, Index: answer.Partition}, answer)
		}
	}
	for _, batched := range response.Groups {
		if !k.accepted(batched.ErrorCode, coordinatorErrors) {
			return
		}
		for _, topic := range batched.Topics {
			for _, answer := range topic.Partitions {
				partition := c.named(topic.Topic, topic.TopicID, answer.Partition)
				record(partition, kmsg.OffsetFetchResponseTopicPartition(answer))
			}
		}
	}
}

// commit stores the positions that have moved. Each carries a unique tag as its metadata.
func (m *member) commit() {
	moved := slices.DeleteFunc(slices.Clone(m.cursors), func(at *cursor) bool {
		// A commit that was acknowledged may since have been lost.
		return at.position == m.committed[at.partition] && (!m.w.config.Lossy || m.w.phase == running)
	})
	if len(moved) == 0 || m.coordinator.address == "" {
		return
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Generation = m.group.name, m.generation
	request.MemberID, request.InstanceID = m.id, m.instance
	m.w.lastCommit++
	tag := m.w.lastCommit
	metadata := strconv.FormatUint(tag, 10)
	commits := make(map[checker.Partition]*checker.Commit, len(moved))
	for _, list := range byTopic(moved, cursorTopic) {
		name := list[0].partition.Topic
		topic := kmsg.OffsetCommitRequestTopic{Topic: name, TopicID: m.topicID(name)}
		for _, at := range list {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: at.partition.Index, Offset: at.position, LeaderEpoch: at.epoch, Metadata: &metadata,
			})
			commits[at.partition] = &checker.Commit{
				Span: checker.Span{Start: m.now()}, Client: m.name, Group: m.group.name,
				Partition: at.partition, Offset: at.position, Tag: tag,
			}
			m.history.RecordCommit(commits[at.partition])
		}
		request.Topics = append(request.Topics, topic)
	}
	k := m.askCoordinator(request, 0)
	if k.err != nil {
		return
	}
	for _, topic := range k.response.(*kmsg.OffsetCommitResponse).Topics {
		for _, answer := range topic.Partitions {
			commit := commits[m.named(topic.Topic, topic.TopicID, answer.Partition)]
			if commit == nil {
				m.fault("the answer to %s lists a partition that was not asked for", k)
				continue
			}
			commit.End = k.End
			if m.accepted(k, answer.ErrorCode, cursorErrors) {
				commit.Outcome, m.committed[commit.Partition] = checker.Acked, commit.Offset
				m.note("committed offset %d of %s (commit %d)", commit.Offset, commit.Partition, tag)
			} else if !among(answer.ErrorCode, coordinatorErrors) {
				commit.Outcome = checker.Refused
			}
		}
	}
}
