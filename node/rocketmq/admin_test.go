package rocketmq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/remoting"
	"tercet/storage/batch"
)

type brokerData struct{ BrokerAddrs map[int]string }

type route struct {
	BrokerDatas []brokerData
	QueueDatas  []struct{ Perm, ReadQueueNums, WriteQueueNums int }
}

func (m *member) route(topic string) route {
	return bodyOf[route](m.dialNameServer(), request(remoting.GetRoute, "topic", topic))
}

// dialRoute connects to the nodes of the topic's route.
func (c *cluster) dialRoute(topic string) (clients []*client) {
	for _, data := range c.nodes[0].route(topic).BrokerDatas {
		clients = append(clients, c.nodes[0].dialDeaf(data.BrokerAddrs[0]).listen())
	}
	return clients
}

func TestPermissionsAndShrinkingChangeRoutesAndKeepMessages(t *testing.T) {
	cl := startCluster(t, 3)
	c, last := cl.nodes[0].dial(), with(send("t", "kept"), "e", 3)
	shape := func(read, write, perm int) {
		t.Helper()
		c.ok(updateTopic("t", read, write, perm))
		wantEqual(t, "another node's route, at once", fmt.Sprint(cl.nodes[2].route("t").QueueDatas),
			fmt.Sprintf("[{%d %d %d} {%d 0 %d}]", perm, read, write, perm&2, write))
	}
	shape(4, 4, 6)
	c.ok(last)
	shape(4, 4, 4)
	c.want(remoting.NoPermission, last)
	c.ok(with(pull("t", 0), "queueId", 3))
	shape(4, 4, 2)
	c.want(remoting.NoPermission, pull("t", 0))

	shape(4, 1, 6)
	c.ok(last) // from an old route, and still read
	for range 10 {
		wantEqual(t, "any queue", c.ok(with(last, "e", -1)).Fields["queueId"], "0")
	}
	shape(2, 2, 6)
	c.want(remoting.NoTopic, last)
	shape(6, 6, 6)
	wantEqual(t, "the queue that came back", bodies(c.drain(with(pull("t", 0), "queueId", 3))), []string{"kept", "kept"})

	shape(2, 2, 4)
	grow := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 7}}}
	wantEqual(t, "Kafka's answer", askKafka[*kmsg.CreatePartitionsResponse](cl.nodes[0], grow).Topics[0].ErrorCode, 0)
	cl.eventually("partitions from Kafka are in the route", func() bool {
		return fmt.Sprint(cl.nodes[2].route("t").QueueDatas) == "[{4 7 7} {0 0 7}]"
	})
}

func TestUpdateTopicRefusals(t *testing.T) {
	c := startNode(t)
	for _, bad := range []*remoting.Command{
		updateTopic("t", 0, 1, 6), updateTopic("t", 1, -1, 6), updateTopic("t", 10_001, 1, 6), updateTopic("a/b", 1, 1, 6),
		updateTopic(remoting.TemplateTopic, 1, 1, 6), updateTopic(strings.Repeat("t", 128), 1, 1, 6),
	} {
		c.want(remoting.InvalidParameter, bad)
	}
	c.want(remoting.NotSupported, with(updateTopic("t", 1, 1, 6), "attributes", "+message.type=FIFO,+cleanup.policy=COMPACTION"))
	wantEqual(t, "topics", c.node.Status().Topics, 0)
	c.ok(with(updateTopic("t", 1, 1, 6), "attributes", "+message.type=FIFO"))
}

// Tools look up the cluster's name to find where to create a topic, and then ask every node of that route.
func TestATopicIsMadeAndDeletedThroughBothNodesAtOnce(t *testing.T) {
	cl := startCluster(t, 3)
	both := cl.dialRoute("DefaultCluster")
	wantEqual(t, "nodes in the route", len(both), 2)
	for _, step := range []struct {
		change *remoting.Command
		then   remoting.Code
	}{
		{updateTopic("t", 2, 2, 6), remoting.Success}, {updateTopic("t", 5, 5, 6), remoting.Success},
		{request(remoting.DeleteTopic, "topic", "t"), remoting.NoTopic},
	} {
		for i, opaque := range []int32{both[0].post(step.change), both[1].post(step.change)} {
			wantEqual(t, "the remark", both[i].answerTo(opaque).Remark, "")
		}
		both[0].want(step.then, request(remoting.GetTopicConfig, "topic", "t"))
		cl.nodes[0].dialNameServer().want(step.then, request(remoting.GetRoute, "topic", "t"))
	}
}

func TestTheFiguresThatToolsRead(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.fill("t", 50)
	stored := c.drain(pull("t", 0))[0].StoreMillis
	c.ok(commit("t", 20))
	const table = `{"offsetTable":{{"brokerName":"tercet","queueId":0,"topic":"t"}:`
	wantEqual(t, "the topic", string(c.ok(request(remoting.GetTopicStats, "topic", "t")).Body),
		fmt.Sprintf(table+`{"lastUpdateTimestamp":%d,"maxOffset":50,"minOffset":0}}}`, stored))
	wantEqual(t, "the group", string(c.ok(request(remoting.GetConsumeStats, "consumerGroup", "g")).Body),
		fmt.Sprintf(table+`{"brokerOffset":50,"consumerOffset":20,"lastTimestamp":%d,"pullOffset":20}},"consumeTps":0.00}`, stored))
	wantEqual(t, "its readers", string(c.ok(request(remoting.ListTopicGroups, "topic", "t")).Body), `{"groupList":["g"]}`)
	wantEqual(t, "the earliest time", c.number(c.ok(ofQueue(remoting.GetEarliestTime, "t")), "timestamp"), stored)
	c.want(remoting.NoTopic, request(remoting.GetTopicConfig, "topic", "%RETRY%g"))

	c.pass(11 * time.Second)
	figures := bodyOf[struct{ Table fields }](c, request(remoting.GetRuntimeInfo)).Table
	wantEqual(t, "the version", figures["brokerVersionDesc"], "V5_3_3")
	for _, name := range []string{"putTps", "getTransferredTps", "getTransferedTps"} {
		var rate float64
		if _, err := fmt.Sscan(figures[name], &rate); err != nil || rate < 4 || rate > 5 {
			t.Errorf("%s is %q, after 50 messages in about 10 s", name, figures[name])
		}
	}
}

func TestSearchOffsetByTime(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	now := c.nowMillis()
	c.produce("t", kafkaBatch(batch.Record{TimeMillis: now}, batch.Record{TimeMillis: now + 10}, batch.Record{TimeMillis: now + 10}))
	for millis, want := range map[int64][2]int64{-5: {0, 0}, now + 5: {1, 0}, now + 10: {1, 2}, 1<<63 - 1: {3, 2}} {
		for i, boundary := range []string{"LOWER", "UPPER"} {
			wantEqual(t, fmt.Sprint(boundary, millis), c.number(c.ok(ofQueue(remoting.SearchOffset, "t", "timestamp", millis, "boundaryType", boundary)), "offset"), want[i])
		}
	}
}

func query(key string, pairs ...any) *remoting.Command {
	return with(request(remoting.QueryMessage, "topic", "t", "key", key, "maxNum", 32, "beginTimestamp", 0, "endTimestamp", 1<<63-1), pairs...)
}

func TestLookUpsByKeyAreAnsweredByOneNodeOfARoute(t *testing.T) {
	cl := startCluster(t, 5)
	cl.nodes[0].dial().createTopic("t", 3)
	both := cl.dialRoute("t")
	c, times := both[0], []int64{}
	for i, keys := range []string{"k", "kk other", "other k", "k", "k"} {
		cl.pass(time.Second)
		times = append(times, c.nowMillis())
		c.ok(with(send("t", fmt.Sprint("k", i), "KEYS", keys, "UNIQ_KEY", fmt.Sprint("id", i)), "e", i%3))
		c.fill("t", 3000) // so a search takes several steps
	}
	for _, example := range []struct {
		query *remoting.Command
		want  string
	}{
		{query("k"), "k0 k2 k3 k4"},
		{query("k", "beginTimestamp", times[1], "endTimestamp", times[4]-1), "k2 k3"},
		{query("id1"), "k1"},
		{query("id0", "_UNIQUE_KEY_QUERY", true), "k0"},
	} {
		wantEqual(t, "found", strings.Join(bodies(c.messages(c.ok(example.query))), " "), example.want)
		both[1].want(remoting.NotFound, example.query)
	}
	wantEqual(t, "with a limit", len(c.messages(c.ok(query("k", "maxNum", 2)))), 2)
	c.want(remoting.NotFound, query("k", "_UNIQUE_KEY_QUERY", true))
	c.want(remoting.NotFound, query("k", "beginTimestamp", times[4], "endTimestamp", times[0]))
	c.want(remoting.InvalidParameter, query(""))
	c.want(remoting.NoTopic, query("k", "topic", "other"))

	cl.deleteRecords("t", 1)
	var posted []int32
	for range 10 { // more than run at once
		posted = append(posted, c.post(query("k")))
	}
	for _, opaque := range posted {
		wantEqual(t, "after a deletion", bodies(c.messages(c.answerTo(opaque))), []string{"k2", "k3", "k4"})
	}
}

func TestALocatorNamesOneMessageOnEveryNodeAndNeverAnother(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		view := func(locator int64) *remoting.Command { return request(remoting.ViewMessage, "offset", locator) }
		gone, stored := c.sent(send("t", "gone")), c.sent(send("t", "stored"))
		other, held := c.sent(with(send("t", "other"), "e", 1)), c.sent(send("t", "held", "DELAY", "18"))
		info := bodyOf[struct{ BrokerAddrTable map[string]brokerData }](c.dialNameServer(), request(remoting.GetClusterInfo))
		for _, m := range c.nodes {
			asker := m.dial()
			found := asker.messages(asker.ok(view(stored)))
			// mqadmin reports on a message's consumers only then.
			wantEqual(t, "the store host", found[0].StoreHost.String(), info.BrokerAddrTable["tercet"].BrokerAddrs[0])
			found = append(append(found, asker.messages(asker.ok(view(other)))...), asker.messages(asker.ok(view(held)))...)
			wantEqual(t, "found", bodies(found), []string{"stored", "other", "held"})
		}
		c.deleteRecords("t", 1)
		c.pass(time.Second)
		for _, locator := range []int64{gone, stored + 1, stored + 2, held + 1, -1, -1 << 63, 1<<62 - 1, 1 << 62, 1<<63 - 1} {
			c.want(remoting.NotFound, view(locator))
		}
		c.ok(request(remoting.DeleteTopic, "topic", "t"))
		c.createTopic("t", 2)
		c.fill("t", 2)
		c.want(remoting.NotFound, view(stored))
		c.want(remoting.NotFound, view(held))
	})
}

func TestALookUpGivesTheNewestOfAllQueues(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 2)
	for queue := range 2 {
		for range 3 {
			c.ok(with(send("t", fmt.Sprint("queue ", queue), "KEYS", "k"), "e", queue))
		}
		c.pass(time.Second)
	}
	found := c.ok(request(remoting.QueryMessage, "topic", "t", "key", "k", "maxNum", 2, "beginTimestamp", 0, "endTimestamp", int64(1)<<62))
	wantEqual(t, "the newest", bodies(c.messages(found)), []string{"queue 1", "queue 1"})
}
