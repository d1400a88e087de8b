package workload

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// transactionKey asks FindCoordinator about a transactional id.
	transactionKey = 1
	// The first versions of transactions v2, and of InitProducerId with the producer's own id.
	produceV2, endV2, txnCommitV2, initOwnID = 12, 5, 5, 3
)

var (
	// txnErrors may be retried. Only the first proves that the request had no effect.
	txnErrors = slices.Concat([]*kerr.Error{kerr.ConcurrentTransactions}, coordinatorErrors)
	fenced    = []*kerr.Error{kerr.ProducerFenced, kerr.InvalidProducerEpoch}
	// producerLost needs a cause: a successor, a timeout or a loss.
	producerLost = slices.Concat(fenced,
		[]*kerr.Error{kerr.InvalidTxnState, kerr.InvalidProducerIDMapping, kerr.TransactionAbortable})
)

// A transactionalID is shared by its rivals, which also tell each other here what no real ones could.
type transactionalID struct {
	name   string
	holder *transactor
	// answers counts the answers to InitProducerId, and unanswered the requests that may yet take effect.
	answers, unanswered int
}

// A transactor is a transactional producer.
type transactor struct {
	*writer
	id *transactionalID
	// spare marks the rival that leaves when the faults end.
	spare bool
	// keepsID marks one whose successor must fence it.
	keepsID     bool
	v2          bool
	coordinator endpoint

	// incarnation is nil while it has no right to the id. answers is the id's count when it last got an epoch.
	incarnation   *checker.Incarnation
	answers       int
	initialisedAt time.Duration
	// spent is set when it needs a new epoch before its next transaction.
	spent bool

	began time.Duration
	added []checker.Partition
	// echoes send again what earlier transactions sent, or would have.
	echoes, nextEchoes []func()
}

// newRivals returns one producer, or two that take an id from each other.
func (w *Workload) newRivals(name string, two bool) []*transactor {
	id := &transactionalID{name: name}
	rivals := []*transactor{w.newTransactor(name, id)}
	if two {
		rivals = append(rivals, w.newTransactor(name+"-rival", id))
		rivals[1].spare = true
	}
	return rivals
}

func (w *Workload) newTransactor(name string, id *transactionalID) *transactor {
	t := &transactor{writer: newWriter(w.newTxnClient(name)), id: id, v2: chance(w.rng, w.txn.V2Percent)}
	t.transactionalID = new(string)
	caps, draw := t.versions, func(low, high int) int16 { return int16(pick(w.rng, high, between(w.rng, low, high))) }
	caps[kmsg.FindCoordinator] = max(caps[kmsg.FindCoordinator], 1)
	caps[kmsg.AddPartitionsToTxn], caps[kmsg.AddOffsetsToTxn] = draw(0, 3), draw(0, 4)
	if t.v2 {
		caps[kmsg.Produce], caps[kmsg.EndTxn], caps[kmsg.TxnOffsetCommit] = max(caps[kmsg.Produce], produceV2), endV2, txnCommitV2
	} else {
		caps[kmsg.Produce] = min(caps[kmsg.Produce], produceV2-1)
		caps[kmsg.EndTxn], caps[kmsg.TxnOffsetCommit] = draw(0, endV2-1), draw(0, txnCommitV2-1)
	}
	w.txn.transactors = append(w.txn.transactors, t)
	return t
}

// coordinate repeats a request until its answer is final. The code function finds the error in an answer.
// Each try is noted in the effort, and each that is indefinite costs a v1 producer its epoch: it could reach
// the coordinator during the next transaction.
func (t *transactor) coordinate(e *checker.Effort, request kmsg.Request, code func(kmsg.Response) int16) (*call, *refusal) {
	for pace := (backoff{}); ; t.sleep(pace.next(t.rng)) {
		if t.coordinator.address == "" {
			if t.coordinator = t.locate(transactionKey, *t.transactionalID); t.coordinator.address == "" {
				continue
			}
		}
		initialises := request.Key() == kmsg.InitProducerID.Int16()
		if initialises {
			t.id.unanswered++
		}
		learn := t.try(e)
		k := t.ask(t.coordinator, request, 0)
		outcome, got := unanswered(k), kerr.NetworkException.Code
		if k.err == nil {
			if got = code(k.response); k.accepted(got, slices.Concat(txnErrors, producerLost, metadataErrors)) {
				outcome = checker.Acked
			} else if !among(got, coordinatorErrors) {
				outcome = checker.Refused
			}
		}
		if learn(outcome); outcome == checker.Unknown {
			t.spent = t.spent || !t.v2
		} else if initialises {
			t.id.unanswered--
			t.id.answers++
		}
		switch {
		case outcome == checker.Acked:
			return k, nil
		case among(got, producerLost):
			return k, &refusal{k, got}
		case k.err != nil || among(got, coordinatorErrors):
			t.coordinator = endpoint{}
		}
	}
}

// initialise gets a new epoch. A producer that can asks for one as itself, which must fail if it is a zombie.
// Otherwise it starts again, as a new process would, and fences its rival.
func (t *transactor) initialise() {
	if *t.transactionalID != t.id.name {
		name := t.id.name
		t.transactionalID, t.coordinator, t.incarnation = &name, endpoint{}, nil
	}
	if t.incarnation != nil && t.versions[kmsg.InitProducerID] >= initOwnID && chance(t.rng, 70) && t.askForEpoch() {
		return
	}
	t.incarnation = nil
	if holder := t.id.holder; t.w.phase == running && (holder != nil && holder != t || holder == nil && t.spare) {
		t.sleep(around(t.rng, millis(t.w.txn.TakeoverMillis)))
	}
	if !t.leaves() && *t.transactionalID == t.id.name {
		t.askForEpoch()
	}
}

func (t *transactor) leaves() bool { return t.spare && t.w.phase > running }

func (t *transactor) askForEpoch() bool {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = t.transactionalID, int32(t.w.txn.TimeoutMillis)
	if t.incarnation != nil {
		request.ProducerID, request.ProducerEpoch = t.from.producer, t.from.epoch
	}
	effort, answers := untried, 0
	k, refused := t.coordinate(&effort, request, func(response kmsg.Response) int16 {
		answers = t.id.answers + 1
		return response.(*kmsg.InitProducerIDResponse).ErrorCode
	})
	if refused != nil {
		return false
	}
	// A rival's request that overlapped with this one may have been the later.
	if t.answers = answers; t.id.holder != nil && t.id.holder != t && t.id.holder.initialisedAt >= k.Start {
		t.answers = -1
	}
	if t.incarnation == nil {
		t.incarnation = &checker.Incarnation{Span: k.Span, Client: t.name, ID: *t.transactionalID}
		t.history.RecordIncarnation(t.incarnation)
	}
	response := k.response.(*kmsg.InitProducerIDResponse)
	t.become(response.ProducerID, response.ProducerEpoch)
	t.id.holder, t.spent, t.initialisedAt = t, false, k.End
	t.note("holds %s as producer %d, epoch %d; v2=%t", *t.transactionalID, t.from.producer, t.from.epoch, t.v2)
	return true
}

// lose takes a refusal, and demands that it had a cause.
func (t *transactor) lose(refused *refusal) {
	t.spent = true
	if t.id.holder != t {
		t.w.txn.count(zombiesRefused)
	}
	rivalled := t.id.unanswered > 0 || t.id.answers != t.answers
	expired := !t.w.env.TrueClocks || t.now()-t.began >= millis(t.w.txn.TimeoutMillis-1)
	if !rivalled && !expired {
		t.symptom("%s got code %d in a transaction that began at %.3fs, with no successor and within its timeout",
			refused.call, refused.code, t.began.Seconds())
	}
}

// add names partitions to the coordinator, as v1 must before it writes to them.
func (t *transactor) add(parcels []*parcel) *refusal {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = *t.transactionalID, t.from.producer, t.from.epoch
	before := len(t.added)
	for _, p := range parcels {
		if !slices.Contains(t.added, p.Partition) {
			t.added = append(t.added, p.Partition)
		}
	}
	for _, list := range byTopic(t.added[before:], topicOf) {
		topic := kmsg.AddPartitionsToTxnRequestTopic{Topic: list[0].Topic}
		for _, partition := range list {
			topic.Partitions = append(topic.Partitions, partition.Index)
		}
		request.Topics = append(request.Topics, topic)
	}
	if t.v2 || len(request.Topics) == 0 {
		return nil
	}
	effort := untried
	k, refused := t.coordinate(&effort, request, func(response kmsg.Response) (code int16) {
		for _, topic := range response.(*kmsg.AddPartitionsToTxnResponse).Topics {
			for _, answer := range topic.Partitions {
				if answer.ErrorCode != 0 && (code == 0 || code == kerr.OperationNotAttempted.Code) {
					code = answer.ErrorCode
				}
			}
		}
		return code
	})
	t.transaction.Leaky = t.transaction.Leaky || k.Start != effort.Start
	return refused
}

// end commits or aborts, and reports whether that was acknowledged.
func (t *transactor) end(commit bool) bool {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = *t.transactionalID, t.from.producer, t.from.epoch
	request.Commit = commit
	effort, verdict, feat := untried, "abort", txnAborts
	if commit {
		t.transaction.Commit, verdict, feat = &effort, "commit", txnCommits
	}
	t.note("asks to %s %s", verdict, t.transaction)
	k, refused := t.coordinate(&effort, request, func(response kmsg.Response) int16 {
		return response.(*kmsg.EndTxnResponse).ErrorCode
	})
	if commit && (k.Start != effort.Start || effort.Outcome == checker.Unknown) {
		t.w.txn.count(commitsRetried)
	}
	if refused != nil {
		t.lose(refused)
		return false
	}
	t.note("the %s of %s is acknowledged", verdict, t.transaction)
	t.w.txn.count(feat)
	if response := k.response.(*kmsg.EndTxnResponse); t.v2 {
		t.become(response.ProducerID, response.ProducerEpoch)
		t.echo(lateDuplicates, func() { t.ask(k.conn.endpoint, request, 0) })
	}
	return true
}
