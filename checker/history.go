// Package checker decides whether a run kept the broker's promises. Clients and nodes write what they
// did and saw into a [History], in terms that belong to no wire protocol, and [Check] judges it.
//
// Logs must be dense, though they may be trimmed at the start. Only a [SparseTopic] may have gaps.
package checker

import (
	"fmt"
	"time"
)

// A History is the record of one run. The zero value is ready for use. It is not safe for concurrent use.
//
// All times are read from one clock. A request is recorded before it is sent if it changes anything, so
// that one whose answer never comes is left with the outcome [Unknown].
type History struct {
	sends     []*Send
	attempts  []*Attempt
	polls     []Poll
	endReads  []EndRead
	lookups   []TimeLookup
	epochEnds []EpochEnd
	drains    []Drain

	retentions []Retention
	startReads []StartRead
	deletions  []*Deletion

	commits     []*Commit
	commitReads []CommitRead
	assignments []Assignment
	tenures     []*Tenure

	subscriptions []Subscription
	pulls         []Pull
	handlings     []Handling
	freshStarts   []FreshStart
	handBacks     []*HandBack
	deadLetters   []DeadLetter
	grants        []Grant
	unlocks       []Unlock

	decisions []*Decision
	abandoned []Abandoned
	clocks    []Clock
	// dispute is when the clocks were so far apart that brokers went by their guesses at one another's.
	dispute *Span
	surveys []Survey

	checkups []Checkup

	queues    []*Queue
	publishes []*Publish
	consumers []*Consumer
	receipts  []*Receipt
	cuts      []Cut
	removals  []removal
	reforms   []time.Duration

	sparse  sparseHistory
	access  accessHistory
	replays replayHistory

	questions []*Question

	expected     Expectations
	outages      []time.Duration
	sendFailures []SendFailure

	sightings []Sighting
	faults    []Fault
	stalls    []Stall
	healed    bool
	healedAt  time.Duration

	windows []LossWindow

	applied, audited agreement
}

// A Partition names one ordered log.
type Partition struct {
	Topic string
	Index int32
}

// AnyPartition is the Index of a [Send] of one message that leaves the choice to the broker.
const AnyPartition = -1

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// A Span is the time from a request to its answer.
type Span struct {
	Start, End time.Duration
}

func (s Span) String() string {
	if s.End == never {
		return fmt.Sprintf("from %s on", seconds(s.Start))
	}
	return fmt.Sprintf("from %s to %s", seconds(s.Start), seconds(s.End))
}

// An Outcome is what a client learnt of a write.
type Outcome uint8

const (
	// Unknown means that the write may take effect, at any later time, or never.
	Unknown Outcome = iota
	// Acked means that the write has taken effect.
	Acked
	// Refused means that the write never will.
	Refused
	// Accepted means that a send is safe, though no offset was given. One with a [Hold] has none yet.
	Accepted
)

// A Message is one message as its producer made it.
type Message struct {
	// ID is unique in the run, and travels in the body.
	ID uint64
	// Digest covers everything that must arrive unchanged.
	Digest uint64
	// Portable covers the part of that which every protocol carries.
	Portable uint64
	// Timestamp is the producer's, in milliseconds, or 0 if the broker chooses it.
	Timestamp int64
	// Class is all that a filter can tell about it. It is below 64.
	Class uint8
}

// A Send is a batch of one or more messages that is appended whole or not at all.
type Send struct {
	Client    string
	Partition Partition
	Messages  []Message
	// Idempotent sends are appended at most once however often they are tried, and those of one
	// client to one partition are appended in the order in which they were recorded.
	Idempotent bool
	// Session changes when the client gives up on some sends. Their order holds only within one.
	Session int
	// Bytes is what the batch counts for against a limit on size.
	Bytes int
	// Hold is nil unless the broker must keep the send's one message back.
	Hold *Hold

	attempts []*Attempt
}

// An Attempt is one try at a [Send]. The client fills in End, Outcome and Offset when it learns them.
type Attempt struct {
	Span
	Outcome Outcome
	// Offset is where the first message was said to be, if Acked.
	Offset int64

	send   *Send
	stream uint64
	// doubted marks one that was acknowledged, but in a loss window.
	doubted bool
}

// A Record is one message as a consumer received it.
type Record struct {
	Offset int64
	// ID is 0 if the body holds none.
	ID     uint64
	Digest uint64
	// Epoch is that of the leader that appended it, or 0 throughout if the protocol has none.
	Epoch int32
	// Stamp is the timestamp in milliseconds, if the broker chose it.
	Stamp int64
}

// A Poll is an answered request for a partition's messages from an offset on.
type Poll struct {
	Span
	Client string
	// Group is set if the client read as a member of one.
	Group     string
	Partition Partition
	From      int64
	Records   []Record
	// OutOfRange means that the broker denied that From exists.
	OutOfRange bool
	// Final marks the polls of a [Drain].
	Final bool
}

// An EndRead is an answer to "which offset will the next message get?".
type EndRead struct {
	Span
	Client    string
	Partition Partition
	Offset    int64
}

// A TimeLookup is an answer to "which is the first message stamped at or after Target?".
type TimeLookup struct {
	Span
	Client    string
	Partition Partition
	Target    int64
	// Offset is -1 if there was said to be none.
	Offset    int64
	Timestamp int64
}

// An EpochEnd is an answer to "where does this leader epoch end?", from a consumer whose last message,
// just before Position, had that epoch.
type EpochEnd struct {
	Span
	Client    string
	Partition Partition
	Epoch     int32
	Position  int64
	Offset    int64
}

// A Drain says that final polls have read a partition from First up to End, which was its end at some
// time after Start.
type Drain struct {
	Partition  Partition
	Start      time.Duration
	First, End int64
}

// A Commit is one try at storing a group's offset. The client fills in End and Outcome.
type Commit struct {
	Span
	Client    string
	Group     string
	Partition Partition
	Offset    int64
	// Tag is stored with the offset. It is above 0 and unique among the commits to one group and
	// partition, so that each read names the commit that it saw. A [Subscription] needs none.
	Tag     uint64
	Outcome Outcome
}

// A CommitRead is an answer to "which offset has this group stored?".
type CommitRead struct {
	Span
	Client    string
	Group     string
	Partition Partition
	// Offset is -1 and Tag 0 if there was said to be none.
	Offset int64
	Tag    uint64
	// ZeroIfYoung marks a request that gets 0 in place of none, while the log is young and starts at 0.
	ZeroIfYoung bool
}

// An Assignment is the partitions that a client was given in one generation of a group.
type Assignment struct {
	At         time.Duration
	Client     string
	Group      string
	Generation int32
	Partitions []Partition
	// Asked is when the client asked to join.
	Asked time.Duration
}

// A Sighting is a message read from one incarnation of a topic that is deleted and created again. The
// message must have been sent only once.
type Sighting struct {
	At          time.Duration
	Topic       string
	Incarnation string
	ID          uint64
}

// A Fault is an answer that the protocol does not allow, whatever else has happened.
type Fault struct {
	At     time.Duration
	Client string
	Text   string
	// LossExplains marks one that is allowed once a [LossWindow] has opened.
	LossExplains bool
}

// A Stall is something that a client had yet to achieve when the run ended, after healing.
type Stall struct {
	Client string
	// Goal completes the sentence "the client could not ...".
	Goal string
	// Obstacle is the last error that the client met, if any.
	Obstacle string
}

// RecordSend records a batch before its first attempt.
func (h *History) RecordSend(send *Send) { h.sends = append(h.sends, send) }

// RecordAttempt records a try at a recorded send. Attempts that share a stream other than 0, such as a
// connection, must take effect in the order in which they were recorded.
func (h *History) RecordAttempt(send *Send, stream uint64, start time.Duration) *Attempt {
	attempt := &Attempt{Span: Span{start, never}, send: send, stream: stream}
	send.attempts = append(send.attempts, attempt)
	h.attempts = append(h.attempts, attempt)
	return attempt
}

// RecordPoll records a poll. Those of one group must be recorded in the order in which they were consumed.
func (h *History) RecordPoll(poll Poll) { h.polls = append(h.polls, poll) }

// RecordEndRead records a read of a partition's end.
func (h *History) RecordEndRead(read EndRead) { h.endReads = append(h.endReads, read) }

// RecordTimeLookup records a look-up by time.
func (h *History) RecordTimeLookup(lookup TimeLookup) { h.lookups = append(h.lookups, lookup) }

// RecordEpochEnd records a consumer's check for truncation.
func (h *History) RecordEpochEnd(end EpochEnd) { h.epochEnds = append(h.epochEnds, end) }

// RecordDrain records that the final read of a partition is complete.
func (h *History) RecordDrain(drain Drain) { h.drains = append(h.drains, drain) }

// RecordCommit records an offset commit before it is sent.
func (h *History) RecordCommit(commit *Commit) { h.commits = append(h.commits, commit) }

// RecordCommitRead records a read of a group's offset.
func (h *History) RecordCommitRead(read CommitRead) { h.commitReads = append(h.commitReads, read) }

// RecordAssignment records what a member was given.
func (h *History) RecordAssignment(given Assignment) { h.assignments = append(h.assignments, given) }

// RecordSighting records a message of a topic that is deleted and created again.
func (h *History) RecordSighting(sighting Sighting) { h.sightings = append(h.sightings, sighting) }

// RecordFault records an answer that no correct broker would give.
func (h *History) RecordFault(fault Fault) { h.faults = append(h.faults, fault) }

// RecordHealed records when the last fault ended. Every partition must take a write after that.
func (h *History) RecordHealed(at time.Duration) { h.healed, h.healedAt = true, at }

// RecordStall records work that was left undone after healing.
func (h *History) RecordStall(stall Stall) { h.stalls = append(h.stalls, stall) }

// RecordApplied records the digest of an entry, and of its results, that a replica has applied.
// Replicas are compared only within an epoch of the shard, since a reform may rewrite its log.
func (h *History) RecordApplied(node int32, shard uint32, epoch, index, digest uint64) {
	h.applied.record(node, shardIndex{shard, epoch, index}, digest)
}

// RecordAudit records the digest of all that a replica stores, having applied entries up to an index.
func (h *History) RecordAudit(node int32, shard uint32, epoch, applied, digest uint64) {
	h.audited.record(node, shardIndex{shard, epoch, applied}, digest)
}
