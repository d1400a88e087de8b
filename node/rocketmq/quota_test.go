package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"tercet/node/auth"
	"tercet/node/remoting"
)

const quotaRate = 100_000

var tenthOfQuota = strings.Repeat("x", quotaRate/10)

func startLimited(t *testing.T) (root, limited *client) {
	root = startGuarded(t, 1)
	root.change(auth.Change{Quotas: []auth.QuotaChange{{User: "alice", BytesIn: new(int64(quotaRate)), BytesOut: new(int64(quotaRate))}}})
	return root, root.newUser("alice", readT, writeT, readG)
}

// wantTook checks the simulated time of some work.
func (c *cluster) wantTook(what string, least, most time.Duration, work func()) {
	c.t.Helper()
	since := c.world.Now()
	if work(); c.world.Now()-since < least || c.world.Now()-since > most {
		c.t.Fatalf("%s took %v, want %v to %v", what, c.world.Now()-since, least, most)
	}
}

func TestAQuotaSlowsSendsAndPullsAndFailsNone(t *testing.T) {
	root, c := startLimited(t)
	hundred := func(c *client) func() {
		return func() {
			for range 100 {
				c.ok(send("t", tenthOfQuota))
			}
		}
	}
	// A second's worth is free.
	c.wantTook("ten seconds' worth of sends", 8500*time.Millisecond, 10*time.Second, hundred(c))
	c.wantTook("ten seconds' worth of pulls", 8*time.Second, 10*time.Second, func() {
		wantEqual(t, "messages", len(c.drain(with(heldPull("t", 0), "maxMsgNums", 5))), 100)
	})
	c.wantTook("another user's sends", 0, 4*time.Second, hundred(root))
}

func TestOneWaySendsWaitForTheQuotaHoweverLong(t *testing.T) {
	root, c := startLimited(t)
	for range 100 {
		c.post(oneWay(send("t", tenthOfQuota)))
	}
	c.wantTook("the sends", 8500*time.Millisecond, 10*time.Second, func() {
		root.eventually("all are stored", func() bool { return root.end("t") == 100 })
	})
}

func TestASendThatWouldOutwaitItsClientIsRefusedAndNotStored(t *testing.T) {
	root, c := startLimited(t)
	stored := int64(0)
	c.wantTook("the answers", time.Second, 2500*time.Millisecond, func() {
		for range 100 {
			c.post(send("t", tenthOfQuota))
		}
		for opaque := range c.lastOpaque {
			if response := c.answerTo(opaque + 1); response.Code == remoting.Success {
				stored++
			} else {
				wantEqual(t, "the code", response.Code, remoting.Unavailable)
				wantText(t, "the remark", response.Remark, "over its byte-rate quota")
			}
		}
	})
	c.pass(10 * time.Second)
	wantEqual(t, "stored, and whether that is three seconds' worth", []any{root.end("t"), stored > 25 && stored < 35}, []any{stored, true})
}

func TestAPullOverItsQuotaIsToldToComeAgain(t *testing.T) {
	root, c := startLimited(t)
	large := root.sent(send("t", strings.Repeat("x", 30*quotaRate)))
	root.ok(send("t", "next"))
	c.ok(view(large))
	c.want(remoting.Unavailable, view(large))
	for request, hold := range map[*remoting.Command]time.Duration{pull("t", 1): 2 * time.Second, heldPull("t", 1): 15 * time.Second} {
		c.wantTook("the pull", hold, hold+100*time.Millisecond, func() {
			wantEqual(t, "its next offset", c.number(c.want(remoting.PullAgain, request), "nextBeginOffset"), 1)
		})
	}
	wantEqual(t, "once it has paid", bodies(c.messages(c.ok(heldPull("t", 1)))), []string{"next"})
}

func TestSendingBackCountsAsSendingAndAWaitingSendIsCheckedAgain(t *testing.T) {
	root, c := startLimited(t)
	c.ok(sendBack(root.sent(send("t", strings.Repeat("x", 5*quotaRate/2))), -1, 3))
	waiting := c.post(send("t", "x"))
	c.pass(500 * time.Millisecond)
	root.change(auth.Change{Remove: rulesOf("alice", writeT)})
	wantEqual(t, "the code, and the end", []any{c.answerTo(waiting).Code, root.end("t")}, []any{remoting.NoPermission, int64(1)})
}
