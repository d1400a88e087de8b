package rocketmq_test

import (
	"fmt"
	"testing"
	"time"

	"tercet/node/broker"
	"tercet/node/remoting"
)

// batchSizes counts the messages of each batch in a topic's first queue.
func (c *client) batchSizes(topic string) (sizes []int32) {
	c.node.Broker().Fetch(c.topic(topic).Partitions[0], 0, 1<<20, func(fetched broker.Fetched, err error) {
		must(c.t, err)
		for _, stored := range fetched.Batches {
			sizes = append(sizes, stored.Batch.Count())
		}
	})
	c.await("the queue is read", func() bool { return sizes != nil })
	return sizes
}

func TestOnlyABusyNodeGathersSendsAndNotForLong(t *testing.T) {
	const count, pause, quietSends = 76, time.Millisecond, 16
	c := startCluster(t, 3).nodes[0].dial()
	c.createTopic("t", 1)
	c.ok(send("t", "first"))
	for _, m := range c.nodes {
		m.host.Disk().Slow(time.Minute, 500*time.Millisecond)
	}
	var opaques []int32
	for i := range count {
		opaques = append(opaques, c.post(send("t", fmt.Sprint(i))))
		c.pass(pause)
	}
	for i, opaque := range opaques {
		wantEqual(t, "the offset", c.number(c.answerTo(opaque), "queueOffset"), int64(1+i))
	}
	sizes := c.leaderOf("t").dial().batchSizes("t")[1:]
	if len(sizes) < quietSends || len(sizes) > count/2 {
		t.Fatalf("the batches hold %v", sizes)
	}
	for i, size := range sizes {
		if i < quietSends && size != 1 || size > 7 {
			t.Fatalf("batch %d is too large in %v", i, sizes)
		}
	}
}

func TestOnlyABusyNodeHasAPullWaitForMoreAndOnlyIfItWouldNotBeFull(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.createTopic("busy", 1)
	c.ok(send("t", "first"))
	waits := func(request *remoting.Command) bool {
		opaque := c.post(request)
		c.pass(4 * time.Millisecond)
		waited := c.answers[opaque] == nil
		wantEqual(t, "the messages", len(c.messages(c.answerTo(opaque))), 1)
		return waited
	}
	beBusy := func() {
		for range 20 {
			c.post(send("busy", "more"))
		}
		c.pass(2 * time.Millisecond)
	}
	wantEqual(t, "whether a quiet node waits", waits(heldPull("t", 0)), false)
	beBusy()
	wantEqual(t, "whether a busy node waits", waits(heldPull("t", 0)), true)
	beBusy()
	wantEqual(t, "whether a full pull waits", waits(with(heldPull("t", 0), "maxMsgNums", 1)), false)
	beBusy()
	wantEqual(t, "whether a pull that may not be held waits", waits(pull("t", 0)), false)
}
