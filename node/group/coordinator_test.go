package group

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestFirstRebalance(t *testing.T) {
	f := newFixture(t)
	first := f.join(joinRequest("", ""))
	f.pass(delay - 1)
	second := f.join(joinRequest("", ""))
	f.pass(delay - 1)
	first.waits() // Each arrival extends the delay.
	f.pass(1)
	leader, follower := first.ok(), second.ok()
	equal(t, follower.Generation, 1)
	equal(t, follower.Leader, leader.MemberID)
	equal(t, len(follower.Members), 0)
	equal(t, len(leader.Members), 2)
	equal(t, string(leader.Members[1].Metadata), "about range")

	f.heartbeat(caller(follower)).ok()
	f.commit(caller(follower), 1).is(ErrRebalancing)
	waiting := f.sync(follower, "").waits()
	equal(t, string(f.sync(leader, "work").ok().Assignment), "work "+leader.MemberID)
	equal(t, string(waiting.ok().Assignment), "work "+follower.MemberID)
	f.passAlive(2*rebalance, leader, follower)
	f.expect(Stable, 2)
}

func TestInitialDelayEndsAtTheRebalanceTimeout(t *testing.T) {
	f := newFixture(t)
	first := f.join(joinRequest("", ""))
	for range 2 * rebalance / delay {
		first.waits()
		f.join(joinRequest("", ""))
		f.pass(delay / 2)
	}
	first.ok()
}

func TestJoinRefusals(t *testing.T) {
	long := strings.Repeat("x", MaxNameBytes+1)
	for name, c := range map[string]struct {
		change func(*JoinRequest)
		want   error
	}{
		"no group":       {func(r *JoinRequest) { r.Group = "" }, ErrInvalidGroup},
		"long group":     {func(r *JoinRequest) { r.Group = long }, ErrInvalidGroup},
		"long instance":  {func(r *JoinRequest) { r.InstanceID = long }, ErrInvalidRequest},
		"short session":  {func(r *JoinRequest) { r.SessionTimeout = time.Second }, ErrInvalidSession},
		"long session":   {func(r *JoinRequest) { r.SessionTimeout = time.Hour }, ErrInvalidSession},
		"no protocol":    {func(r *JoinRequest) { r.Protocols = nil }, ErrInconsistentProtocol},
		"other protocol": {func(r *JoinRequest) { r.Protocols[0].Name = "sticky" }, ErrInconsistentProtocol},
		"other type":     {func(r *JoinRequest) { r.ProtocolType = "connect" }, ErrInconsistentProtocol},
		"many protocols": {func(r *JoinRequest) { r.Protocols = make([]Protocol, 17) }, ErrInvalidRequest},
		"invented id":    {func(r *JoinRequest) { r.MemberID = "me" }, ErrUnknownMember},
		"huge metadata":  {func(r *JoinRequest) { r.Protocols[0].Metadata = make([]byte, MaxMemberBytes) }, ErrLimit},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.stable("", "")
			request := joinRequest("", "")
			c.change(&request)
			f.join(request).is(c.want)
			f.expect(Stable, 2)
		})
	}
}

func TestMemberLimit(t *testing.T) {
	f := newFixture(t)
	members := f.joined(make([]string, MaxMembers)...)
	f.join(joinRequest("", "")).is(ErrLimit)
	f.sync(members[0], "first").ok()
	f.failover()
	f.expect(Stable, MaxMembers)
}

func TestMemberIDRequired(t *testing.T) {
	f := newFixture(t)
	invite := func() string {
		request := joinRequest("", "")
		request.RequireMemberID = true
		return f.join(request).is(ErrMemberIDRequired).MemberID
	}
	expired := invite()
	f.pass(session)
	f.join(joinRequest(expired, "")).is(ErrUnknownMember)

	evicted := invite()
	for range maxInvitations {
		invite()
	}
	f.join(joinRequest(evicted, "")).is(ErrUnknownMember)
	equal(t, len(f.c.invitations.expiry), maxInvitations)
	f.describe().is(ErrNotFound)

	id := invite()
	elsewhere := joinRequest(id, "")
	elsewhere.Group = "other"
	f.join(elsewhere).is(ErrUnknownMember)
	abandoned, repeated := f.join(joinRequest(id, "")), f.join(joinRequest(id, ""))
	abandoned.is(ErrRebalancing)
	f.pass(delay)
	equal(t, repeated.ok().MemberID, id)
	f.expect(CompletingRebalance, 1)
}

func TestProtocolElection(t *testing.T) {
	for want, offers := range map[string][][]string{
		"common":   {{"a", "common"}, {"common"}, {"a", "common"}},
		"majority": {{"a", "majority"}, {"majority", "a"}, {"majority", "a"}},
		"eldest":   {{"eldest", "a"}, {"a", "eldest"}},
	} {
		f := newFixture(t)
		var last *answer[JoinResult]
		for _, protocols := range offers {
			last = f.join(joinRequest("", "", protocols...))
		}
		f.pass(delay)
		equal(t, last.ok().Protocol, want)
	}
}

func TestJoiningAgain(t *testing.T) {
	f := newFixture(t)
	leader, follower := f.stable("", "")
	equal(t, f.join(joinRequest(follower.MemberID, "")).ok().Generation, 1)
	f.expect(Stable, 2)

	// A cooperative member that has given up partitions says so in its metadata.
	changed := joinRequest(follower.MemberID, "")
	changed.Protocols[0].Metadata = []byte("fewer")
	waiting := f.join(changed).waits()
	f.heartbeat(caller(leader)).is(ErrRebalancing)
	f.commit(caller(leader), 5).ok()
	f.sync(leader, "late").is(ErrRebalancing)
	next := f.join(joinRequest(leader.MemberID, "")).ok()
	equal(t, string(next.Members[1].Metadata), "fewer")
	equal(t, waiting.ok().Generation, 2)
	equal(t, f.join(joinRequest(leader.MemberID, "")).ok().Generation, 2)
	f.sync(next, "second").ok()
	f.heartbeat(caller(leader)).is(ErrIllegalGeneration)
	f.commit(caller(leader), 6).is(ErrIllegalGeneration)

	f.join(joinRequest(leader.MemberID, "")).waits()
	f.expect(PreparingRebalance, 2)
}

func TestSessionTimeout(t *testing.T) {
	f := newFixture(t)
	leader, follower := f.stable("", "")
	f.passAlive(session-time.Second, follower)
	f.expect(Stable, 2)
	f.pass(time.Second)
	f.commit(caller(leader), 1).is(ErrUnknownMember)
	f.heartbeat(caller(follower)).is(ErrRebalancing)
	equal(t, f.join(joinRequest(follower.MemberID, "")).ok().Leader, follower.MemberID)
	f.pass(session)
	f.expect(Empty, 0)
	equal(t, len(f.c.live)+f.c.memberBytes+len(f.loop.timers), 0)
	equal(t, f.joined("")[0].Generation, 4)
}

func TestRebalanceTimeout(t *testing.T) {
	f := newFixture(t)
	static, dynamic := f.stable("a", "")
	newcomer := f.join(joinRequest("", ""))
	f.passAlive(rebalance, static, dynamic)
	leader := newcomer.ok()
	equal(t, leader.Leader, leader.MemberID)
	equal(t, len(leader.Members), 2)
	equal(t, leader.Members[0].InstanceID, "a")
	f.heartbeat(caller(dynamic)).is(ErrUnknownMember)
}

func TestLeaderThatNeverAssignsIsRemoved(t *testing.T) {
	f := newFixture(t)
	members := f.joined("", "")
	waiting := f.sync(members[1], "")
	f.passAlive(rebalance, members[0])
	waiting.is(ErrRebalancing)
	f.heartbeat(caller(members[0])).is(ErrUnknownMember)
	f.expect(PreparingRebalance, 1)
}

func TestSyncRefusals(t *testing.T) {
	f := newFixture(t)
	leader := f.joined("")[0]
	other := SyncRequest{Caller: caller(leader), Protocol: "sticky"}
	ask(f, func(done func(SyncResult, error)) { f.c.Sync(other, done) }).is(ErrInconsistentProtocol)
	f.sync(leader, strings.Repeat("x", MaxAssignmentBytes)).is(ErrLimit)
	f.expect(PreparingRebalance, 1)
}

func TestStaticMemberReturns(t *testing.T) {
	f := newFixture(t)
	leader, follower := f.stable("a", "b")
	returned := f.join(joinRequest("", "b")).ok()
	equal(t, returned.Generation, 1)
	equal(t, string(f.sync(returned, "").ok().Assignment), "first "+follower.MemberID)
	f.heartbeat(staticCaller(follower, "b")).is(ErrFenced)
	f.commit(staticCaller(follower, "b"), 1).is(ErrFenced)
	f.join(joinRequest(follower.MemberID, "b")).is(ErrFenced)

	newLeader := f.join(joinRequest("", "a")).ok()
	equal(t, newLeader.Leader, newLeader.MemberID)
	equal(t, newLeader.SkipAssignment, true)
	equal(t, string(f.sync(newLeader, "ignored").ok().Assignment), "first "+leader.MemberID)

	oldClient := joinRequest("", "a")
	oldClient.CanSkipAssignment = false
	result := f.join(oldClient).ok()
	equal(t, result.Leader, newLeader.MemberID)
	equal(t, len(result.Members), 0)
	f.expect(Stable, 2)
}

func TestStaticMemberReturnsToARebalance(t *testing.T) {
	t.Run("while completing", func(t *testing.T) {
		f := newFixture(t)
		waiting := f.sync(f.joined("a", "b")[1], "")
		f.join(joinRequest("", "b")).waits()
		waiting.is(ErrFenced)
		f.expect(PreparingRebalance, 2)
	})
	t.Run("with another protocol", func(t *testing.T) {
		f := newFixture(t)
		f.sync(f.joined("a")[0], "first").ok()
		result := f.join(joinRequest("", "a", "sticky")).ok()
		equal(t, result.Generation, 2)
		equal(t, result.Protocol, "sticky")
	})
}

func TestLeave(t *testing.T) {
	f := newFixture(t)
	members := f.joined("a", "b", "", "")
	verdicts := f.leave(
		Leaver{InstanceID: "a"}, Leaver{MemberID: "stale", InstanceID: "b"},
		Leaver{MemberID: members[2].MemberID}, Leaver{MemberID: members[2].MemberID}, Leaver{},
	).ok()
	equal(t, fmt.Sprint(verdicts), fmt.Sprint([]error{nil, ErrFenced, nil, ErrUnknownMember, ErrUnknownMember}))
	f.expect(PreparingRebalance, 2)
	waiting := f.join(joinRequest(members[3].MemberID, "")).waits()
	f.leave(Leaver{InstanceID: "b"}).ok()
	equal(t, waiting.ok().Generation, 2)
}

func TestCommits(t *testing.T) {
	f := newFixture(t)
	equal(t, f.fetch().ok(), -1)
	f.commit(outsider, 3).ok()
	leader, _ := f.stable("", "")
	f.commit(outsider, 4).is(ErrUnknownMember)
	equal(t, f.fetch().ok(), 3)

	commit := func(offsets ...Offset) *answer[struct{}] {
		return askError(f, func(done func(error)) { f.c.Commit(caller(leader), offsets, done) })
	}
	commit(Offset{Partition: 7, Offset: 9}, Offset{Partition: 2}, Offset{Partition: 7, Offset: 8}).ok()
	commit(Offset{Partition: 7, Metadata: strings.Repeat("x", MaxOffsetMetadataBytes+1)}).is(ErrMetadataTooLarge)
	equal(t, f.fetch().ok(), 8)

	f.held = true
	f.commit(caller(leader), 10).waits()
	behind := f.fetch().waits()
	f.release()
	equal(t, behind.ok(), 10)
}

func TestListAndDelete(t *testing.T) {
	f := newFixture(t)
	f.deleteGroup().is(ErrNotFound)
	f.commit(Caller{Group: "plain", Generation: NoGeneration}, 1).ok()
	leader, follower := f.stable("", "")
	f.commit(caller(leader), 1).ok()
	equal(t, fmt.Sprint(ask(f, f.c.List).ok()), "[{g Stable consumer false false} {plain Empty  false false}]")
	f.deleteGroup().is(ErrNotEmpty)

	f.leave(Leaver{MemberID: leader.MemberID}, Leaver{MemberID: follower.MemberID}).ok()
	equal(t, fmt.Sprint(ask(f, f.c.List).ok()), "[{g Empty consumer false false} {plain Empty  false false}]")
	f.deleteGroup().ok()
	f.describe().is(ErrNotFound)
	equal(t, f.fetch().ok(), -1)
}

func TestFullShardRefusesANewGroupAndForgetsIt(t *testing.T) {
	f := newFixture(t)
	f.machine.limit.groups = 0
	f.commit(outsider, 1).is(ErrLimit)
	join := f.join(joinRequest("", ""))
	f.pass(delay)
	join.is(ErrLimit)
	f.pass(session)
	equal(t, len(f.c.live)+len(f.loop.timers), 0)
}
