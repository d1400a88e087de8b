package kafka_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const testRate = 100_000

// twoSeconds is a value of that long at the test's rate, of which the first second is free.
var twoSeconds = strings.Repeat("v", 2*testRate)

func startLimited(t *testing.T, key string) (*testNode, *wire, testTopic) {
	t.Helper()
	n, root := startSecure(t)
	n.addUser("alice", false, "all topic t", "read group g")
	root.wantOutcome(settingQuota(new("alice"), key, testRate), nil)
	return n, root, root.createTopic("t", 1)
}

func wantHeld(t *testing.T, since time.Time, throttleMillis int32) {
	t.Helper()
	if held := time.Since(since); throttleMillis < 1000 || throttleMillis > 1100 || held < time.Second {
		t.Fatalf("told to wait %d ms, and held for %v: want a second", throttleMillis, held)
	}
}

func TestAProducerThatIgnoresItsThrottleIsHeld(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(*testNode, *wire, testTopic){
		"on its connection": func(_ *testNode, w *wire, _ testTopic) { w.advertised() },
		"on a new one": func(n *testNode, _ *wire, topic testTopic) {
			n.dialAs("alice").wantWritten(topic.write(0, plain("v")), 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, root, topic := startLimited(t, "producer_byte_rate")
			alice, began := n.dialAs("alice"), time.Now()
			throttled := alice.wantOutcome(topic.write(0, plain(twoSeconds)), nil).(*kmsg.ProduceResponse)
			next(n, alice, topic)
			wantHeld(t, began, throttled.ThrottleMillis)
			wantEqual(t, "another user's throttle", ask[*kmsg.ProduceResponse](root, topic.write(0, plain(twoSeconds))).ThrottleMillis, 0)
		})
	}
}

func TestAConsumerThatIgnoresItsThrottleIsHeld(t *testing.T) {
	t.Parallel()
	n, root, topic := startLimited(t, "consumer_byte_rate")
	root.wantWritten(topic.write(0, plain(twoSeconds)), 0)
	root.wantWritten(topic.write(0, plain(twoSeconds)), 1)
	alice, began := n.dialAs("alice"), time.Now()
	throttled := ask[*kmsg.FetchResponse](alice, topic.read(0))
	wantEqual(t, "batches", baseOffsets(t, throttled.Topics[0].Partitions), "[[0]]")
	alice.advertised()
	wantHeld(t, began, throttled.ThrottleMillis)
}

func TestAShareConsumerIsThrottled(t *testing.T) {
	t.Parallel()
	n, root, topic := startLimited(t, "consumer_byte_rate")
	root.wantEdited(editing(ofGroup, "g", fromStart), nil)
	root.wantWritten(topic.write(0, plain(twoSeconds)), 0)
	s := &sharer{wire: n.dialAs("alice"), id: "m", topic: topic}
	wantCode(t, s.heartbeat(0), nil)
	began := time.Now()
	throttled := ask[*kmsg.ShareFetchResponse](s.wire, s.fetching(1, patience))
	s.advertised()
	wantHeld(t, began, throttled.ThrottleMillis)
}

type throttleCount struct{ atomic.Int32 }

func (c *throttleCount) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { c.Add(1) }

func TestFranzGoKeepsToItsQuota(t *testing.T) {
	t.Parallel()
	n, _, _ := startLimited(t, "producer_byte_rate")
	var throttles throttleCount
	client, began := n.client(as("alice"), uncompressed, kgo.WithHooks(&throttles)), time.Now()
	for range 2 {
		must(t, produceLarge(t, client))
	}
	if took := time.Since(began); throttles.Load() != 2 || took < time.Second {
		t.Fatalf("it was throttled %d times, and took %v", throttles.Load(), took)
	}
}
