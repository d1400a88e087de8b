package rocketmq_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/node/remoting"
)

func (c *client) consumers() []string {
	c.t.Helper()
	var list struct{ ConsumerIDList []string }
	if response := c.ask(request(remoting.ListConsumers, "consumerGroup", "g")); response.Code != remoting.SystemError {
		must(c.t, json.Unmarshal(response.Body, &list))
	}
	return list.ConsumerIDList
}

func (c *client) awaitConsumers(want ...string) {
	c.t.Helper()
	c.eventually("the consumers are "+strings.Join(want, ", "), func() bool { return slices.Equal(c.consumers(), want) })
}

func leave() *remoting.Command { return request(remoting.Unregister, "consumerGroup", "g") }

// Java 4.9 takes any error for "no offset", and skips its backlog.
func TestAnOffsetQueryIsHeldOrDroppedInAnOutage(t *testing.T) {
	cl := startCluster(t, 3)
	coordinator := cl.coordinatorOf("g")
	c := coordinator.others()[0].dial()
	c.createTopic("t", 1)
	c.ok(commit("t", 7))
	coordinator.host.LosePower()
	wantEqual(t, "the offset, through an election", c.stored("t"), 7)

	coordinator.others()[1].crash()
	posted := []int32{c.post(ofQueue(remoting.QueryOffset, "t")), c.post(ofQueue(remoting.QueryOffset, "unheard-of"))}
	cl.pass(20 * time.Second)
	coordinator.start()
	c.eventually("the group is back", func() bool { return c.ask(locking(remoting.Lock, "a", 0)).Code == remoting.Success })
	wantEqual(t, "the offset, after the outage", c.stored("t"), 7)
	for _, opaque := range posted {
		wantEqual(t, "the answer in the outage", c.answers[opaque], nil)
	}
	c.want(remoting.NoTopic, ofQueue(remoting.QueryOffset, "unheard-of"))
	c.want(remoting.InvalidParameter, ofQueue(remoting.QueryOffset, "%RETRY%a b"))
}

func TestAGroupWithNoOffsetStartsAYoungQueueAtZero(t *testing.T) {
	c := startNode(t)
	for _, topic := range []string{"t", "trimmed"} {
		c.createTopic(topic, 1)
		wantEqual(t, "an empty queue", c.stored(topic), 0)
		c.fill(topic, 3)
	}
	c.want(remoting.NotFound, ofQueue(remoting.QueryOffset, "t", "setZeroIfNotFound", false))
	c.deleteRecords("trimmed", 1)
	c.want(remoting.NotFound, ofQueue(remoting.QueryOffset, "trimmed"))
	c.host.JumpClock(59 * time.Minute)
	c.pass(time.Second) // a node believes a jump of its clock only at its next tick
	wantEqual(t, "a young queue", c.stored("t"), 0)
	c.pass(time.Minute)
	c.want(remoting.NotFound, ofQueue(remoting.QueryOffset, "t"))
	c.want(remoting.InvalidParameter, commit("t", -1))
}

func TestMembersAreListedOnceAndEndWithTheirConnections(t *testing.T) {
	cl := startCluster(t, 3, func(config *node.Config) { config.RocketMQ.MemberLife = 20 * time.Second })
	watcher, b1, b2 := cl.nodes[0].dial(), cl.nodes[1].dial(), cl.nodes[2].dial()
	changes := func(change func(), want ...string) {
		t.Helper()
		cl.pass(100 * time.Millisecond)
		watcher.calls = nil
		change()
		wantEqual(t, "the notice", watcher.nextCall(remoting.ConsumersChanged).Fields, fields{"consumerGroup": "g"})
		wantEqual(t, "the list that follows it", watcher.consumers(), want)
	}
	changes(func() { watcher.ok(join("w")) }, "w")
	changes(func() { b1.ok(join("b")); b2.ok(join("b")) }, "b", "w")
	b1.conn.Close()
	cl.pass(time.Second)
	wantEqual(t, "notices while b has a connection", len(watcher.calls), 0)
	changes(func() { b2.ok(leave()) }, "w")
	changes(func() { b2.ok(join("b")) }, "b", "w")
	changes(b2.host.LosePower, "w")
	cl.pass(10 * time.Second)
	watcher.ok(join("w"))
	cl.pass(19 * time.Second)
	wantEqual(t, "before its life is over", watcher.consumers(), []string{"w"})
	cl.pass(3 * time.Second)
	wantEqual(t, "after it", watcher.consumers(), nil)
}

func TestTheNextOwnerOfAQueueFindsTheLastCommit(t *testing.T) {
	committingPull := func(offset int64) *remoting.Command {
		return with(pull("t", offset), "sysFlag", remoting.PullHasExpression|remoting.PullCommits, "commitOffset", offset)
	}
	cl := startCluster(t, 3)
	old, heir := cl.coordinatorOf("g").others()[0].dial(), cl.coordinatorOf("g").dial()
	old.createTopic("t", 1)
	old.fill("t", 10)
	old.lock("old", 0)
	old.post(oneWay(commit("t", 3)))
	old.post(oneWay(locking(remoting.Unlock, "old", 0)))
	heir.eventually("the lock is free", func() bool { return len(heir.lock("heir", 0)) == 1 })
	wantEqual(t, "after an unlock", heir.stored("t"), 3)

	for i, end := range []func(){func() { old.post(leave()) }, old.conn.Close} {
		old.ok(join("old"))
		heir.awaitConsumers("old")
		old.ok(committingPull(int64(4 + i)))
		end()
		for heir.consumers() != nil {
			wantEqual(t, "it is listed for too long", cl.world.Now() > patience, false)
		}
		wantEqual(t, "after leaving", heir.stored("t"), int64(4+i))
	}
	old = old.dial()
	old.ok(committingPull(9))
	cl.pass(1500 * time.Millisecond)
	wantEqual(t, "a pull's commit, by itself", heir.stored("t"), 9)
}

func TestLocksExcludeOutliveTheCoordinatorAndExpire(t *testing.T) {
	cl := startCluster(t, 3, func(config *node.Config) { config.LockLife = 10 * time.Second })
	coordinator := cl.coordinatorOf("g")
	a, b := coordinator.others()[0].dial(), coordinator.others()[1].dial()
	a.createTopic("t", 3)
	a.lastOpaque = 1000
	wantEqual(t, "a's locks", a.lock("a", 0, 1, 3, -1), []int{0, 1})
	wantEqual(t, "b's locks", b.lock("b", 1, 2), []int{2})
	b.ok(locking(remoting.Unlock, "b", 0))
	b.ok(locking(remoting.Unlock, "a", 0)) // as if a had sent it before its lock, through this node
	coordinator.crash()
	wantEqual(t, "b's locks after a failover", b.lock("b", 0, 1, 2), []int{2})
	cl.pass(8 * time.Second)
	wantEqual(t, "and within the life of a's", b.lock("b", 0, 1), nil)
	wantEqual(t, "a renews one", a.lock("a", 1), []int{1})
	cl.pass(4 * time.Second)
	wantEqual(t, "b takes the other", b.lock("b", 0, 1), []int{0})
	b.want(remoting.InvalidParameter, locking(remoting.Lock, "", 0))
}

func TestAGroupHasConsumersOfOneProtocolAtATime(t *testing.T) {
	cl := startCluster(t, 3)
	coordinator := cl.coordinatorOf("g")
	c := coordinator.others()[0].dial()
	c.createTopic("t", 1)
	joinKafka := func() *kmsg.JoinGroupResponse {
		return askKafka[*kmsg.JoinGroupResponse](coordinator, &kmsg.JoinGroupRequest{
			Version: 2, Group: "g", SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "consumer",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		})
	}
	c.ok(join("a"))
	c.ok(commit("t", 5))
	for range 2 {
		wantEqual(t, "a Kafka join", joinKafka().ErrorCode, kerr.InconsistentGroupProtocol.Code)
		cl.pass(5 * time.Second)
	}
	c.ok(leave())
	c.ok(heartbeat("a", "BroadCasting", "TAG", "*"))
	cl.pass(100 * time.Millisecond)
	joined := joinKafka()
	must(t, kerr.ErrorForCode(joined.ErrorCode))
	wantText(t, "the refusal", c.want(remoting.NoPermission, join("b")).Remark, "Kafka")
	c.want(remoting.NoPermission, commit("t", 9))
	wantEqual(t, "the consumers", c.consumers(), []string{"a"})
	c.ok(leave())
	c.want(remoting.NoPermission, reset(0))
	fetched := askKafka[*kmsg.OffsetFetchResponse](coordinator, &kmsg.OffsetFetchRequest{
		Version: 3, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	})
	wantEqual(t, "Kafka's offset", fetched.Topics[0].Partitions[0].Offset, 5)

	askKafka[*kmsg.LeaveGroupResponse](coordinator, &kmsg.LeaveGroupRequest{Version: 1, Group: "g", MemberID: joined.MemberID})
	c.ok(join("b"))
	c.ok(commit("t", 9))
}

func reset(millis int64, pairs ...any) *remoting.Command {
	return with(request(remoting.ResetOffset, "group", "g", "topic", "t", "timestamp", millis, "isForce", true), pairs...)
}

// sentTo returns where a pull is moved to.
func (c *client) sentTo(request *remoting.Command) int64 {
	c.t.Helper()
	return c.number(c.want(remoting.OffsetMoved, request), "nextBeginOffset")
}

func TestAResetHoldsUntilAConsumerResumesFromIt(t *testing.T) {
	onEachSize(t, func(t *testing.T, c *client) {
		admin := c.nodes[0].dial()
		c.fill("t", 4)
		c.pass(time.Second)
		between := c.nowMillis()
		c.fill("t", 6)
		c.ok(join("a"))
		c.ok(commit("t", 10))
		held := c.post(heldPull("t", 10))
		c.pass(time.Second)
		wantEqual(t, "the answer", string(admin.ok(reset(between)).Body),
			`{"offsetTable":{{"brokerName":"tercet","queueId":0,"topic":"t"}:4,{"brokerName":"tercet","queueId":1,"topic":"t"}:0}}`)
		wantEqual(t, "a held pull is sent to", c.number(c.answerTo(held), "nextBeginOffset"), 4)
		c.ok(commit("t", 10))
		wantEqual(t, "after a late commit", c.stored("t"), 4)
		wantEqual(t, "a late pull is sent to", c.sentTo(pull("t", 10)), 4)
		wantEqual(t, "read again", offsets(c.drain(with(pull("t", 4), "maxMsgNums", 1))), span(4, 10, 1))
		c.ok(commit("t", 8))
		wantEqual(t, "after resuming", c.stored("t"), 8)
	})
}

func TestAResetToTheEndMovesAConsumerThatHasPulledThatFar(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	c.fill("t", 10)
	stuck := with(pull("t", 10), "sysFlag", remoting.PullHasExpression|remoting.PullCommits, "commitOffset", 2)
	c.want(remoting.NothingNew, stuck)
	c.ok(reset(c.nowMillis() + 1))
	wantEqual(t, "it is sent to", c.sentTo(stuck), 10)
	c.want(remoting.NothingNew, with(stuck, "commitOffset", 10))
	wantEqual(t, "the offset", c.stored("t"), 10)
}

func TestResetsOfAnOfflineGroup(t *testing.T) {
	cl := startCluster(t, 3)
	admin := cl.nodes[0].dial()
	admin.createTopic("t", 1)
	admin.fill("t", 10)
	for _, step := range []struct {
		reset *remoting.Command
		want  int64
	}{
		{reset(-1), 10}, {reset(0), 0}, {reset(0, "queueId", 0, "offset", 6), 6}, {reset(1<<63-1, "isForce", false), 6},
	} {
		admin.ok(step.reset)
		wantEqual(t, "the offset", admin.stored("t"), step.want)
	}
	admin.want(remoting.InvalidParameter, reset(0, "queueId", 0, "offset", 11))
	admin.want(remoting.NoTopic, reset(0, "queueId", 1))

	// This node was told nothing, and learns of the reset from a commit.
	late := cl.nodes[1].dial()
	late.ok(commit("t", 9))
	wantEqual(t, "a pull is sent to", late.sentTo(pull("t", 9)), 6)
	late.ok(heartbeat("a", "BROADCASTING", "TAG", "*"))
	late.want(remoting.NotSupported, reset(0))
}

func TestGroupConfigsTakeEffectOnEveryNode(t *testing.T) {
	cl := startCluster(t, 3)
	admin, c := cl.nodes[0].dial(), cl.nodes[1].dial()
	admin.createTopic("t", 1)
	locator := admin.sent(send("t", "body"))
	configure := func(members string) {
		admin.ok(updateGroup(`{"groupName":"g",` + members + `}`))
		wantText(t, "the config", string(c.ok(request(remoting.GetGroupConfig, "group", "g")).Body), members)
	}
	configure(`"consumeEnable":false`)
	c.want(remoting.NoPermission, pull("t", 0))
	configure(`"consumeBroadcastEnable":false,"notifyConsumerIdsChangedEnable":false,"retryQueueNums":3,"retryMaxTimes":0`)
	wantEqual(t, "retry queues", len(cl.topic("%RETRY%g").Partitions), 3)
	c.ok(pull("t", 0))
	c.ok(heartbeat("a", "BROADCASTING", "TAG", "*"))
	c.want(remoting.NoPermission, pull("t", 0))
	wantEqual(t, "notices", len(c.calls), 0)
	c.ok(sendBack(locator, 0, -1))
	wantEqual(t, "dead letters", c.end("%DLQ%g"), 1)

	configure(`"retryQueueNums":1`)
	wantText(t, "the retry topic", string(c.ok(request(remoting.GetTopicConfig, "topic", "%RETRY%g")).Body), `"readQueueNums":3`)
	for _, bad := range []string{`{"groupName":"g","retryQueueNums":0}`, `{"groupName":"g","retryMaxTimes":-1}`, `{"groupName":"a b"}`, `{}`, `[`} {
		admin.want(remoting.InvalidParameter, updateGroup(bad))
	}
}

func TestDeletingAGroupRemovesItsOffsetsOnlyIfAsked(t *testing.T) {
	c := startNode(t)
	c.createTopic("t", 1)
	for _, field := range []string{"cleanOffset", "removeOffset"} {
		c.ok(commit("t", 5))
		c.ok(updateGroup(`{"groupName":"g","consumeEnable":false}`))
		c.ok(request(remoting.DeleteGroup, "groupName", "g", field, false))
		wantEqual(t, "the configs", string(c.ok(request(remoting.GetAllGroupConfigs)).Body), `{"subscriptionGroupTable":{}}`)
		wantEqual(t, "the offset", c.stored("t"), 5)
		for range 2 {
			c.ok(request(remoting.DeleteGroup, "groupName", "g", field, true))
		}
		c.want(remoting.NotFound, ofQueue(remoting.QueryOffset, "t", "setZeroIfNotFound", false))
	}
}
