package controller

import (
	"maps"
	"slices"

	"tercet/node/shard"
)

const idsPerReformBits = 32

// An order is a command for one shard's machine.
type order struct {
	target shard.ID
	kind   shard.Kind
	body   []byte
}

// Apply runs an encoded [Command], whole or not at all.
func (m *Machine) Apply(at *shard.Applying, encoded []byte) []byte {
	result := Result{Index: at.Index}
	// A reform may have lost commands, but the ids that they gave out must stay used.
	m.counters.Partition = max(m.counters.Partition, PartitionID(at.Reform<<idsPerReformBits))
	m.counters.Producer = max(m.counters.Producer, int64(at.Reform<<idsPerReformBits))
	m.counters.Reform = at.Reform
	m.journal.begin(at.Index)
	var command Command
	switch {
	case decode(encoded, &command) != nil:
		result.Err = errMalformed
	case command.ReserveProducers:
		result.FirstProducer = m.counters.Producer
		m.counters.Producer += ProducerBlock
	case command.Staffing != nil:
		m.staffings++
		result.Err = m.staff(at, command.Staffing)
	case command.Topology != nil:
		result.Err = m.changeTopology(at, command.Topology)
	case command.Access != nil:
		result.Err = m.access.Apply(*command.Access)
	default:
		result.Err = m.change(at, command)
	}
	return result.encode()
}

func (m *Machine) change(at *shard.Applying, command Command) error {
	p, err := m.plan(command)
	if err != nil {
		return err
	}
	if p.topic == nil {
		m.setNote(command.Note)
		return nil
	}
	orders := m.orders(p)
	// One change sends a shard at most two orders, unless it concerns queues too.
	if slices.ContainsFunc(orders, func(o order) bool { return at.Undelivered(o.target)+2 > shard.MaxUndelivered }) ||
		len(m.queues.byTopic[p.topic.ID]) > 0 && m.anyOutboxFull(at) {
		return shard.ErrOverloaded
	}
	send(at, orders)
	m.followTopic(at, p)
	m.shards = p.shards
	m.counters.Partition += PartitionID(len(p.added))
	m.unsavedTopics[p.topic.Name] = struct{}{}
	m.journal.add(at.Index, p.topic.Name)
	if len(p.dropped) > 0 {
		m.remove(p.topic)
	} else {
		m.put(p.topic)
	}
	return nil
}

func (m *Machine) orders(p plan) []order {
	orders := slices.Concat(partitionOrders(OrderEnsure, p.added), partitionOrders(OrderDrop, p.dropped))
	if len(p.dropped) == 0 {
		return orders
	}
	// Any group may hold offsets for the topic.
	ids := make([]PartitionID, len(p.dropped))
	for i, partition := range p.dropped {
		ids[i] = partition.ID
	}
	body := EncodeOrder(OrderDrop, ids)
	for _, home := range m.Homes() {
		orders = append(orders, order{target: home.ID, kind: shard.KindGroups, body: body})
	}
	return orders
}

func partitionOrders(verb byte, partitions []Partition) []order {
	byShard := map[shard.ID][]PartitionID{}
	for _, partition := range partitions {
		byShard[partition.Shard] = append(byShard[partition.Shard], partition.ID)
	}
	var orders []order
	for _, target := range slices.Sorted(maps.Keys(byShard)) {
		orders = append(orders, order{target: target, kind: shard.KindPartitions, body: EncodeOrder(verb, byShard[target])})
	}
	return orders
}
