package controller

import (
	"cmp"
	"fmt"
	"slices"
)

// A plan is what a command would do to one topic. Making it changes nothing.
type plan struct {
	// topic is the topic as it will be, or as it was if it is being deleted. It is nil for a note on no topic.
	topic          *Topic
	added, dropped []Partition
	shards         []Shard
}

// Check returns the topic that the command would leave, or why it would be refused as things stand
// on this replica.
func (m *Machine) Check(command Command) (*Topic, error) {
	p, err := m.plan(command)
	if err == nil && command.Create != nil && !command.Create.Salvaged {
		err = cmp.Or(checkNotReserved(command.Create.Name), command.Create.Config.Check())
	}
	return p.topic, err
}

func (m *Machine) plan(command Command) (plan, error) {
	switch {
	case command.Create != nil:
		return m.planCreation(command.Create)
	case command.Grow != nil:
		return m.planGrowth(command.Grow)
	case command.Configure != nil:
		return m.planReconfiguration(command.Configure)
	case command.Note != nil:
		return m.planNote(command.Note)
	case command.Delete != nil:
		topic := m.topicsByID[*command.Delete]
		if topic == nil {
			return plan{}, ErrUnknownTopic
		}
		return plan{topic: topic, dropped: topic.Partitions, shards: m.shards}, nil
	}
	return plan{}, errMalformed
}

func (m *Machine) planCreation(c *Creation) (plan, error) {
	if err := CheckTopicName(c.Name); err != nil {
		return plan{}, err
	}
	if m.topics[c.Name] != nil || m.topicsByID[c.ID] != nil {
		return plan{}, fmt.Errorf("%w: %q", ErrTopicExists, c.Name)
	}
	if len(m.topics) >= MaxTopics {
		return plan{}, fmt.Errorf("%w: it has %d topics", ErrLimit, MaxTopics)
	}
	topic := Topic{Name: c.Name, ID: c.ID, ReplicationFactor: c.ReplicationFactor, Config: c.Config}
	switch nodes := len(m.serving()); {
	case len(c.Assignment) > 0:
		topic.ReplicationFactor = len(c.Assignment[0])
		return m.planPartitions(topic, len(c.Assignment), c.Assignment)
	case c.ReplicationFactor == Default:
		topic.ReplicationFactor = m.DefaultReplication()
	case c.ReplicationFactor < 1 || c.ReplicationFactor > nodes:
		return plan{}, fmt.Errorf("%w: %d is outside 1 to %d, the number of nodes",
			ErrInvalidReplication, c.ReplicationFactor, nodes)
	}
	return m.planPartitions(topic, int(c.Partitions), nil)
}

func (m *Machine) planGrowth(g *Growth) (plan, error) {
	topic := m.topics[g.Name]
	if topic == nil {
		return plan{}, fmt.Errorf("%w: %.*q", ErrUnknownTopic, MaxNameBytes, g.Name)
	}
	if err := m.checkLanes(len(m.queues.byTopic[topic.ID]) * (int(g.Total) - len(topic.Partitions))); err != nil {
		return plan{}, err
	}
	return m.planPartitions(*topic, int(g.Total), g.Assignment)
}

// planPartitions brings a copy of a topic up to total partitions. Ids are consecutive, so taking
// them modulo the class deals partitions out evenly, within a topic and across topics.
func (m *Machine) planPartitions(topic Topic, total int, assignment [][]int32) (plan, error) {
	had := len(topic.Partitions)
	switch {
	case total <= had || total > MaxPartitionsPerTopic:
		return plan{}, fmt.Errorf("%w: %d is outside %d to %d", ErrInvalidPartitions, total, had+1, MaxPartitionsPerTopic)
	case len(assignment) > 0 && len(assignment) != total-had:
		return plan{}, fmt.Errorf("%w: it lists %d partitions, but %d are being added",
			ErrInvalidAssignment, len(assignment), total-had)
	case len(m.partitions)+total-had > MaxPartitions:
		return plan{}, fmt.Errorf("%w: it would have more than %d partitions", ErrLimit, MaxPartitions)
	}

	draft := m.draft(topic.unclean())
	added := make([]Partition, total-had)
	for i := range added {
		added[i].ID = m.counters.Partition + PartitionID(i)
	}
	if len(assignment) == 0 {
		if topic.ReplicationFactor > len(m.serving()) && topic.ReplicationFactor != m.DefaultReplication() {
			return plan{}, fmt.Errorf("%w: %d is above the number of nodes", ErrInvalidReplication, topic.ReplicationFactor)
		}
		class := draft.class(topic.ReplicationFactor)
		for i := range added {
			added[i].Shard = class[(added[i].ID-1)%PartitionID(len(class))]
		}
	}
	for i := 0; i < len(assignment) && len(draft.shards) <= MaxShards; i++ {
		var err error
		if added[i].Shard, err = draft.assigned(assignment[i], topic.ReplicationFactor); err != nil {
			return plan{}, err
		}
	}
	if len(draft.shards) > MaxShards {
		return plan{}, fmt.Errorf("%w: it would have more than %d shards; use fewer distinct replica lists",
			ErrLimit, MaxShards)
	}
	topic.Partitions = slices.Concat(topic.Partitions, added)
	return plan{topic: &topic, added: added, shards: draft.shards}, nil
}
