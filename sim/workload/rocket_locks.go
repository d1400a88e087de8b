package workload

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	// As in RocketMQ, a client renews a lock at a third of its life, and trusts it for half.
	renewInterval = LockLife / 3
	lockTrust     = LockLife / 2
	lockTimeout   = time.Second
)

type lockBody struct {
	Group  string         `json:"consumerGroup"`
	Client string         `json:"clientId"`
	Queues []messageQueue `json:"mqSet"`
}

func (q *queue) trusted(now time.Duration) bool { return q.lockedAt > 0 && now < q.lockedAt+lockTrust }

func (c *consumer) lockBody(t thread, queues ...*queue) []byte {
	body := lockBody{Group: c.name, Client: t.id}
	for _, q := range queues {
		body.Queues = append(body.Queues, q.messageQueue)
	}
	return remoting.JSON(body)
}

func (c *consumer) renewLocks(t thread) {
	if len(c.queues) > 0 {
		c.lock(t, slices.Clone(c.queues)...)
	}
}

// lock takes or renews locks, and reports whether it got them all.
func (c *consumer) lock(t thread, queues ...*queue) bool {
	x := t.invoke(t.masters[queues[0].Broker], remoting.Lock, nil, c.lockBody(t, queues...), lockTimeout)
	var body struct {
		Granted []messageQueue `json:"lockOKMQSet"`
	}
	if !t.succeeded(x, away...) || !t.decode(x, &body) {
		return false
	}
	all := true
	for _, q := range queues {
		if slices.Contains(body.Granted, q.messageQueue) {
			q.lockedAt = x.End
			t.note("%s holds the lock of %s, says %s", t.id, q.partition(), x.address)
			t.history.RecordGrant(checker.Grant{Span: x.Span, Client: t.id, Group: c.name, Partition: q.partition()})
		} else {
			q.lockedAt, all = 0, false
			t.w.rocket.count(lockRefusals)
		}
	}
	return all
}

func (c *consumer) unlock(t thread, q *queue) {
	t.history.RecordUnlock(checker.Unlock{At: t.now(), Client: t.id, Group: c.name, Partition: q.partition()})
	t.tell(t.masters[q.Broker], remoting.Unlock, nil, c.lockBody(t, q))
}
