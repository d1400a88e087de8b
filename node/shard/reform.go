package shard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// A reform restarts a group that can never elect a leader again. The replica with the longest log
// applies all of it and becomes the only voter, in a new epoch. The others are fenced when they hear
// of that epoch, take a snapshot, and are made voters again.
const (
	// A replica that has had no leader for this long asks the others how they stand.
	surveyAfterTicks = 15
	surveyEveryTicks = 5
	surveyTimeout    = time.Second
	consentTicks     = 100

	// A reform's term leaves this gap above every term that is known, for those that are not.
	reformTermGap = 1024
	// It is also at least the number of these since 2026, so that it rises even if every replica was wiped.
	reformTermUnit   = 10 * time.Second
	reformTermOrigin = 1_767_225_600
	maxClockTerm     = 1 << 30
	// An epoch is that term, and then the reformer's node id.
	epochNodeBits = 16
)

// reformer is a replica's part in deciding on a reform.
type reformer struct {
	leaderlessTicks int
	surveying       bool
	// unclean lets the shard reform without its absent replicas. So does an operator, until consentUntil.
	unclean      bool
	consentUntil uint64
}

// A standing is what one replica could bring to an election.
type standing struct {
	id peer.ID
	// settled means that it has no leader and nothing left to apply.
	settled, fenced                  bool
	epoch, term, lastTerm, lastIndex uint64
	voters                           []peer.ID
}

func compareLogs(a, b standing) int {
	return cmp.Or(cmp.Compare(a.epoch, b.epoch), cmp.Compare(a.lastTerm, b.lastTerm), cmp.Compare(a.lastIndex, b.lastIndex))
}

// AllowUncleanReform lets the shard go on from its live replicas, whatever the others hold.
func (r *Replica) AllowUncleanReform() { r.reformer.unclean = true }

// Consent allows the shards an unclean reform, on whichever nodes hear of it, for ten seconds.
func (h *Host) Consent(shards []ID) {
	h.receiveConsent(shards)
	for _, node := range h.mesh.Peers() {
		if f := h.mesh.Frame(node, peer.Control); f != nil {
			f.Byte(messageConsent)
			encodeNumbers(&f.Writer, shards)
		}
	}
}

type consent []ID

func (h *Host) receiveConsent(shards consent) {
	for _, id := range shards {
		if r := h.Replica(id); r != nil {
			r.reformer.consentUntil = h.ticks + consentTicks
		}
	}
}

// ReformedSince reports whether the shard is known to have been reformed after the term. A command that was
// under way may then have reached two histories, with a different result in each.
func (h *Host) ReformedSince(id ID, term uint64) bool {
	if r := h.Replica(id); r != nil && r.Reform() > term { // it may apply a command before the leader has announced itself
		return true
	}
	return h.Leader(id).Term >= term+reformTermGap/2
}

// Epoch is zero until the shard is first reformed, and rises each time.
func (r *Replica) Epoch() uint64 { return r.members.epoch }

func (r *Replica) fenced() bool { return r.fencedBy > r.members.epoch }

func (r *Replica) standing() standing {
	return standing{
		id: r.host.self, settled: r.leader == 0 && r.applied == r.commit, fenced: r.fenced() || r.members.blank(),
		epoch: r.members.epoch, term: max(r.term, r.fencedBy>>epochNodeBits, r.host.Leader(r.id).Term),
		lastTerm: r.log.termAt(r.log.last()), lastIndex: r.log.last(), voters: r.members.voters,
	}
}

func (r *Replica) tickReformer() {
	h, f := r.host, &r.reformer
	if r.office != nil && r.established() && !r.office.serving && h.ticks < f.consentUntil {
		// The replicas that an earlier reform is waiting for are gone too.
		r.reform([]standing{r.standing()}, r.electorate())
		return
	}
	// A replica that is joining or has been left out hears nothing from the leader but its announcements.
	if r.leader != 0 || !r.members.holdsPlace(h.self) && h.Leader(r.id).Node != 0 {
		f.leaderlessTicks = 0
		return
	}
	f.leaderlessTicks++
	if !f.surveying && (len(r.members.seats) == 1 && !r.members.holdsPlace(h.self) && f.leaderlessTicks%surveyEveryTicks == 1 ||
		f.leaderlessTicks >= surveyAfterTicks && f.leaderlessTicks%surveyEveryTicks == 0) {
		r.survey()
	}
}

// An electorate is the nodes that may hold the end of a shard's log, and the move that this is known from.
type electorate struct {
	nodes []int32
	move  uint64
}

// electorate prefers the metadata to the replica's own seats, which are old if it has lost data or been left out.
func (r *Replica) electorate() electorate {
	own := r.foreseen()
	if p, known := r.host.observer.Placement(r.id); known && r.id != ControllerID && (p.Move >= own.move || own.blank()) {
		return electorate{nodes: union(p.Seats, p.Former), move: p.Move}
	}
	nodes := union(own.seats, nodesOf(own.voters))
	if len(nodes) == 1 {
		// No second voter would remember that the shard has grown.
		p, _ := r.host.observer.Placement(r.id)
		nodes = union(nodes, except(own.observers, except(r.members.observers, p.Observers)))
	}
	return electorate{nodes: nodes, move: own.move}
}

// survey first makes sure of the electorate, if it can.
func (r *Replica) survey() {
	h := r.host
	if r.id == ControllerID || h.genesis.FeatureLevel < peer.LevelMembership {
		r.poll(true)
		return
	}
	r.reformer.surveying = true
	h.observer.Refresh(func(err error) {
		if r.reformer.surveying = false; !h.stopped && !r.dropped {
			r.poll(err == nil)
		}
	})
}

// poll asks every live node at once, so that no answer is much older than the decision. Any node may know that the
// controller has moved.
func (r *Replica) poll(certain bool) {
	h, voting := r.host, r.electorate()
	others := voting.nodes
	if r.id == ControllerID && h.genesis.FeatureLevel >= peer.LevelMembership {
		others = h.mesh.Peers()
	}
	others = slices.DeleteFunc(slices.Clone(others), func(node int32) bool { return node == h.self.Node() || !h.mesh.Alive(node) })
	if len(others) == 0 {
		r.considerReform(nil, voting, certain)
		return
	}
	var question codec.Writer
	question.Uint(uint64(r.id))
	var answers []standing
	waiting, deadline := len(others), h.Loop.Uptime()+surveyTimeout
	r.reformer.surveying = true
	for _, node := range others {
		h.ask(node, subjectStanding, question.Buf, surveyTimeout, func(answer []byte, _ bool) {
			if s, err := decodeStanding(answer); err == nil {
				answers = append(answers, s)
			}
			if waiting--; waiting > 0 {
				return
			}
			r.reformer.surveying = false
			if len(answers) == len(others) && h.Loop.Uptime() <= deadline && !h.stopped && !r.dropped {
				r.considerReform(answers, voting, certain)
			}
		})
	}
}

// AwaitsWitness reports whether this is the controller of a cluster that has grown from one node, and knows nothing of
// that. It may have forgotten, so it is not reformed on its own word.
func (r *Replica) AwaitsWitness() bool {
	voting := r.electorate()
	return r.id == ControllerID && len(voting.nodes) == 1 && voting.move == 0 && r.host.HasPeers()
}

func (r *Replica) considerReform(others []standing, voting electorate, certain bool) {
	h, f, own := r.host, r.reformer, r.standing()
	all := append(slices.Clone(others), own)
	counts := slices.Contains(voting.nodes, h.self.Node())
	if !counts && (r.id != ControllerID || own.lastIndex == 0 || h.genesis.FeatureLevel < peer.LevelMembership) {
		return
	}
	if r.AwaitsWitness() && !failpoint.Bug("reform-as-founded") {
		certain = own.lastIndex > 0 && len(others) > 0
	}
	// Going on from an empty replica would erase everything, which takes an operator.
	mayOmit := h.ticks < f.consentUntil || failpoint.Bug("reform-without-everyone") ||
		f.unclean && own.lastIndex > 0 && slices.Contains(r.members.seats, h.self.Node()) &&
			time.Duration(f.leaderlessTicks)*TickInterval >= h.UncleanDelay
	others = slices.DeleteFunc(others, func(s standing) bool { return s.lastIndex == 0 && !slices.Contains(voting.nodes, s.id.Node()) })
	isAhead := func(s standing) bool { return cmp.Or(compareLogs(s, own), cmp.Compare(own.id.Node(), s.id.Node())) > 0 }
	if failpoint.Bug("reform-from-any-log") {
		isAhead = func(s standing) bool { return s.id.Node() < own.id.Node() }
	}
	switch {
	case (!certain || len(except(voting.nodes, nodesStanding(all))) > 0) && !mayOmit:
	case slices.ContainsFunc(all, func(s standing) bool { return !s.settled || s.canWin(all) }):
	case !slices.ContainsFunc(others, isAhead):
		r.reform(all, voting)
	}
}

func nodesStanding(all []standing) (nodes []int32) {
	for _, s := range all {
		nodes = append(nodes, s.id.Node())
	}
	return nodes
}

// canWin reports whether the replica would be elected if only those in the list voted.
func (s standing) canWin(all []standing) bool {
	votes := 0
	for _, other := range all {
		if other.epoch > s.epoch {
			return false
		}
		if slices.Contains(s.voters, other.id) && !other.fenced && other.epoch == s.epoch && compareLogs(other, s) <= 0 {
			votes++
		}
	}
	return !s.fenced && slices.Contains(s.voters, s.id) && votes > len(s.voters)/2
}

func (r *Replica) reform(present []standing, voting electorate) {
	h, members := r.host, r.foreseen()
	members.seats, members.move = union(voting.nodes, []int32{h.self.Node()}), voting.move
	members.observers = except(members.observers, members.seats)
	term := uint64(min(max(h.Loop.Now().Sub(time.Unix(reformTermOrigin, 0))/reformTermUnit, 0), maxClockTerm))
	for _, s := range present {
		term = max(term, s.term)
	}
	// Two seats that reform at once, out of each other's hearing, must not share terms.
	term += reformTermGap * uint64(1+slices.Index(members.seats, h.self.Node()))
	members.epoch = term<<epochNodeBits | uint64(h.self.Node())
	members.voters, members.learners, members.leastVoters = []peer.ID{h.self}, nil, 1

	nodes := slices.Sorted(slices.Values(nodesStanding(present)))
	details := []any{"shard", r.id, "last_index", r.log.last(), "nodes", nodes, "of", members.seats}
	if len(except(members.seats, nodes)) == 0 {
		members.leastVoters = len(members.seats)/2 + 1
		h.Probe.Mark(probe.Reformed)
		h.Logger.Warn("reforming a shard from its longest log, since a majority has lost data; "+
			"writes that no replica kept are lost", details...)
	} else {
		h.Probe.Mark(probe.ReformedUncleanly)
		h.Logger.Error("unclean recovery of a shard; writes that only the absent nodes have are lost", details...)
	}

	r.stopRaft()
	if err := r.beginEpoch(members); err != nil {
		h.stopped = true
		h.Fatal(fmt.Errorf("reforming shard %d: %w", r.id, err))
		return
	}
	// The vote that comes next syncs this before any peer hears of it.
	h.Store.Log.Append(commitlog.Record{Kind: recordReform, Shard: uint32(r.id), Body: versioned(members.encode)})
	r.reformer.consentUntil, r.reformer.leaderlessTicks = 0, 0
	r.start()
	h.observer.Replaced(r)
}

// beginEpoch applies the whole log, and ends it with an index that no other replica can match.
func (r *Replica) beginEpoch(members membership) error {
	if err := r.applyThrough(r.log.last()); err != nil {
		return err
	}
	r.applied++
	r.members, r.term, r.vote, r.commit = members, members.epoch>>epochNodeBits, 0, r.applied
	r.log = entryLog{
		first: r.applied + 1, released: r.applied, terms: append(r.log.terms, termStart{index: r.applied, term: r.term}),
	}
	r.unsaved = true
	return nil
}

// An epochNotice answers a Raft message from another epoch.
type epochNotice struct {
	shard ID
	from  peer.ID
	epoch uint64
}

func (r *Replica) sendEpochNotice(node int32) {
	if f := r.host.mesh.Frame(node, peer.Control); f != nil {
		f.Byte(messageEpochNotice)
		f.Uint(uint64(r.id))
		f.Uint(uint64(r.host.self))
		f.Uint(r.members.epoch)
	}
}

func (r *Replica) receiveEpochNotice(notice *epochNotice) {
	r.fence(notice.epoch)
	if notice.epoch < r.members.epoch && r.office != nil {
		r.follower(notice.from).outdatedTick = r.host.ticks
	}
}

// fence ends this replica's part in an epoch that has been replaced. It keeps its log until a snapshot
// comes, in case the group must be reformed from that log after all.
func (r *Replica) fence(epoch uint64) {
	h := r.host
	if epoch <= max(r.members.epoch, r.fencedBy) {
		return
	}
	h.Probe.Mark(probe.Fenced)
	h.Logger.Info("a shard was reformed without this replica, which will rejoin it", "shard", r.id)
	r.stopRaft()
	r.fencedBy, r.unsaved = epoch, true
	h.Store.Log.Append(commitlog.Record{Kind: recordFence, Shard: uint32(r.id), Index: epoch})
	h.Store.Log.Sync(func() {})
	r.start()
}

func (h *Host) answerStanding(question []byte) []byte {
	r := h.Replica(ID(codec.NewReader(question).Uint()))
	if r == nil {
		return nil
	}
	s := r.standing()
	var w codec.Writer
	w.Uint(uint64(s.id))
	w.Bool(s.settled)
	w.Bool(s.fenced)
	for _, number := range [...]uint64{s.epoch, s.term, s.lastTerm, s.lastIndex} {
		w.Uint(number)
	}
	encodeNumbers(&w, s.voters)
	return w.Buf
}

func decodeStanding(answer []byte) (standing, error) {
	r := codec.NewReader(answer)
	s := standing{
		id: peer.ID(r.Uint()), settled: r.Bool(), fenced: r.Bool(),
		epoch: r.Uint(), term: r.Uint(), lastTerm: r.Uint(), lastIndex: r.Uint(), voters: decodeNumbers[peer.ID](r),
	}
	return s, r.Finish()
}
