package group

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
)

func (f *fixture) admit() *answer[struct{}] {
	return askError(f, func(done func(error)) { f.c.Admit("g", done) })
}

// asGuest changes partition 7, and answers with its stored offset, and whether that was reset.
func (f *fixture) asGuest(change func(string, []Offset, func(Offsets, error)), offset int64) *answer[string] {
	return ask(f, func(done func(string, error)) {
		change("g", []Offset{{Partition: 7, Offset: offset}}, func(offsets Offsets, err error) {
			o, _ := offsets.Get(7)
			done(fmt.Sprint(o.Offset, o.WasReset()), err)
		})
	})
}

func TestMembersKeepGuestsOut(t *testing.T) {
	f := newFixture(t)
	f.stable("", "")
	f.admit().is(ErrHasMembers)
	f.asGuest(f.c.CommitAsGuest, 5).is(ErrHasMembers)
	f.asGuest(f.c.Reset, 5).is(ErrHasMembers)
	equal(t, f.fetch().ok(), -1)

	deposed := f.elect()
	askError(f, func(done func(error)) { deposed.Admit("g", done) }).is(ErrUnavailable) // its members may have left
	deposed.Close()
	askError(f, func(done func(error)) { deposed.Admit("g", done) }).is(ErrNotCoordinator)
	f.pass(2 * session)
	f.admit().ok()
}

func TestGuestsKeepMembersOut(t *testing.T) {
	f := newFixture(t)
	for range maxInvitations { // a long history of admissions takes nothing from the last
		f.admit().ok()
	}
	f.c.Admit("other", func(error) {})
	f.join(joinRequest("", "")).is(ErrInconsistentProtocol)
	f.asGuest(f.c.CommitAsGuest, 5).ok()

	f.guests = true
	f.passTicking(2 * admissionLife)
	f.join(joinRequest("", "")).is(ErrInconsistentProtocol)
	f.commit(outsider, 9).is(ErrUnknownMember)
	f.deleteGroup().is(ErrNotEmpty)
	equal(t, len(f.c.admissions), 0)

	f.guests = false
	f.stable("", "")
	equal(t, f.fetch().ok(), 5)
}

func TestAResetHoldsUntilAGuestResumesFromIt(t *testing.T) {
	f := newFixture(t)
	equal(t, f.asGuest(f.c.Resume, 3).ok(), "0 false")
	equal(t, f.fetch().ok(), -1)
	equal(t, f.asGuest(f.c.CommitAsGuest, 50).ok(), "50 false")
	equal(t, f.asGuest(f.c.Reset, 10).ok(), "10 true")
	f.failover()
	equal(t, f.asGuest(f.c.CommitAsGuest, 60).ok(), "10 true")
	equal(t, f.asGuest(f.c.CommitAsGuest, 10).ok(), "10 true")
	equal(t, f.asGuest(f.c.Resume, 60).ok(), "10 true")
	equal(t, f.asGuest(f.c.Resume, 10).ok(), "10 false")
	equal(t, f.asGuest(f.c.CommitAsGuest, 12).ok(), "12 false")
	equal(t, f.asGuest(f.c.Resume, 10).ok(), "12 false")
}

func TestReaders(t *testing.T) {
	f := newFixture(t)
	for name, partition := range map[string]controller.PartitionID{"b": 1, "a": 2, "c": 3} {
		f.c.CommitAsGuest(name, []Offset{{Partition: partition}}, func(Offsets, error) {})
	}
	f.run()
	names := ask(f, func(done func([]string, error)) { f.c.Readers([]controller.PartitionID{1, 2}, done) }).ok()
	equal(t, fmt.Sprint(names), "[a b]")
}

func lockCommand(verb byte, name string, by Holder, partitions ...controller.PartitionID) []byte {
	w := startCommand(verb, modelTerm, name)
	by.write(w)
	w.Count(len(partitions))
	for _, p := range partitions {
		w.Uint(uint64(p))
	}
	return w.Buf
}

func (f *fixture) lock(client string, sequence int32, partitions ...controller.PartitionID) *answer[string] {
	return ask(f, func(done func(string, error)) {
		f.c.Lock("g", Holder{client, sequence}, partitions, func(held []controller.PartitionID, err error) { done(fmt.Sprint(held), err) })
	})
}

func (f *fixture) unlock(client string, sequence int32, partitions ...controller.PartitionID) {
	askError(f, func(done func(error)) { f.c.Unlock("g", Holder{client, sequence}, partitions, done) }).ok()
}

func (f *fixture) passTicking(span time.Duration) {
	for ; span > 0; span -= time.Second {
		f.c.Tick()
		f.pass(time.Second)
	}
}

func TestALockHasOneHolder(t *testing.T) {
	f := newFixture(t)
	equal(t, f.lock("a", 1, 1, 2).ok(), "[1 2]")
	equal(t, f.lock("b", 9, 2, 3).ok(), "[3]")
	f.unlock("b", 10, 2, 3, 4)
	equal(t, f.lock("b", 11, 2).ok(), "[]")
	equal(t, f.c.HasLocks("other"), false)
	f.unlock("a", 2, 1, 2)
	equal(t, f.c.HasLocks("g"), false)
	equal(t, f.machine.lockCount, 0)
	f.lock("", 1, 1).is(ErrInvalidRequest)
	f.lock(strings.Repeat("a", MaxNameBytes+1), 1, 1).is(ErrInvalidRequest)
}

func TestAnUnlockThatWasOvertakenIsIgnored(t *testing.T) {
	for _, first := range []int32{5, math.MaxInt32} {
		f := newFixture(t)
		f.lock("a", first+1, 1).ok()
		equal(t, f.lock("a", first-1, 1).ok(), "[1]")
		f.unlock("a", first, 1)
		equal(t, f.lock("b", 1, 1).ok(), "[]")
		f.unlock("a", first+2, 1)
		equal(t, f.lock("b", 2, 1).ok(), "[1]")
	}
}

func TestALockLastsFromItsLastRenewal(t *testing.T) {
	f := newFixture(t)
	f.lock("a", 1, 1, 2).ok()
	f.passTicking(lockLife / 2)
	f.lock("a", 2, 1).ok()
	f.lock("b", 1, 2).ok() // a refusal renews nothing
	f.passTicking(lockLife - time.Second)
	equal(t, f.lock("b", 2, 1, 2).ok(), "[2]")
	f.passTicking(lockLife / 10)
	equal(t, f.lock("b", 3, 1).ok(), "[1]")
}

func TestNoExpiryFollowsARenewalThatIsUnderWay(t *testing.T) {
	f := newFixture(t)
	f.lock("a", 1, 1).ok()
	f.passTicking(lockLife - time.Second)
	f.held = true
	renewal := f.lock("a", 1, 1).waits()
	f.passTicking(lockLife / 5)
	f.release()
	equal(t, renewal.ok(), "[1]")
	equal(t, f.lock("b", 1, 1).ok(), "[]")
}

func TestANewCoordinatorGivesLocksAWholeLife(t *testing.T) {
	f := newFixture(t)
	f.lock("a", 1, 1).ok()
	f.passTicking(lockLife - time.Second)
	f.held = true
	late := f.lock("a", 2, 2)
	f.failover()
	f.release()
	late.is(ErrUnavailable)
	f.passTicking(lockLife - time.Second)
	equal(t, f.lock("b", 1, 1, 2).ok(), "[2]")
	f.passTicking(lockLife / 10)
	equal(t, f.lock("b", 2, 1).ok(), "[1]")
}

func TestAFullShardStillRenewsLocks(t *testing.T) {
	f, many := newFixture(t), make([]controller.PartitionID, MaxLocks+1)
	for i := range many {
		many[i] = controller.PartitionID(i)
	}
	result := f.machine.Apply(&shard.Applying{Term: modelTerm}, lockCommand(verbLock, "g", Holder{"a", 1}, many...))
	equal(t, outcome(result[0]), outcomeMalformed)
	f.lock("a", 1, many...).is(ErrInvalidRequest)
	f.lock("a", 1, many[:MaxLocks]...).ok()
	equal(t, f.lock("a", 2, MaxLocks, 1).ok(), "[1]")
	f.unlock("a", 3, 1)
	equal(t, f.lock("b", 1, MaxLocks).ok(), fmt.Sprintf("[%d]", MaxLocks))
}
