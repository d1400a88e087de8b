package operator

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/node/rocketmq"
)

const (
	maxTraced        = 20
	maxTracedReaders = 200
	tracedBodyBytes  = 1 << 10
	// firstWindow is how many offsets from its end a search first reads in each partition.
	firstWindow = 1024
	// maxCaveats bounds the text of what a trace has left out.
	maxCaveats = 10
)

// Trace finds messages, and says what each reader has done with them.
func (o *Operator) Trace(s *auth.Session, q api.TraceQuestion, done func(api.Trace, error)) {
	o.openShelf(s, q.Ref, func(sh shelf, err error) {
		if err == nil {
			err = checkTrace(q, sh)
		}
		if err != nil {
			done(api.Trace{}, err)
			return
		}
		t := &tracing{Operator: o, session: s, question: q, shelf: sh}
		t.search(func(err error) {
			if err != nil {
				done(api.Trace{}, err)
			} else {
				t.findFates(func() { done(t.answer(), nil) })
			}
		})
	})
}

func checkTrace(q api.TraceQuestion, sh shelf) error {
	switch {
	case countGiven(q.Key != "", q.ID != "", q.Offset != nil) != 1:
		return fmt.Errorf("%w: give one of a key, an id and an offset", api.ErrInvalid)
	case q.Offset == nil && q.Partition != 0:
		return fmt.Errorf("%w: a partition goes with an offset", api.ErrInvalid)
	case q.Offset != nil && (*q.Offset < 0 || *q.Offset >= fromEnd):
		return fmt.Errorf("%w: give an offset from 0", api.ErrInvalid)
	}
	return sh.checkPartition(q.Partition)
}

// A tracing is one call of [Operator.Trace].
type tracing struct {
	*Operator
	session  *auth.Session
	question api.TraceQuestion
	shelf    shelf
	// found has the messages on the shelf, and buried those that a queue of its own has given up.
	found   []*tracee
	buried  []api.Traced
	caveats []string
	// copiesBy ends all searches for copies.
	copiesBy time.Duration
}

// A tracee is a message whose fates are being gathered.
type tracee struct {
	sighting
	fates []api.Fate
}

// An identity is what a message has in common with the copies that the server makes of it.
type identity struct {
	// digest is of its key, its AMQP id and its body. uniqueKey and originID are RocketMQ's.
	digest              uint64
	uniqueKey, originID string
}

// identify runs off the loop, before the body is cut.
func (m *sighting) identify() {
	d := amqp.Describe(m.content)
	m.identity = identity{
		digest:    xxhash.Sum64(fmt.Appendf(nil, "%q %q %d", d.Key, d.ID, xxhash.Sum64(m.content.Value()))),
		uniqueKey: rocketmq.UniqueKey(m.content), originID: string(m.content.Header(remoting.PropertyOriginID)),
	}
}

func (t *tracing) caveat(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(t.caveats, text) {
		t.caveats = append(t.caveats, text)
	}
}

// isSought runs off the loop.
func (t *tracing) isSought(m *sighting) bool {
	switch q := &t.question; {
	case t.shelf.topic != nil && !bytes.Contains(m.content, []byte(q.Key+q.ID)): // a queue's key may be stored as a number
		return false
	case q.Key != "":
		return m.hasKey(q.Key)
	case q.ID != "":
		return rocketmq.UniqueKey(m.content) == q.ID || amqp.Describe(m.content).ID == q.ID
	}
	return true
}

// search reads all of a topic, even through a queue, and only what is left of a queue's own partitions.
func (t *tracing) search(done func(error)) {
	q, searched := &t.question, t.shelf
	if searched.topic != nil {
		searched.queue = nil
		for i, p := range searched.partitions {
			if offset, names := rocketmq.OffsetIn(p.ID, q.ID); names {
				q.ID, q.Partition, q.Offset = "", int32(i), &offset
			}
		}
	}
	w := t.newSweep(searched, maxTraced, tracedBodyBytes)
	w.match = func(m *sighting) (sought bool) {
		if sought = t.isSought(m); sought {
			m.identify()
		}
		return sought
	}
	if q.Offset != nil {
		w.add(int(q.Partition), partition.Span{From: *q.Offset, To: *q.Offset + 1})
	} else {
		w.addAllBack()
	}
	w.run(func() {
		for _, m := range w.found {
			t.found = append(t.found, &tracee{sighting: m})
		}
		switch t.noteUnsearched(w); {
		case !slices.ContainsFunc(w.tracks, func(t *track) bool { return t.err == nil }):
			done(w.failure())
		case q.Offset != nil && len(t.found) == 0:
			t.explainAbsence(w.tracks[0].end)
			done(nil)
		case q.Offset == nil && searched.topic == nil && searched.queue.Stream == nil:
			t.searchStores(func() { done(nil) })
		default:
			done(nil)
		}
	})
}

// addAllBack makes it a search of every partition, from the newest messages back.
func (w *sweep) addAllBack() {
	w.newest = true
	for i := range w.shelf.partitions {
		w.add(i, partition.Span{To: openEnd}).window = firstWindow
	}
}

func (t *tracing) noteUnsearched(w *sweep) {
	if err := w.failure(); err != nil {
		t.caveat("%v", err)
	}
	if w.overflowed {
		t.caveat("%v has older matches than the newest %d", w.shelf, w.limit)
	}
	late := slices.DeleteFunc(slices.Clone(w.tracks), func(t *track) bool { return t.err != nil || !t.hasMore() })
	if len(late) == 0 {
		return
	}
	what := fmt.Sprintf("partition %d", late[0].index)
	if late[0].end != openEnd {
		what += fmt.Sprintf(" below offset %d", late[0].unread.To)
	}
	if len(late) > 1 {
		what += fmt.Sprintf(", nor the older messages of %d more", len(late)-1)
	}
	t.caveat("%v was too short to search %v: not %s", sweepTime, w.shelf, what)
}

func (t *tracing) explainAbsence(end int64) {
	switch q := t.question; {
	case *q.Offset >= end:
		t.caveat("partition %d has no committed message from offset %d on", q.Partition, end)
	case t.shelf.topic != nil || t.shelf.queue.Stream != nil:
		t.caveat("offset %d has no message: it was deleted, compacted away or aborted, or it ends a transaction", *q.Offset)
	default:
		t.found = []*tracee{{sighting: sighting{Place: api.Place{Partition: q.Partition, Offset: *q.Offset}}}}
	}
}

// searchStores looks for what the queue has dead-lettered.
func (t *tracing) searchStores(done func()) {
	t.caveat("a queue deletes the messages that are done, so those were not searched")
	stores := t.deadLetterQueues([]*controller.Queue{t.shelf.queue})
	await.Each(len(stores), func(i int, finished func()) {
		store := t.queueShelf(stores[i])
		if check := quietly(t.session); check.name(store.Ref) != nil || t.checkReadable(check, store.queue) != nil {
			t.caveat("a dead-letter queue that the user may not read was not searched")
			finished()
			return
		}
		w := t.newSweep(store, maxTraced, tracedBodyBytes)
		w.match = func(m *sighting) bool {
			m.death = store.deathOf(m)
			return m.origin != nil && *m.origin == t.shelf.Ref && t.isSought(m)
		}
		w.addAllBack()
		w.run(func() {
			for _, m := range w.found {
				there := api.Fate{Ref: store.Ref, State: api.Waiting}
				if m.holder != 0 {
					there.State = api.Held
				}
				fates := []api.Fate{{Ref: t.shelf.Ref, State: api.DeadLettered, Detail: describeBurial(m, store)}, there}
				t.buried = append(t.buried, api.Traced{Message: m.present(), In: store.Ref, Fates: fates})
			}
			t.noteUnsearched(w)
			finished()
		})
	}, done)
}

func describeBurial(m sighting, store shelf) string {
	return fmt.Sprintf("%s; it is at offset %d of %v", m.reason, m.Offset, store)
}

func (t *tracing) answer() api.Trace {
	all := append([]api.Traced{}, t.buried...)
	for _, m := range t.found {
		traced := api.Traced{Message: api.Message{Partition: m.Partition, Offset: m.Offset, Headers: []api.Header{}}, In: t.shelf.Ref}
		if m.content != nil {
			traced.Message = m.present()
		}
		traced.Fates = append([]api.Fate{}, m.fates...)
		slices.SortFunc(traced.Fates, func(a, b api.Fate) int {
			return slices.Compare([]string{string(a.Kind), a.Name, a.Vhost}, []string{string(b.Kind), b.Name, b.Vhost})
		})
		all = append(all, traced)
	}
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b api.Traced) int { return cmp.Compare(b.Message.StoredAt, a.Message.StoredAt) })
	if len(all) > maxTraced {
		all = all[:maxTraced]
		t.caveat("there are older matches than the newest %d", maxTraced)
	}
	if more := len(t.caveats) - maxCaveats; more > 0 {
		t.caveats = append(t.caveats[:maxCaveats], fmt.Sprintf("and %d more", more))
	}
	return api.Trace{Found: all, Incomplete: strings.Join(t.caveats, "; ")}
}
