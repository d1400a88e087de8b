package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/remoting"
)

// half has its unique key as its body too.
func half(topic, key string, pairs ...string) *remoting.Command {
	return send(topic, key, append([]string{"TRAN_MSG", "true", "PGROUP", "producers", "UNIQ_KEY", key}, pairs...)...)
}

func decide(key string, locator int64, verdict int) *remoting.Command {
	return request(remoting.EndTransaction, "producerGroup", "producers", "msgId", key, "commitLogOffset", locator, "commitOrRollback", verdict)
}

func sendBack(locator int64, level, maxRetries int) *remoting.Command {
	return request(remoting.SendBack, "group", "g", "offset", locator, "delayLevel", level, "maxReconsumeTimes", maxRetries, "originTopic", "t")
}

// sent returns the message's locator.
func (c *client) sent(request *remoting.Command) int64 {
	c.t.Helper()
	return c.locatorOf(c.ok(request).Fields["msgId"])
}

// arrival waits for the message at an offset, which must come after the delay and within half a second more.
func (c *client) arrival(topic string, offset int64, since, delay time.Duration) remoting.Message {
	c.t.Helper()
	m := c.messages(c.ok(heldPull(topic, offset)))[0]
	if took := c.world.Now() - since; took < delay-time.Millisecond || took > delay+time.Second/2 {
		c.t.Fatalf("%s/%d came after %v, want %v", topic, offset, took, delay)
	}
	return m
}

func shortDelays(config *node.Config) {
	config.RocketMQ.DelayLevels = []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, 4 * time.Second}
	config.RocketMQ.CheckAfter, config.RocketMQ.CheckInterval, config.RocketMQ.MaxChecks = time.Second, 2*time.Second, 3
}

const addedOnDelivery = "CLUSTER\x01DefaultCluster\x02MSG_REGION\x01DefaultRegion\x02"

// A copy that an application forwards would otherwise be delayed again.
func TestDelaysApplyInOrderAndAreGoneOnDelivery(t *testing.T) {
	c := startNode(t, shortDelays)
	c.createTopic("t", 1)
	for offset, example := range []struct {
		pairs string
		due   int64
		want  time.Duration
	}{
		{"DELAY 1 TIMER_DELAY_SEC 2 TIMER_DELAY_MS 3000", 5000, time.Second},
		{"DELAY 0 TIMER_DELAY_SEC 2 TIMER_DELAY_MS 3000", 5000, 2 * time.Second},
		{"TIMER_DELAY_MS 3000", 5000, 3 * time.Second},
		{"DELAY -1", 5000, 5 * time.Second},
		{"DELAY 2147483647", 0, 4 * time.Second},
		{"", -5000, 0},
	} {
		since := c.world.Now()
		c.ok(send("t", "", append(strings.Fields(example.pairs), "TIMER_DELIVER_MS", remoting.Number(c.nowMillis()+example.due))...))
		wantEqual(t, "the properties", c.arrival("t", int64(offset), since, example.want).Properties, addedOnDelivery)
	}
}

func TestHeldMessagesAreBounded(t *testing.T) {
	c := startNode(t, func(config *node.Config) { config.MaxHeld = 2 })
	c.createTopic("t", 1)
	c.ok(send("t", "", "DELAY", "1"))
	c.ok(half("t", "key"))
	wantText(t, "the remark", c.want(remoting.Unavailable, send("t", "", "DELAY", "1")).Remark, "--memory")
	c.ok(heldPull("t", 0))
	c.ok(send("t", "", "DELAY", "1"))
}

func TestTheFirstDecisionStands(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		kept, dropped, timer := c.sent(half("t", "kept")), c.sent(half("t", "dropped")), c.sent(send("t", "timer", "DELAY", "18", "UNIQ_KEY", "timer"))
		c.ok(decide("kept", kept, 0))
		for _, stray := range []*remoting.Command{
			decide("dropped", kept, remoting.SysCommit), with(decide("kept", kept, remoting.SysCommit), "producerGroup", "others"),
			decide("timer", timer, remoting.SysCommit), decide("kept", kept&^(1<<62), remoting.SysCommit),
			decide("kept", -1, remoting.SysCommit), decide("kept", 1<<63-1, remoting.SysCommit),
		} {
			c.want(remoting.NotFound, stray)
		}
		wantEqual(t, "the end before any decision", c.end("t"), 0)

		c.ok(decide("kept", kept, remoting.SysCommit))
		c.ok(decide("dropped", dropped, remoting.SysRollback))
		c.want(remoting.NotFound, decide("kept", kept, remoting.SysCommit))
		c.want(remoting.NotFound, decide("kept", kept, remoting.SysRollback))
		c.want(remoting.NotFound, decide("dropped", dropped, remoting.SysCommit))
		got := c.drain(pull("t", 0))
		wantEqual(t, "delivered", bodies(got), []string{"kept"})
		wantEqual(t, "its properties", got[0].Properties, properties("PGROUP", "producers", "UNIQ_KEY", "kept")+addedOnDelivery)
	})
}

func TestACheckBackWaitsForAProducerOnAnyNode(t *testing.T) {
	cl := startCluster(t, 3, shortDelays)
	first := cl.nodes[0].dial()
	first.createTopic("t", 1)
	locator := first.sent(half("t", "key"))
	first.conn.Close()
	cl.pass(10 * time.Second) // longer than all of its checks would take

	heir := cl.leaderOf("t").others()[0].dial()
	heir.binary = true
	heir.ok(producerHeartbeat("heir"))
	check := heir.nextCall(remoting.CheckTransaction)
	m := heir.messages(check)[0]
	wantEqual(t, "the check", []any{check.IsOneWay(), check.Binary, heir.number(check, "commitLogOffset"), m.Topic, string(m.Body)},
		[]any{true, true, locator, "t", "key"})
	wantEqual(t, "its properties", m.Properties,
		properties("PGROUP", "producers", "UNIQ_KEY", "key")+addedOnDelivery+properties("TRAN_MSG", "true", "TRANSACTION_CHECK_TIMES", "1"))
	heir.post(oneWay(decide(check.Fields["msgId"], locator, remoting.SysCommit)))
	wantEqual(t, "delivered", bodies(heir.messages(heir.ok(heldPull("t", 0)))), []string{"key"})
}

func TestAHalfMessageThatNobodyDecidesIsSetAsideOnce(t *testing.T) {
	c := startNode(t, shortDelays)
	c.createTopic("t", 1)
	locator := c.sent(half("t", "key", "CHECK_IMMUNITY_TIME_IN_SECONDS", "5"))
	c.pass(4900 * time.Millisecond)
	wantEqual(t, "checks while it is immune", len(c.calls), 0)
	c.pass(20 * time.Second)
	wantEqual(t, "checks", len(c.calls), 3)
	c.want(remoting.NotFound, decide("key", locator, remoting.SysCommit))
	aside := c.drain(pull(remoting.AbandonedTopic, 0))
	wantEqual(t, "set aside", bodies(aside), []string{"key"})
	wantEqual(t, "its topic", aside[0].Properties.Get("REAL_TOPIC"), "t")
	wantEqual(t, "stored and held", [2]int{int(c.end("t")), c.node.Status().HeldMessages}, [2]int{})
}

func TestSendBackBacksOffAndEndsInTheDeadLetterTopic(t *testing.T) {
	c := startCluster(t, 3, shortDelays).nodes[2].dial()
	c.createTopic("t", 1)
	id := c.ok(send("t", "body", "KEYS", "k")).Fields["msgId"]
	want := properties("KEYS", "k", "RETRY_TOPIC", "t", "ORIGIN_MESSAGE_ID", id) + addedOnDelivery
	locator := c.locatorOf(id)
	c.want(remoting.NothingNew, pull("%RETRY%g", 0))
	for i, retry := range []struct{ level, seconds int }{{0, 3}, {0, 4}, {1, 1}} {
		since := c.world.Now()
		c.ok(sendBack(locator, retry.level, 3))
		m := c.arrival("%RETRY%g", int64(i), since, time.Duration(retry.seconds)*time.Second)
		wantEqual(t, "the retry", []any{m.Topic, m.Retries, m.Properties, string(m.Body)}, []any{"%RETRY%g", int32(i + 1), want, "body"})
		locator = m.Locator
	}
	c.ok(sendBack(locator, 0, 3))
	c.ok(sendBack(c.locatorOf(id), -1, 3))
	dead := c.drain(pull("%DLQ%g", 0))
	wantEqual(t, "dead letters", []any{len(dead), dead[0].Properties, dead[0].Retries, dead[1].Retries}, []any{2, want, int32(4), int32(1)})
	c.want(remoting.NotFound, sendBack(locator+1000, 0, 3))
}

// Java's orderly consumer gives up by sending to the retry topic, and 4.9 counts one retry fewer than 5.x.
func TestASendToTheRetryTopicIsDeadPastTheLimitOrAtItUnderLocks(t *testing.T) {
	c := startNode(t, shortDelays)
	c.createTopic("t", 1)
	retry := func(body string, count int) { c.ok(with(send("%RETRY%g", body, "DELAY", "1"), "j", count, "l", 2)) }
	retry("at the limit", 2)
	retry("past it", 3)
	c.lock("orderly", 0)
	retry("under it, locked", 1)
	retry("at it, locked", 2)
	dead := c.drain(pull("%DLQ%g", 0))
	wantEqual(t, "dead at once", bodies(dead), []string{"past it", "at it, locked"})
	wantEqual(t, "their properties", dead[0].Properties, addedOnDelivery)
	wantEqual(t, "retries before their delay", c.end("%RETRY%g"), 0)
	c.pass(2 * time.Second)
	wantEqual(t, "retries", bodies(c.drain(pull("%RETRY%g", 0))), []string{"at the limit", "under it, locked"})
}

// An orderly consumer that cannot give a message up never gets past it.
func TestAConsumerMayReturnWhateverItWasGiven(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.ok(send("t", "x", "p", strings.Repeat("v", 31_990)))
	given := c.messages(c.ok(pull("t", 0)))[0].Properties.With("RETRY_TOPIC", "t")
	c.ok(with(send("%RETRY%g", strings.Repeat("x", 5<<20)), "i", given, "j", 17, "l", 16))
	wantEqual(t, "dead letters", c.end("%DLQ%g"), 1)
}
