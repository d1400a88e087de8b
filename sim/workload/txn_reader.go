package workload

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

// rebuildPause is the mean time between two passes over a table.
const rebuildPause = 1500 * time.Millisecond

// runTxnReader follows every partition. It jumps, also into the middle of transactions, and asks for stable offsets.
func runTxnReader(c *client, committed bool) {
	s := newScanner(c, committed || chance(c.rng, 50))
	var cursors []*cursor
	for _, partition := range c.own {
		cursors = append(cursors, newCursor(partition, 0, -1))
	}
	for ; c.w.phase == running; c.sleep(around(c.rng, pollPause)) {
		switch at, roll := pick(c.rng, cursors...), c.rng.IntN(100); {
		case roll < 3:
			at.position = c.rng.Int64N(at.position + 1)
		case roll < 8:
			at.position -= c.rng.Int64N(min(at.position, 20) + 1)
		case roll < 20:
			if end, known := c.bound(at.partition, latest, s.committed); known && chance(c.rng, 50) {
				at.position = end
			}
		}
		s.poll(cursors)
	}
}

// runTableReader reads a table from its start to its end, again and again, with new limits each time.
func runTableReader(c *client) {
	for ; c.w.phase == running; c.sleep(around(c.rng, rebuildPause)) {
		s, at := newScanner(c, chance(c.rng, 80)), newCursor(pick(c.rng, c.w.txn.tables...), 0, -1)
		s.maxWait = 0
		for pace := (backoff{}); c.w.phase == running; {
			if !s.poll([]*cursor{at}) {
				c.sleep(pace.next(c.rng))
			} else if !behind(at) {
				c.w.txn.count(tableRebuilds)
				break
			}
		}
	}
}

// runTxnPuller reads the input through RocketMQ, from any broker.
func runTxnPuller(c *client) {
	t, x := c.newApp(), &c.w.txn
	positions := make([]int64, len(x.inputs))
	for ; c.w.phase == running; c.sleep(around(c.rng, 2*pollPause)) {
		partition := pick(c.rng, x.inputs...)
		from := &positions[partition.Index]
		if chance(c.rng, 10) {
			*from = c.rng.Int64N(*from + 1)
		}
		args := messageQueue{Topic: inputTopic, ID: partition.Index}.pullArgs("TOOLS_CONSUMER", *from, pick(c.rng, 1, 32, 32), remoting.PullHasExpression)
		args["subscription"] = everything.expression
		pull := t.invoke(pick(c.rng, c.w.env.RocketMQ.Brokers...), remoting.Pull, args, nil, c.timeout())
		if pull.is(remoting.OffsetMoved) {
			c.symptom("%s denied that %s has offset %d", pull, partition, *from)
			*from = 0
			continue
		}
		if !pull.is(remoting.NothingNew, remoting.PullAgain) && !t.succeeded(pull, slices.Concat(away, []remoting.Code{remoting.NoTopic})...) {
			continue
		}
		messages, err := remoting.DecodeMessages(pull.answer.Body)
		if err != nil {
			c.fault("%s: %v", pull, err)
		}
		scan := &checker.Scan{
			Span: pull.Span, Client: c.name, Partition: partition, Committed: true, Portable: true,
			From: *from, Next: t.number(pull, "nextBeginOffset"),
		}
		for i := range messages {
			got := deliveryOf(&messages[i])
			scan.Records = append(scan.Records, checker.Record{Offset: got.Offset, ID: got.ID, Digest: got.Portable})
			x.count(txnPulls)
		}
		if scan.Next < scan.From {
			c.fault("%s from offset %d of %s gave the next offset %d", pull, scan.From, partition, scan.Next)
			continue
		}
		c.note("pulled %d messages of %s from %d to %d at %s", len(messages), partition, scan.From, scan.Next, pull.address)
		c.history.RecordScan(scan)
		*from = scan.Next
	}
	t.exit(false)
}
