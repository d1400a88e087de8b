package kafka_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport/realtime"
	"tercet/transport/tcp"
)

// A consumer is a franz-go member of group "g" on topic "t".
type consumer struct {
	*kgo.Client
	t *testing.T

	mu      sync.Mutex
	owned   []int32
	revoked int
}

func (n *testNode) consumer(options ...kgo.Opt) *consumer {
	c := &consumer{t: n.t}
	c.Client = n.client(append(options,
		kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(20*time.Millisecond), kgo.FetchMaxWait(20*time.Millisecond),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.owned = append(c.owned, assigned["t"]...)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.revoked += len(revoked["t"])
			c.owned = slices.DeleteFunc(c.owned, func(p int32) bool { return slices.Contains(revoked["t"], p) })
		}),
	)...)
	return c
}

// awaitPartitions returns those that it owns, and how many it has had to give up.
func (c *consumer) awaitPartitions(count int) (owned []int32, revoked int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the consumer owns ", count, " partitions"), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		owned, revoked = slices.Sorted(slices.Values(c.owned)), c.revoked
		return len(owned) == count
	})
	return owned, revoked
}

// consume expects this many records, all with one value, and commits them.
func (c *consumer) consume(count int, value string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for count > 0 {
		fetches := c.PollFetches(ctx)
		must(c.t, fetches.Err())
		for _, record := range fetches.Records() {
			wantEqual(c.t, "value", string(record.Value), value)
			count--
		}
	}
	wantEqual(c.t, "records still expected", count, 0)
	must(c.t, c.CommitUncommittedOffsets(ctx))
}

func (c *consumer) generation() int32 {
	_, generation := c.GroupMetadata()
	return generation
}

func (w *wire) writeToEach(topic testTopic, partitions int32, offset int64, value string) {
	w.t.Helper()
	for partition := range partitions {
		w.wantWritten(topic.write(partition, plain(value)), offset)
	}
}

func TestConsumersShareATopic(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		balancer    kgo.GroupBalancer
		wantRevoked int
	}{{kgo.RangeBalancer(), 4}, {kgo.CooperativeStickyBalancer(), 2}} {
		t.Run(c.balancer.ProtocolName(), func(t *testing.T) {
			t.Parallel()
			n := startNode(t, noRebalanceDelay)
			w := n.dial()
			topic := w.createTopic("t", 4)
			first := n.consumer(kgo.Balancers(c.balancer))
			w.writeToEach(topic, 4, 0, "alone")
			first.consume(4, "alone")

			second := n.consumer(kgo.Balancers(c.balancer))
			taken, _ := second.awaitPartitions(2)
			kept, revoked := first.awaitPartitions(2)
			wantEqual(t, "partitions", fmt.Sprint(slices.Sorted(slices.Values(append(kept, taken...)))), "[0 1 2 3]")
			wantEqual(t, "partitions revoked", revoked, c.wantRevoked)
			w.writeToEach(topic, 4, 1, "shared")
			first.consume(2, "shared")
			second.consume(2, "shared")

			first.Close()
			second.awaitPartitions(4)
			w.writeToEach(topic, 4, 2, "inherited")
			second.consume(4, "inherited")
		})
	}
}

func TestAStaticConsumerRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	n := startNode(t, noRebalanceDelay)
	n.dial().createTopic("t", 4)
	start := func(instance string) *consumer {
		return n.consumer(kgo.InstanceID(instance), kgo.Balancers(kgo.RangeBalancer()))
	}
	members := map[string]*consumer{"leader": start("leader")}
	members["leader"].awaitPartitions(4)
	members["follower"] = start("follower")
	members["follower"].awaitPartitions(2)
	generation := members["follower"].generation()

	for _, instance := range []string{"follower", "leader"} {
		before, _ := members[instance].awaitPartitions(2)
		members[instance].Close()
		members[instance] = start(instance)
		after, _ := members[instance].awaitPartitions(2)
		wantEqual(t, "partitions", fmt.Sprint(after), fmt.Sprint(before))
		wantEqual(t, "generation", members[instance].generation(), generation)
	}
	wantEqual(t, "state", n.dial().describeGroup(5, "g").State, "Stable")
}

// startRestartable returns a one-node cluster, and a way to stop it and start it on the same data.
func startRestartable(t *testing.T) (n *testNode, restart func()) {
	addresses, config := freeAddresses(t, 2), node.DefaultConfig()
	config.KafkaAddress, config.KafkaAdvertised, config.PeerAddress = addresses[0], addresses[0], addresses[1]
	config.Cluster, config.SegmentBytes, config.InitialRebalanceDelay = map[int32]string{1: addresses[1]}, 4<<20, 0
	dir, err := disk.OpenDir(t.TempDir())
	must(t, err)
	store, logger := index.NewMemory(), slog.New(slog.DiscardHandler)
	n = &testNode{t: t, address: config.KafkaAddress}
	start := func() {
		n.loop = realtime.New()
		go n.loop.Run()
		n.onLoop(func() {
			n.node = node.Start(config, node.Env{
				Loop: n.loop, Network: tcp.New(n.loop, tcp.DefaultLimits(), logger), LogDir: dir, Logger: logger,
				OpenIndex: func() (index.Store, error) { return store, nil },
				Fatal:     func(err error) { panic(err) },
			})
		})
		eventually(t, "the node is ready", func() (ready bool) {
			n.onLoop(func() { ready = n.node.Ready() == nil })
			return ready
		})
	}
	stop := func() {
		stopped := make(chan struct{})
		n.loop.Post(func() { n.node.Stop(func() { close(stopped) }) })
		<-stopped
		n.loop.Stop()
	}
	start()
	t.Cleanup(stop)
	return n, func() { stop(); start() }
}

func TestOffsetsAndMembersSurviveARestart(t *testing.T) {
	t.Parallel()
	n, restart := startRestartable(t)
	w := n.dial()
	topic := w.createTopic("t", 2)
	w.wantCommit(topic.commit(9, "plain", 7), nil)
	member := w.joinAlone(joinRequest(9, "other"), 5)
	w.writeToEach(topic, 2, 0, "before")
	first := n.consumer()
	first.consume(2, "before")
	first.Close()

	restart()
	w = n.dial()
	wantEqual(t, "offsets", w.committed(9, "plain", topic), "0:7/3/note/0")
	wantCode(t, ask[*kmsg.HeartbeatResponse](w, &kmsg.HeartbeatRequest{
		Group: "other", MemberID: member.MemberID, Generation: member.Generation,
	}).ErrorCode, nil)
	w.writeToEach(topic, 2, 1, "after")
	n.consumer().consume(2, "after")
}
