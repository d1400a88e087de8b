package workload

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// A writer writes to the sparse topics. It makes a few batches, sends them all, and waits for the answers.
type writer struct {
	*client
	// from has the producer id and epoch, and sequences what comes next under them.
	from        stamp
	sequences   map[checker.Partition]int32
	compression codec
	// transactionalID and transaction are nil for a plain writer.
	transactionalID *string
	transaction     *checker.Transaction
}

// A parcel is a write, and its batch.
type parcel struct {
	*checker.Write
	records []byte
}

func newWriter(c *client) *writer {
	return &writer{client: c, from: unstamped, compression: newProducer(c).compression}
}

func (w *writer) become(producer int64, epoch int16) {
	if w.from.producer != producer || w.from.epoch != epoch {
		w.from = stamp{producer: producer, epoch: epoch, transactional: w.transactionalID != nil}
		w.sequences = map[checker.Partition]int32{}
	}
}

// drawEntries draws a batch for a partition. Half of a table's keys are rare, so that their last values grow old.
func (w *writer) drawEntries(partition checker.Partition) []checker.Entry {
	x, entries := &w.w.txn, make([]checker.Entry, between(w.rng, 1, 4))
	for i := range entries {
		keys := pick(w.rng, x.Keys, (x.Keys+1)/2, (x.Keys+1)/2)
		entries[i].Key = "key-" + strconv.Itoa(w.rng.IntN(keys))
		entries[i].Tombstone = slices.Contains(x.tables, partition) && chance(w.rng, x.TombstonePercent)
	}
	return entries
}

// drawPartition draws a table, if there is one, half of the time.
func (w *writer) drawPartition() checker.Partition {
	if x := &w.w.txn; len(x.tables) > 0 && chance(w.rng, 50) {
		return pick(w.rng, x.tables...)
	}
	return pick(w.rng, w.w.txn.inputs...)
}

// pack makes the next batch for a partition, and fills in the entries' messages.
func (w *writer) pack(partition checker.Partition, entries []checker.Entry) *parcel {
	from, compression := w.from, codecNone
	if from != unstamped {
		from.sequence = w.sequences[partition]
		w.sequences[partition] += int32(len(entries))
	}
	if chance(w.rng, w.w.config.CompressedPercent) {
		compression = w.compression
	}
	messages, records := w.w.buildBatch(len(entries), from, compression, func(i int) kmsg.Record {
		record := w.w.newRecord()
		record.Key, record.Value = []byte(entries[i].Key), record.Value[:min(len(record.Value), maxEntryBytes)]
		if entries[i].Tombstone {
			record.Value = nil
			record.Headers = []kmsg.Header{{Key: traceHeader, Value: binary.BigEndian.AppendUint64(nil, w.w.lastMessage)}}
		}
		return record
	})
	for i := range entries {
		entries[i].Message = messages[i]
		w.w.txn.entries[entries[i].ID] = entries[i]
	}
	write := &checker.Write{Effort: untried, Client: w.name, Partition: partition, Transaction: w.transaction, Entries: entries}
	w.history.RecordWrite(write)
	return &parcel{write, records}
}

// maxEntryBytes lets a batch hold all that a processor has read.
const maxEntryBytes = 1000

// untried is an effort that has had no effect, since it has not begun.
var untried = checker.Effort{Outcome: checker.Refused}

// try notes that a request is about to be sent. The result notes what its answer proves.
func (c *client) try(e *checker.Effort) (learn func(checker.Outcome)) {
	before := e.Outcome
	if *e == untried {
		e.Start = c.now()
	}
	e.Outcome, e.End = checker.Unknown, c.now()
	return func(outcome checker.Outcome) {
		if e.End = c.now(); outcome == checker.Acked || before == checker.Refused {
			e.Outcome = outcome
		}
	}
}

func (w *writer) produceRequest(parcels ...*parcel) *kmsg.ProduceRequest {
	request := kmsg.NewPtrProduceRequest()
	request.TransactionID, request.Acks = w.transactionalID, -1
	request.TimeoutMillis = int32(w.timeout().Milliseconds()) * pick[int32](w.rng, 1, 4) / 2
	for _, list := range byTopic(parcels, func(p *parcel) string { return p.Partition.Topic }) {
		topic := kmsg.ProduceRequestTopic{Topic: list[0].Partition.Topic, TopicID: w.topicID(list[0].Partition.Topic)}
		for _, p := range list {
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.Partition.Index, Records: p.records})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// A refusal is an answer after which a writer cannot go on as it was.
type refusal struct {
	*call
	code int16
}

// offer tries once each parcel that is not acknowledged. Those for one partition are pipelined.
func (w *writer) offer(parcels []*parcel) (refused *refusal) {
	if slices.ContainsFunc(parcels, func(p *parcel) bool { return w.leader(p.Partition) == "" }) {
		w.refresh()
	}
	left := slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool {
		return p.Outcome == checker.Acked || w.leader(p.Partition) == ""
	})
	flying := 0
	for len(left) > 0 {
		var taken []*parcel
		var learn []func(checker.Outcome)
		leader := w.leader(left[0].Partition)
		left = slices.DeleteFunc(left, func(p *parcel) bool {
			if w.leader(p.Partition) != leader || slices.ContainsFunc(taken, p.beside) {
				return false
			}
			taken, learn = append(taken, p), append(learn, w.try(&p.Effort))
			return true
		})
		flying++
		w.connect(endpoint{address: leader}).send(w.produceRequest(taken...), 0, func(k *call) {
			flying--
			for i, p := range taken {
				first := parcels[slices.IndexFunc(parcels, func(q *parcel) bool { return p.beside(q) && q.Outcome != checker.Acked })]
				outcome, code := w.judge(k, p, first == p)
				if learn[i](outcome); code != 0 {
					refused = &refusal{k, code}
				}
			}
		})
	}
	w.await(func() bool { return flying == 0 })
	for _, p := range parcels {
		if p.Outcome != checker.Acked {
			w.forgetLeader(p.Partition)
		}
	}
	return refused
}

func (p *parcel) beside(other *parcel) bool { return p.Partition == other.Partition }

// judge returns what a finished call proves about a parcel, and its error if no retry can help.
func (w *writer) judge(k *call, p *parcel, first bool) (outcome checker.Outcome, fatal int16) {
	if k.response == nil {
		return unanswered(k), 0
	}
	answer := w.answerFor(k.response.(*kmsg.ProduceResponse), p.Partition)
	if answer == nil {
		w.fault("the answer to %s leaves out %s", k, p.Partition)
		return checker.Unknown, 0
	}
	code, legal := answer.ErrorCode, produceErrors
	switch {
	case w.transactionalID != nil && among(code, producerLost):
		legal, fatal = producerLost, code
	case w.transactionalID != nil && code == kerr.ConcurrentTransactions.Code:
		legal = txnErrors
	case w.from != unstamped && among(code, behindRefusedBatch):
		if legal = behindRefusedBatch; first {
			w.symptom("%s got code %d on %s, though all earlier batches were acknowledged", k, code, p.Partition)
			fatal = code
		}
	}
	switch {
	case k.accepted(code, legal):
		p.Offset = answer.BaseOffset
		w.note("wrote messages %d to %d to %s at offset %d, as producer %d, epoch %d",
			p.Entries[0].ID, p.Entries[len(p.Entries)-1].ID, p.Partition, p.Offset, w.from.producer, w.from.epoch)
		for range p.Entries {
			if w.w.acked++; slices.Contains(w.w.txn.tables, p.Partition) {
				w.w.txn.count(tableWrites)
			}
		}
		return checker.Acked, 0
	case among(code, produceUndecided):
		return checker.Unknown, 0
	}
	return checker.Refused, fatal
}

func unanswered(k *call) checker.Outcome {
	if k.written {
		return checker.Unknown
	}
	return checker.Refused
}

// deliver offers the parcels until all are acknowledged. After each failure it may give up.
func (w *writer) deliver(giveUpPercent int, parcels ...*parcel) (delivered bool, refused *refusal) {
	for pace := (backoff{}); ; w.sleep(pace.next(w.rng)) {
		refused = w.offer(parcels)
		delivered = !slices.ContainsFunc(parcels, func(p *parcel) bool { return p.Outcome != checker.Acked })
		if delivered || refused != nil || chance(w.rng, giveUpPercent) {
			return delivered, refused
		}
	}
}

// writePlain writes outside any transaction. An idempotent writer gives up only on a partition that has lost
// its batches. Any other tries once, since two copies could not be told apart.
func (w *writer) writePlain(idempotent bool, partition checker.Partition, entries []checker.Entry) bool {
	if !idempotent {
		delivered, _ := w.deliver(100, w.pack(partition, entries))
		return delivered
	}
	if w.from == unstamped {
		p := producer{client: w.client}
		p.initProducerID()
		w.become(p.id, p.epoch)
	}
	delivered, _ := w.deliver(0, w.pack(partition, entries))
	if !delivered {
		w.from = unstamped
	}
	return delivered
}

// runPlainWriter writes between the transactions.
func runPlainWriter(c *client) {
	c.goal = "get its messages acknowledged"
	w, idempotent := newWriter(c), chance(c.rng, 80)
	for ; c.w.phase == running; c.sleep(c.w.txn.pause(c.rng)) {
		partition := w.drawPartition()
		w.writePlain(idempotent, partition, w.drawEntries(partition))
	}
}
