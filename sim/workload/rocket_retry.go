package workload

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	// firstRetryLevel is the delay level of a message's first retry, unless the application chooses one.
	firstRetryLevel = 3
	// localRetryPause is the wait before a consumer tries a message again by itself.
	localRetryPause = 100 * time.Millisecond
)

// handle gives a message to the application until it succeeds or the broker has taken it back. It reports
// false if the consumer had to stop first.
func (c *consumer) handle(t thread, q *queue, m *remoting.Message) bool {
	for spent := int(m.Retries); !q.dropped && (!c.orderly || q.trusted(t.now())); spent++ {
		failed := c.fails(t, m, spent)
		t.history.RecordHandling(checker.Handling{
			At: t.now(), Client: t.name, Group: c.name, Partition: q.partition(), Offset: m.QueueOffset,
			ID: idOf(m.Body), Failed: failed,
		})
		c.countHandling(&t.w.rocket, q)
		if !failed {
			if c.replies && m.Properties.Get(remoting.PropertyTags) == requestTag {
				t.fork(func(t thread) { t.reply(m) })
			}
			return true
		}
		if c.giveBack(t, q, m, spent) {
			return true
		}
		t.pause(localRetryPause)
	}
	return false
}

func (c *consumer) countHandling(r *rocket, q *queue) {
	switch c.handled++; {
	case c.shared:
	case c.orderly:
		r.count(orderlyHandling)
	case q.Topic == c.retryTopic():
		r.count(retryHandlings)
	default:
		r.count(handlings)
	}
}

// fails draws the application's result. A message that has failed once is likely to again, and sure to
// until the run has the dead letter that it needs.
func (c *consumer) fails(t thread, m *remoting.Message, spent int) bool {
	switch {
	case spent > 0:
		return chance(t.rng, 60) || t.w.rocket.tally[deadLetters] == 0
	case m.Properties.Get(remoting.PropertyTags) == "":
		return chance(t.rng, c.failPercent) && chance(t.rng, 15) // Kafka's producers send several times as much
	}
	return chance(t.rng, c.failPercent)
}

// giveBack reports whether the broker has taken a failed message. An orderly consumer keeps it to its last retry.
func (c *consumer) giveBack(t thread, q *queue, m *remoting.Message, spent int) bool {
	switch {
	case !c.orderly:
		return c.sendBack(t, q, m, int(m.Retries), pick(t.rng, 0, 0, 0, 1, 2)) ||
			t.dialect != golang && c.resend(t, m, spent, spent+1)
	case spent < c.maxRetries:
		return false
	case t.dialect == golang:
		return c.sendBack(t, q, m, spent, -1)
	case t.dialect == java4:
		return c.resend(t, m, spent, spent)
	}
	return c.resend(t, m, spent, spent+1)
}

func (c *consumer) handBack(t thread, m *remoting.Message, spent, retries, level int, send func() *exchange) *exchange {
	back := &checker.HandBack{
		Span: checker.Span{Start: t.now()}, Client: t.name, Group: c.name, ID: idOf(m.Body),
		Spent: spent, Retries: retries, Delay: levelDelay(level),
	}
	t.history.RecordHandBack(back)
	x, legal := send(), away
	if t.w.trims(m.Topic) || t.w.config.Lossy {
		legal = append(slices.Clone(away), remoting.NotFound) // the stored message may be gone
	}
	if back.End, back.Outcome = x.End, t.outcome(x, legal); back.Outcome == checker.Acked {
		t.note("gave message %d back after retry %d", back.ID, spent)
		if spent >= c.maxRetries {
			t.w.rocket.count(deadLetters)
		}
	}
	return x
}

// sendBack is request 36, which names the stored message. A level of 0 leaves the delay to the broker, and one
// of -1 asks for a dead letter.
func (c *consumer) sendBack(t thread, q *queue, m *remoting.Message, spent, level int) bool {
	args := fields{
		"group": c.name, "offset": remoting.Number(m.Locator), "delayLevel": remoting.Number(level),
		"originMsgId": m.Properties.Get(remoting.PropertyUniqueKey), "originTopic": originTopic(m),
		"maxReconsumeTimes": remoting.Number(c.maxRetries), "unitMode": "false",
	}
	if level <= 0 {
		level = firstRetryLevel + spent
	}
	return c.handBack(t, m, spent, int(m.Retries)+1, level, func() *exchange {
		return t.invoke(t.masters[q.Broker], remoting.SendBack, args, nil, t.timeout())
	}).err == nil
}

func originTopic(m *remoting.Message) string {
	if origin := m.Properties.Get(remoting.PropertyRetryTopic); origin != "" {
		return origin
	}
	return m.Topic
}

// resend is Java's other way: an ordinary send of a copy to the retry topic.
func (c *consumer) resend(t thread, m *remoting.Message, spent, retries int) bool {
	e := envelope{code: remoting.SendV2, group: "CLIENT_INNER_PRODUCER", maxRetries: c.maxRetries}
	level := firstRetryLevel + spent
	e.Body, e.Retries = m.Body, int32(retries)
	e.Properties = m.Properties.With(remoting.PropertyRetryTopic, originTopic(m)).With(remoting.PropertyDelayLevel, remoting.Number(level))
	return t.sendSync(c.retryTopic(), func(to messageQueue, limit time.Duration) *exchange {
		return c.handBack(t, m, spent, retries, level, func() *exchange {
			return t.exchange(t.masters[to.Broker], t.request(e, to), limit)
		})
	}).err == nil
}
