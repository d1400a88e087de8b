package rocketmq_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/remoting"
	"tercet/transport/fuzzseed"
)

func TestABadFrameClosesOnlyItsConnection(t *testing.T) {
	c := startNode(t)
	for frame, why := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":                            "over the limit",
		"\x16\x03\x01\x02\x00\x01\x00\x01":                  "TLS",
		"\x00\x00\x00\x04\x02\x00\x00\x00":                  "header type 2",
		"\x00\x00\x00\x00\x00\x00\x00\x00":                  "does not fit",
		"\x00\x00\x00\x05\x00\x00\x00\x01{":                 "cannot be read",
		"\x00\x00\x00\x06\x01\x00\x00\x02\x00\x0a":          "cannot be read",
		"\x00\x00\x00\x11\x00\x00\x00\x0d{\"code\":\"10\"}": "cannot be read",
	} {
		for _, bad := range []*client{c.dial(), c.dialNameServer()} {
			c.log.Reset()
			bad.conn.Send([]byte(frame))
			c.await("it is closed", func() bool { return bad.closed })
			wantText(t, "the log", c.log.String(), why)
		}
	}
	c.ok(request(remoting.GetRuntimeInfo))
	wantEqual(t, "connections", c.node.Status().Connections, 1)
}

func TestUnknownRequestsGetCodeThreeAndStrayResponsesNothing(t *testing.T) {
	broker := startNode(t)
	for _, c := range []*client{broker, broker.dialNameServer()} {
		for _, code := range []remoting.Code{0, -1, 370, 400, 200050, remoting.CheckTransaction} {
			c.post(oneWay(request(code)))
			c.conn.Send(request(code).Response(code, "").Frame()...)
			wantText(t, "the remark", c.want(remoting.NotSupported, request(code)).Remark, fmt.Sprint("request ", code))
		}
	}
}

func TestNamesAndRequestsAtTheirLimits(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	text := func(size int) string { return strings.Repeat("x", size) }
	sized := func(base *remoting.Command) func(int) *remoting.Command {
		return func(size int) *remoting.Command {
			c.binary = true // so that its size does not depend on its number
			padded := with(base)
			padded.Binary = true
			return withBody(padded, slices.Concat(base.Body, bytes.Repeat([]byte(" "), size-len(frameOf(padded)))))
		}
	}
	for _, limit := range []struct {
		edge    int
		request func(int) *remoting.Command
	}{
		{120, func(n int) *remoting.Command { return with(commit("t", 0), "consumerGroup", text(n)) }},
		{120, func(n int) *remoting.Command { return updateGroup(`{"groupName":"` + text(n) + `"}`) }},
		{127, func(n int) *remoting.Command { return updateTopic(text(n), 1, 1, 6) }},
		{512, func(n int) *remoting.Command { return join(text(n)) }},
		{32 << 10, sized(commit("t", 0))},
		{2 << 20, sized(join("a"))},
	} {
		c.want(remoting.InvalidParameter, limit.request(limit.edge+1))
		c.ok(limit.request(limit.edge))
	}
	for _, topic := range []string{text(127), "%RETRY%" + text(120)} {
		c.ok(send(topic, ""))
		wantEqual(t, "the topic", c.drain(pull(topic, 0))[0].Topic, topic)
		c.want(remoting.NoTopic, pull(topic+"x", 0))
	}
}

func TestWhatAConnectionClaimsIsBounded(t *testing.T) {
	c := startNode(t)
	producers := func(from, to int) *remoting.Command {
		var groups []fields
		for i := from; i < to; i++ {
			groups = append(groups, fields{"groupName": remoting.Number(i)})
		}
		return withBody(request(remoting.Heartbeat), remoting.JSON(map[string]any{"clientID": "a", "producerDataSet": groups}))
	}
	c.want(remoting.InvalidParameter, producers(0, 4097))
	c.ok(producers(0, 4095)) // and the client's id
	c.want(remoting.NoPermission, producers(4095, 4096))
	c.ok(request(remoting.Unregister, "producerGroup", 0))
	c.ok(producers(4095, 4096))

	flood := withBody(request(remoting.Heartbeat),
		[]byte(`{"clientID":"a","consumerDataSet":[{"groupName":"g","subscriptionDataSet":[{}`+strings.Repeat(",{}", 600_000)+`]}]}`))
	if spent := fuzzseed.Allocated(func() { c.dial().want(remoting.InvalidParameter, flood) }); spent > 4*len(flood.Body) {
		t.Errorf("refusing %d bytes took %d", len(flood.Body), spent)
	}
}

func TestAFullWindowOfHeldPullsOnlyDelaysWhatFollows(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.binary = true
	for range 8192 {
		c.post(with(heldPull("t", 0), "suspendTimeoutMillis", 1000))
	}
	since := c.world.Now()
	c.ok(request(remoting.GetRuntimeInfo))
	wantEqual(t, "it waited for room", c.world.Now()-since >= time.Second, true)
	c.pass(time.Second)
	for _, answer := range c.answers {
		wantEqual(t, "a pull is unanswered", answer == nil, false)
	}
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	c := startNode(t)
	c.pass(9 * time.Minute)
	wantEqual(t, "closed early", c.closed, false)
	c.pass(62 * time.Second)
	wantEqual(t, "closed", c.closed, true)
}

func TestAClientThatLeavesTooMuchUnreadIsCutOff(t *testing.T) {
	c := startNode(t, func(config *node.Config) { config.ReplyBytes = 1 << 30 })
	c.createTopic("t", 1)
	view, deaf := request(remoting.ViewMessage, "offset", c.sent(send("t", string(make([]byte, maxBody))))), c.dialDeaf(c.config.RocketMQAddress)
	for range 18 {
		deaf.post(view)
	}
	c.await("it is cut off", func() bool {
		return c.node.Status().Connections == 1 && strings.Contains(c.log.String(), "bytes unread")
	})
	c.ok(view)
}

func TestANodeStopsWithRequestsOfEveryKindInFlight(t *testing.T) {
	c, good := startBusyNode(t)
	c.post(heldPull("t", 1))
	for _, each := range good {
		c.post(each)
	}
	c.answerTo(c.lastOpaque)
	stopped := false
	c.node.Stop(func() { stopped = true })
	c.await("it has stopped, and closed the connection", func() bool { return stopped && c.closed })
	c.pass(15 * time.Second) // no timer that is left may panic
}

func frameOf(command *remoting.Command) []byte { return bytes.Join(command.Frame(), nil) }

// startBusyNode has something for each kind of request to find, and returns a good one of each.
func startBusyNode(t testing.TB) (*client, []*remoting.Command) {
	c := startNode(t, shortDelays, func(config *node.Config) { config.ShardsPerClass = 1 })
	c.createTopic("t", 2)
	stored, held := c.sent(send("t", "body", "KEYS", "k", "TAGS", "red")), c.sent(half("t", "key"))
	c.ok(join("a"))
	good := []*remoting.Command{
		with(send("t", "body", "DELAY", "1", "KEYS", "k"), "j", 0, "l", 16, "m", false), half("t", "key"), with(send("%RETRY%g", ""), "j", 1, "l", 1),
		with(send("new", ""), "c", remoting.TemplateTopic), sendBatch("t", remoting.Message{Body: []byte("a"), Properties: properties("a", "b")}),
		compressedSend(0, compress(t, 0, []byte("body"))), reply("a"), sendBack(stored, 0, 16), decide("key", held, remoting.SysCommit),
		heartbeat("a", "CLUSTERING", "SQL92", "a > 1"), producerHeartbeat("a"), leave(), request(remoting.ListConsumers, "consumerGroup", "g"),
		with(pull("t", 0), "sysFlag", 7, "suspendTimeoutMillis", 100, "maxMsgBytes", 100, "expressionType", "TAG"), pushPull(7),
		commit("t", 1), ofQueue(remoting.SearchOffset, "t", "timestamp", 0, "boundaryType", "upper"),
		locking(remoting.Lock, "a", 0), locking(remoting.Unlock, "a", 0), request(remoting.ViewMessage, "offset", stored, "topic", "t"), query("k"),
		with(updateTopic("other", 1, 1, 6), "attributes", ""), request(remoting.DeleteTopic, "topic", "other"),
		updateGroup(`{"groupName":"g","retryQueueNums":1}`), request(remoting.DeleteGroup, "groupName", "h", "cleanOffset", true),
		request(remoting.GetGroupConfig, "group", "g"), request(remoting.GetProducerConnection, "producerGroup", "producers"),
		request(remoting.GetRunningInfo, "consumerGroup", "g", "clientId", "b"), reset(0, "queueId", 0, "offset", 0),
		withBody(request(remoting.CheckFilter), []byte(`{"subscriptionData":{"expressionType":"SQL92","subString":"a > 1"}}`)),
	}
	for _, code := range []remoting.Code{
		remoting.QueryOffset, remoting.GetMaxOffset, remoting.GetMinOffset, remoting.GetEarliestTime, remoting.GetTopicConfig,
		remoting.GetAllTopicConfigs, remoting.GetTopicStats, remoting.ListTopicGroups, remoting.GetRuntimeInfo,
		remoting.GetAllGroupConfigs, remoting.GetConsumeStats, remoting.GetConsumerConnection,
	} {
		good = append(good, ofQueue(code, "t"))
	}
	return c, good
}

// The client fails the test if it is answered twice, and the world if the node panics.
func TestEveryRequestIsAnsweredOnceWhateverItsFields(t *testing.T) {
	c, good := startBusyNode(t)
	values := []string{"", "x y", "-1", "0", "2147483647", "-2147483648", "9223372036854775807", "-9223372036854775808", strings.Repeat("x", 300)}
	for _, base := range good {
		variants := []*remoting.Command{base}
		for _, name := range slices.Sorted(maps.Keys(base.Fields)) {
			without := with(base)
			delete(without.Fields, name)
			variants = append(variants, without)
			for _, value := range values {
				variants = append(variants, with(base, name, value))
			}
		}
		for _, body := range []string{"", "null", "[]", "{}", `{"consumerDataSet":[null],"clientID":"a","mqSet":[null],"consumerGroup":"g"}`} {
			variants = append(variants, withBody(base, []byte(body)))
		}
		first := c.lastOpaque + 1
		for i, variant := range variants {
			c.binary = i%2 == 0
			c.post(variant)
		}
		for i, variant := range variants {
			if answer := c.answerTo(first + int32(i)); answer.Code != remoting.Success && answer.Remark == "" {
				t.Errorf("%+v got code %d, and no reason", variant, answer.Code)
			}
		}
	}
	c.drain(pull("t", 0))
}

// An input is a frame without its length. It has a node to itself, so that a failure repeats.
func FuzzRequest(f *testing.F) {
	_, good := startBusyNode(f)
	var seeds [][]byte
	for i, seed := range good {
		seed.Binary = i%4 != 0
		seeds = append(seeds, frameOf(seed)[4:])
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		frame := append([]byte{0, byte(len(input) >> 16), byte(len(input) >> 8), byte(len(input))}, input...)
		command, err := remoting.DecodeWhole(frame)
		if err != nil {
			return
		}
		witness, _ := startBusyNode(t)
		c := witness.dial()
		owed := !command.IsOneWay() && !command.IsResponse()
		if c.conn.Send(frame); owed {
			c.answers[command.Opaque] = nil
			if err := c.world.RunUntil(func() bool { return c.answers[command.Opaque] != nil }, 2*patience); err != nil {
				t.Fatalf("%+v: %v", command, err)
			}
		}
		c.pass(1500 * time.Millisecond) // for a second answer, a sweep, and the shortest delay
		witness.ok(request(remoting.GetRuntimeInfo))
	})
}

// A client takes an error about its offset to mean that it has none, and skips its backlog.
func TestIdlePullsLeaveRoomForOtherRequests(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.fill("t", 10)
	c.ok(commit("t", 3))
	for range 13 {
		idle := c.dial()
		for range 7700 {
			idle.post(heldPull("t", 10))
		}
	}
	c.pass(time.Second)
	c.want(remoting.Unavailable, pull("t", 0))
	wantEqual(t, "the stored offset", c.stored("t"), 3)
	c.ok(send("t", "x"))
}
