package group

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestStableGroupSurvivesFailover(t *testing.T) {
	f := newFixture(t)
	leader, replaced := f.stable("", "b")
	follower := f.join(joinRequest("", "b")).ok()
	f.commit(caller(leader), 4).ok()
	f.pass(session - 1)
	f.failover()
	f.pass(session - 1)
	f.heartbeat(caller(leader)).ok()
	f.heartbeat(staticCaller(replaced, "b")).is(ErrFenced)
	equal(t, string(f.sync(follower, "").ok().Assignment), "first "+replaced.MemberID)
	equal(t, f.join(joinRequest("", "b")).ok().Generation, 1)
	equal(t, f.fetch().ok(), 4)
	f.pass(session)
	f.expect(Empty, 0)
}

func TestRebalanceGoesOnAfterFailover(t *testing.T) {
	f := newFixture(t)
	members := f.joined("a", "b")
	waiting := f.sync(members[1], "")
	f.failover()
	waiting.is(ErrNotCoordinator)
	f.heartbeat(staticCaller(members[1], "b")).ok()
	f.sync(members[0], "work").ok()
	equal(t, string(f.sync(members[1], "").ok().Assignment), "work "+members[1].MemberID)
}

func TestNothingIsAnsweredBeforeItIsReplicated(t *testing.T) {
	f := newFixture(t)
	f.held = true
	join := f.join(joinRequest("", "a"))
	f.pass(delay)
	join.waits()
	f.release()

	f.held = true
	f.sync(join.ok(), "work").waits()
	repeated := f.sync(join.ok(), "other").waits()
	f.release()
	equal(t, string(repeated.ok().Assignment), "work "+join.ok().MemberID)

	f.held = true
	returned := f.join(joinRequest("", "a")).waits()
	f.release()
	returned.ok()
}

func TestAssignmentThatTimedOutEndsItsGeneration(t *testing.T) {
	f := newFixture(t)
	leader := f.joined("")[0]
	f.held = true
	sync := f.sync(leader, "one")
	f.timeOut()
	sync.is(ErrUnavailable)
	f.release()
	f.sync(leader, "two").is(ErrRebalancing)
	equal(t, f.join(joinRequest(leader.MemberID, "")).ok().Generation, 2)
}

func TestNewOwnerSeesACommitThatTimedOut(t *testing.T) {
	f := newFixture(t)
	leader, follower := f.stable("", "")
	f.held = true
	commit := f.commit(caller(follower), 9)
	f.timeOut()
	commit.is(ErrUnavailable)
	f.leave(Leaver{MemberID: follower.MemberID}).ok()
	join := f.join(joinRequest(leader.MemberID, "")).waits()
	f.release()
	f.sync(join.ok(), "all").ok()
	equal(t, f.fetch().ok(), 9)
}

func TestDeposedCoordinatorGivesNoVerdict(t *testing.T) {
	f := newFixture(t)
	leader, follower := f.stable("", "b")
	deposed := f.elect()
	returned := f.join(joinRequest("", "b")).ok()
	f.commit(caller(leader), 2).ok()

	current := f.c
	f.c = deposed
	f.commit(staticCaller(follower, "b"), 1).is(ErrNotCoordinator)
	for _, want := range []error{ErrUnavailable, ErrNotCoordinator} {
		f.heartbeat(staticCaller(returned, "b")).is(want)
		f.commit(caller(returned), 1).is(want)
		f.sync(returned, "").is(want)
		f.join(joinRequest(returned.MemberID, "b")).is(want)
		f.leave(Leaver{MemberID: returned.MemberID}).is(want)
		f.fetch().is(want)
		f.describe().is(want)
		f.deleteGroup().is(want)
		ask(f, f.c.List).is(want)
		deposed.Close()
	}
	f.c = current
	equal(t, f.fetch().ok(), 2)
}

func TestCloseFailsWhatWaits(t *testing.T) {
	f := newFixture(t)
	leader, _ := f.stable("", "")
	f.held = true
	commit, fetch, join := f.commit(caller(leader), 1), f.fetch(), f.join(joinRequest("", ""))
	f.c.Close()
	f.release()
	commit.is(ErrUnavailable)
	fetch.is(ErrUnavailable)
	join.is(ErrNotCoordinator)
	equal(t, len(f.loop.timers), 0)
}

func TestEmptyGroupIsSavedOnceThereIsRoom(t *testing.T) {
	f := newFixture(t)
	f.stable("", "")
	f.overloaded = true
	f.pass(session)
	f.deleteGroup().is(ErrUnavailable)
	f.overloaded = false
	f.pass(saveRetryDelay)
	f.failover()
	f.expect(Empty, 0)
}

// A storm is clients that act in any order, on current and deposed coordinators alike.
type storm struct {
	*fixture
	coordinators []*Coordinator
	clients      []stormClient
	unanswered   int
	serial       int64
	// What was handed out in each generation.
	rosters     map[int32]string
	assignments map[int32]string
	// newestAssigned is the highest generation whose assignment some member has received.
	newestAssigned int32
	// committedIn is the generation that sent each offset.
	committedIn map[int64]int32
}

type stormClient struct {
	instanceID string
	joined     JoinResult
}

func (s *storm) step(t *rapid.T) {
	c := s.c
	if rapid.IntRange(0, 7).Draw(t, "stale") == 7 {
		c = rapid.SampledFrom(s.coordinators).Draw(t, "coordinator")
	}
	client := &s.clients[rapid.IntRange(0, len(s.clients)-1).Draw(t, "client")]
	switch rapid.SampledFrom([]string{
		"join", "sync", "commit", "apply", "apply", "join", "sync", "pass", "restart", "leave", "fault",
	}).Draw(t, "action") {
	case "restart":
		client.joined = JoinResult{}
	case "join":
		s.joinAs(c, client)
	case "sync":
		s.syncAs(c, client)
	case "commit":
		s.serial++
		s.unanswered++
		s.committedIn[s.serial] = client.joined.Generation
		c.Commit(staticCaller(client.joined, client.instanceID), []Offset{{Partition: 7, Offset: s.serial}},
			func(error) { s.unanswered-- })
	case "leave":
		s.unanswered++
		c.Leave("g", []Leaver{{MemberID: client.joined.MemberID}}, func([]error, error) { s.unanswered-- })
	case "apply":
		for n := rapid.IntRange(1, 4).Draw(t, "commands"); n > 0 && len(s.queue) > 0; n-- {
			s.applyChecked()
		}
	case "pass":
		s.pass(rapid.SampledFrom([]time.Duration{delay, session / 2, rebalance}).Draw(t, "span"))
	case "fault":
		s.fault(t)
	}
	s.run()
}

func (s *storm) fault(t *rapid.T) {
	switch rapid.IntRange(0, 3).Draw(t, "fault") {
	case 0:
		s.elect()
		s.coordinators = append(s.coordinators, s.c)
	case 1:
		s.failover()
		s.coordinators = append(s.coordinators, s.c)
	case 2:
		s.timeOut()
	case 3:
		s.overloaded = !s.overloaded
	}
}

func (s *storm) joinAs(c *Coordinator, client *stormClient) {
	s.unanswered++
	c.Join(joinRequest(client.joined.MemberID, client.instanceID), func(result JoinResult, err error) {
		s.unanswered--
		if err != nil {
			if !retriable(err) {
				client.joined = JoinResult{}
			}
			return
		}
		client.joined = result
		if len(result.Members) > 0 && !result.SkipAssignment {
			s.once(s.rosters, result.Generation, fmt.Sprint(result.Leader, len(result.Members)))
		}
	})
}

// syncAs has a leader give every member one label, which no other request uses.
func (s *storm) syncAs(c *Coordinator, client *stormClient) {
	s.serial++
	s.unanswered++
	request := SyncRequest{Caller: staticCaller(client.joined, client.instanceID)}
	for _, m := range client.joined.Members {
		request.Assignments = append(request.Assignments, Assignment{m.ID, fmt.Append(nil, s.serial)})
	}
	c.Sync(request, func(result SyncResult, err error) {
		s.unanswered--
		if err == nil {
			s.once(s.assignments, request.Generation, string(result.Assignment))
			s.newestAssigned = max(s.newestAssigned, request.Generation)
		}
	})
}

func (s *storm) once(seen map[int32]string, generation int32, value string) {
	if earlier, ok := seen[generation]; ok && earlier != value {
		s.t.Fatalf("generation %d was handed out as %q and as %q", generation, earlier, value)
	}
	seen[generation] = value
}

func (s *storm) applyChecked() {
	before, _ := s.machine.offsets("g").Get(7)
	s.applyOne()
	after, _ := s.machine.offsets("g").Get(7)
	if after != before && s.committedIn[after.Offset] < s.newestAssigned {
		s.t.Fatalf("a commit of generation %d applied after generation %d was assigned",
			s.committedIn[after.Offset], s.newestAssigned)
	}
	s.run()
}

func TestStorm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &storm{
			fixture: newFixture(t), clients: []stormClient{{}, {instanceID: "a"}, {}},
			rosters: map[int32]string{}, assignments: map[int32]string{}, committedIn: map[int64]int32{},
		}
		s.coordinators, s.held = []*Coordinator{s.c}, true
		for range 500 {
			s.step(t)
		}

		s.overloaded = false
		s.release()
		s.pass(3 * rebalance)
		equal(t, s.unanswered, 0)
		equal(t, len(s.c.live)+len(s.c.writes)+s.c.memberBytes, 0)
		leader, _ := s.stable("", "")
		for generation := range s.rosters {
			if generation >= leader.Generation {
				t.Fatalf("generation %d came after %d", leader.Generation, generation)
			}
		}
		for _, c := range s.coordinators {
			c.Close()
		}
		equal(t, len(s.loop.timers), 0)
	})
}
