package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/e2e/cluster"
)

const (
	sharedQueues, sharedDepth = 3, 40
	// largestBatch has room for a record that no RocketMQ frame can hold.
	largestBatch = 16 << 20
)

// crossing is a topic and a group of one name, which a RocketMQ client and franz-go both use.
type crossing struct {
	*rig
	agent *agent
	name  string
	kafka *kgo.Client
}

func TestRocketMQWithKafka(t *testing.T) {
	cases := map[string]func(crossing){
		"rocketmq-then-kafka": crossing.rocketMQThenKafka,
		"kafka-then-rocketmq": crossing.kafkaThenRocketMQ,
		"fields":              crossing.fields,
		"awkward-records":     crossing.awkwardRecords,
		"live-members":        crossing.liveMembers,
	}
	for _, nodes := range []int{1, 3} {
		subtest(t, fmt.Sprint(nodes, "-nodes"), func(t *testing.T) {
			shared := newTercetRig(t, nodes).settleLeaders().cluster
			byClient := map[string]func(*testing.T){}
			for i, client := range rocketClients {
				byClient[client.name] = func(t *testing.T) {
					r := &rig{T: t, cluster: shared}
					a := r.startAgent(client, shared.NameServers(), stockPoll)
					for _, name := range slices.Sorted(maps.Keys(cases)) {
						c := crossing{r, a, fmt.Sprint(name, "-", i), r.newClient(
							kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(largestBatch))}
						r.must(shared.CreateTopic(t.Context(), c.name, sharedQueues,
							map[string]*string{"max.message.bytes": new(fmt.Sprint(largestBatch))}))
						r.awaitRoutes(c.name, shared.Nodes)
						cases[name](c)
					}
				}
			}
			together(t, byClient)
		})
	}
}

func (c crossing) produce(records ...*kgo.Record) {
	c.Helper()
	for _, record := range records {
		record.Topic = c.name
	}
	c.must(c.kafka.ProduceSync(c.Context(), records...).FirstErr())
}

func span(from, to int64) (places []place) {
	for queue := range int32(sharedQueues) {
		for offset := from; offset < to; offset++ {
			places = append(places, place{queue, offset})
		}
	}
	return places
}

// fill gives each record its place as its value.
func (c crossing) fill() {
	var records []*kgo.Record
	for _, at := range span(0, sharedDepth) {
		records = append(records, &kgo.Record{Partition: at.queue, Value: fmt.Append(nil, at)})
	}
	c.produce(records...)
}

// requireRead fails unless the group read each queue from one offset to another: in order, and each message once.
func (c crossing) requireRead(through string, read []receipt, from, to int64) {
	c.Helper()
	read = slices.Clone(read)
	slices.SortStableFunc(read, func(a, b receipt) int { return int(a.queue - b.queue) })
	if !slices.EqualFunc(read, span(from, to), func(got receipt, want place) bool {
		return got.place == want && got.body == fmt.Sprint(want)
	}) {
		c.Fatalf("%s: want offsets %d to %d through %s, got %v", c.name, from, to, through, read)
	}
}

func (c crossing) kafkaMember() *kgo.Client {
	return c.newClient(kgo.ConsumeTopics(c.name), kgo.ConsumerGroup(c.name), kgo.DisableAutoCommit())
}

// readThroughKafka reads and commits each partition up to an offset.
func (c crossing) readThroughKafka(member *kgo.Client, end int64) (read []receipt) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), cluster.Patience)
	defer cancel()
	var last []*kgo.Record
	for len(last) < sharedQueues {
		fetches := member.PollFetches(ctx)
		// The other protocol's member may not be quite gone yet. The client tries again.
		if err := fetches.Err(); !errors.Is(err, kerr.InconsistentGroupProtocol) {
			c.must(err)
		}
		for record := range fetches.RecordsAll() {
			if record.Offset < end {
				read = append(read, receipt{place: place{record.Partition, record.Offset}, body: string(record.Value)})
			}
			if record.Offset == end-1 {
				last = append(last, record)
			}
		}
	}
	c.must(member.CommitRecords(ctx, last...))
	return read
}

func (c crossing) rocketMQThenKafka() {
	c.fill()
	c.agent.join(c.name, c.name, "*", inOrder, sharedDepth/2)
	c.await(func() error {
		if paused := c.agent.paused[c.name]; len(paused) < sharedQueues {
			return fmt.Errorf("%s has reached the middle only of queues %v", c.name, paused)
		}
		return nil
	})
	c.agent.leave(c.name)
	c.requireRead("RocketMQ", c.agent.awaitReceipts(c.name, 0), 0, sharedDepth/2)
	c.requireRead("Kafka", c.readThroughKafka(c.kafkaMember(), sharedDepth), sharedDepth/2, sharedDepth)
}

func (c crossing) kafkaThenRocketMQ() {
	c.fill()
	member := c.kafkaMember()
	c.requireRead("Kafka", c.readThroughKafka(member, sharedDepth/2), 0, sharedDepth/2)
	member.Close()
	c.agent.join(c.name, c.name, "*", inOrder, endless)
	c.requireRead("RocketMQ", c.agent.awaitReceipts(c.name, sharedQueues*sharedDepth/2), sharedDepth/2, sharedDepth)
}

func headers(pairs ...string) (headers []kgo.RecordHeader) {
	for pair := range slices.Chunk(pairs, 2) {
		headers = append(headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

func (c crossing) fields() {
	fields := url.Values{"KEYS": {"k1 k2"}, "TAGS": {"red"}, "colour": {"青 & blue"}}
	c.produce(
		&kgo.Record{Value: []byte("other-tag"), Headers: headers("TAGS", "green")},
		&kgo.Record{Value: []byte("no-tag")},
		&kgo.Record{Value: []byte("from-kafka"), Key: []byte("k1 k2"), Headers: headers("TAGS", "red", "colour", "青 & blue")},
	)
	c.agent.join(c.name, c.name, "red", inOrder, endless)
	got := c.agent.awaitReceipts(c.name, 1)[0]
	for name := range fields {
		if got.body != "from-kafka" || got.place != (place{0, 2}) || got.properties.Get(name) != fields.Get(name) {
			c.Fatalf("RocketMQ's view of a Kafka record is %+v", got)
		}
	}

	at := c.agent.mustSend(c.name, "from-rocketmq", fields)
	record := c.readRecords(c.name)[at]
	if record == nil || string(record.Value) != "from-rocketmq" || string(record.Key) != "k1 k2" {
		c.Fatalf("Kafka's view of a RocketMQ message at %v is %+v", at, record)
	}
	for _, name := range []string{"TAGS", "colour"} {
		if !slices.ContainsFunc(record.Headers, func(header kgo.RecordHeader) bool {
			return header.Key == name && string(header.Value) == fields.Get(name)
		}) {
			c.Fatalf("the property %s is not among the headers %q", name, record.Headers)
		}
	}
}

// Records that RocketMQ cannot carry as they are lie between ordinary ones.
func (c crossing) awkwardRecords() {
	awkward := []struct {
		record  kgo.Record
		body    string
		omitted bool
	}{
		{kgo.Record{Value: []byte("a"), Headers: headers("bad", "x\x01y\x02z", "good", "kept")}, "a", true},
		{kgo.Record{Value: []byte("b"), Headers: headers("bad\x02name", "x", "good", "kept")}, "b", true},
		{kgo.Record{Value: []byte("c"), Headers: headers("bad", strings.Repeat("x", 40_000), "good", "kept")}, "c", true},
		{kgo.Record{Value: []byte("d"), Key: bytes.Repeat([]byte{1, 2}, 20_000), Headers: headers("good", "kept")}, "d", true},
		{kgo.Record{Value: make([]byte, largestBatch-4096), Headers: headers("good", "kept")}, "", true},
		{kgo.Record{Value: nil, Headers: headers("", "", "empty", "", "good", "kept")}, "", false},
		{kgo.Record{Value: []byte("e"), Headers: headers("binary", "\xff\xfe\x00", "good", "kept")}, "e", false},
	}
	for i := range awkward {
		c.produce(&kgo.Record{Value: []byte("neighbour")}, &awkward[i].record)
	}
	c.produce(&kgo.Record{Value: []byte("neighbour")})
	c.agent.join(c.name, c.name, "*", inOrder, endless)
	for i, got := range c.agent.awaitReceipts(c.name, 2*len(awkward)+1) {
		ok := got.body == "neighbour" && !got.properties.Has("TERCET_OMITTED")
		if i%2 == 1 {
			want := awkward[i/2]
			ok = got.body == want.body && got.properties.Get("good") == "kept" && !got.properties.Has("bad") &&
				(!want.omitted || got.properties.Has("TERCET_OMITTED"))
		}
		if !ok || got.offset != int64(i) {
			c.Fatalf("delivery %d is %.300s", i, fmt.Sprintf("%+v", got))
		}
	}
}

func (c crossing) liveMembers() {
	c.fill()
	member := c.kafkaMember()
	c.readThroughKafka(member, sharedDepth/2)
	c.agent.join(c.name, c.name, "*", inOrder, endless)
	// A group that is free gets every message in the time that the refused member has had too.
	c.agent.join(c.name+"-free", c.name, "*", inOrder, endless)
	c.agent.awaitReceipts(c.name+"-free", sharedQueues*sharedDepth)
	c.agent.leave(c.name)
	if got := c.agent.awaitReceipts(c.name, 0); len(got) > 0 {
		c.Fatalf("a RocketMQ member of a group with a live Kafka member was given %v", got)
	}

	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.ProtocolType = c.name+"-free", "consumer"
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = 10_000, 10_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range"}}
	response, err := join.RequestWith(c.Context(), c.kafka)
	c.must(err)
	if err := kerr.ErrorForCode(response.ErrorCode); !errors.Is(err, kerr.InconsistentGroupProtocol) {
		c.Fatalf("a Kafka join of a group with a live RocketMQ member got: %v", err)
	}
}
