package rocketmq_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// zstdBatch is a batch as a Kafka producer compresses it.
func zstdBatch(t testing.TB, records ...batch.Record) []byte {
	plain := kafkaBatch(records...)
	packed := slices.Concat(plain[:batch.HeaderSize], compress(t, 2, plain[batch.HeaderSize:]))
	packed[22] |= byte(batch.Zstd)
	binary.BigEndian.PutUint32(packed[8:], uint32(len(packed)-12))
	binary.BigEndian.PutUint32(packed[17:], crc32.Checksum(packed[21:], crc32.MakeTable(crc32.Castagnoli)))
	return packed
}

func header(name, value string) batch.Header { return batch.Header{Key: name, Value: []byte(value)} }

// Java stops at the first message of a pull that it cannot decode, and still moves past them all.
func TestKafkaRecordsThatCannotBeCarriedKeepTheirPlaces(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	headers := func(all ...batch.Header) batch.Record { return batch.Record{Headers: all} }
	long := strings.Repeat("x", 20_000)
	examples := []struct {
		record batch.Record
		want   remoting.Properties
		body   int
	}{
		{batch.Record{}, "", 0},
		{headers(header("a", "1\x01"), header("b\x02", "2"), header("", "3"), header("d", "4")), properties("d", "4", "TERCET_OMITTED", "3 of 4 headers"), 0},
		{headers(batch.Header{Key: "null"}, header("d", "4")), properties("d", "4"), 0},
		{batch.Record{Key: []byte("\x00\x02"), Value: []byte("v")}, properties("TERCET_OMITTED", "the key"), 1},
		{batch.Record{Key: []byte(long + long)}, properties("TERCET_OMITTED", "the key"), 0},
		{batch.Record{Key: []byte("k"), Headers: []batch.Header{header("KEYS", "other")}}, properties("KEYS", "k"), 0},
		{headers(header("a", long), header("b", long), header("TAGS", "red")), properties("a", long, "TAGS", "red", "TERCET_OMITTED", "1 of 3 headers"), 0},
		{headers(slices.Repeat([]batch.Header{{Key: "n"}}, 20_000)...), properties("TERCET_OMITTED", "many headers"), 0},
		{headers(header("tercet.rocketmq", "a,99999999999999999999,,[::1%zone]:1")), "", 0},
		{batch.Record{Value: make([]byte, 15<<20), Key: []byte(long)}, properties("KEYS", long), 15 << 20},
		{batch.Record{Value: make([]byte, 15<<20+1)}, properties("TERCET_OMITTED", "a body of 15728641 bytes"), 0},
	}
	neighbour := batch.Record{Value: []byte("neighbour")}
	for _, example := range examples {
		c.produce("t", zstdBatch(t, neighbour, example.record, neighbour))
	}
	got := c.drain(pull("t", 0))
	wantEqual(t, "messages", len(got), 3*len(examples))
	for i, m := range got {
		want := []any{int64(i), remoting.Properties(addedOnDelivery), len(neighbour.Value)}
		if i%3 == 1 {
			want[1], want[2] = examples[i/3].want+addedOnDelivery, examples[i/3].body
		}
		wantEqual(t, "offset, properties and size", []any{m.QueueOffset, m.Properties, len(m.Body)}, want)
	}
}

var colours = []string{"red", "green", "blue"}

// produceColours appends a compressed batch in which the record at n has the property n, and colour n%3 as its tag.
func produceColours(c *client, from, to int) {
	var records []batch.Record
	for n := from; n < to; n++ {
		records = append(records, batch.Record{Headers: []batch.Header{header("TAGS", colours[n%3]), header("n", remoting.Number(n))}})
	}
	c.produce("t", zstdBatch(c.t, records...))
}

func span(from, to, step int64) (numbers []int64) {
	for n := from; n < to; n += step {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestFiltersAndReadAheadNeitherSkipNorRepeat(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		const end = 9000 // the first batch is more than one read keeps
		produceColours(c, 0, 8000)
		produceColours(c, 8000, 8001)
		produceColours(c, 8001, end)
		wantEqual(t, "all", offsets(c.drain(with(pull("t", 0), "maxMsgNums", 500))), span(0, end, 1))
		wantEqual(t, "by tag", offsets(c.drain(with(pull("t", 2), "subscription", "green || black"))), span(4, end, 3))
		wantEqual(t, "by SQL", offsets(c.drain(with(pull("t", 0), "expressionType", "SQL92", "subscription", "n IN ('5', '8000') OR n > 8998"))),
			[]int64{5, 8000, 8999})
		wantEqual(t, "one at a time", offsets(c.drain(with(pull("t", end-20), "maxMsgBytes", 1))), span(end-20, end, 1))
	})
}

func TestReadAheadFollowsSeeksAndChangesOfFilter(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	produceColours(c, 0, 3000)
	for _, step := range []struct {
		from   int64
		filter string
		want   []int64
	}{
		{0, "red", []int64{0, 3}}, {6, "blue", []int64{8, 11}}, {14, "blue", []int64{14, 17}}, {14, "blue", []int64{14, 17}},
		{100, "blue", []int64{101, 104}}, {107, "*", []int64{107, 108}}, {0, "*", []int64{0, 1}},
	} {
		wantEqual(t, step.filter, offsets(c.messages(c.ok(with(pull("t", step.from), "subscription", step.filter, "maxMsgNums", 2)))), step.want)
	}
	before := c.node.Status().FetchedBytes
	wantEqual(t, "the rest", len(c.drain(pull("t", 2))), 2998)
	wantEqual(t, "bytes read again for it", c.node.Status().FetchedBytes-before, 0)
	wantEqual(t, "the most in one pull", len(c.messages(c.ok(with(pull("t", 0), "maxMsgNums", math.MaxInt64)))), 1024)
}

func (c *client) wantPull(request *remoting.Command, code remoting.Code, next, start, end int) {
	c.t.Helper()
	wantEqual(c.t, "the pull's fields", c.want(code, request).Fields, fields{
		"nextBeginOffset": remoting.Number(next), "minOffset": remoting.Number(start), "maxOffset": remoting.Number(end), "suggestWhichBrokerId": "0",
	})
}

func TestPullsOutsideAQueueAreMovedToItsEdges(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		c.wantPull(pull("t", 0), remoting.NothingNew, 0, 0, 0)
		produceColours(c, 0, 10)
		c.deleteRecords("t", 4)
		c.pass(time.Second)
		c.wantPull(pull("t", 3), remoting.OffsetMoved, 4, 4, 10)
		c.wantPull(pull("t", math.MinInt64), remoting.OffsetMoved, 4, 4, 10)
		c.wantPull(pull("t", 11), remoting.OffsetMoved, 10, 4, 10)
		c.wantPull(pull("t", math.MaxInt64), remoting.OffsetMoved, 10, 4, 10)
		c.wantPull(pull("t", 10), remoting.NothingNew, 10, 4, 10)
		c.wantPull(with(pull("t", 4), "subscription", "black"), remoting.NothingNew, 10, 4, 10)
		wantEqual(t, "the rest of the batch", offsets(c.drain(pull("t", 4))), span(4, 10, 1))
		wantEqual(t, "the start", c.number(c.ok(ofQueue(remoting.GetMinOffset, "t")), "offset"), 4)
		c.want(remoting.NoTopic, with(pull("t", 0), "queueId", 2))
		c.want(remoting.NoTopic, with(pull("t", 0), "queueId", -1))
	})
}

// Salvage leaves gaps, whose offsets name no message.
func TestPullsAndLookUpsPassOverGaps(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		first := c.sent(send("t", "0", "KEYS", "k"))
		for _, to := range []int64{10_000, 20_000} {
			log, err := c.leaderOf("t").node.Broker().Led(c.topic("t"), 0)
			must(t, err)
			log.SkipTo(to, time.Second, func(error) {})
			c.eventually("there is a gap", func() bool { return c.end("t") == to })
			if to == 10_000 {
				c.ok(send("t", "1", "KEYS", "k"))
			}
		}
		wantEqual(t, "pulled", offsets(c.drain(with(pull("t", 0), "maxMsgNums", 1))), []int64{0, 10_000})
		wantEqual(t, "from within a gap", offsets(c.drain(pull("t", 5))), []int64{10_000})
		c.wantPull(pull("t", 10_001), remoting.NothingNew, 20_000, 0, 20_000)
		searcher := c.dialRoute("t")[0]
		wantEqual(t, "found", offsets(searcher.messages(searcher.ok(query("k")))), []int64{0, 10_000})
		for _, offset := range []int64{5, 15_000} {
			c.want(remoting.NotFound, request(remoting.ViewMessage, "offset", first+offset))
		}
	})
}

// Code 21 makes a consumer overwrite its offset.
func TestALaggingReplicaNeverMovesAConsumer(t *testing.T) {
	cl := startCluster(t, 3)
	cl.nodes[0].dial().createTopic("t", 1)
	leader := cl.leaderOf("t").dial()
	lagging := leader.others()[0].dial()
	heal := lagging.isolate()
	leader.fill("t", 10)
	for range 3 {
		if response := lagging.ask(pull("t", 5)); response.Code != remoting.Unavailable && response.Code != remoting.SystemError {
			t.Fatalf("a replica that was cut off gave code %d: %s", response.Code, response.Remark)
		}
	}
	heal()
	lagging.eventually("it serves the pull", func() bool {
		code := lagging.ask(pull("t", 5)).Code
		wantEqual(t, "the consumer was moved", code == remoting.OffsetMoved, false)
		return code == remoting.Success
	})
}

func TestAHeldPullEndsWithAWantedMessageOrItsTimeOrItsTopic(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		held := c.post(with(heldPull("t", 0), "subscription", "red"))
		c.ok(send("t", "unwanted", "TAGS", "blue"))
		c.pass(3 * time.Second)
		since := c.world.Now()
		c.ok(send("t", "wanted", "TAGS", "red"))
		wantEqual(t, "delivered", bodies(c.messages(c.answerTo(held))), []string{"wanted"})
		wantEqual(t, "it was prompt", c.world.Now()-since < 100*time.Millisecond, true)

		since = c.world.Now()
		c.wantPull(with(heldPull("t", 2), "suspendTimeoutMillis", 3000), remoting.NothingNew, 2, 0, 2)
		wantEqual(t, "the hold", (c.world.Now() - since).Truncate(100*time.Millisecond), 3*time.Second)

		held = c.post(heldPull("t", 2))
		c.pass(time.Second)
		c.ok(request(remoting.DeleteTopic, "topic", "t"))
		wantEqual(t, "the code", c.answerTo(held).Code, remoting.NoTopic)
	})
}

// pushPull leaves the filter to heartbeats. Go's pulls have the version 0.
func pushPull(version int) *remoting.Command {
	return with(pull("t", 0), "sysFlag", 0, "expressionType", "TAG", "subVersion", version)
}

func TestEachConsumerIsFilteredByItsOwnSubscription(t *testing.T) {
	cl := startCluster(t, 3)
	red, sql, unknown := cl.nodes[0].dial(), cl.nodes[0].dial(), cl.nodes[1].dial()
	red.createTopic("t", 1)
	produceColours(red, 0, 6)
	unknown.want(remoting.NoSubscription, pushPull(0))

	early := red.post(pushPull(0))
	cl.pass(300 * time.Millisecond)
	red.ok(heartbeat("red", "CLUSTERING", "TAG", "red"))
	wantEqual(t, "a pull before its heartbeat", offsets(red.messages(red.answerTo(early))), []int64{0, 3})
	wantEqual(t, "by what the whole group wants", offsets(unknown.drain(pushPull(0))), []int64{0, 3})

	sql.ok(heartbeat("sql", "Clustering", "SQL92", "n > 3"))
	wantEqual(t, "the second consumer", offsets(sql.drain(pushPull(0))), []int64{4, 5})
	wantEqual(t, "the first", offsets(red.drain(pushPull(7))), []int64{0, 3})
	unknown.want(remoting.NoSubscription, pushPull(0))
	wantEqual(t, "Java's newer tags, which it checks itself", offsets(red.drain(pushPull(8))), span(0, 6, 1))
	sql.want(remoting.NoSubscription, with(pushPull(8), "expressionType", "SQL92"))
}

func TestABadFilterIsRefusedWhereverItComes(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.fill("t", 1)
	for _, bad := range [][2]string{{"SQL92", "a >"}, {"SQL92", strings.Repeat("(", 20_000)}, {"CLASS", "x"}, {"TAG", "||"}} {
		c.want(remoting.BadFilter, with(pull("t", 0), "expressionType", bad[0], "subscription", bad[1]))
		c.want(remoting.BadFilter, withBody(request(remoting.CheckFilter),
			remoting.JSON(map[string]fields{"subscriptionData": {"expressionType": bad[0], "subString": bad[1]}})))
		c.ok(heartbeat("a", "CLUSTERING", bad[0], bad[1]))
		c.want(remoting.BadFilter, pushPull(0))
		c.ok(pull("t", 0))
	}
}

func TestAConsumerOfManyLargeMessagesIsNotCutOff(t *testing.T) {
	c := startNode(t, func(config *node.Config) { config.ReplyBytes = 256 << 20 }) // more than one connection may have
	c.createTopic("t", 1)
	c.ok(send("t", string(make([]byte, maxBody))))
	c.world.Tuning.Latency, c.world.Tuning.SplitChance = 20*time.Millisecond, 0 // the pulls arrive together, over a slow link
	var posted []int32
	for range 20 {
		posted = append(posted, c.post(pull("t", 0)))
	}
	for _, opaque := range posted {
		wantEqual(t, "the code", c.answerTo(opaque).Code, remoting.Success)
		delete(c.answers, opaque)
	}
}

func TestAClientThatDoesNotReadCannotStarveOthers(t *testing.T) {
	c := startNode(t, func(config *node.Config) { config.ReplyBytes = 1 << 20 })
	c.createTopic("t", 1)
	c.ok(send("t", string(make([]byte, 2<<20))))
	deaf := c.dialDeaf(c.config.RocketMQAddress)
	deaf.post(pull("t", 0))
	c.pass(time.Second)
	waiting := c.post(pull("t", 0))
	c.eventually("the other consumer is served", func() bool {
		deaf.post(ofQueue(remoting.GetMaxOffset, "t"))
		return c.answers[waiting] != nil
	})
	wantEqual(t, "the code", c.answers[waiting].Code, remoting.Success)
	wantText(t, "the log", c.log.String(), "others need the memory")
}

func TestPullsThatAreNotReadLeaveRoomForOthers(t *testing.T) {
	c := startNode(t, func(config *node.Config) { config.ReplyBytes = 8 << 20 })
	c.createTopic("t", 1)
	c.ok(send("t", string(make([]byte, 512<<10))))
	for range 3 {
		deaf := c.dialDeaf(c.config.RocketMQAddress)
		for range 16 {
			deaf.post(pull("t", 0))
		}
		c.pass(100 * time.Millisecond)
	}
	waiting := c.post(pull("t", 0))
	c.pass(100 * time.Millisecond)
	wantEqual(t, "whether the other consumer is served", c.answers[waiting] != nil, true)
	wantEqual(t, "the connections", c.node.Status().Connections, 4)
}

func TestAClientThatReadsLateGetsEveryAnswer(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.ok(send("t", string(make([]byte, 2<<20))))
	late := c.dialDeaf(c.config.RocketMQAddress)
	var posted []int32
	for range 4 {
		posted = append(posted, late.post(pull("t", 0)))
		c.pass(time.Second)
	}
	wantEqual(t, "reads while it does not listen", c.node.Status().FetchedBytes>>21, 1)
	for _, opaque := range append(posted, late.listen().post(pull("t", 0))) {
		wantEqual(t, "the code", late.answerTo(opaque).Code, remoting.Success)
	}
}
