package workload

import (
	"fmt"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

// recheck is the pause between the finisher's looks at what it waits for.
const recheck = 400 * time.Millisecond

// awaitReleases waits until no node holds a message. Every shard must have taken a write since healing, so that
// some replica has applied all that was accepted.
func (c *client) awaitReleases() {
	c.goal = "see every timer and half message released or discarded"
	for c.w.rocket.Enabled && c.w.env.RocketMQ.Holding() {
		c.sleep(recheck)
	}
}

// finishRocket waits for every RocketMQ group to settle every message, and reads what was set aside.
func (c *client) finishRocket(ends map[checker.Partition]int64) {
	r := &c.w.rocket
	t := c.newApp(r.topic)
	broker := t.awaitBroker()
	for _, s := range r.groups {
		for _, partition := range c.w.partitions {
			if s.reads(partition.Topic) {
				t.awaitOffset(s.name, messageQueue{partition.Topic, broker, partition.Index}, ends[partition])
			}
		}
	}
	// A retry is accepted before the offset passes its original, so none is left once a round adds none.
	for total, before := int64(0), int64(-1); total != before; c.awaitReleases() {
		total, before = 0, total
		for _, s := range r.groups {
			retries := messageQueue{s.retryTopic(), broker, 0}
			end := t.awaitEnd(retries)
			t.awaitOffset(s.name, retries, end)
			total += end + 1
		}
	}
	for _, s := range r.groups {
		t.readAll(messageQueue{remoting.DeadPrefix + s.name, broker, 0}, func(m *remoting.Message) {
			got := deliveryOf(m)
			c.history.RecordDeadLetter(checker.DeadLetter{Group: s.name, ID: got.ID, Portable: got.Portable})
		})
	}
	t.readAll(messageQueue{remoting.AbandonedTopic, broker, 0}, func(m *remoting.Message) {
		r.count(abandonedHalves)
		c.history.RecordAbandoned(checker.Abandoned{At: c.now(), ID: idOf(m.Body), Stamp: m.StoreMillis})
	})
	t.exit(false)
}

func (t thread) awaitBroker() string {
	t.goal = "get a route"
	for ; ; t.sleep(recheck) {
		if queues := t.route(t.w.rocket.topic).readable; len(queues) > 0 {
			return queues[0].Broker
		}
	}
}

func (t thread) awaitOffset(group string, q messageQueue, end int64) {
	for ; end > 0; t.sleep(recheck) {
		stored, _ := t.storedOffset(group, q)
		if stored >= end {
			return
		}
		t.goal = fmt.Sprintf("see %s reach offset %d of %s: it had committed %d", group, end, q.partition(), stored)
	}
}

// awaitEnd gives 0 for a topic that was never needed.
func (t thread) awaitEnd(q messageQueue) int64 {
	t.goal = "read the end of " + q.Topic
	for ; ; t.sleep(recheck) {
		x := t.invoke(t.masters[q.Broker], remoting.GetMaxOffset, q.args(""), nil, t.timeout())
		if x.is(remoting.NoTopic) {
			return 0
		}
		if t.succeeded(x, away...) {
			return t.number(x, "offset")
		}
	}
}

// readAll reads a queue outside any group, as a lite pull consumer or mqadmin does.
func (t thread) readAll(q messageQueue, each func(*remoting.Message)) {
	end := t.awaitEnd(q)
	t.goal = "read " + q.Topic + " to its end"
	for next := int64(0); next < end; {
		args := q.pullArgs("TOOLS_CONSUMER", next, 32, remoting.PullHasExpression)
		args["subscription"] = everything.expression
		x := t.invoke(t.masters[q.Broker], remoting.Pull, args, nil, t.timeout())
		if !t.succeeded(x, remoting.SystemError, remoting.Unavailable, remoting.NothingNew) {
			t.sleep(recheck)
			continue
		}
		messages, err := remoting.DecodeMessages(x.answer.Body)
		if err != nil {
			t.fault("%s: %v", x, err)
		}
		for i := range messages {
			each(&messages[i])
		}
		next = t.number(x, "nextBeginOffset")
	}
}
