package group

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/index"
)

const retention = 100 * time.Second

func newExpiringFixture(t failer) *fixture {
	f := newFixture(t)
	f.retention = retention
	f.failover()
	return f
}

// tick lets time pass with the coordinator's ticks, and with each second's work, if any.
func (f *fixture) tick(span time.Duration, each ...func()) {
	for ; span > 0; span -= time.Second {
		for _, work := range each {
			work()
		}
		f.pass(time.Second)
		f.c.Tick()
		f.run()
	}
}

// expiresIn fails unless the offset of [fixture.commit] lasts for the span, and no more than a round longer.
func (f *fixture) expiresIn(span time.Duration, each ...func()) {
	f.t.Helper()
	f.tick(span-time.Second, each...)
	equal(f.t, f.fetch().ok() >= 0, true)
	f.tick(retention/10+time.Second, each...)
	equal(f.t, f.fetch().ok(), -1)
}

func TestAnOffsetWithoutMembersExpiresAfterItsCommit(t *testing.T) {
	f := newExpiringFixture(t)
	f.commit(outsider, 1).ok()
	f.tick(retention / 2)
	f.commit(outsider, 2).ok()
	f.expiresIn(retention)
	f.describe().is(ErrNotFound)
	equal(t, f.machine.used, usage{})
}

func TestOffsetsExpireAfterTheGroupIsEmptied(t *testing.T) {
	f := newExpiringFixture(t)
	leader, follower := f.stable("", "")
	f.commit(caller(leader), 1).ok()
	f.tick(2*retention, func() { f.heartbeat(caller(leader)); f.heartbeat(caller(follower)) })
	f.leave(Leaver{MemberID: leader.MemberID}, Leaver{MemberID: follower.MemberID}).ok()
	f.tick(retention / 2)
	f.failover()
	f.expiresIn(retention / 2)
}

func TestOnlyUnsubscribedTopicsExpireUnderMembers(t *testing.T) {
	for _, classic := range []bool{false, true} {
		f := newExpiringFixture(t)
		f.catalog.set("about range", 1) // as the classic members' metadata reads
		f.catalog.set("other", 1)
		askError(f, func(done func(error)) { f.c.Commit(outsider, []Offset{{Partition: 100}, {Partition: 200}}, done) }).ok()
		a := f.client("a", "about range")
		beat := func() { a.obey() }
		if classic {
			leader, follower := f.stable("", "")
			beat = func() { f.heartbeat(caller(leader)); f.heartbeat(caller(follower)) }
		}
		f.tick(2*retention, beat)
		left := f.machine.offsets("g").All()
		equal(t, len(left) == 1 && left[0].Partition == 100, true)
	}
}

func TestACommitThatOvertakesAnExpiryIsKept(t *testing.T) {
	f := newExpiringFixture(t)
	f.commit(outsider, 1).ok()
	f.held = true
	f.commit(outsider, 2).waits()
	f.tick(retention + retention/10)
	equal(t, len(f.queue) > 1, true)
	f.release()
	equal(t, f.fetch().ok(), 2)
}

func TestOffsetsOfEarlierReleasesCountFromTheUpgrade(t *testing.T) {
	f := newExpiringFixture(t)
	f.old = true
	f.commit(outsider, 1).ok()
	ask(f, func(done func(Offsets, error)) { f.c.CommitAsGuest("guests", []Offset{{Partition: 7}}, done) }).ok()
	f.tick(3 * retention)
	equal(t, f.machine.groups["guests"].note, note{}) // An older replica has the same state.
	f.old = false
	f.tick(retention / 10)
	f.expiresIn(retention - retention/10)
	f.tick(retention)
	equal(t, len(f.machine.offsets("guests").All()), 1)
}

func TestWhatKeepsOffsetsFromExpiring(t *testing.T) {
	offsets := func() []Offset { return []Offset{{Partition: 8}} }
	for name, use := range map[string]func(*fixture){
		"a guest's commit": func(f *fixture) { f.c.CommitAsGuest("g", offsets(), func(Offsets, error) {}) },
		"a reset":          func(f *fixture) { f.c.Reset("g", offsets(), func(Offsets, error) {}) },
		"an admission":     func(f *fixture) { f.c.Admit("g", func(error) {}) },
		"an idle guest":    func(f *fixture) { f.guests = true; f.tick(retention / 5); f.guests = false },
		"a transaction":    func(f *fixture) { f.c.Stage(outsider, ticket, offsets(), func(error) {}) },
		"no retention":     func(f *fixture) { f.retention = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newExpiringFixture(t)
			f.commit(outsider, 1).ok()
			use(f)
			f.run()
			f.failover()
			f.tick(3 * retention)
			equal(t, f.fetch().ok(), 1)
		})
	}
}

func TestDeleteOffsets(t *testing.T) {
	f := newFixture(t)
	remove := func() *answer[map[controller.PartitionID]bool] {
		return ask(f, func(done func(map[controller.PartitionID]bool, error)) {
			f.c.DeleteOffsets("g", []controller.PartitionID{100, 200}, done)
		})
	}
	remove().is(ErrNotFound)
	a, b := f.pair()
	f.catalog.set("other", 1)
	a.commit(a.next.Generation, 100).ok()
	a.commit(a.next.Generation, 200).ok()
	subscribed := remove().ok()
	equal(t, subscribed[100] && !subscribed[200], true)
	equal(t, len(f.machine.offsets("g").All()), 1)

	a.leave(LeaveEpoch).ok()
	b.leave(LeaveEpoch).ok()
	f.guests = true
	remove().is(ErrNotEmpty)
	f.guests = false
	remove().ok()
	equal(t, len(f.machine.offsets("g").All()), 0)

	worker := joinRequest("", "")
	worker.ProtocolType = "connect"
	f.join(worker)
	remove().is(ErrNotEmpty)
}

// drawNewerCommand returns one that the model of older commands knows nothing of.
func drawNewerCommand(t *rapid.T) []byte {
	name, ids := names.Draw(t, "name"), rapid.SliceOfN(partitions, 0, 3).Draw(t, "partitions")
	switch verb := rapid.SampledFrom([]byte{verbConsumers, verbConsumers, verbBegin, verbKeep, verbExpire, verbForget}).Draw(t, "verb"); verb {
	case verbConsumers:
		return consumersCommand(verbConsumers, modelTerm, name, 5, []string{"a", "b"}, func(string) []byte {
			p := consumerProfile{topics: []string{"t"}}
			for i := range rapid.IntRange(0, 3).Draw(t, "held") {
				p.held = append(p.held, holding{Partition: Partition{controller.TopicID{byte(i / 2)}, int32(i)}})
			}
			return rapid.SampledFrom([][]byte{nil, p.encode()}).Draw(t, "consumer")
		})
	case verbExpire, verbForget:
		return removalCommand(verb, modelTerm, name, rapid.Int64Range(0, 20).Draw(t, "retention"), ids)
	default:
		return startCommand(verb, modelTerm, name).Buf
	}
}

func TestReplicasAgreeWheneverTheySaveAndRestart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		machine, steady, store := smallMachine(), smallMachine(), index.NewMemory()
		for now := range int64(60) {
			command, _ := drawCommand(t, modelTerm, now)
			if rapid.Bool().Draw(t, "newer") {
				command = drawNewerCommand(t)
			}
			equal(t, applyAndScribble(machine, now, command), outcome(steady.Apply(&shard.Applying{Term: modelTerm, TimeMillis: now}, command)[0]))
			if rapid.IntRange(0, 3).Draw(t, "restart") == 3 {
				save(t, machine, store)
				machine, _ = restore(t, store)
			}
			wantSameState(t, machine, steady)
		}
	})
}
