package controller

import (
	"fmt"
	"maps"
	"slices"

	"tercet/node/exchange"
	"tercet/node/shard"
)

// A Topology is one change to queues, exchanges or bindings, so exactly one field is set. Deleting what does not
// exist succeeds. Its JSON form is stored.
type Topology struct {
	CreateQueue    *QueueSpec         `json:"create_queue,omitempty"`
	DeleteQueue    QueueID            `json:"delete_queue,omitempty"`
	CreateExchange *exchange.Exchange `json:"create_exchange,omitempty"`
	DeleteExchange *ExchangeDeletion  `json:"delete_exchange,omitempty"`
	Bind           *exchange.Binding  `json:"bind,omitempty"`
	Unbind         *exchange.Binding  `json:"unbind,omitempty"`
	// Release deletes the queues of one connection.
	Release *Owner   `json:"release,omitempty"`
	Arrive  *Arrival `json:"arrive,omitempty"`
	// Depart deletes the queues of all connections to a node that has vanished.
	Depart *Life `json:"depart,omitempty"`
}

// An ExchangeDeletion deletes an exchange.
type ExchangeDeletion struct {
	exchange.Name
	IfUnused bool `json:"if_unused,omitempty"`
}

// ordersPerChange is the most that one change sends a shard.
const ordersPerChange = 4

func (m *Machine) anyOutboxFull(at *shard.Applying) bool {
	return slices.ContainsFunc(m.shards, func(s Shard) bool { return at.Undelivered(s.ID)+ordersPerChange > shard.MaxUndelivered })
}

func (m *Machine) changeTopology(at *shard.Applying, t *Topology) (err error) {
	if m.anyOutboxFull(at) {
		return shard.ErrOverloaded
	}
	var doomed []*Queue
	switch {
	case t.CreateQueue != nil:
		return m.createQueue(at, *t.CreateQueue)
	case t.CreateExchange != nil:
		return m.createExchange(at, t.CreateExchange)
	case t.Bind != nil:
		if !t.Bind.ToExchange && m.Queue(t.Bind.To()) == nil {
			return ErrUnknownQueue
		}
		return m.exchanges.Bind(t.Bind)
	case t.Unbind != nil:
		m.exchanges.Unbind(t.Unbind)
	case t.DeleteExchange != nil:
		err = m.exchanges.Delete(t.DeleteExchange.Name, t.DeleteExchange.IfUnused)
	case t.DeleteQueue != 0:
		// A delay queue goes only with its exchange.
		if q := m.QueueByID(t.DeleteQueue); q != nil && q.Delays() {
			return exchange.ErrInUse
		} else if q != nil {
			doomed = append(doomed, q)
		}
	case t.Release != nil:
		doomed = m.queues.list(m.queues.byOwner[*t.Release])
	case t.Arrive != nil:
		doomed, err = m.arrive(t.Arrive)
	case t.Depart != nil:
		doomed = m.ownedBy(func(life Life) bool { return life == *t.Depart })
	default:
		return errMalformed
	}
	m.deleteQueues(at, doomed)
	return err
}

func (m *Machine) createExchange(at *shard.Applying, x *exchange.Exchange) error {
	if !x.Type.Known() {
		return errMalformed
	}
	err := m.exchanges.CanDeclare(x)
	if err == nil && x.Delays {
		err = m.createQueue(at, QueueSpec{
			Name: DelayQueue(x.Name), Lanes: 1, Durable: true,
			Policy: Policy{TTLMillis: new(int64)}, DeadLetter: &DeadLetter{Exchange: x.Name.Name},
		})
	}
	if err != nil {
		return err
	}
	return m.exchanges.Declare(x)
}

func (m *Machine) createQueue(at *shard.Applying, spec QueueSpec) error {
	switch {
	case spec.Lanes < 0 || spec.Lanes > MaxLanes || (spec.Lanes == 0) != (spec.Topic != nil) || spec.Replicas < 0:
		return errMalformed
	case m.Queue(spec.Name) != nil:
		return ErrQueueExists
	case spec.Topic != nil && m.topicsByID[*spec.Topic] == nil:
		return ErrUnknownTopic
	case m.QueueCount() >= MaxQueues:
		return fmt.Errorf("%w: it has %d queues", ErrLimit, MaxQueues)
	}
	q := &Queue{QueueSpec: spec, ID: QueueID(m.counters.Partition), Index: at.Index}
	if spec.Topic != nil {
		q.Partitions = m.topicsByID[*spec.Topic].Partitions
	}
	if err := m.checkLanes(len(q.Partitions) + spec.Lanes); err != nil {
		return err
	}
	if err := m.place(q); err != nil {
		return err
	}
	m.counters.Partition += PartitionID(max(spec.Lanes, 1))
	m.counters.Queues++
	m.queues.put(q)
	m.queues.unsaved[q.ID] = struct{}{}
	send(at, partitionOrders(OrderEnsure, q.Partitions[:q.Lanes]))
	send(at, subscriptionOrders([]*Queue{q}, 0))
	return nil
}

func (m *Machine) checkLanes(more int) error {
	if m.queues.lanes+more > MaxQueuePartitions {
		return fmt.Errorf("%w: its queues would read more than %d partitions", ErrLimit, MaxQueuePartitions)
	}
	return nil
}

// place gives a queue its own partitions. Queues are dealt out to the shards of their class in turn.
func (m *Machine) place(q *Queue) error {
	replicas := min(q.Replicas, len(m.serving()))
	if replicas == 0 || q.Lanes == 0 {
		replicas = m.DefaultReplication()
	}
	draft := m.draft(false)
	class := draft.class(replicas)
	if len(draft.shards) > MaxShards {
		return fmt.Errorf("%w: it would have more than %d shards", ErrLimit, MaxShards)
	}
	m.shards = draft.shards
	for lane := range PartitionID(q.Lanes) {
		q.Partitions = append(q.Partitions, Partition{ID: PartitionID(q.ID) + lane, Shard: class[m.counters.Queues%uint64(len(class))]})
	}
	return nil
}

// deleteQueues also deletes the queues of the delaying exchanges that have gone, or go with them.
func (m *Machine) deleteQueues(at *shard.Applying, doomed []*Queue) {
	for _, q := range doomed {
		m.exchanges.ForgetQueue(q.Name)
	}
	for _, x := range m.exchanges.TakeRemoved() {
		if q := m.Queue(DelayQueue(x.Name)); q != nil {
			doomed = append(doomed, q)
		}
	}
	var dropped []Partition
	byShard := map[shard.ID][]QueueID{}
	slices.SortFunc(doomed, compareQueues) // bindings are in no order that replicas share
	for _, q := range slices.Compact(doomed) {
		m.queues.remove(q)
		m.queues.unsaved[q.ID] = struct{}{}
		dropped = append(dropped, q.Partitions[:q.Lanes]...)
		for _, id := range q.Shards() {
			byShard[id] = append(byShard[id], q.ID)
		}
	}
	for _, target := range slices.Sorted(maps.Keys(byShard)) {
		at.Send(target, shard.KindQueues, EncodeUnsubscriptions(byShard[target]))
	}
	send(at, partitionOrders(OrderDrop, dropped))
}

// followTopic has a topic's queues read its new partitions, or deletes them with it.
func (m *Machine) followTopic(at *shard.Applying, p plan) {
	readers := m.queues.list(m.queues.byTopic[p.topic.ID])
	if len(p.dropped) > 0 {
		m.deleteQueues(at, readers)
		return
	}
	if len(p.added) == 0 {
		return
	}
	for i, old := range readers {
		readers[i] = &Queue{QueueSpec: old.QueueSpec, ID: old.ID, Index: at.Index, Partitions: p.topic.Partitions}
		m.queues.remove(old)
		m.queues.put(readers[i])
		m.queues.unsaved[old.ID] = struct{}{}
	}
	send(at, subscriptionOrders(readers, len(p.topic.Partitions)-len(p.added)))
}

func send(at *shard.Applying, orders []order) {
	for _, o := range orders {
		at.Send(o.target, o.kind, o.body)
	}
}
