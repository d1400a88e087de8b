package checker

import (
	"fmt"
	"time"
)

// A SparseTopic is one whose readers meet gaps: markers, aborted messages, and what compaction has removed.
// It is written with a [Write] and read with a [Scan], which the checkers of dense logs never see.
type SparseTopic struct {
	Name       string
	Partitions int
	// Source is the topic whose committed messages must each give one message here, if there is one.
	Source string
	// Shared is set if the share group reads it.
	Shared    bool
	Compacted bool
	// Purged is set if aborted messages may be removed, as they always may from a compacted topic.
	Purged bool
	// TombstoneLife is the time that a reader has to get from a value to its tombstone.
	TombstoneLife time.Duration
	// Age is how long messages are kept, or 0 for ever.
	Age time.Duration
	// TrueClocks says that no node's clock is wrong, so that those two times can be checked.
	TrueClocks bool
}

// An Incarnation is a producer's hold on a transactional id. The span is that of the request that got it.
type Incarnation struct {
	Span
	Client, ID string
}

// An Effort is all the tries at one request, from the start of the first to the end of the last.
type Effort struct {
	Span
	Outcome Outcome
}

// A Transaction is a set of writes that take effect together.
type Transaction struct {
	Number   int
	Producer *Incarnation
	// ProducerID is the one that its markers carry.
	ProducerID int64
	// Leaky is set if a request of its own may open it again after its end, as transactions v1 allow.
	Leaky bool
	// Commit is nil unless the producer asked for one.
	Commit *Effort
}

func (t *Transaction) String() string {
	return fmt.Sprintf("transaction %d of %s", t.Number, t.Producer.Client)
}

// An Entry is a message for a [SparseTopic].
type Entry struct {
	Message
	Key       string
	Tombstone bool
	// Input is the message from which this one was made, or 0.
	Input uint64
}

// A Write is a batch that is stored at most once. The client fills in the effort and the offset.
type Write struct {
	Effort
	Client    string
	Partition Partition
	// Transaction is nil for a plain write.
	Transaction *Transaction
	Entries     []Entry
	Offset      int64
}

// A Scan says what a reader was given between two offsets, and so also what it was not.
type Scan struct {
	Span
	Client    string
	Partition Partition
	// Committed marks a reader of committed messages only.
	Committed  bool
	From, Next int64
	Records    []Record
	Markers    []Marker
	// Portable says that the digests are to be compared with [Message.Portable].
	Portable bool
	// LogStart, Stable and LogEnd are the bounds that came with the answer, or 0.
	LogStart, Stable, LogEnd int64
	// Feeds marks a reader that makes messages from what it reads.
	Feeds bool
	// Final marks the last pass over a partition in each of the two ways, when nothing is left to happen.
	Final bool
}

// A Marker ends the transaction that a producer has open in a partition.
type Marker struct {
	Offset, ProducerID int64
}

// An OpenTransaction is one that its coordinator still listed as unfinished, long after healing.
type OpenTransaction struct {
	At        time.Duration
	ID, State string
}

type sparseHistory struct {
	topics       []SparseTopic
	incarnations []*Incarnation
	transactions []*Transaction
	writes       []*Write
	scans        []*Scan
	loans        []*Loan
	open         []OpenTransaction
}

// RecordSparseTopic records a topic before it is used.
func (h *History) RecordSparseTopic(t SparseTopic) { h.sparse.topics = append(h.sparse.topics, t) }

// RecordIncarnation records that a producer has taken a transactional id.
func (h *History) RecordIncarnation(i *Incarnation) {
	h.sparse.incarnations = append(h.sparse.incarnations, i)
}

// RecordTransaction records a transaction before its first write.
func (h *History) RecordTransaction(t *Transaction) {
	h.sparse.transactions = append(h.sparse.transactions, t)
}

// RecordWrite records a write before it is sent.
func (h *History) RecordWrite(w *Write) { h.sparse.writes = append(h.sparse.writes, w) }

// RecordScan records a read, once it is answered.
func (h *History) RecordScan(s *Scan) { h.sparse.scans = append(h.sparse.scans, s) }

// RecordOpenTransaction records a transaction that never ended.
func (h *History) RecordOpenTransaction(t OpenTransaction) { h.sparse.open = append(h.sparse.open, t) }
