package presence

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/transport"
	"tercet/transport/fuzzseed"
)

// A pair is node 1, which publishes, and node 2, which follows it. It is their loop and their network.
type pair struct {
	transport.Loop
	now    time.Duration
	random *rand.Rand
	events []func()

	source, follower *Table
	away             bool
	// fail ends the open question, if there is one.
	fail func()
	// answers has the size of each that arrived, and heard the names that the follower's listener was given.
	answers []int
	heard   []string
}

func (p *pair) Uptime() time.Duration { return p.now }
func (p *pair) Rand() *rand.Rand      { return p.random }
func (p *pair) Later(fn func())       { p.events = append(p.events, fn) }

func newPair() *pair {
	p := &pair{random: rand.New(rand.NewPCG(1, 2)), fail: func() {}}
	p.source = New(Options{Loop: p, Self: 1, Peers: func() []int32 { return nil }})
	p.follower = New(Options{Loop: p, Self: 2, Peers: func() []int32 { return []int32{1} }, Alive: func(int32) bool { return !p.away }, Ask: p.ask})
	p.follower.Listen(func(name string) { p.heard = append(p.heard, name) })
	return p
}

func (p *pair) ask(_ int32, question []byte, _ time.Duration, done func([]byte, error)) {
	open, asked := true, p.source
	finish := func(answer []byte, err error) {
		if open {
			open, p.answers = false, append(p.answers, len(answer))
			done(answer, err)
		}
	}
	p.fail = func() { finish(nil, errors.New("no answer")) }
	p.Later(func() { asked.Answer(2, question, func(answer []byte) { p.Later(func() { finish(answer, nil) }) }) })
}

func (p *pair) step() {
	if len(p.events) > 0 {
		next := p.events[0]
		p.events = p.events[1:]
		next()
	}
}

func (p *pair) run() {
	for len(p.events) > 0 {
		p.step()
	}
}

func (p *pair) settle() {
	p.run()
	p.follower.Tick()
	p.run()
}

func (p *pair) restartSource() {
	p.source = New(Options{Loop: p, Self: 1, Peers: func() []int32 { return nil }})
	p.Later(p.fail)
}

func (p *pair) set(t rapid.TB, name string, owner uint64, value string) {
	if err := p.source.Set(name, owner, []byte(value)); err != nil {
		t.Fatal(err)
	}
}

func contents(table *Table) map[string]string {
	all := map[string]string{}
	for _, name := range table.Names("") {
		for _, e := range table.Entries(name) {
			all[fmt.Sprint(name, " ", e.Node, e.Owner)] = string(e.Value)
		}
	}
	return all
}

func (p *pair) wantAgreement(t rapid.TB, want map[string]string) {
	t.Helper()
	if own, followed := contents(p.source), contents(p.follower); !maps.Equal(own, want) || !maps.Equal(followed, want) {
		t.Fatalf("the source has %v and the follower %v, want %v", own, followed, want)
	}
}

func TestAFollowerEndsUpWithWhatItsSourceHas(t *testing.T) {
	names, owners := rapid.SampledFrom([]string{"", "a", "ab"}), rapid.Uint64Range(0, 2)
	rapid.Check(t, func(t *rapid.T) {
		p, want := newPair(), map[string]string{}
		set := func(t *rapid.T) {
			name, owner, value := names.Draw(t, "name"), owners.Draw(t, "owner"), names.Draw(t, "value")
			p.set(t, name, owner, value)
			want[fmt.Sprint(name, " ", 1, owner)] = value
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": set, "set too": set,
			"remove": func(t *rapid.T) {
				name, owner := names.Draw(t, "name"), owners.Draw(t, "owner")
				p.source.Remove(name, owner)
				delete(want, fmt.Sprint(name, " ", 1, owner))
			},
			"step":    func(*rapid.T) { p.step() },
			"settle":  func(*rapid.T) { p.settle() },
			"tick":    func(*rapid.T) { p.now += holdTime / 2; p.source.Tick(); p.follower.Tick() },
			"lose":    func(*rapid.T) { p.fail() },
			"flicker": func(*rapid.T) { p.away = !p.away; p.follower.Tick() },
			"restart": func(*rapid.T) { p.restartSource(); clear(want) },
		})
		p.run() // a question that is on its way is held from when it arrives
		p.away, p.now = false, p.now+holdTime
		p.source.Tick()
		p.settle()
		p.wantAgreement(t, want)
		if len(p.source.own.held) != 1 {
			t.Fatalf("the source holds %d questions", len(p.source.own.held))
		}
	})
}

func TestAChangeIsSentAloneAndAtOnce(t *testing.T) {
	p := newPair()
	for owner := range uint64(100) {
		p.set(t, "old", owner, "value")
	}
	p.settle()
	p.answers, p.heard = nil, nil
	p.set(t, "old", 1, "value")
	if p.run(); p.answers != nil {
		t.Fatal("an entry that did not change was sent")
	}
	p.set(t, "new", 1, "first")
	p.set(t, "new", 1, "second")
	p.source.Remove("old", 7)
	p.run()
	p.wantAgreement(t, contents(p.source))
	if len(p.answers) != 1 || p.answers[0] > 50 || !slices.Equal(p.heard, []string{"new", "old"}) {
		t.Errorf("answers of %v bytes told of %v", p.answers, p.heard)
	}
}

func TestAFollowerThatIsFarBehindGetsEverything(t *testing.T) {
	for _, changes := range []int{maxJournalEntries / 2, maxJournalEntries - 3, maxJournalEntries - 2, 2 * maxJournalEntries} {
		p := newPair()
		p.set(t, "kept", 1, "value")
		p.set(t, "gone", 1, "value")
		p.settle()
		p.heard = nil
		p.source.Remove("gone", 1)
		for i := range changes {
			p.set(t, "busy", 1, fmt.Sprint(i))
		}
		p.run()
		p.wantAgreement(t, map[string]string{"kept 1 1": "value", "busy 1 1": fmt.Sprint(changes - 1)})
		if !slices.Equal(p.heard, []string{"busy", "gone"}) || len(p.source.own.journal) > maxJournalEntries {
			t.Errorf("after %d changes it heard of %v, and the journal has %d", changes, p.heard, len(p.source.own.journal))
		}
	}
}

func TestEntriesGoWithTheirNode(t *testing.T) {
	p := newPair()
	if err := p.follower.Set("a", 0, []byte("own")); err != nil {
		t.Fatal(err)
	}
	want := func(when, entries string) {
		t.Helper()
		p.settle()
		var values []string
		for _, e := range p.follower.Entries("a") {
			values = append(values, string(e.Value))
		}
		if fmt.Sprint(values) != entries {
			t.Errorf("%s it has %v, want %s", when, contents(p.follower), entries)
		}
	}
	p.set(t, "a", 5, "theirs")
	want("at first", "[theirs own]")
	p.away = true
	want("while the source is away", "[own]")
	p.away = false
	p.fail()
	want("when it is back", "[theirs own]")
	p.restartSource()
	p.set(t, "a", 6, "reborn") // at the version that the follower knows
	want("after a restart that went unnoticed", "[reborn own]")
}

func TestANodesEntriesAreBounded(t *testing.T) {
	table, large := newPair().source, make([]byte, MaxBytes/2-entryOverheadBytes-1)
	for i, step := range []struct {
		owner uint64
		value []byte
		want  error
	}{{1, large, nil}, {2, large, nil}, {3, []byte{}, ErrFull}, {2, large, nil}, {2, []byte{1}, nil}, {3, []byte{}, nil}, {2, large, ErrFull}} {
		if err := table.Set("a", step.owner, step.value); !errors.Is(err, step.want) {
			t.Fatalf("step %d gave %v", i, err)
		}
	}
	for owner := range uint64(5) {
		table.Remove("a", owner)
	}
	if table.own.bytes != 0 || len(table.entries) != 0 {
		t.Errorf("%d bytes and %d names are left", table.own.bytes, len(table.entries))
	}
}

// An input is tried both as a question and as an answer.
func FuzzExchange(f *testing.F) {
	populated := func(t rapid.TB) *pair {
		p := newPair()
		p.set(t, "a", 1, "value")
		p.set(t, "b", 300, "")
		p.source.Remove("a", 1)
		p.settle()
		return p
	}
	sample := populated(f).source
	fuzzseed.Add(f, sample.changesSince(0, true), sample.changesSince(1, false))
	f.Fuzz(func(t *testing.T, input []byte) {
		p := populated(t)
		p.source.Answer(3, input, func(answer []byte) {
			if other := newPair().follower; other.learn(&source{node: 1, keys: map[key]struct{}{}}, answer) != nil {
				t.Fatalf("the answer %x is malformed", answer)
			}
		})
		_ = p.follower.learn(p.follower.sources[0], input)
		p.restartSource()
		p.settle()
		p.wantAgreement(t, map[string]string{})
	})
}
