package workload

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	// pullWait is how long a broker may hold a pull.
	pullWait = 5 * time.Second
	// backlog is how far behind its queue's end a pull must be to count as catching up.
	backlog = 200
)

// A queue is a consumer's place in one.
type queue struct {
	messageQueue
	// next is the first offset that is not settled, and so the one to commit. recorded is the last that the
	// history has a commit of unknown outcome for.
	next, recorded int64
	dropped        bool
	// lockedAt is when the lock was last granted, or 0.
	lockedAt time.Duration
}

func (q messageQueue) partition() checker.Partition {
	return checker.Partition{Topic: q.Topic, Index: q.ID}
}

func (q messageQueue) args(group string) fields {
	return fields{"consumerGroup": group, "topic": q.Topic, "queueId": remoting.Number(q.ID)}
}

// storedOffset asks request 14. It gives -1 if the group has none.
func (t thread) storedOffset(group string, q messageQueue) (offset int64, x *exchange) {
	x = t.invoke(t.masters[q.Broker], remoting.QueryOffset, q.args(group), nil, t.timeout())
	if offset = -1; t.succeeded(x, remoting.NotFound) {
		offset = t.number(x, "offset")
	}
	if x.is(remoting.Success, remoting.NotFound) {
		t.note("%s is at %d in %s, says %s", group, offset, q.partition(), x.address)
		t.history.RecordCommitRead(checker.CommitRead{
			Span: x.Span, Client: t.name, Group: group, Partition: q.partition(), Offset: offset, ZeroIfYoung: true,
		})
	}
	return offset, x
}

// end asks request 30.
func (t thread) end(q messageQueue) (end int64, known bool) {
	x := t.invoke(t.masters[q.Broker], remoting.GetMaxOffset, q.args(""), nil, t.timeout())
	if known = t.succeeded(x, away...); known {
		end = t.number(x, "offset")
	}
	if known && slices.Contains(t.w.topics, q.Topic) {
		t.history.RecordEndRead(checker.EndRead{Span: x.Span, Client: t.name, Partition: q.partition(), Offset: end})
	}
	return end, known
}

// resume finds where to start. Java 4.9 takes any error for "no stored offset", which excuses nothing.
func (c *consumer) resume(t thread, q *queue) (known bool) {
	stored, x := t.storedOffset(c.name, q.messageQueue)
	switch {
	case x.answer == nil || !x.is(remoting.Success, remoting.NotFound) && t.dialect != java4:
		return false
	case stored >= 0 || !c.fromLast || q.Topic == c.retryTopic():
		q.next = max(stored, 0)
		return true
	}
	if q.next, known = t.end(q.messageQueue); known && x.is(remoting.NotFound) {
		t.history.RecordFreshStart(checker.FreshStart{Group: c.name, Partition: q.partition(), Offset: q.next})
	}
	return known
}

func (c *consumer) recordCommit(t thread, q *queue) *checker.Commit {
	commit := &checker.Commit{
		Span: checker.Span{Start: t.now()}, Client: t.name, Group: c.name, Partition: q.partition(), Offset: q.next,
	}
	t.history.RecordCommit(commit)
	return commit
}

// recordUnansweredCommit skips a repeat, since the first may take effect at any later time too.
func (c *consumer) recordUnansweredCommit(t thread, q *queue) {
	if q.recorded != q.next {
		q.recorded = c.recordCommit(t, q).Offset
	}
}

func (c *consumer) persistAll(t thread) {
	for _, q := range slices.Clone(c.queues) {
		if !q.dropped {
			c.persist(t, q)
		}
	}
}

// persist is one-way, as in the real clients, unless the group is to go on exactly where it stops.
func (c *consumer) persist(t thread, q *queue) {
	args := q.args(c.name)
	args["commitOffset"] = remoting.Number(q.next)
	if c.commitsOnPulls {
		c.recordUnansweredCommit(t, q)
		t.tell(t.masters[q.Broker], remoting.CommitOffset, args, nil)
		return
	}
	commit := c.recordCommit(t, q)
	x := t.invoke(t.masters[q.Broker], remoting.CommitOffset, args, nil, t.timeout())
	if commit.End = x.End; t.succeeded(x, c.legal()...) {
		commit.Outcome = checker.Acked
		t.note("committed offset %d of %s", commit.Offset, commit.Partition)
	} else if !x.written {
		commit.Outcome = checker.Refused
	}
}

// follow pulls and handles a queue's messages until it is dropped.
func (c *consumer) follow(t thread, q *queue) {
	for pace := (backoff{}); !q.dropped && t.w.phase < finishing; {
		if c.orderly && !q.trusted(t.now()) || !c.pull(t, q) {
			t.sleep(pace.next(t.rng))
		} else {
			pace = backoff{}
		}
	}
}

func (q messageQueue) pullArgs(group string, from int64, batch, flags int) fields {
	args := q.args(group)
	args["queueOffset"], args["maxMsgNums"], args["sysFlag"] = remoting.Number(from), remoting.Number(batch), remoting.Number(flags)
	args["commitOffset"], args["suspendTimeoutMillis"] = remoting.Number(from), remoting.Number(pullWait.Milliseconds())
	args["subVersion"], args["expressionType"] = "0", everything.kind
	return args
}

// pull reports whether the broker served it. The filter travels only in heartbeats.
func (c *consumer) pull(t thread, q *queue) bool {
	from, flags := q.next, remoting.PullMayWait
	if c.commitsOnPulls && from > 0 {
		flags |= remoting.PullCommits
		c.recordUnansweredCommit(t, q)
	}
	args := q.pullArgs(c.name, from, c.batch, flags)
	if t.dialect != golang && q.Topic != c.retryTopic() {
		args["expressionType"] = c.filter.kind
	}
	x := t.invoke(t.masters[q.Broker], remoting.Pull, args, nil, pullWait+t.timeout())
	if !x.is(remoting.Success, remoting.NothingNew, remoting.PullAgain, remoting.OffsetMoved) {
		t.succeeded(x, remoting.SystemError, remoting.Unavailable, remoting.NoSubscription)
		return false
	}
	next, end := t.number(x, "nextBeginOffset"), t.number(x, "maxOffset")
	if x.is(remoting.OffsetMoved) {
		c.moved(t, q, x, next)
		return true
	}
	messages, err := remoting.DecodeMessages(x.answer.Body)
	if err != nil || x.is(remoting.Success) == (len(messages) == 0) || len(messages) > c.batch || next < from {
		t.fault("%s from offset %d got code %d, %d messages and the next offset %d: %v", x, from, x.answer.Code, len(messages), next, err)
		return false
	}
	if next == from {
		return true
	}
	c.recordPull(t, q, x, next, messages)
	for i := range messages {
		if !c.handle(t, q, &messages[i]) {
			return true
		}
		q.next = messages[i].QueueOffset + 1
	}
	if end-from >= backlog {
		t.w.rocket.tally[backlogOffsets] += int(next - from)
	}
	if q.next = next; next >= end {
		t.sleep(around(t.rng, c.rest))
	}
	return true
}

func (c *consumer) recordPull(t thread, q *queue, x *exchange, next int64, messages []remoting.Message) {
	pull := checker.Pull{
		Span: x.Span, Client: t.name, Group: c.name, Partition: q.partition(),
		From: q.next, Next: next, Retry: q.Topic == c.retryTopic(),
	}
	for i := range messages {
		m := &messages[i]
		pull.Deliveries = append(pull.Deliveries, deliveryOf(m))
		if origin := m.Properties.Get(remoting.PropertyRetryTopic); m.Topic != q.Topic || m.QueueID != q.ID ||
			pull.Retry != c.reads(origin) || m.Properties.Get(remoting.PropertyDelayLevel) != "" ||
			m.Properties.Get(remoting.PropertyHalf) != "" {
			t.fault("%s for %s got a message of %s/%d with the properties %q", x, pull.Partition, m.Topic, m.QueueID, m.Properties)
		}
	}
	t.history.RecordPull(pull)
	if t.w.env.Note != nil {
		t.note("pulled %s from %d to %d at %s: %d messages", pull.Partition, pull.From, next, x.address, len(messages))
	}
}

// moved obeys code 21: the client stores the offset that it was given, and starts the queue again.
func (c *consumer) moved(t thread, q *queue, x *exchange, next int64) {
	t.note("%s has no offset %d, says %s: go to %d", q.partition(), q.next, x.address, next)
	t.w.rocket.count(offsetsMoved)
	if q.Topic == c.retryTopic() {
		t.symptom("%s denied that %s has offset %d", x, q.partition(), q.next)
	} else {
		t.history.RecordPoll(checker.Poll{Span: x.Span, Client: t.name, Partition: q.partition(), From: q.next, OutOfRange: true})
	}
	if !q.dropped {
		q.next, q.dropped = next, true
		c.unsettle(t)
	}
}
