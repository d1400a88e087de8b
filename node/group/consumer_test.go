package group

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"tercet/node/txn"
	"tercet/transport/fuzzseed"
)

func TestAPartitionMovesOnlyOnceItsOwnerHasLetGo(t *testing.T) {
	f := newFixture(t)
	f.catalog.set("t", 4)
	a, b := f.client("a", "t").obey(), f.client("b", "t").obey()
	a.has("100 101 102 103")
	b.has("")
	epoch := a.next.Generation
	a.hear().has("100 101")
	equal(t, a.hear().next.Generation, epoch)
	f.failover()
	b.obey().has("")
	equal(t, f.describe().ok().State, Reconciling)
	equal(t, b.send().ok().Interval, session/40)

	a.obey().obey()
	b.obey().has("102 103")
	equal(t, a.next.Generation, b.next.Generation)
	equal(t, f.describe().ok().State, Stable)
	equal(t, b.send().ok().Interval, session/4)
}

func TestASteadyGroupWritesNothingEvenAtANewCoordinator(t *testing.T) {
	for _, assignor := range []string{uniformAssignor, rangeAssignor} {
		f := newFixture(t)
		a, b := f.pair()
		a.next.Assignor = &assignor
		converge(a, b)
		f.held = true
		equal(t, f.beat(Beat{Caller: a.next.Caller}).ok().Assignment == nil, true)
		f.failover()
		f.catalog.set("another", 1)
		f.passHearing(2*session, a, b)
		equal(t, len(f.queue), 0)
		equal(t, f.describe().ok().Protocol, assignor)
		b.has("102 103")
	}
}

func TestAConsumerHearsOnlyWhatIsReplicated(t *testing.T) {
	f := newFixture(t)
	a, b := f.pair()
	f.held = true
	left := a.leave(LeaveEpoch).waits()
	granted := b.send().waits()
	f.timeOut()
	left.is(ErrUnavailable)
	granted.is(ErrUnavailable)

	f.queue = nil // It never applies, so the next save must carry both changes.
	granted = b.send().waits()
	f.release()
	equal(t, len(granted.ok().Assignment), 4)
	f.failover()
	equal(t, len(f.describe().ok().Consumers), 1)
}

func TestADeposedCoordinatorTellsConsumersNothing(t *testing.T) {
	f := newFixture(t)
	a, _ := f.pair()
	f.c = f.elect()
	a.send().is(ErrUnavailable)
	a.next.Generation += 5
	a.send().is(ErrUnavailable)
	f.client("c", "t").send().is(ErrNotCoordinator)
}

func TestEpochsOfBeats(t *testing.T) {
	f := newFixture(t)
	a, b := f.pair()
	old := b.next
	b.leave(LeaveEpoch).ok()
	f.beat(old).is(ErrUnknownMember)
	lost := a.send().ok()
	f.beat(Beat{Caller: a.next.Caller}).is(ErrFencedEpoch) // It does not say what it owns.
	equal(t, a.obey().next.Generation, lost.Epoch)
	a.has("100 101 102 103")

	f.client("b", "t").obey()
	f.beat(old).is(ErrFencedEpoch)
	stale := a.next
	a.obey().obey()
	f.beat(stale).is(ErrFencedEpoch) // It owns what it has given up.
	a.next.Generation, a.next.Owned = JoinEpoch, nil
	a.obey().has("100 101")
}

func TestTimeouts(t *testing.T) {
	f := newFixture(t)
	a, b := f.pair()
	f.passHearing(session, b)
	a.send().is(ErrUnknownMember)
	b.obey().has("100 101 102 103")

	c := f.client("c", "t")
	f.passHearing(rebalance, c, b)
	b.send().is(ErrUnknownMember)
	c.obey().has("100 101 102 103")
	f.pass(session)
	equal(t, f.describe().ok().Summary, Summary{"g", Empty, "consumer", true, false})
	equal(t, len(f.c.consumers)+f.c.memberBytes+len(f.loop.timers), 0)
}

func TestAStaticConsumerKeepsItsPartitions(t *testing.T) {
	f := newFixture(t)
	f.catalog.set("t", 4)
	first, other, second := f.client("first", "t"), f.client("other", "t"), f.client("second", "t")
	first.next.InstanceID, second.next.InstanceID = "pod", "pod"
	converge(first, other)
	second.send().is(ErrInstanceInUse)
	equal(t, first.leave(AwayEpoch).ok().Epoch, AwayEpoch)
	first.commit(first.next.Generation, 100).is(ErrStaleEpoch)
	f.failover()
	epoch := other.next.Generation
	equal(t, other.obey().next.Generation, epoch)
	second.obey().has("100 101")
	first.send().is(ErrFenced)

	// What is no longer meant for it does not wait for its return.
	second.leave(AwayEpoch).ok()
	more := []*client{other, f.client("x", "t"), f.client("y", "t")}
	converge(more...)
	equal(t, len(more[0].assigned)+len(more[1].assigned)+len(more[2].assigned), 3)
}

func TestCommitsAndFetchesAreCheckedByEpoch(t *testing.T) {
	f := newFixture(t)
	a, b := f.pair()
	shared := a.next.Generation
	b.leave(LeaveEpoch).ok()
	now := a.obey().next.Generation
	f.failover()
	a.commit(now, 103).ok()
	a.commit(shared, 100).ok()
	a.commit(shared, 103).is(ErrStaleEpoch)
	a.commit(now+1, 100).is(ErrStaleEpoch)
	b.commit(shared, 103).is(ErrUnknownMember)
	f.commit(outsider, 1).is(ErrUnknownMember)

	for from, want := range map[Caller]error{
		a.next.Caller: nil, outsider: nil, b.next.Caller: ErrUnknownMember, {Group: "g", MemberID: "a", Generation: shared}: ErrStaleEpoch,
	} {
		ask(f, func(done func(Offsets, error)) { f.c.FetchAs(from, done) }).is(want)
		if errors.Is(want, ErrStaleEpoch) {
			want = ErrIllegalGeneration
		}
		askError(f, func(done func(error)) { f.c.Stage(from, ticket, []Offset{{Partition: 103}}, done) }).is(want)
	}
}

var ticket = txn.Ticket{Name: "transaction", Serial: 1}

func TestSubscriptionsFollowTopics(t *testing.T) {
	f := newFixture(t)
	f.catalog.set("orders", 1)
	f.catalog.set("old-orders", 1)
	named, matching := f.client("a", "later"), f.client("b")
	matching.next.Pattern = new("ord|orders.*")
	converge(named, matching)
	matching.has("100")

	f.catalog.set("later", 1)
	f.catalog.set("orders-2", 1)
	f.catalog.set("orders", 2)
	converge(named, matching)
	named.has("300")
	matching.has("100 101 400")

	f.catalog.set("orders", 0)
	f.catalog.set("later", 0)
	f.catalog.set("later", 1)
	converge(named, matching)
	named.has("500")
	matching.has("400")

	matching.next.Pattern, matching.next.Topics = new(""), []string{"old-orders"}
	converge(named, matching)
	matching.has("200")
}

func TestManyTopicsAreMatchedInSlicesAndNoneIsRevokedMeanwhile(t *testing.T) {
	f := newFixture(t)
	for i := range 200 {
		f.catalog.set(fmt.Sprintf("%0200d", i), 1)
	}
	a := f.client("a")
	a.next.Pattern = new("0{197}199")
	a.obey().has("")
	equal(t, f.describe().ok().State, Assigning)
	f.pass(time.Second)
	a.obey().has("20000")
	f.failover()
	a.obey().has("20000")
}

func TestANewCoordinatorWaitsForItsCatalog(t *testing.T) {
	f := newFixture(t)
	a, _ := f.pair()
	f.catalog.set("t", 0)
	f.failover()
	a.hear().has("100 101")
	f.pass(catalogPatience)
	a.hear().has("")
}

func TestAGroupHasOneProtocolAtATimeAndKeepsItsOffsets(t *testing.T) {
	f := newFixture(t)
	leader, follower := f.stable("", "")
	f.commit(caller(leader), 5).ok()
	a := f.client("a", "t")
	a.send().is(errHasClassicMembers)
	f.leave(Leaver{MemberID: leader.MemberID}, Leaver{MemberID: follower.MemberID}).ok()
	f.guests = true
	a.send().is(errHasGuests)
	f.guests = false
	equal(t, a.obey().next.Generation > leader.Generation, true)

	f.join(joinRequest("", "")).is(errHasConsumers)
	askError(f, func(done func(error)) { f.c.Admit("g", done) }).is(ErrHasMembers)
	f.deleteGroup().is(ErrNotEmpty)
	f.held = true
	a.leave(LeaveEpoch).waits()
	f.join(joinRequest("", "")).is(ErrUnavailable)
	f.release()
	equal(t, f.joined("")[0].Generation > a.next.Generation, true)
	f.pass(2 * rebalance)
	equal(t, f.describe().ok().Summary, Summary{Name: "g", State: Empty, ProtocolType: "consumer"})
	equal(t, f.fetch().ok(), 5)
}

func TestAFullShardRefusesTheNewcomerAlone(t *testing.T) {
	f := newFixture(t)
	a, b := f.pair()
	f.machine.limit.bytes = f.machine.used.bytes
	f.client("c", "t").send().is(ErrLimit)
	converge(a, b)
	equal(t, len(a.assigned)+len(b.assigned), 4)

	f.catalog.set("t", 6)
	a.send().is(ErrUnavailable)
	f.machine.limit.bytes = MaxStateBytes
	converge(a, b)
	equal(t, len(a.assigned)+len(b.assigned), 6)
}

func TestRefusedBeats(t *testing.T) {
	long := strings.Repeat("x", MaxNameBytes+1)
	for i, c := range []struct {
		change func(*Beat)
		want   error
	}{
		{func(b *Beat) { b.Group = "" }, ErrInvalidRequest},
		{func(b *Beat) { b.Group = long }, ErrInvalidGroup},
		{func(b *Beat) { b.MemberID = long }, ErrInvalidRequest},
		{func(b *Beat) { b.Generation = -3 }, ErrInvalidRequest},
		{func(b *Beat) { b.Generation = AwayEpoch }, ErrInvalidRequest},
		{func(b *Beat) { b.Topics = nil }, ErrInvalidRequest},
		{func(b *Beat) { b.RebalanceTimeout = -1 }, ErrInvalidRequest},
		{func(b *Beat) { b.Owned = []Partition{{}} }, ErrInvalidRequest},
		{func(b *Beat) { b.Assignor = new("sticky") }, ErrUnknownAssignor},
		{func(b *Beat) { b.Pattern = new("a)|(b") }, ErrInvalidPattern},
		{func(b *Beat) { b.Pattern = new("(?i)[B-\U0001E942]") }, ErrInvalidPattern},
		{func(b *Beat) { b.Pattern = new(strings.Repeat("a", MaxPatternBytes+1)) }, ErrInvalidPattern},
		{func(b *Beat) { b.Pattern = new(strings.Repeat("a{1000}", 5)) }, ErrInvalidPattern},
		{func(b *Beat) {
			for i := range MaxMemberBytes / MaxNameBytes {
				b.Topics = append(b.Topics, fmt.Sprintf("%0*d", MaxNameBytes, i))
			}
		}, ErrLimit},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := newFixture(t)
			a := f.client("a", "t")
			c.change(&a.next)
			a.send().is(c.want)
			equal(t, len(f.c.consumers)+len(f.machine.groups), 0)
		})
	}
	f := newFixture(t)
	for i := range MaxPatterns + 1 {
		a := f.client(fmt.Sprint(i))
		a.next.Pattern = new(fmt.Sprint(i))
		a.send().is(map[bool]error{true: ErrLimit}[i == MaxPatterns])
	}
	f.old = true
	f.client("a", "t").send().is(ErrNotUpgraded)
}

func FuzzPattern(f *testing.F) {
	fuzzseed.Add(f, []byte(`.*(?:(?:^orders)|(?:b{2,9}$)).*`), []byte(`(?i)[a-z\pL]+?\Qa`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var s subscription
		var err error
		spent := fuzzseed.Allocated(func() { s.pattern, s.terms, err = compilePattern(string(text)) })
		if spent > 64<<20 || err == nil && s.matches("orders") && !s.pattern.MatchString("orders") {
			t.Fatalf("%q took %d bytes, or matches wrongly", text, spent)
		}
	})
}
