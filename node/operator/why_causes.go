package operator

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/doctor"
	"tercet/node/group"
	"tercet/node/rocketmq"
	"tercet/node/shard"
	"tercet/node/txn"
)

const (
	// manyTimes is how often a message must have failed, or a group gone round.
	manyTimes = 3
	// plainPatience is the most that is spent on what is seen, and not inferred: a full prefetch, or an open transaction.
	plainPatience = 2 * time.Second
	// namedHolders is how many one cause lists.
	namedHolders = 3
)

func (n *inquiry) findLostQuorum() {
	var lost shard.ID
	var what string
	var failure error
	if at := slices.IndexFunc(n.lanes, func(l *readerLane) bool { return l.err != nil }); at >= 0 {
		l := n.lanes[at]
		if lost, what, failure = l.shard, l.place(), l.err; n.Unavailable > 1 && l.topic != nil {
			what += fmt.Sprintf(" (one of %d that cannot be read)", n.Unavailable)
		}
	} else if n.group != nil && n.group.err != nil {
		lost, what, failure = n.home, "the group's members and offsets", n.group.err
	} else {
		return
	}
	if p := n.replicasOf(lost); lacksMajority(p) {
		advice := fmt.Sprintf("Start %s. If they are running, ask there too, since it may be node %d that is cut off. "+
			"For nodes that are gone for good, see 'tercet cluster recover --help'.", listNodes(p.Offline), n.node)
		n.report(api.LostQuorum, advice,
			"Shard %d, which has %s, has lost its quorum: it is on %s, and node %d cannot reach %s.",
			lost, what, listNodes(p.Replicas), n.node, listNodes(p.Offline))
	} else {
		n.report(api.LostQuorum, "Run 'tercet doctor', and look at those nodes' disks and at the links between them.",
			"Shard %d, which has %s, has no leader that answers, though most of %s are up: %v.", lost, what, listNodes(p.Replicas), failure)
	}
}

func listNodes(nodes []int32) string {
	text := strings.ReplaceAll(strings.Trim(fmt.Sprint(slices.Sorted(slices.Values(nodes))), "[]"), " ", ", ")
	if len(nodes) == 1 {
		return "node " + text
	}
	return "nodes " + text
}

// still is how long ago a message was last done, as far as is known.
func (n *inquiry) still() time.Duration {
	if n.group != nil && !n.group.Shares {
		return n.group.Still
	}
	still := time.Duration(math.MaxInt64)
	for _, l := range n.lanes {
		if l.err == nil && !l.Absent {
			still = min(still, l.Lane.Still)
		}
	}
	return still
}

// hasConsumers counts clients that read without subscribing too: by basic.get, or from partitions of their own choice.
func (n *inquiry) hasConsumers() bool {
	if g := n.group; g != nil {
		return len(g.Members)+len(g.guests) > 0 || !g.Shares && g.Still < min(n.patience, g.Settled)
	}
	polled := func(l *readerLane) bool {
		return l.err == nil && !l.Absent && l.Lane.Polled >= 0 && l.Lane.Polled < n.patience
	}
	return n.queue.line.Consumers > 0 || slices.ContainsFunc(n.lanes, polled)
}

func (n *inquiry) backlog() string {
	switch {
	case n.Lag == 0 && (n.Unavailable > 0 || n.group != nil && n.group.hides):
		return "Its backlog is not known."
	case n.Lag == 0:
		return "No message is waiting."
	}
	return fmt.Sprintf("The backlog is %s, and the oldest has waited %s.", doctor.Counted(n.Lag, "message"), doctor.Waited(inSeconds(n.LagSeconds)))
}

func (n *inquiry) findNoConsumer() {
	const advice = "Start a consumer. If one is running, check its log, and the name, address and login that it uses."
	if !n.hasConsumers() {
		n.report(api.NoConsumer, advice, "The %s has no consumer. %s", n.Kind, n.backlog())
		return
	}
	if g := n.group; g != nil && g.Consumes() && len(g.Topics) > 0 {
		for _, l := range n.lanes {
			if l.Age >= n.patience && !slices.Contains(g.Topics, l.topic.Name) && !auth.HoldsCopies(l.topic.Name) {
				n.report(api.NoConsumer, "Subscribe to it again. If the group is done with it, delete those offsets, which count as lag.",
					"The group has offsets in %q, and none of its consumers subscribes to that. The oldest message there has waited %s.",
					l.topic.Name, doctor.Waited(l.Age))
				return
			}
		}
	}
	n.findDesertedPartition()
}

// findDesertedPartition is for a group with no members, whose clients choose their own partitions.
func (n *inquiry) findDesertedPartition() {
	g := n.group
	if g == nil || g.Shares || len(g.Members)+len(g.guests) > 0 || slices.ContainsFunc(n.lanes, n.isWorkedOff) {
		return
	}
	for _, l := range n.lanes {
		if n.stood(l) >= n.patience && !n.waitsForTransaction(l) {
			n.report(api.NoConsumer, "Start the consumer that should read it. If that is running, see in its log whether it fails or hangs.",
				"The group's clients choose their own partitions, and none has got past %s for %s.",
				n.message(l.spot.Partition, l.Next), doctor.Waited(n.stood(l)))
			return
		}
	}
}

// isWorkedOff reports whether a group is moving through an old backlog there.
func (n *inquiry) isWorkedOff(l *readerLane) bool {
	still, committed := n.group.stills[l.spot.Partition]
	return committed && still < n.patience && l.Age >= n.patience
}

// goesRound reports whether a group has done so often, and is not overdue for the next time.
func (n *inquiry) goesRound() bool {
	rounds := n.group.Rounds
	if len(rounds) < manyTimes || n.group.Shares {
		return false
	}
	last := rounds[len(rounds)-1]
	return last <= max(n.patience, rounds[len(rounds)-manyTimes]-last)
}

func (n *inquiry) findRebalanceLoop() {
	g := n.group
	if g == nil {
		return
	}
	awaited := slices.IndexFunc(g.Members, func(m group.SurveyedMember) bool { return m.Awaited })
	switch {
	case n.goesRound():
		last := g.LastRound.Reason
		if g.LastRound.Client != "" {
			last = fmt.Sprintf("the consumer %.100q went (%s), and one came", g.LastRound.Client, last)
		}
		advice := "Unless you are restarting them, see why consumers keep leaving: a crash, or work that outlasts max.poll.interval.ms " +
			"or session.timeout.ms. Fewer max.poll.records or a group.instance.id can help."
		if g.protocol == rocketMQGroup {
			advice = "Unless you are restarting them, see in the consumers' logs why they keep disconnecting."
		}
		n.report(api.RebalanceLoop, advice, "The group has rebalanced at least %d times in %s. The last time, %s ago, %s.",
			len(g.Rounds), doctor.Waited(g.Rounds[0]), doctor.Waited(g.Rounds[len(g.Rounds)-1]), last)
	case awaited >= 0 && g.Settled >= n.patience:
		m := g.Members[awaited]
		n.report(api.RebalanceLoop, "That consumer is not polling. Restart it, or wait until its max.poll.interval.ms is over.",
			"A rebalance has waited %s for the consumer %s.", doctor.Waited(g.Settled), clientAt(m.ClientID, m.Host))
	}
}

func (n *inquiry) ageOf(open txn.Open) time.Duration {
	return time.Duration(n.nowMillis-open.SinceMillis) * time.Millisecond
}

// waitsForTransaction reports whether a lane has come as far as a reader of committed messages can.
func (n *inquiry) waitsForTransaction(l *readerLane) bool {
	if l.Open == nil || n.ageOf(l.Open.Open) < min(n.patience, plainPatience) {
		return false
	}
	if l.spot.Queue != 0 {
		return l.Lane.Ready == 0
	}
	return l.Next == max(l.Open.First, l.Start)
}

func (n *inquiry) findOpenTransaction() {
	const advice = "Have that producer commit or abort. A new one with the same transactional.id aborts it at once, and so does " +
		"kafka-transactions.sh abort. Otherwise it ends at its transaction.timeout.ms."
	name := func(open txn.Open) string {
		if n.mayNameProducer(open.Name) {
			return fmt.Sprintf("The transaction of %.100q (producer %d)", open.Name, open.ID)
		}
		return fmt.Sprintf("A transaction of producer %d", open.ID)
	}
	var oldest *readerLane
	for _, l := range n.lanes {
		if n.waitsForTransaction(l) && (oldest == nil || l.Open.SinceMillis < oldest.Open.SinceMillis) {
			oldest = l
		}
	}
	if l := oldest; l != nil {
		n.report(api.OpenTransaction, advice, "%s has been open for %s. It holds back %s, from %s on.",
			name(l.Open.Open), doctor.Waited(n.ageOf(l.Open.Open)), doctor.Counted(l.End-max(l.Open.First, l.Start), "message"),
			n.message(l.spot.Partition, l.Open.First))
	} else if g := n.group; g != nil && g.Staged != nil && n.ageOf(*g.Staged) >= n.patience {
		n.report(api.OpenTransaction, advice, "%s has had offsets of the group pending for %s. A consumer that takes those partitions over waits for it.",
			name(*g.Staged), doctor.Waited(n.ageOf(*g.Staged)))
	}
}

func (n *inquiry) findFailingMessage() {
	var worst *readerLane
	for _, l := range n.lanes {
		if l.Lane.Failing.Returns >= manyTimes && (worst == nil || l.Lane.Failing.Returns > worst.Lane.Failing.Returns) {
			worst = l
		}
	}
	switch s := n.setback; {
	case worst != nil:
		advice := "Mend the consumer, or have it reject the message without requeueing. A queue with x-delivery-limit and " +
			"x-dead-letter-exchange sets such a message aside."
		if n.group != nil {
			advice = "Mend the consumer, or have it reject the record. At share.delivery.count.limit the group gives it up."
		}
		n.report(api.FailingMessage, advice, "The message at %s has been delivered and given back %d times.",
			n.message(worst.spot.Partition, worst.Lane.Failing.Offset), worst.Lane.Failing.Returns)
	case s != nil && s.Failures >= manyTimes:
		n.report(api.FailingMessage, "See in the consumers' logs why. After its last retry it is a dead letter, which 'tercet dlq' lists and replays.",
			"The message %.100q of %q has been sent back %d times. Its next try is in %s.", s.MessageID, s.Topic, s.Failures, doctor.Waited(s.Wait))
	case n.group != nil && !n.group.Shares:
		n.findStuckOffset()
	}
}

// stood is how long a lane's consumer has had its first message without getting past it.
func (n *inquiry) stood(l *readerLane) time.Duration {
	stood := l.Age
	if still, committed := n.group.stills[l.spot.Partition]; committed {
		stood = min(stood, still)
	}
	if !n.goesRound() { // a message may be what sends it round
		stood = min(stood, n.group.Settled)
	}
	return stood
}

// findStuckOffset infers a failing message, since a client that keeps an offset tells nobody of its failures.
func (n *inquiry) findStuckOffset() {
	g := n.group
	// A consumer that is working off an old backlog elsewhere may just not have come to a partition. Guests count as one.
	busy := map[int]bool{}
	for _, l := range n.lanes {
		if n.isWorkedOff(l) {
			busy[g.owners[l.spot.Partition]] = true
		}
	}
	var stuck []*readerLane
	for _, l := range n.lanes {
		owner, owned := g.owners[l.spot.Partition]
		read := owned && !g.Members[owner].Awaited || len(g.guests) > 0 && slices.Contains(g.Topics, l.topic.Name)
		if read && !busy[owner] && n.stood(l) >= n.patience && !n.waitsForTransaction(l) {
			stuck = append(stuck, l)
		}
	}
	if len(stuck) == 0 || g.Staged != nil && n.found(api.OpenTransaction) {
		return
	}
	l := slices.MaxFunc(stuck, func(a, b *readerLane) int { return cmp.Compare(a.Age, b.Age) })
	who, more := "Its consumer", ""
	if owner, owned := g.owners[l.spot.Partition]; owned {
		who = "The consumer " + clientAt(g.Members[owner].ClientID, g.Members[owner].Host)
	}
	if l.spot.Offset < 0 {
		more = " The group has never committed there."
	}
	if len(stuck) > 1 {
		more += fmt.Sprintf(" In all, %d partitions stand still.", len(stuck))
	}
	if down := n.downNodes(l); len(down) > 0 {
		n.report(api.FailingMessage, "See in its log whether it waits for a connection, and run 'tercet doctor', before you suspect the message.",
			"%s has not got past %s for %s.%s It may only be waiting for %s, which cannot be reached.",
			who, n.message(l.spot.Partition, l.Next), doctor.Waited(n.stood(l)), more, listNodes(down))
		return
	}
	n.report(api.FailingMessage, fmt.Sprintf("See in its log whether it fails or hangs on that message or one just after, or only commits rarely. "+
		"To skip the message, stop any Kafka consumers, and use 'tercet group seek' with --topic %s --partition %d --offset %d.", l.topic.Name, l.index, l.Next+1),
		"%s has not got past %s for %s.%s", who, n.message(l.spot.Partition, l.Next), doctor.Waited(n.stood(l)), more)
}

// downNodes lists the unreachable ones that a lane's consumer may have been fetching from, or committing to.
func (n *inquiry) downNodes(l *readerLane) []int32 {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(n.replicasOf(l.shard).Offline, n.replicasOf(n.home).Offline))))
}

// stalls tells a holder that has stopped, or has forgotten a message, from one that is working through many.
func (n *inquiry) stalls(h nodeTaker) bool {
	waiting := slices.ContainsFunc(n.lanes, func(l *readerLane) bool { return l.Lane.Ready > 0 })
	switch {
	case h.Held == 0:
		return false
	case h.Full && (h.Newest >= n.patience || waiting && min(h.Newest, n.still()) >= min(n.patience, plainPatience)):
		return true
	}
	overtaken := n.RateOut > 0 && h.Oldest.Seconds() > 4*float64(n.Lag)/n.RateOut
	return h.Oldest >= n.patience && (n.still() >= n.patience || overtaken)
}

func (n *inquiry) findFullPrefetch() {
	stalled := slices.DeleteFunc(slices.Clone(n.holders), func(h nodeTaker) bool { return !n.stalls(h) })
	if len(stalled) == 0 {
		return
	}
	slices.SortStableFunc(stalled, func(a, b nodeTaker) int { return cmp.Compare(b.Oldest, a.Oldest) })
	var sentences []string
	for _, h := range stalled[:min(len(stalled), namedHolders)] {
		who, full := "The consumer "+clientAt(h.Tag, h.Address), ""
		if h.Tag == "" {
			who = "A channel at " + h.Address
		}
		if h.Full {
			full = ", which fills its prefetch"
		}
		sentences = append(sentences, fmt.Sprintf("%s, on node %d, holds %s%s, and has had %s for %s.",
			who, h.node, doctor.Counted(h.Held, "message"), full, n.message(h.Partition, h.Offset), doctor.Waited(h.Oldest)))
	}
	if more := len(stalled) - namedHolders; more > 0 {
		sentences = append(sentences, fmt.Sprintf("It is the same with %d more.", more))
	}
	advice := "Check that it acknowledges every message, and is not hung. Restarting it gives them back. " +
		"If the work is just long, add consumers or raise the prefetch."
	if n.group != nil {
		advice = "Check that it acknowledges every record, and is not hung. They go to others after share.record.lock.duration.ms, unless it renews them."
	}
	n.report(api.PrefetchFull, advice, "%s", strings.Join(sentences, " "))
}

func (n *inquiry) findSlowConsumers() {
	if n.LagSeconds < n.patience.Seconds() || n.found(api.NoConsumer, api.OpenTransaction) {
		return
	}
	advice := "Add consumers, or make them faster."
	if g := n.group; g != nil && !g.Shares {
		advice = fmt.Sprintf("Make the consumers faster, or add some: there is work for %d, and more partitions would make work for more.", n.shareable())
	}
	if n.RateOut == 0 || n.still() >= n.patience && n.found(api.FailingMessage, api.PrefetchFull) {
		if len(n.Causes) == 0 && (n.group == nil || n.group.Settled >= n.patience) {
			n.report(api.SlowConsumers, "See whether they are paused or hung, or held back by a quota or their network.",
				"The consumers have finished nothing lately. %s", n.backlog())
		}
		return
	}
	drain := inSeconds(float64(n.Lag) / n.RateOut)
	if drain < n.patience/2 {
		return // the backlog is small, and its age has another cause
	}
	inflow, producers := n.RateIn, fmt.Sprintf("producers write %.1f", n.RateIn)
	if n.producersHaveStopped() {
		inflow, producers = 0, "producers are writing none just now"
	}
	rates := fmt.Sprintf("Consumers finish %.1f messages a second, and %s. %s", n.RateOut, producers, n.backlog())
	if n.RateOut <= inflow {
		n.report(api.SlowConsumers, advice, "%s At these rates the consumers never catch up; with no new messages it would take %s.",
			rates, doctor.Waited(drain))
		return
	}
	seconds := float64(n.Lag) / (n.RateOut - inflow)
	n.report(api.SlowConsumers, advice, "%s The consumers catch up in %s at these rates.", rates, doctor.Waited(inSeconds(seconds)))
	n.Causes[len(n.Causes)-1].CatchUpSeconds = math.Ceil(seconds)
}

// producersHaveStopped keeps a burst that is over from passing for a rate.
func (n *inquiry) producersHaveStopped() bool {
	return !slices.ContainsFunc(n.lanes, func(l *readerLane) bool {
		return l.Inflow > 0 && n.nowMillis-l.WrittenMillis < (n.patience/3).Milliseconds()+1000
	})
}

// shareable is how many consumers a group can keep busy. RocketMQ's share each topic out afresh, from the first of them on.
func (n *inquiry) shareable() (most int) {
	for _, l := range n.lanes {
		switch {
		case len(n.group.guests) == 0:
			most++
		case l.index == 0:
			most = max(most, int(rocketmq.Describe(l.topic).Read))
		}
	}
	return most
}

func (n *inquiry) findIdleConsumers() {
	g := n.group
	if g == nil || g.Shares || g.hides || len(n.lanes) == 0 {
		return
	}
	consumers, idle, most := len(g.guests), len(g.guests)-n.shareable(), n.shareable()
	if g.State == group.Stable {
		consumers, idle = len(g.Members), len(slices.DeleteFunc(slices.Clone(g.given), func(count int) bool { return count != 0 }))
	}
	switch {
	case idle <= 0:
	case consumers > most:
		n.report(api.IdleConsumers, "Add partitions with 'tercet topic alter', or run fewer consumers. Spare ones do no harm, and take over when another fails.",
			"The group has %d consumers for %s, which leaves %d with nothing to read.", consumers, doctor.Counted(most, "partition"), idle)
	default:
		n.report(api.IdleConsumers, "The range assignor shares out each topic by itself. Use another, or add partitions with 'tercet topic alter'.",
			"The group's assignor leaves %d of its %d consumers with no partition, though there are %d.", idle, consumers, most)
	}
}
