// Package txn decides transactions: writes to many partitions, and offsets of groups, that count all together or not
// at all. It knows no wire protocol.
//
// A transactional id lives in one home shard, whose [Machine] holds its producer and its current transaction. The
// entry that decides a transaction also puts its markers into that shard's outbox, so no failover can part them.
//
// Every transaction has a serial number, which rises. A write needs a [Ticket] with that number, and a marker
// carries it. So a shard refuses a write that comes after its marker, and no transaction is left hanging. A ticket
// for a shard is given only once the producer's earlier markers have arrived there.
package txn

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// The limits. Apply enforces the last three, so replicas that disagreed on them would diverge.
const (
	MaxNameBytes = 512
	MaxTimeout   = 15 * time.Minute
	// IdleLife is how long an id is remembered after its last use.
	IdleLife = 7 * 24 * time.Hour
	// MaxNames and MaxPartitions are for one home shard, and MaxPartitionsEach for one transaction.
	MaxNames          = 20_000
	MaxPartitions     = 250_000
	MaxPartitionsEach = 10_000
)

// The refusals. Each is definite.
var (
	ErrInvalidName    = fmt.Errorf("a transactional id must have 1 to %d bytes", MaxNameBytes)
	ErrInvalidTimeout = fmt.Errorf("a transaction's timeout must be from 1 ms to %v", MaxTimeout)
	ErrUnknown        = errors.New("the transactional id is unknown, or has another producer id")
	ErrFenced         = errors.New("the producer has been replaced, or its transaction has timed out")
	ErrInvalidState   = errors.New("the producer has no such transaction under way")
	ErrLimit          = fmt.Errorf("a shard holds %d transactional ids, and %d partitions of transactions, of which one may have %d",
		MaxNames, MaxPartitions, MaxPartitionsEach)
	// ErrBusy passes by itself.
	ErrBusy = errors.New("earlier transactions are still being ended")
	// ErrEnded is a shard's answer to a ticket that is out of date.
	ErrEnded = errors.New("the write's transaction has ended")
)

// A Producer is one holder of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands for none.
var NoProducer = Producer{ID: -1, Epoch: -1}

// Write appends the producer's fields.
func (p Producer) Write(w *codec.Writer) {
	w.Int(p.ID)
	w.Int(int64(p.Epoch))
}

// ReadProducer undoes [Producer.Write].
func ReadProducer(r *codec.Reader) Producer { return Producer{ID: r.Int(), Epoch: int16(r.Int())} }

// A Ticket names one transaction.
type Ticket struct {
	Name string
	Producer
	Serial int64
}

// Write appends the ticket's fields.
func (t Ticket) Write(w *codec.Writer) {
	w.Text(t.Name)
	t.Producer.Write(w)
	w.Int(t.Serial)
}

// ReadTicket undoes [Ticket.Write].
func ReadTicket(r *codec.Reader) Ticket {
	return Ticket{Name: r.Text(), Producer: ReadProducer(r), Serial: r.Int()}
}

// An Open is a transaction that a shard has taken a write of, and no marker.
type Open struct {
	Ticket
	SinceMillis int64
}

// Parties are what a transaction writes to.
type Parties struct {
	Partitions []controller.Partition
	// Homes are the shards of the groups whose offsets it commits.
	Homes []shard.ID
}

// Write appends the parties' fields.
func (p Parties) Write(w *codec.Writer) {
	w.Count(len(p.Partitions))
	for _, partition := range p.Partitions {
		w.Uint(uint64(partition.ID))
		w.Uint(uint64(partition.Shard))
	}
	writeShards(w, p.Homes)
}

// ReadParties undoes [Parties.Write].
func ReadParties(r *codec.Reader) (p Parties) {
	for range r.Count() {
		p.Partitions = append(p.Partitions, controller.Partition{ID: controller.PartitionID(r.Uint()), Shard: shard.ID(r.Uint())})
	}
	p.Homes = readShards(r)
	return p
}

func (p Parties) shards() []shard.ID {
	ids := slices.Clone(p.Homes)
	for _, partition := range p.Partitions {
		ids = append(ids, partition.Shard)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func writeShards(w *codec.Writer, ids []shard.ID) {
	w.Count(len(ids))
	for _, id := range ids {
		w.Uint(uint64(id))
	}
}

func readShards(r *codec.Reader) (ids []shard.ID) {
	for range r.Count() {
		ids = append(ids, shard.ID(r.Uint()))
	}
	return ids
}

// CheckName refuses a transactional id that cannot be one.
func CheckName(name string) error {
	if name == "" || len(name) > MaxNameBytes {
		return ErrInvalidName
	}
	return nil
}
