package txn

import (
	"cmp"
	"math"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

const (
	// spentEpoch can fence, but no producer is given it.
	spentEpoch = math.MaxInt16
	// A reform may lose serial numbers that were given out, so they start again beyond any of those.
	serialsPerReformBits = 32
	// maxUndelivered leaves the rest of an outbox to others.
	maxUndelivered = shard.MaxUndelivered / 2
)

// State is that of an id's latest transaction. The numbers are stored.
type State byte

// The states.
const (
	Empty State = iota
	Ongoing
	Committed
	Aborted
)

// A Transaction is a transactional id, and its latest transaction.
type Transaction struct {
	Ticket
	State                                  State
	TimeoutMillis, StartMillis, UsedMillis int64
	// Parties are sorted, and empty unless it is ongoing.
	Parties

	// previous is the producer before the last change of epoch, if it may still ask for the outcome of that.
	previous Producer
	expired  bool
	// reform is that of the shard when the producer's id was given.
	reform uint64
	// committed is the serial number of the last transaction that was.
	committed int64
	// The entry at markedAt sent the last markers, to these shards.
	markedAt uint64
	marked   []shard.ID
}

// Machine is the replicated state of the transactional ids that live in one shard.
type Machine struct {
	all, ongoing map[string]*Transaction
	lastSerial   int64
	// partitions is the sum over the ongoing transactions.
	partitions int
	unsaved    map[string]struct{}
}

var _ shard.Machine = (*Machine)(nil)

// NewMachine returns a machine with no ids.
func NewMachine() *Machine {
	return &Machine{all: map[string]*Transaction{}, ongoing: map[string]*Transaction{}, unsaved: map[string]struct{}{}}
}

// Committed reports whether the transaction is known to have been.
func (m *Machine) Committed(ticket Ticket) bool {
	t := m.all[ticket.Name]
	return t != nil && t.committed == ticket.Serial
}

// Apply runs a coordinator's command.
func (m *Machine) Apply(at *shard.Applying, encoded []byte) []byte {
	c, err := decodeCommand(encoded)
	t := m.all[c.Name]
	switch {
	case err != nil:
	case c.verb == verbClaim:
		t, err = m.claim(at, t, c)
	case t == nil:
		err = ErrUnknown
	case c.verb == verbJoin:
		err = m.join(at, t, c)
	case c.verb == verbEnd:
		err = m.end(at, t, c)
	case c.verb == verbExpire:
		err = m.expire(at, t, c)
	case c.verb != verbForget:
		err = codec.ErrMalformed
	case t.State == Ongoing || t.UsedMillis > c.millis:
		err = ErrInvalidState
	default:
		delete(m.all, c.Name)
	}
	if err == nil {
		t.UsedMillis, m.unsaved[c.Name] = at.StampMillis, struct{}{}
	}
	return encodeResult(t, err)
}

func (m *Machine) claim(at *shard.Applying, t *Transaction, c command) (*Transaction, error) {
	switch {
	case c.spare < 0:
		return nil, codec.ErrMalformed
	case t == nil && len(m.all) >= MaxNames:
		return nil, ErrLimit
	case t == nil:
		t = &Transaction{Ticket: Ticket{Name: c.Name, Producer: Producer{ID: c.spare}}, reform: at.Reform}
		m.all[c.Name] = t
	case c.Producer == NoProducer || c.Producer == t.Producer:
		if err := m.decide(at, t, false, true, c.spare); err != nil {
			return nil, err
		}
	case c.Producer != t.previous:
		return nil, ErrFenced
	case t.State == Ongoing:
		return t, nil // a late repeat
	}
	// After a reform, partitions may know later epochs of the producer's id than this shard does.
	if t.Epoch == spentEpoch || t.reform != at.Reform {
		t.Producer, t.reform = Producer{ID: c.spare}, at.Reform
	}
	t.previous, t.State, t.TimeoutMillis, t.expired = c.Producer, Empty, c.millis, false
	return t, nil
}

func (t *Transaction) check(p Producer) error {
	switch {
	case p == t.Producer && p.Epoch != spentEpoch:
		return nil
	case p.ID == t.ID || p.ID == t.previous.ID:
		return ErrFenced
	}
	return ErrUnknown
}

func byID(a, b controller.Partition) int { return cmp.Compare(a.ID, b.ID) }

// includes reports whether an ongoing transaction has all of the parties.
func (t *Transaction) includes(parties Parties) bool {
	lacksPartition := func(p controller.Partition) bool {
		_, found := slices.BinarySearchFunc(t.Partitions, p, byID)
		return !found
	}
	lacksHome := func(id shard.ID) bool { return !slices.Contains(t.Homes, id) }
	return t.State == Ongoing && !slices.ContainsFunc(parties.Partitions, lacksPartition) && !slices.ContainsFunc(parties.Homes, lacksHome)
}

func (m *Machine) join(at *shard.Applying, t *Transaction, c command) error {
	if err := t.check(c.Producer); err != nil {
		return err
	}
	partitions, homes := slices.Concat(t.Partitions, c.Partitions), slices.Concat(t.Homes, c.Homes)
	slices.SortStableFunc(partitions, byID)
	slices.Sort(homes)
	partitions = slices.CompactFunc(partitions, func(a, b controller.Partition) bool { return a.ID == b.ID })
	growth := len(partitions) - len(t.Partitions)
	if len(partitions) > MaxPartitionsEach || m.partitions+growth > MaxPartitions {
		return ErrLimit
	}
	if t.State != Ongoing {
		m.lastSerial = max(m.lastSerial, int64(at.Reform<<serialsPerReformBits)) + 1
		t.State, t.Serial, t.StartMillis, t.expired = Ongoing, m.lastSerial, at.StampMillis, false
		m.ongoing[t.Name] = t
	}
	t.Parties = Parties{Partitions: partitions, Homes: slices.Compact(homes)}
	m.partitions += growth
	return nil
}

func (m *Machine) end(at *shard.Applying, t *Transaction, c command) error {
	asked := Aborted
	if c.commit {
		asked = Committed
	}
	if c.renew && c.Producer == t.previous && c.Producer != NoProducer && t.Epoch != spentEpoch {
		switch {
		case t.State == asked:
			return nil // a repeat
		case t.State == Empty || t.State == Ongoing || t.expired:
			return ErrFenced
		}
		return ErrInvalidState
	}
	switch err := t.check(c.Producer); {
	case err != nil:
		return err
	case !c.renew && t.State == asked:
		return nil // a repeat
	case t.State != Ongoing && (!c.renew || c.commit):
		return ErrInvalidState
	}
	return m.decide(at, t, c.commit, c.renew && !failpoint.Bug("end-keeps-epoch"), c.spare)
}

func (m *Machine) expire(at *shard.Applying, t *Transaction, c command) error {
	if t.State != Ongoing || t.Serial != c.Serial {
		return ErrInvalidState
	}
	err := m.decide(at, t, false, true, -1)
	t.expired = err == nil
	return err
}

// decide ends the transaction, if one is ongoing, and sends its markers.
func (m *Machine) decide(at *shard.Applying, t *Transaction, commit, renew bool, spare int64) error {
	targets := t.shards()
	if slices.ContainsFunc(targets, func(id shard.ID) bool { return at.Undelivered(id) >= maxUndelivered }) {
		return ErrBusy
	}
	if t.previous = NoProducer; renew && t.Epoch < spentEpoch {
		t.previous = t.Producer
		t.Epoch++
	}
	if t.State == Ongoing {
		t.sendMarkers(at, targets, commit)
		m.partitions -= len(t.Partitions)
		t.Parties, t.marked, t.markedAt = Parties{}, targets, at.Index
		delete(m.ongoing, t.Name)
	}
	if t.State = Aborted; commit {
		t.State, t.committed = Committed, t.Serial
	}
	if t.Epoch == spentEpoch && spare >= 0 {
		t.Producer, t.reform = Producer{ID: spare}, at.Reform
	}
	return nil
}

func (t *Transaction) sendMarkers(at *shard.Applying, targets []shard.ID, commit bool) {
	byShard := map[shard.ID][]controller.PartitionID{}
	for _, p := range t.Partitions {
		byShard[p.Shard] = append(byShard[p.Shard], p.ID)
	}
	marker := Marker{Producer: t.Producer, Serial: t.Serial, Commit: commit}
	for _, home := range t.Homes {
		at.Send(home, shard.KindGroups, marker.Command(at.Term, at.StampMillis))
	}
	for _, target := range targets {
		if marker.Partitions = byShard[target]; len(marker.Partitions) > 0 {
			at.Send(target, shard.KindPartitions, marker.Command(at.Term, at.StampMillis))
		}
	}
}
