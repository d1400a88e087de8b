package group

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/transport"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
	delay     = time.Second
	lockLife  = time.Minute
)

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// fakeLoop runs only when a test tells it to.
type fakeLoop struct {
	transport.Loop
	now    time.Duration
	timers []*fakeTimer
	later  []func()
	random *rand.Rand
}

type fakeTimer struct {
	loop *fakeLoop
	due  time.Duration
	fn   func()
}

func (t *fakeTimer) Stop() {
	t.loop.timers = slices.DeleteFunc(t.loop.timers, func(other *fakeTimer) bool { return other == t })
}

func (l *fakeLoop) Uptime() time.Duration { return l.now }
func (l *fakeLoop) Now() time.Time        { return time.UnixMilli(l.now.Milliseconds()) }
func (l *fakeLoop) Rand() *rand.Rand      { return l.random }
func (l *fakeLoop) Later(fn func())       { l.later = append(l.later, fn) }

func (l *fakeLoop) After(delay time.Duration, fn func()) transport.Timer {
	t := &fakeTimer{l, l.now + delay, fn}
	at, _ := slices.BinarySearchFunc(l.timers, t.due+1, func(other *fakeTimer, due time.Duration) int {
		return int(other.due - due)
	})
	l.timers = slices.Insert(l.timers, at, t)
	return t
}

// A fixture is one shard: a machine, the commands on their way to it, and its current coordinator.
type fixture struct {
	t       failer
	loop    *fakeLoop
	machine *Machine
	term    uint64
	c       *Coordinator
	// held stops replication, and queue is what waits for it.
	held  bool
	queue []*proposal
	// overloaded refuses new commands.
	overloaded bool
	// guests is whether any node has one.
	guests bool
	// old is whether some node has yet to be upgraded.
	old       bool
	retention time.Duration
	catalog   fakeCatalog
}

type proposal struct {
	command []byte
	done    func([]byte, error)
}

// A replica is the Shard of one term's coordinator.
type replica struct {
	f    *fixture
	term uint64
}

func (r replica) Submit(command []byte, done func([]byte, error)) {
	if r.f.overloaded {
		r.f.loop.Later(func() { done(nil, shard.ErrOverloaded) })
		return
	}
	r.f.queue = append(r.f.queue, &proposal{command, done})
}

func (r replica) Confirm(done func(error)) {
	r.f.loop.Later(func() {
		if r.term != r.f.term {
			done(shard.ErrTimeout)
			return
		}
		done(nil)
	})
}

func newFixture(t failer) *fixture {
	f := &fixture{t: t, loop: &fakeLoop{random: rand.New(rand.NewPCG(1, 2))}, machine: NewMachine()}
	f.catalog.topics = map[string]*controller.Topic{}
	f.elect()
	return f
}

// elect starts a new term and returns the deposed coordinator, which has not noticed.
func (f *fixture) elect() *Coordinator {
	deposed := f.c
	f.term++
	config := Config{
		InitialRebalanceDelay: delay, MinSessionTimeout: 6 * time.Second, LockLife: lockLife,
		HasGuests: func(string) bool { return f.guests }, Upgraded: func() bool { return !f.old },
		ConsumerSessionTimeout: session, OffsetRetention: f.retention, Catalog: &f.catalog,
		SubscribedTopics: func(metadata []byte) ([]string, bool) { return []string{string(metadata)}, true },
	}
	f.c = NewCoordinator(f.loop, slog.New(slog.DiscardHandler), config, f.machine, replica{f, f.term}, f.term)
	return deposed
}

func (f *fixture) failover() {
	f.elect().Close()
	f.run()
}

func (f *fixture) applyOne() {
	p := f.queue[0]
	f.queue = f.queue[1:]
	p.done(f.machine.Apply(&shard.Applying{Term: f.term, TimeMillis: f.loop.now.Milliseconds()}, p.command), nil)
}

// timeOut fails the waiting commands, which still apply later.
func (f *fixture) timeOut() {
	for _, p := range slices.Clone(f.queue) {
		done := p.done
		p.done = func([]byte, error) {}
		done(nil, shard.ErrTimeout)
	}
	f.run()
}

func (f *fixture) release() {
	f.held = false
	f.run()
}

// run does everything that takes no time.
func (f *fixture) run() {
	for {
		switch {
		case len(f.loop.later) > 0:
			fn := f.loop.later[0]
			f.loop.later = f.loop.later[1:]
			fn()
		case len(f.queue) > 0 && !f.held:
			f.applyOne()
		default:
			return
		}
	}
}

func (f *fixture) pass(span time.Duration) {
	end := f.loop.now + span
	for f.run(); len(f.loop.timers) > 0 && f.loop.timers[0].due <= end; f.run() {
		t := f.loop.timers[0]
		f.loop.timers, f.loop.now = f.loop.timers[1:], t.due
		t.fn()
	}
	f.loop.now = end
}

// passAlive lets time pass while the members send heartbeats.
func (f *fixture) passAlive(span time.Duration, members ...JoinResult) {
	for ; span > 0; span -= time.Second {
		for _, m := range members {
			f.heartbeat(caller(m))
		}
		f.pass(time.Second)
	}
}

// An answer is the outcome of one request.
type answer[T any] struct {
	t     failer
	given bool
	value T
	err   error
}

func ask[T any](f *fixture, request func(done func(T, error))) *answer[T] {
	a := &answer[T]{t: f.t}
	request(func(value T, err error) {
		if a.given {
			f.t.Fatalf("answered twice: %v, then %v", a.err, err)
		}
		a.given, a.value, a.err = true, value, err
	})
	f.run()
	return a
}

func askError(f *fixture, request func(done func(error))) *answer[struct{}] {
	return ask(f, func(done func(struct{}, error)) { request(func(err error) { done(struct{}{}, err) }) })
}

func (a *answer[T]) is(want error) T {
	a.t.Helper()
	if !a.given || !errors.Is(a.err, want) {
		a.t.Fatalf("answered %v with error %v, want %v", a.given, a.err, want)
	}
	return a.value
}

func (a *answer[T]) ok() T {
	a.t.Helper()
	return a.is(nil)
}

func (a *answer[T]) waits() *answer[T] {
	a.t.Helper()
	if a.given {
		a.t.Fatalf("answered too early: %+v, %v", a.value, a.err)
	}
	return a
}

func joinRequest(memberID, instanceID string, protocols ...string) JoinRequest {
	request := JoinRequest{
		Group: "g", MemberID: memberID, InstanceID: instanceID, ClientID: "client", ClientHost: "/host",
		SessionTimeout: session, RebalanceTimeout: rebalance, ProtocolType: "consumer", CanSkipAssignment: true,
	}
	if len(protocols) == 0 {
		protocols = []string{"range"}
	}
	for _, name := range protocols {
		request.Protocols = append(request.Protocols, Protocol{name, []byte("about " + name)})
	}
	return request
}

func caller(m JoinResult) Caller {
	return Caller{Group: "g", MemberID: m.MemberID, Generation: m.Generation}
}

func staticCaller(m JoinResult, instanceID string) Caller {
	from := caller(m)
	from.InstanceID = instanceID
	return from
}

var outsider = Caller{Group: "g", Generation: NoGeneration}

func (f *fixture) join(request JoinRequest) *answer[JoinResult] {
	return ask(f, func(done func(JoinResult, error)) { f.c.Join(request, done) })
}

// sync has a leader give each member the work "LABEL MEMBER".
func (f *fixture) sync(m JoinResult, label string) *answer[SyncResult] {
	request := SyncRequest{Caller: caller(m)}
	for _, other := range m.Members {
		request.Assignments = append(request.Assignments, Assignment{other.ID, []byte(label + " " + other.ID)})
	}
	return ask(f, func(done func(SyncResult, error)) { f.c.Sync(request, done) })
}

func (f *fixture) heartbeat(from Caller) *answer[struct{}] {
	return askError(f, func(done func(error)) { f.c.Heartbeat(from, done) })
}

func (f *fixture) commit(from Caller, offset int64) *answer[struct{}] {
	return askError(f, func(done func(error)) { f.c.Commit(from, []Offset{{Partition: 7, Offset: offset}}, done) })
}

// fetch answers -1 if nothing is committed.
func (f *fixture) fetch() *answer[int64] {
	return ask(f, func(done func(int64, error)) {
		f.c.Fetch("g", func(offsets Offsets, err error) {
			o, found := offsets.Get(controller.PartitionID(7))
			if !found {
				o.Offset = -1
			}
			done(o.Offset, err)
		})
	})
}

func (f *fixture) leave(leavers ...Leaver) *answer[[]error] {
	return ask(f, func(done func([]error, error)) { f.c.Leave("g", leavers, done) })
}

func (f *fixture) describe() *answer[Description] {
	return ask(f, func(done func(Description, error)) { f.c.Describe("g", done) })
}

func (f *fixture) deleteGroup() *answer[struct{}] {
	return askError(f, func(done func(error)) { f.c.Delete("g", done) })
}

func (f *fixture) expect(state State, members int) {
	f.t.Helper()
	if d := f.describe().ok(); d.State != state || len(d.Members) != members {
		f.t.Fatalf("group is %v with %d members, want %v with %d", d.State, len(d.Members), state, members)
	}
}

// joined forms a generation, with a member for each instance id. The first leads.
func (f *fixture) joined(instanceIDs ...string) (members []JoinResult) {
	f.t.Helper()
	var joins []*answer[JoinResult]
	for _, id := range instanceIDs {
		joins = append(joins, f.join(joinRequest("", id)))
	}
	f.pass(delay)
	for _, join := range joins {
		members = append(members, join.ok())
	}
	return members
}

// stable forms a group of two, with the assignment "first". The first leads.
func (f *fixture) stable(leaderInstance, followerInstance string) (leader, follower JoinResult) {
	f.t.Helper()
	members := f.joined(leaderInstance, followerInstance)
	for _, m := range members {
		f.sync(m, "first").ok()
	}
	return members[0], members[1]
}

func equal[T comparable](t failer, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
