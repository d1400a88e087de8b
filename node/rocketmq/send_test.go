package rocketmq_test

import (
	"bytes"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/node/remoting"
	"tercet/storage/batch"
	"tercet/transport/fuzzseed"
)

const maxBody = 4 << 20

func TestAMessageComesBackWholeInEitherHeaderType(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		long := withBody(request(remoting.Send, "producerGroup", "producers", "topic", "t", "queueId", 0, "sysFlag", 0,
			"bornTimestamp", 1234, "flag", -9, "reconsumeTimes", 2, "properties", properties("KEYS", "a b", "é", "<ü>")), []byte("\x00\xff"))
		short := with(send("t", "\x00\xff", "KEYS", "a b", "é", "<ü>", "WAIT", "true"), "h", -9, "j", 2)
		for offset, sent := range []*remoting.Command{long, long, short, short} {
			c.binary = offset%2 == 1
			before, response := c.nowMillis(), c.ok(sent)
			wantEqual(t, "the answer's header is binary", response.Binary, c.binary)
			wantEqual(t, "the offset", c.number(response, "queueOffset"), int64(offset))

			got := c.drain(pull("t", int64(offset)))[0]
			wantEqual(t, "the id", remoting.MessageID(got.StoreHost, got.Locator), response.Fields["msgId"])
			if got.StoreMillis < before || got.StoreMillis > c.nowMillis() {
				t.Errorf("stored at %d, and sent at %d", got.StoreMillis, before)
			}
			wantEqual(t, "the message", got, remoting.Message{
				Topic: "t", QueueOffset: int64(offset), Locator: got.Locator, Flag: -9, Retries: 2, BornMillis: 1234, StoreMillis: got.StoreMillis,
				BornHost:  netip.AddrPortFrom(netip.MustParseAddr(clientHost), got.BornHost.Port()),
				StoreHost: netip.MustParseAddrPort(c.config.RocketMQAdvertised), Body: []byte("\x00\xff"),
				Properties: properties("KEYS", "a b", "é", "<ü>", "CLUSTER", "DefaultCluster", "MSG_REGION", "DefaultRegion"),
			})
		}
	})
}

func TestKafkaReadsTheStoredForm(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.ok(compressedSend(0, compress(t, 0, []byte("body")), "KEYS", "k", "TAGS", "red", "WAIT", "true"))
	fetched := askKafka[*kmsg.FetchResponse](c.member, &kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
		{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1 << 20}}},
	}})
	var got []string
	must(t, batch.Batch(fetched.Topics[0].Partitions[0].RecordBatches).Each(func(_ int32, _ int64, content batch.Content) bool {
		record := content.Record()
		got = append(got, string(record.Key), string(record.Value))
		for _, h := range record.Headers {
			value, _, _ := strings.Cut(string(h.Value), ":") // the port varies
			got = append(got, h.Key+"="+value)
		}
		return true
	}))
	wantEqual(t, "the record", got, []string{"k", "body", "tercet.rocketmq=1234,0,0," + clientHost, "TAGS=red"})
}

func TestSendLimitsAtTheirEdges(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	const year = 366 * 24 * 3600
	text := func(size int) string { return strings.Repeat("x", size) }
	number := remoting.Number[int64]
	for _, limit := range []struct {
		edge int
		send func(int) *remoting.Command
	}{
		{maxBody, func(n int) *remoting.Command { return send("t", text(n)) }},
		{32_000, func(n int) *remoting.Command { return send("t", "", "p", text(n-3)) }},
		{32_000, func(n int) *remoting.Command {
			return sendBatch("t", remoting.Message{Properties: properties("p", text(n-3))})
		}},
		{10_000, func(n int) *remoting.Command { return sendBatch("t", make([]remoting.Message, n)...) }},
		{year, func(n int) *remoting.Command { return send("t", "", "TIMER_DELAY_SEC", number(int64(n))) }},
		{year * 1000, func(n int) *remoting.Command { return send("t", "", "TIMER_DELAY_MS", number(int64(n))) }},
		{year, func(n int) *remoting.Command {
			return send("t", "", "TIMER_DELIVER_MS", number(c.nowMillis()+int64(n)*1000))
		}},
	} {
		c.want(remoting.MessageIllegal, limit.send(limit.edge+1))
		c.ok(limit.send(limit.edge))
	}
	wantEqual(t, "the end", c.end("t"), 10_003)
	wantEqual(t, "held messages", c.node.Status().HeldMessages, 3)
	got := c.messages(c.ok(pull("t", 1)))
	wantEqual(t, "the longest properties", [2]string{got[0].Properties.Get("p"), got[1].Properties.Get("p")}, [2]string{text(31_997), text(31_997)})
}

func TestIllegalSendsSayWhyAndStoreNothing(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	one := sendBatch("t", remoting.Message{Body: []byte("body")})
	for _, example := range []struct {
		sent *remoting.Command
		why  string
	}{
		{with(send("t", ""), "e", "first"), "the field e"},
		{with(send("t", ""), "e", 1<<31), "the field e"},
		{request(remoting.Send), "the field topic is missing"},
		{send("t", "", "tercet.rocketmq", "1,2,3,h"), "the broker's own"},
		{send("t", "", "DELAY", "soon"), "DELAY"},
		{send("t", "", "TRAN_MSG", "true"), "PGROUP"},
		{half("t", "key", "DELAY", "1"), "cannot be delayed"},
		{half("t", "a\x01b"), "UNIQ_KEY"},
		{half("%RETRY%g", "key"), "transactional"},
		{send("%RETRY%", ""), "no retry topic"},
		{with(send("t", "x"), "f", remoting.SysCompressed|4<<remoting.SysCodecShift), "compression type 4"},
		{sendBatch("t"), "empty"},
		{withBody(one, one.Body[:len(one.Body)-1]), "ends within message 1"},
		{with(one, "f", remoting.SysCompressed), "a batch cannot"},
		{with(one, "i", properties("DELAY", "1")), "a batch cannot"},
		{sendBatch("t", remoting.Message{}, remoting.Message{Properties: properties("TIMER_DELAY_MS", "5")}), "in a batch"},
	} {
		wantText(t, "the remark", c.want(remoting.MessageIllegal, example.sent).Remark, example.why)
	}
	wantEqual(t, "stored and held", [2]int{int(c.end("t")), c.node.Status().HeldMessages}, [2]int{})
}

// compress takes a codec by its number in a sysFlag.
func compress(t testing.TB, codec int, body []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case 1:
		w = lz4.NewWriter(&out)
	case 2:
		var err error
		w, err = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		must(t, err)
	default:
		w = zlib.NewWriter(&out)
	}
	_, err := w.Write(body)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

func compressedSend(codec int, body []byte, pairs ...string) *remoting.Command {
	return with(send("t", string(body), pairs...), "f", remoting.SysCompressed|codec<<remoting.SysCodecShift)
}

func TestCompressedBodies(t *testing.T) {
	c, zeros := startNode(t), make([]byte, 64<<20)
	c.createTopic("t", 1)
	for codec, name := range []string{"zlib", "LZ4", "zstd"} {
		bomb := compress(t, codec, zeros)
		if spent := fuzzseed.Allocated(func() { c.want(remoting.MessageIllegal, compressedSend(codec, bomb)) }); spent > len(zeros)/2 {
			t.Errorf("%s: refusing a bomb took %d bytes", name, spent)
		}
		c.want(remoting.MessageIllegal, compressedSend(codec, compress(t, codec, zeros[:maxBody+1])))
		c.ok(compressedSend(codec, compress(t, codec, zeros[:maxBody])))
		got := c.drain(pull("t", int64(codec)))
		if len(got) != 1 || got[0].SysFlag != 0 || !bytes.Equal(got[0].Body, zeros[:maxBody]) {
			t.Fatalf("%s: the largest body did not come back as it was before compression", name)
		}
	}
}

// A codec need not notice damage that changes nothing, such as a missing checksum.
func TestADamagedCompressedBodyIsNeverStoredAsAnother(t *testing.T) {
	c, body := startNode(t), []byte(strings.Repeat("a body, ", 20))
	c.createTopic("t", 1)
	for codec := range 4 {
		whole := compress(t, codec, body)
		c.ok(compressedSend(codec, whole))
		for at := range whole {
			flipped := bytes.Clone(whole)
			flipped[at] ^= 0x10
			for _, damaged := range [][]byte{whole[:at], flipped} {
				response := c.ask(compressedSend(codec, damaged))
				if response.Code == remoting.MessageIllegal {
					continue
				}
				if got := c.drain(pull("t", c.number(response, "queueOffset")))[0].Body; !bytes.Equal(got, body) {
					t.Errorf("codec %d: %x, from %x, was stored as %q", codec, damaged, whole, got)
				}
			}
		}
	}
}

func TestAConnectionsSendsKeepTheirOrderAndOutliveIt(t *testing.T) {
	c := startCluster(t, 3).nodes[1].dial()
	var want []string
	for i := range 30 {
		body := remoting.Number(i)
		sent := []*remoting.Command{
			compressedSend(0, compress(t, 0, []byte(body))), send("t", body), sendBatch("t", remoting.Message{Body: []byte(body)}),
		}[i%3]
		c.post(oneWay(with(sent, "c", remoting.TemplateTopic)))
		want = append(want, body)
	}
	c.conn.Close()
	reader := c.dial()
	c.await("the topic is made", func() bool { return c.topic("t") != nil })
	c.eventually("all are stored", func() bool { return reader.end("t") == 30 })
	wantEqual(t, "the bodies", bodies(reader.drain(pull("t", 0))), want)
}

func TestSendsThatShareABatchGetTheirOwnOffsetsAndIDs(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	entry := func(body string) remoting.Message {
		return remoting.Message{Body: []byte(body), Properties: properties("UNIQ_KEY", body)}
	}
	posted := []int32{
		c.post(send("t", "a")), c.post(with(sendBatch("t", entry("b"), entry("c")), "i", properties("UNIQ_KEY", "batch"))), c.post(send("t", "d")),
	}
	var found []remoting.Message
	for i, opaque := range posted {
		response := c.answerTo(opaque)
		wantEqual(t, "the first offset", c.number(response, "queueOffset"), []int64{0, 1, 3}[i])
		for id := range strings.SplitSeq(response.Fields["msgId"], ",") {
			found = append(found, c.messages(c.ok(request(remoting.ViewMessage, "offset", c.locatorOf(id))))...)
		}
	}
	wantEqual(t, "what the ids name", bodies(found), []string{"a", "b", "c", "d"})
	wantEqual(t, "an entry's own id", found[2].Properties.Get("UNIQ_KEY"), "c")
}

func TestOnlyASendThatNamesTheTemplateCreatesATopic(t *testing.T) {
	creating := func(topic string, queues int) *remoting.Command {
		return with(send(topic, ""), "c", remoting.TemplateTopic, "d", queues, "e", -1)
	}
	c := startNode(t)
	for topic, queues := range map[string][2]int{"four": {4, 4}, "many": {100, 8}, "none": {-1, 1}, strings.Repeat("n", 127): {2, 2}} {
		c.want(remoting.NoTopic, send(topic, ""))
		c.ok(creating(topic, queues[0]))
		wantEqual(t, "queues of "+topic, len(c.topic(topic).Partitions), queues[1])
	}
	c.want(remoting.NoTopic, creating(strings.Repeat("n", 128), 1))
	c.want(remoting.NoTopic, creating(remoting.TemplateTopic, 1))
	c.want(remoting.InvalidParameter, creating("a b", 1))
	c.want(remoting.NoTopic, with(send("four", ""), "e", 4))

	c = startNode(t, func(config *node.Config) { config.AutoCreateTopics = false })
	c.want(remoting.NoTopic, creating("t", 1))
	c.dialNameServer().want(remoting.NoTopic, request(remoting.GetRoute, "topic", remoting.TemplateTopic))
	c.ok(send(remoting.TraceTopic, "a trace"))
}

// Codes 10 to 12 would pass for success, and any other but 1 promises that the message never appears.
func TestASendWithoutAMajorityIsIndefiniteAndThenRefused(t *testing.T) {
	cl := startCluster(t, 3)
	cl.nodes[0].dial().createTopic("t", 1)
	c := cl.leaderOf("t").dial()
	heal := c.isolate()
	c.want(remoting.SystemError, send("t", "in doubt"))
	c.want(remoting.Unavailable, send("t", "refused"))
	heal()
	c.eventually("a send succeeds", func() bool { return c.ask(send("t", "after")).Code == remoting.Success })
	c.pass(time.Second)
	if got := strings.Join(bodies(c.drain(pull("t", 0))), ","); strings.Contains(got, "refused") || !strings.HasSuffix(got, "after") {
		t.Errorf("the queue holds %s", got)
	}
}
