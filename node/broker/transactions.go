package broker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/codec"
	"tercet/transport/probe"
)

const (
	// A shard asks about a transaction that it has had open for orphanAge, and about so many at a time.
	orphanAge = 5 * time.Second
	maxAsked  = 16
)

// ErrNotUpgraded refuses what older nodes could not apply.
var ErrNotUpgraded = errors.New("this needs every node to be upgraded, and up together once")

// transacted is a led shard as its coordinator of transactions sees it.
type transacted struct {
	*shard.Replica
	host *shard.Host
}

func (s transacted) Submit(command []byte, done func([]byte, error)) {
	s.host.Submit(s.ID(), shard.KindTransactions, nil, command, groupCommandTimeout, done)
}

// Transactions returns the coordinator of a transactional id, if that is on this node. It is that of the group with
// the same name.
func (b *Broker) Transactions(name string) (*txn.Coordinator, error) {
	switch led := b.led[b.metadata.HomeOf(name)]; {
	case txn.CheckName(name) != nil:
		return nil, txn.ErrInvalidName
	case !b.Supports(peer.LevelTransactions):
		return nil, ErrNotUpgraded
	case led == nil:
		return nil, shard.ErrNotLeader
	default:
		return led.transactions, nil
	}
}

// TransactionCoordinators lists those on this node.
func (b *Broker) TransactionCoordinators() (coordinators []*txn.Coordinator) {
	for _, r := range b.host.Replicas() {
		if led := b.led[r.ID()]; led != nil && led.transactions != nil {
			coordinators = append(coordinators, led.transactions)
		}
	}
	return coordinators
}

// GroupAsParty is what a transaction that commits a group's offsets writes to.
func (b *Broker) GroupAsParty(name string) txn.Parties {
	return txn.Parties{Homes: []shard.ID{b.metadata.HomeOf(name)}}
}

// JoinTransaction is [txn.Coordinator.Join], on any node.
func (b *Broker) JoinTransaction(name string, producer txn.Producer, parties txn.Parties, add bool, done func(txn.Ticket, error)) {
	if _, err := b.Transactions(name); err != nil && !IsTransient(err) {
		done(txn.Ticket{}, err)
		return
	}
	var w codec.Writer
	txn.Ticket{Name: name, Producer: producer}.Write(&w)
	parties.Write(&w)
	w.Bool(add)
	b.callLeader(b.metadata.HomeOf(name), procJoin, w.Buf, shard.FailoverPatience, func(r *codec.Reader, err error) {
		done(txn.ReadTicket(r), cmp.Or(err, r.Err()))
	})
}

// AbortTransaction aborts all of the transaction that a producer has open in the partition, and fences the producer.
// To end it in one partition would tear it.
func (l Log) AbortTransaction(producer txn.Producer, done func(error)) {
	switch open, found := l.partition.OpenOf(producer.ID); {
	case !found:
		done(txn.ErrInvalidState)
	case producer.Epoch != open.Epoch:
		done(partition.ErrStaleProducerEpoch)
	default:
		var w codec.Writer
		open.Write(&w)
		l.broker.callLeader(l.broker.metadata.HomeOf(open.Name), procAbort, w.Buf, shard.FailoverPatience, func(_ *codec.Reader, err error) { done(err) })
	}
}

func (b *Broker) handleTransactions() {
	// handle serves a procedure whose arguments start with a ticket.
	handle := func(p Procedure, serve func(*txn.Coordinator, txn.Ticket, *codec.Reader, func([]byte, error))) {
		b.Handle(p, func(_ int32, args []byte, reply func([]byte, error)) {
			r := codec.NewReader(args)
			ticket := txn.ReadTicket(r)
			if coordinator, err := b.Transactions(ticket.Name); err != nil {
				reply(nil, err)
			} else {
				serve(coordinator, ticket, r, reply)
			}
		})
	}
	handle(procJoin, func(c *txn.Coordinator, asked txn.Ticket, r *codec.Reader, reply func([]byte, error)) {
		c.Join(asked.Name, asked.Producer, txn.ReadParties(r), r.Bool(), func(ticket txn.Ticket, err error) {
			var w codec.Writer
			ticket.Write(&w)
			reply(w.Buf, err)
		})
	})
	handle(procAbort, func(c *txn.Coordinator, ticket txn.Ticket, _ *codec.Reader, reply func([]byte, error)) {
		c.Abort(ticket, func(err error) { reply(nil, err) })
	})
	handle(procOutcome, func(c *txn.Coordinator, ticket txn.Ticket, r *codec.Reader, reply func([]byte, error)) {
		c.Outcome(ticket, shard.ID(r.Uint()), func(state txn.State, err error) { reply([]byte{byte(state)}, err) })
	})
}

// An orphan may be a transaction whose marker a reform has lost. It has no partition if it is open in the groups.
type orphan struct {
	txn.Ticket
	partitions []controller.PartitionID
}

// endOrphans asks about some of the transactions that have long been open, so that none can hang.
func (b *Broker) endOrphans(led *ledShard) {
	var old []orphan
	consider := func(open txn.Open, partitions ...controller.PartitionID) {
		// The clock may have gone back, with a new leader.
		if age := b.NowMillis() - open.SinceMillis; max(age, -age) >= orphanAge.Milliseconds() {
			old = append(old, orphan{Ticket: open.Ticket, partitions: partitions})
		}
	}
	led.partitions.EachOpen(func(id controller.PartitionID, open partition.Open) { consider(open.Open, id) })
	if groups := machineOf[*group.Machine](led.replica, shard.KindGroups); groups != nil {
		for _, open := range groups.OpenTransactions() {
			consider(open)
		}
	}
	for range min(len(old), maxAsked) {
		at := b.loop.Rand().IntN(len(old))
		b.askAboutOrphan(led, old[at])
		old = slices.Delete(old, at, at+1)
	}
}

func (b *Broker) askAboutOrphan(led *ledShard, o orphan) {
	id := led.replica.ID()
	var w codec.Writer
	o.Write(&w)
	w.Uint(uint64(id))
	b.callLeader(b.metadata.HomeOf(o.Name), procOutcome, w.Buf, 0, func(r *codec.Reader, err error) {
		state, kind := txn.State(r.Byte()), shard.KindPartitions
		if err != nil || state == txn.Ongoing || b.led[id] != led {
			return
		}
		if o.partitions == nil {
			kind = shard.KindGroups
		}
		// If the true marker has come meanwhile, this one changes nothing.
		b.options.Probe.Mark(probe.TransactionOrphaned)
		marker := txn.Marker{Producer: o.Producer, Serial: o.Serial, Commit: state == txn.Committed, Partitions: o.partitions}
		b.host.Submit(id, kind, nil, marker.Command(led.replica.Term(), b.NowMillis()), groupCommandTimeout, func([]byte, error) {})
	})
}
