package checker

import (
	"fmt"
	"math"
	"time"
)

// The promises that a [Violation] can name.
const (
	NoLoss          = "no acknowledged or delivered message is lost"
	NoDuplicates    = "a message is stored once, unless a plain producer retried it"
	InOrder         = "messages are stored in the order in which they were sent"
	NoInvention     = "every delivered message was sent, and arrives unchanged"
	OneMessage      = "an offset names one message for ever"
	TrueOffsets     = "a message is at the offset that was acknowledged"
	RefusedAbsent   = "a refused write never appears"
	PollsContiguous = "a poll neither skips nor goes backwards"
	EpochsRise      = "leader epochs never fall along a log, and end where the log says"
	TimeLookups     = "a look-up by time finds the first message at or after it"
	InRange         = "a valid offset is never called out of range"
	StartHolds      = "a partition's start never falls, and an acknowledged deletion holds"
	DeletedForCause = "a message is deleted only on request or by its topic's limits"
	RetentionActs   = "a partition that is over its limits is trimmed"
	LinearLog       = "appends and reads of a partition's end are linearizable"
	LinearCommits   = "commits and reads of a group's offset are linearizable"
	OneHolder       = "a partition has one holder in a generation of a group"
	GroupSeesAll    = "a group skips no message"
	AtLeastOnce     = "a group handles every message that it subscribes to, at least once"
	FiltersHold     = "a pull returns only what its filter matches"
	OffsetsKept     = "a group resumes from an offset that it stored, and never from a replaced one"
	HandledInOrder  = "an orderly group handles a queue's messages in order"
	OneLock         = "a queue's lock has one holder at a time"
	RetriesCounted  = "a retry follows a send-back, once and after its delay"
	DeadWhenSpent   = "a message is a dead letter only after its retries are spent"
	NeverEarly      = "no timer is released early"
	TimersKept      = "an accepted timer is released"
	OnlyCommitted   = "a transactional message appears only if a commit could have been first"
	CommitsKept     = "a committed transactional message appears"
	RoutesConverge  = "every name server comes to list the live brokers and the current topics"
	SendsResume     = "sends resume as soon as the scenario expects"
	TimersPrompt    = "timers are released as promptly as the scenario expects"
	NoDirtyReads    = "a reader of committed messages gets none that is aborted or undecided"
	AllOrNothing    = "a transaction is all or nothing, and a committed one is never lost"
	MarkerIsLast    = "no write of a transaction is stored after its marker"
	FencedOut       = "a fenced producer commits nothing"
	ExactlyOnce     = "read-process-write counts each input exactly once"
	NoneStaysOpen   = "after healing no transaction stays open, and the stable offset reaches the end"
	LastValueKept   = "compaction keeps the last value of every key"
	NoRevival       = "compaction revives no deleted key"
	OffsetsStay     = "a message among gaps is stored once, and keeps its offset"
	CompactionActs  = "a compacted partition comes to hold only the last value of each key"
	SharedAll       = "a share group finishes with every committed record"
	FinishedStays   = "a record that a share group has finished with never comes again"
	ReleasesCounted = "a release raises the record's delivery count, unless the leader changes"
	DeletedGone     = "a re-created topic holds nothing of the deleted one"
	ReplicasAgree   = "replicas agree"
	Liveness        = "service resumes after healing"
	ProtocolKept    = "answers follow the protocol"
)

// A Violation is one broken promise.
type Violation struct {
	Promise string
	// Detail names the messages, offsets and times concerned.
	Detail string
}

// A Report is the verdict on a history.
type Report struct {
	// Violations is empty if every promise was kept. It lists the first few for each promise.
	Violations []Violation
	// Acked counts acknowledged messages, and Operations the clients' operations that were checked.
	Acked, Operations int
}

// maxViolations bounds the violations listed for one promise: one bug usually breaks it many times.
const maxViolations = 3

// never is the end of an operation that may still take effect.
const never = time.Duration(math.MaxInt64)

// Check runs every checker. The same history always gives the same report.
func Check(h *History) Report {
	v := &verdict{counts: map[string]int{}}
	placeSends(h)
	firm := h.withoutWindows()
	logs := assembleLogs(firm, v)
	for _, log := range logs {
		log.checkContents(v)
		log.checkLoss(v)
		log.checkOrder(v)
		log.checkPolls(v)
		log.checkEpochs(h, v)
		log.checkLookups(v)
		log.checkStarts(h, v)
		log.checkLinearizable(v)
		log.checkLiveness(h, v)
	}
	checkWindowReads(h, logs, v)
	checkCommits(firm, v)
	checkHolders(firm, v)
	checkTenures(h, v)
	checkGroupProgress(h, v)
	all := newCatalog(h, logs)
	checkPulls(h, all, v)
	checkSubscriptions(h, all, v)
	checkStoredOffsets(h, firm, all, v)
	checkRetries(h, v)
	checkLocks(h, v)
	checkHolds(h, firm, all, v)
	checkQueues(h, all, v)
	checkSparseTopics(h, v)
	checkSurveys(h, v)
	checkCheckups(h, v)
	checkSendFailures(h, v)
	checkSightings(h, v)
	checkAccess(h, v)
	checkReplays(h, v)
	checkLags(h, v)
	h.applied.check(v, "applied different entries, or got different results,")
	h.audited.check(v, "store different state")
	for _, fault := range firm.faults {
		v.broken(ProtocolKept, "at %s, %s: %s", seconds(fault.At), fault.Client, fault.Text)
	}

	report := Report{Violations: append(v.violations, stalls(h)...)}
	report.Operations = len(h.attempts) + len(h.polls) + len(h.endReads) + len(h.lookups) +
		len(h.epochEnds) + len(h.commits) + len(h.commitReads) + len(h.assignments) +
		len(h.startReads) + len(h.deletions) + len(h.pulls) + len(h.handBacks) + len(h.grants) + len(h.decisions) +
		len(h.publishes) + len(h.receipts) + len(h.sparse.writes) + len(h.sparse.scans) + len(h.sparse.transactions) +
		len(h.sparse.loans) + len(h.access.uses) + len(h.replays.steps)
	for _, write := range h.sparse.writes {
		if write.Outcome == Acked {
			report.Acked += len(write.Entries)
		}
	}
	for _, p := range h.publishes {
		if p.Outcome == Acked && len(p.Queues) > 0 {
			report.Acked++
		}
	}
	for _, send := range h.sends {
		if send.count(Acked)+send.count(Accepted) > 0 {
			report.Acked += len(send.Messages)
		}
	}
	return report
}

// A verdict collects violations.
type verdict struct {
	violations []Violation
	counts     map[string]int
}

func (v *verdict) broken(promise, format string, args ...any) {
	if v.counts[promise]++; v.counts[promise] <= maxViolations {
		v.violations = append(v.violations, Violation{promise, fmt.Sprintf(format, args...)})
	}
}

func seconds(at time.Duration) string { return fmt.Sprintf("%.6fs", at.Seconds()) }

// checkSightings finds messages that were read from two incarnations of a topic.
func checkSightings(h *History, v *verdict) {
	first := map[uint64]Sighting{}
	for _, sighting := range h.sightings {
		earlier, seen := first[sighting.ID]
		if !seen {
			first[sighting.ID] = sighting
		} else if earlier.Incarnation != sighting.Incarnation {
			v.broken(DeletedGone, "message %d was read from topic %s with id %s at %s, and with id %s at %s",
				sighting.ID, sighting.Topic, earlier.Incarnation, seconds(earlier.At),
				sighting.Incarnation, seconds(sighting.At))
		}
	}
}
