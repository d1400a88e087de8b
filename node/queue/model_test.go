package queue

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/partition"
)

const bodyBytes = 10

// A modelMessage is live, unless it has gone. Then it is dying if it has a fate that is a death.
type modelMessage struct {
	gone    bool
	fate    Fate
	returns int64
}

// A model is one queue, which remembers every message that each of its two lanes ever had.
type model struct {
	controller.Terms
	lanes [2][]modelMessage
	// starts has where a topic's retention has left each partition.
	starts, marks, leased [2]int64
}

func (m *model) where(lane int, is func(modelMessage) bool) Spans {
	return spansWhere(int64(len(m.lanes[lane])), func(offset int64) bool { return offset >= m.starts[lane] && is(m.lanes[lane][offset]) })
}

func isLive(message modelMessage) bool      { return !message.gone }
func isUnsettled(message modelMessage) bool { return !message.gone || message.fate > Taken }

func (m *model) isFull() bool {
	waiting := int64(0)
	for lane := range m.lanes {
		waiting += max(m.where(lane, isLive).Count()-m.leased[lane], 0)
	}
	return m.RefusesOverflow && (m.MaxLength != nil && waiting >= *m.MaxLength || m.MaxBytes != nil && (waiting+1)*bodyBytes > *m.MaxBytes)
}

func (m *model) settle(lane int, s Settlement) (missed Spans) {
	live := m.where(lane, isLive)
	for offset := range m.lanes[lane] {
		if live.Has(int64(offset)) && s.Spans.Has(int64(offset)) {
			m.lanes[lane][offset], m.leased[lane] = modelMessage{gone: true}, max(m.leased[lane]-1, 0)
			if m.DeadLetters {
				m.lanes[lane][offset].fate = s.Fate
			}
		}
	}
	return spansWhere(offsets, func(offset int64) bool { return s.Fate == Taken && s.Spans.Has(offset) && !live.Has(offset) })
}

// step draws a change, makes it to the model, and returns what makes it to a replica.
func (m *model) step(t *rapid.T) func(*replica) {
	lane := rapid.IntRange(0, 1).Draw(t, "lane")
	id, end := controller.PartitionID(lane+1), int64(len(m.lanes[lane]))
	offset := rapid.Int64Range(0, end).Draw(t, "offset")
	switch rapid.SampledFrom([]string{"offer", "settle", "offer", "move", "progress", "offer", "retention"}).Draw(t, "step") {
	case "offer":
		insists, want := rapid.Bool().Draw(t, "insists"), ErrFull
		if insists || !m.isFull() {
			m.lanes[lane], want = append(m.lanes[lane], modelMessage{}), nil
		}
		return func(r *replica) {
			wantEqual(t, "an offer's refusal", Refusal(r.submit(offerCommand(theQueue, id, bodyBytes, insists))), want)
		}
	case "settle":
		s := Settlement{Queue: theQueue, Partition: id, Term: firstTerm, Fate: Fate(rapid.IntRange(0, int(fateCount)-1).Draw(t, "fate"))}
		for range rapid.IntRange(1, 3).Draw(t, "spans") {
			from := rapid.Int64Range(0, end).Draw(t, "from")
			s.Spans.Add(Span{From: from, To: min(from+rapid.Int64Range(1, 3).Draw(t, "length"), offsets)})
		}
		s.Bytes = s.Spans.Count() * bodyBytes
		missed := m.settle(lane, s)
		return func(r *replica) { wantAlike(t, "what was missed", r.settleAll(s)[0], missed) }
	case "move":
		v := Move{Term: firstTerm, Queue: theQueue, Partition: id, Offset: offset, Last: rapid.IntRange(0, 3).Draw(t, "last") < 3}
		if v.Last && offset < end {
			m.lanes[lane][offset].fate = Done
		}
		return func(r *replica) { must(t, Refusal(r.submit(v.Head()))) }
	case "progress":
		live, tally := m.where(lane, isLive), Tally{Offset: offset, Returns: rapid.Int64Range(1, 3).Draw(t, "returns")}
		if live.Has(offset) {
			m.lanes[lane][offset].returns = tally.Returns
		}
		m.marks[lane], m.leased[lane] = end+1, rapid.Int64Range(0, live.Count()).Draw(t, "leased")
		p := Progress{Queue: theQueue, Partition: id, Mark: end + 1, Leased: Amount{m.leased[lane], m.leased[lane] * bodyBytes}, Returns: Tallies{tally}}
		return func(r *replica) { must(t, Refusal(r.submit(ProgressCommand(firstTerm, []Progress{p})))) }
	}
	if m.Trims {
		return func(*replica) {}
	}
	m.starts[lane] = max(m.starts[lane], offset)
	return func(r *replica) { r.toLogs(partition.Trim{Offset: offset}.Command(id)) }
}

func (m *model) check(r *replica) {
	for lane, l := range r.Subscription(theQueue).Lanes {
		held := Span{From: m.starts[lane], To: int64(len(m.lanes[lane]))}
		if unsettled := m.where(lane, isUnsettled); m.Trims {
			held.From = append(unsettled, One(held.To))[0].From
			wantEqual(r.t, "the floor", l.Floor, held.From)
		}
		wantEqual(r.t, "what the partition holds", r.held(l.Partition), held)
		live := m.where(lane, isLive)
		wantAlike(r.t, "the live", l.Live(held), live)
		for _, fate := range Deaths {
			wantAlike(r.t, "the dying", l.DyingOf(fate).Within(held), m.where(lane, func(message modelMessage) bool { return message.fate == fate }))
		}
		for offset := held.From; offset <= held.To; offset++ {
			wantEqual(r.t, "a tally", l.Returns.Of(offset), append(slices.Clone(m.lanes[lane]), modelMessage{})[offset].returns)
		}
		wantEqual(r.t, "the mark", l.Mark, m.marks[lane])
		wantAlike(r.t, "what is remembered below the floor", l.Gone.Within(Span{To: l.Floor}), nil)
		if m.Limited() {
			wantEqual(r.t, "bytes", l.Bytes, live.Count()*bodyBytes)
			wantEqual(r.t, "what is leased", l.Leased, Amount{m.leased[lane], m.leased[lane] * bodyBytes})
		}
	}
}

func drawTerms(t *rapid.T) controller.Terms {
	limit := rapid.Int64Range(0, 6).Draw(t, "limit")
	terms := rapid.SampledFrom([]controller.Terms{
		refusing(controller.Policy{MaxLength: &limit}), refusing(controller.Policy{MaxBytes: new(limit * bodyBytes)}),
		{Policy: controller.Policy{MaxLength: &limit}, Trims: true}, plain, {},
	}).Draw(t, "terms")
	terms.DeadLetters = rapid.Bool().Draw(t, "dead letters")
	return terms
}

func TestTheMachineFollowsItsModelWheneverItSaves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{Terms: drawTerms(t)}
		steady, restless := newReplica(t, 1, 2), newReplica(t, 1, 2)
		for _, r := range []*replica{steady, restless} {
			r.subscribe(controller.Subscription{Queue: theQueue, Terms: m.Terms, Partitions: []controller.PartitionID{1, 2}})
		}
		for range 60 {
			change := m.step(t)
			change(steady)
			change(restless)
			switch rapid.IntRange(0, 3).Draw(t, "what follows") {
			case 1:
				restless.restart()
			case 2:
				restless.saved()
			}
			m.check(steady)
			wantEqual(t, "the state", restless.state(), steady.state())
		}
		wantEqual(t, "what is saved", restless.saved(), steady.saved())
		wantEqual(t, "what the listeners heard", restless.heard, steady.heard)
	})
}
