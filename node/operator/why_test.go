package operator

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/node/txn"
)

// These are the cases that take minutes with real clients, and those that must not be taken for a cause.

const testNowMillis = 1_000_000_000

func inquiryInto(lanes ...*readerLane) *inquiry {
	return &inquiry{
		lanes: lanes, patience: api.DefaultPatience * time.Second, nowMillis: testNowMillis, node: 1,
		replicasOf:      func(shard.ID) broker.Placement { return broker.Placement{Replicas: []int32{1, 2, 3}} },
		mayNameProducer: func(string) bool { return false },
	}
}

// busyGroup has one member, which keeps up with two partitions.
func busyGroup() *inquiry {
	topic := &controller.Topic{Name: "t", Partitions: []controller.Partition{{ID: 1}, {ID: 2}}}
	n := inquiryInto(lanesOfOffsets(topic, map[controller.PartitionID]int64{1: 50, 2: 50})...)
	for _, l := range n.lanes {
		l.Reading = broker.Reading{End: 100, Next: 50, Lag: 50, Age: 5 * time.Second, Inflow: 10, WrittenMillis: testNowMillis}
	}
	n.group = &groupView{
		Survey: group.Survey{
			Summary: group.Summary{State: group.Stable}, Topics: []string{"t"}, Members: []group.SurveyedMember{{ClientID: "c"}},
			Outflow: 20, Still: time.Second, Settled: time.Hour,
		},
		owners: map[controller.PartitionID]int{1: 0, 2: 0}, given: []int{2},
		stills: map[controller.PartitionID]time.Duration{1: time.Second, 2: time.Second},
	}
	return n
}

// busyQueue has one consumer, whose prefetch is full of messages that it is working through.
func busyQueue() *inquiry {
	n := inquiryInto(&readerLane{spot: broker.Spot{Partition: 1, Queue: 1}, Reading: broker.Reading{
		Lag: 20, Age: 2 * time.Second, Lane: lease.Standing{Ready: 10, Held: 10, Outflow: 10, Polled: -1},
	}})
	n.queue = &queueView{line: api.Queue{Consumers: 1}}
	n.holders = []nodeTaker{{Taker: amqp.Taker{Tag: "c", Held: 10, Full: true, Partition: 1, Oldest: time.Second}}}
	return n
}

func agesAgo(seconds ...time.Duration) (ages []time.Duration) {
	for _, s := range seconds {
		ages = append(ages, s*time.Second)
	}
	return ages
}

func TestCausesAreToldApart(t *testing.T) {
	stick := func(n *inquiry) { n.lanes[0].Age, n.group.stills[1] = time.Minute, time.Minute }
	freeze := func(n *inquiry) {
		n.replicasOf = func(shard.ID) broker.Placement {
			return broker.Placement{Replicas: []int32{1, 2, 3}, Offline: []int32{3}}
		}
	}
	open := func(millisAgo, first int64) *partition.Open {
		return &partition.Open{Open: txn.Open{Ticket: txn.Ticket{Name: "secret"}, SinceMillis: testNowMillis - millisAgo}, First: first}
	}
	for name, c := range map[string]struct {
		start  func() *inquiry
		change func(*inquiry)
		want   api.CauseCode
		words  string
	}{
		"a group that keeps up":       {busyGroup, func(*inquiry) {}, "", ""},
		"a queue that keeps up":       {busyQueue, func(*inquiry) {}, "", ""},
		"partitions chosen by hand":   {busyGroup, func(n *inquiry) { n.group.Members, n.group.owners, n.group.given = nil, nil, nil }, "", ""},
		"one of those is deserted":    {busyGroup, func(n *inquiry) { stick(n); n.group.Members, n.group.owners, n.group.given = nil, nil, nil }, api.NoConsumer, "past offset 50 in partition 0"},
		"a queue that is polled":      {busyQueue, func(n *inquiry) { n.queue.line.Consumers, n.lanes[0].Lane.Polled = 0, time.Second }, "", ""},
		"a topic that nobody reads":   {busyGroup, func(n *inquiry) { stick(n); n.group.Topics, n.group.owners = []string{"u"}, nil }, api.NoConsumer, "none of its consumers"},
		"a restart that is over":      {busyGroup, func(n *inquiry) { n.group.Rounds = agesAgo(100, 90, 80) }, "", ""},
		"a loop of five minutes":      {busyGroup, func(n *inquiry) { n.group.Rounds = agesAgo(850, 550, 250) }, api.RebalanceLoop, "3 times in 14m10s"},
		"a rebalance that hangs":      {busyGroup, func(n *inquiry) { n.group.Members[0].Awaited = true }, api.RebalanceLoop, `for the consumer "c"`},
		"a short transaction":         {busyGroup, func(n *inquiry) { n.lanes[0].Open = open(100, 50) }, "", ""},
		"a read of uncommitted":       {busyGroup, func(n *inquiry) { n.lanes[0].Open = open(60_000, 10) }, "", ""},
		"a long transaction":          {busyGroup, func(n *inquiry) { stick(n); n.lanes[0].Open = open(60_000, 50) }, api.OpenTransaction, "A transaction of producer"},
		"offsets in a transaction":    {busyGroup, func(n *inquiry) { n.group.Staged = &open(60_000, 0).Open }, api.OpenTransaction, "pending for 1m0s"},
		"one partition stands":        {busyGroup, stick, api.FailingMessage, "offset 50 in partition 0"},
		"it stands, with a node down": {busyGroup, func(n *inquiry) { stick(n); freeze(n) }, api.FailingMessage, "waiting for node 3"},
		"a consumer that just came":   {busyGroup, func(n *inquiry) { stick(n); n.group.Settled = time.Second }, "", ""},
		"a backlog in both":           {busyGroup, func(n *inquiry) { stick(n); n.lanes[1].Age, n.lanes[1].Lag, n.group.Outflow = time.Minute, 550, 30 }, api.SlowConsumers, "catch up in 1m0s"},
		"a large prefetch, used well": {busyQueue, func(n *inquiry) { n.lanes[0].Lag, n.lanes[0].Age, n.holders[0].Oldest = 600, time.Minute, time.Minute }, api.SlowConsumers, "catch up in 1m0s"},
		"a message that is forgotten": {busyQueue, func(n *inquiry) { n.lanes[0].Age, n.holders[0].Oldest = time.Hour, time.Hour }, api.PrefetchFull, "for 1h0m0s"},
		"a paused consumer":           {busyQueue, func(n *inquiry) { n.lanes[0].Age, n.lanes[0].Lane.Outflow, n.holders = time.Hour, 0, nil }, api.SlowConsumers, "nothing lately"},
		"a leader that is silent":     {busyGroup, func(n *inquiry) { n.lanes[1].Reading, n.lanes[1].err = broker.Reading{}, shard.ErrTimeout }, api.LostQuorum, "no leader that answers"},
	} {
		n := c.start()
		if c.change(n); n.group != nil {
			n.Flow = flowOf(n.lanes, n.group.Outflow)
		} else {
			n.Flow = flowOf(n.lanes, 0)
		}
		causes := n.conclude().Causes
		wanted := func(cause api.Cause) bool { return cause.Code == c.want && strings.Contains(cause.Summary, c.words) }
		if len(causes) != min(len(c.want), 1) || c.want != "" && !slices.ContainsFunc(causes, wanted) {
			t.Errorf("%s: got %+v, want only %q with %q", name, causes, c.want, c.words)
		}
		if unexplained := c.want == "" && n.LagSeconds >= api.DefaultPatience; unexplained != (n.Doubt != "") {
			t.Errorf("%s: with a wait of %v s, the doubt is %q", name, n.LagSeconds, n.Doubt)
		}
	}
}
