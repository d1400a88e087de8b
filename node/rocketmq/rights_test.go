package rocketmq_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node/auth"
	"tercet/node/remoting"
	"tercet/node/rocketmq"
)

// A scene is a node with a stored and a half message in the topic "t", and root's client as a member of the group "g".
type scene struct {
	*client
	stored, undecided int64
}

func startScene(t *testing.T) scene {
	s := scene{client: startGuarded(t, 1)}
	s.stored = s.sent(send("t", "body", "KEYS", "k"))
	s.undecided = s.sent(half("t", "key", "CHECK_IMMUNITY_TIME_IN_SECONDS", "3600"))
	s.ok(updateGroup(`{"groupName":"g"}`))
	s.ok(join("resident"))
	s.ok(commit("t", 1))
	s.lock("resident", 0)
	s.createTopic("u", 1)
	return s
}

// state is all that a request can change. Requests that the node has passed on are counted, and answered.
func (s scene) state() string {
	s.pass(1500 * time.Millisecond) // for the commits that come with pulls
	state := fmt.Sprint(s.node.Status().HeldMessages, s.consumers(), s.ask(ofQueue(remoting.QueryOffset, "t")).Fields, s.end("t"))
	for _, code := range []remoting.Code{remoting.GetAllTopicConfigs, remoting.GetAllGroupConfigs} {
		state += string(s.ok(request(code)).Body)
	}
	for _, topic := range []string{"t", "u"} {
		state += string(s.ask(lockOf(remoting.Lock, "probe", topic)).Body)
		s.ask(lockOf(remoting.Unlock, "probe", topic))
	}
	return fmt.Sprint(state, len(s.relayed()))
}

func (s scene) relayed() []*remoting.Command {
	return slices.DeleteFunc(slices.Clone(s.calls), func(call *remoting.Command) bool { return call.Code == remoting.ConsumersChanged })
}

func lockOf(code remoting.Code, id string, topics ...string) *remoting.Command {
	var set []map[string]any
	for _, topic := range topics {
		set = append(set, map[string]any{"brokerName": "tercet", "topic": topic, "queueId": 0})
	}
	return withBody(request(code), remoting.JSON(map[string]any{"consumerGroup": "g", "clientId": id, "mqSet": set}))
}

func recoded(code remoting.Code, base *remoting.Command) *remoting.Command {
	changed := with(base)
	changed.Code = code
	return changed
}

// longForm is a send with the first form of the header.
func longForm(code remoting.Code, short *remoting.Command) *remoting.Command {
	long := withBody(request(code), short.Body)
	for i, name := range strings.Fields("producerGroup topic defaultTopic defaultTopicQueueNums queueId sysFlag bornTimestamp flag properties") {
		long.Fields[name] = short.Fields[string(rune('a'+i))]
	}
	return long
}

type rightsRow struct {
	request *remoting.Command
	// needs is enough, and each is necessary.
	needs []right
	// changes says that it does so to the state.
	changes bool
	// lists is for a request that is not refused, but leaves this out.
	lists string
}

func rightsTable(s scene) map[remoting.Code]rightsRow {
	seeT, seeG := may(auth.Describe, auth.Topic("t")), may(auth.Describe, auth.Group("g"))
	reads := func(request *remoting.Command, needs ...right) rightsRow {
		return rightsRow{request: request, needs: needs}
	}
	changes := func(request *remoting.Command, needs ...right) rightsRow {
		return rightsRow{request: request, needs: needs, changes: true}
	}
	ofGroup := func(code remoting.Code) *remoting.Command { return request(code, "consumerGroup", "g") }
	answer, mayAnswer := reply("user:root:resident"), may(auth.Write, auth.Topic("DefaultCluster_REPLY_TOPIC"))
	committingPull := with(pull("t", 0), "sysFlag", remoting.PullHasExpression|remoting.PullCommits)
	table := map[remoting.Code]rightsRow{}
	for _, row := range []rightsRow{
		changes(longForm(remoting.Send, send("t", "x")), writeT),
		changes(half("t", "other"), writeT, transact),
		changes(sendBatch("t", remoting.Message{Body: []byte("x")}), writeT),
		changes(longForm(remoting.SendReply, answer), mayAnswer),
		changes(answer, mayAnswer),
		changes(sendBack(s.stored, 0, 3), readG, readT),
		changes(decide("key", s.undecided, remoting.SysCommit), transact, writeT),

		changes(join("newcomer"), readG, readT),
		reads(leave(), readG),
		reads(ofGroup(remoting.ListConsumers), seeG),
		reads(withBody(request(remoting.CheckFilter), []byte(`{"subscriptionData":{"topic":"t","subString":"*"}}`)), readT),

		changes(committingPull, readG, readT),
		changes(recoded(remoting.LitePull, committingPull), readG, readT),
		reads(ofQueue(remoting.QueryOffset, "t"), seeG, seeT),
		changes(commit("t", 0), readG, readT),
		reads(ofQueue(remoting.SearchOffset, "t", "timestamp", 0), seeT),
		reads(ofQueue(remoting.GetMaxOffset, "t"), seeT),
		reads(ofQueue(remoting.GetMinOffset, "t"), seeT),
		reads(ofQueue(remoting.GetEarliestTime, "t"), seeT),
		changes(lockOf(remoting.Lock, "newcomer", "u"), readG, may(auth.Read, auth.Topic("u"))),
		changes(lockOf(remoting.Unlock, "resident", "t"), readG, readT),

		reads(request(remoting.ViewMessage, "offset", s.stored), readT),
		reads(query("k"), readT),

		changes(updateTopic("t", 2, 2, 6), may(auth.Alter, auth.Topic("t"))),
		changes(request(remoting.DeleteTopic, "topic", "u"), may(auth.Delete, auth.Topic("u"))),
		reads(request(remoting.GetTopicConfig, "topic", "t"), seeT),
		{request: request(remoting.GetAllTopicConfigs), needs: []right{seeT}, lists: `"t"`},
		reads(request(remoting.GetTopicStats, "topic", "t"), seeT),
		reads(request(remoting.ListTopicGroups, "topic", "t"), seeT),
		reads(request(remoting.GetRuntimeInfo), may(auth.Describe, auth.Cluster())),

		changes(updateGroup(`{"groupName":"g","retryMaxTimes":1}`), may(auth.AlterConfigs, auth.Group("g"))),
		changes(request(remoting.DeleteGroup, "groupName", "h"), may(auth.Delete, auth.Group("h"))),
		reads(request(remoting.GetGroupConfig, "group", "g"), seeG),
		{request: request(remoting.GetAllGroupConfigs), needs: []right{seeG}, lists: `"g"`},
		reads(with(ofGroup(remoting.GetConsumeStats), "topic", "t"), seeG, seeT),
		reads(ofGroup(remoting.GetConsumerConnection), seeG),
		reads(request(remoting.GetProducerConnection, "producerGroup", "producers"), may(auth.Describe, auth.TransactionalID("producers"))),
		changes(with(ofGroup(remoting.GetRunningInfo), "clientId", "resident"), readG, readT),
		changes(reset(0), readG, readT),
	} {
		table[row.request.Code] = row
	}
	return table
}

func TestEveryRequestNeedsItsRightsAndChangesNothingWithoutThem(t *testing.T) {
	wantEqual(t, "the requests that have rows", slices.Sorted(maps.Keys(rightsTable(scene{}))), rocketmq.ServedCodes())
	for _, code := range rocketmq.ServedCodes() {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			s := startScene(t)
			s.ok(updateGroup(`{"groupName":"h"}`))
			row, before := rightsTable(s)[code], s.state()

			s.dial().denied(row.request, "not signed")
			s.dialAs("unknown").denied(row.request, "credential is wrong")
			s.dial().denied(signed(row.request, "root", "a guess"), "credential is wrong")
			lacking := []*client{s.newUser("idle")}
			for i, needed := range row.needs {
				lacking = append(lacking, s.newUser(fmt.Sprint("lacking", i), append(slices.Clone(everything), mayNot(needed))...))
			}
			for _, c := range lacking {
				if row.lists == "" {
					c.denied(row.request, fmt.Sprintf("user %q may not", c.user))
				} else if body := string(c.ok(row.request).Body); strings.Contains(body, row.lists) {
					t.Errorf("%s is given %s", c.user, body)
				}
			}
			wantEqual(t, "the state after the refusals", s.state(), before)

			c := s.newUser("able", row.needs...)
			c.lastOpaque = 1000 // an unlock counts only if it is numbered after its lock
			posted := c.post(row.request)
			s.await("it is answered or passed on", func() bool { return c.answers[posted] != nil || len(s.relayed()) > 0 })
			for _, call := range s.relayed() {
				s.conn.Send(call.Response(remoting.Success, "").Frame()...)
			}
			response := c.answerTo(posted)
			wantEqual(t, "the code, with "+response.Remark, response.Code, remoting.Success)
			wantText(t, "the body", string(response.Body), row.lists)
			wantEqual(t, "whether the state has changed", s.state() != before, row.changes)
		})
	}
}

func TestMakingATopicNeedsTheRightToCreateIt(t *testing.T) {
	root := startGuarded(t, 1)
	first := func(topic string) *remoting.Command { return with(send(topic, "x"), "c", remoting.TemplateTopic) }
	writer := root.newUser("writer", may(auth.Write, auth.Topic(auth.Any)), may(auth.Describe, auth.Group("g")), may(auth.Create, auth.Topic("mine")))
	for _, topic := range []string{"new", remoting.TraceTopic} {
		writer.denied(first(topic), "may not create topic")
		writer.denied(updateTopic(topic, 1, 1, 6), "may not create topic")
	}
	for _, topic := range []string{"%RETRY%g", remoting.TraceTopic} {
		writer.want(remoting.NoTopic, ofQueue(remoting.GetMaxOffset, topic))
	}
	wantEqual(t, "topics", len(root.node.Broker().Topics()), 2)

	writer.ok(first("mine"))
	writer.ok(updateTopic("mine", 4, 4, 6)) // as it is
	writer.denied(updateTopic("mine", 5, 5, 6), "may not alter topic")
	root.change(auth.Change{Add: rulesOf("writer", may(auth.Create, auth.Cluster()))})
	writer.ok(first("new"))
	writer.ok(first(remoting.TraceTopic))
	writer.denied(updateTopic("%DLQ%g", 1, 1, 6), `needs alter-configs on group "g"`)
}

func TestListsLeaveOutWhatTheUserMayNotSee(t *testing.T) {
	root := startGuarded(t, 1)
	root.ok(joinFor("a", "g", "t", "secret"))
	root.ok(joinFor("a", "hidden", "t"))
	root.ok(commit("secret", 0))
	root.ok(updateGroup(`{"groupName":"hidden"}`))
	c := root.newUser("alice", readT, readG)
	for _, example := range []struct {
		request       *remoting.Command
		shown, hidden string
	}{
		{request(remoting.GetAllTopicConfigs), `"t"`, "secret"},
		{request(remoting.GetAllTopicConfigs), `"t"`, "hidden"},
		{request(remoting.GetAllGroupConfigs), `"g"`, "hidden"},
		{request(remoting.ListTopicGroups, "topic", "t"), `"g"`, "hidden"},
		{request(remoting.GetConsumerConnection, "consumerGroup", "g"), `"t"`, "secret"},
		{request(remoting.GetConsumeStats, "consumerGroup", "g"), `"t"`, "secret"},
	} {
		wantText(t, "root's list", string(root.ok(example.request).Body), example.hidden)
		body := string(c.ok(example.request).Body)
		if wantText(t, "the list", body, example.shown); strings.Contains(body, example.hidden) {
			t.Errorf("request %d gives %s", example.request.Code, body)
		}
	}
	c.denied(request(remoting.GetRunningInfo, "consumerGroup", "g", "clientId", "a"), `topic "secret"`)
}

// joinFor is the heartbeat of a consumer of those topics.
func joinFor(id, group string, topics ...string) *remoting.Command {
	var subscriptions []map[string]any
	for _, topic := range topics {
		subscriptions = append(subscriptions, map[string]any{"topic": topic, "subString": "*"})
	}
	return withBody(request(remoting.Heartbeat), remoting.JSON(map[string]any{
		"clientID": id, "producerDataSet": []any{map[string]any{"groupName": "CLIENT_INNER_PRODUCER"}},
		"consumerDataSet": []any{map[string]any{"groupName": group, "messageModel": "CLUSTERING", "subscriptionDataSet": subscriptions}},
	}))
}

func TestAMemberMayReadAllOfItsTopicsAndLocksOnlyThose(t *testing.T) {
	c := startGuarded(t, 1).newUser("alice", readT, readG)
	c.ok(joinFor("a", "g", "t", "%RETRY%g"))
	wantEqual(t, "members", c.consumers(), []string{"a"})
	c.denied(joinFor("a", "g", "t", "secret"), `topic "secret"`)
	c.want(remoting.SystemError, request(remoting.ListConsumers, "consumerGroup", "g"))
	c.denied(joinFor("a", "g", "%DLQ%other"), `group "other"`)

	locked := string(c.ok(lockOf(remoting.Lock, "a", "secret", "t")).Body)
	wantEqual(t, "locked", locked, `{"lockOKMQSet":[{"brokerName":"tercet","queueId":0,"topic":"t"}]}`)
}

func TestRevokingReachesParkedPullsAndMembersOnEveryNode(t *testing.T) {
	root := startGuarded(t, 3)
	c := root.nodes[2].newUser("alice", readT, readSecret, readG)
	c.ok(joinFor("a", "g", "secret"))
	root.awaitConsumers("a")
	lost, kept := c.post(heldPull("secret", 0)), c.post(heldPull("t", 0))
	root.pass(time.Second)

	since := root.world.Now()
	root.change(auth.Change{Remove: rulesOf("alice", readSecret)})
	wantEqual(t, "the parked pull's code", c.answerTo(lost).Code, remoting.NoPermission)
	wantEqual(t, "it was prompt", root.world.Now()-since < time.Second, true)
	root.eventually("the member has gone", func() bool {
		return root.ask(request(remoting.ListConsumers, "consumerGroup", "g")).Code == remoting.SystemError
	})
	wantEqual(t, "that was prompt", root.world.Now()-since < 2*time.Second, true)
	root.ok(send("secret", "wakes nothing"))
	root.ok(send("t", "x"))
	wantEqual(t, "the other pull", bodies(c.messages(c.answerTo(kept))), []string{"x"})

	root.change(auth.Change{Users: []auth.UserChange{{Name: "alice", SecretKey: new("another")}}})
	root.await("a new key closes the connection", func() bool { return c.closed })
	c = root.nodes[1].newUser("bob", readT)
	c.end("t")
	root.change(auth.Change{Users: []auth.UserChange{{Name: "bob", Delete: true}}})
	root.await("deleting a user closes its connection", func() bool { return c.closed })
}

func TestChangesAndRefusalsAreAudited(t *testing.T) {
	root := startGuarded(t, 1)
	for _, change := range []*remoting.Command{
		with(send("auto", "x"), "c", remoting.TemplateTopic), updateGroup(`{"groupName":"g"}`), reset(0),
		request(remoting.DeleteGroup, "groupName", "g"), request(remoting.DeleteTopic, "topic", "t"),
	} {
		root.ok(change)
	}
	root.newUser("alice").denied(request(remoting.DeleteTopic, "topic", "secret"), "may not delete")
	for _, what := range []string{
		"created a topic", "created or changed a topic", "configured a group", "reset a group's offsets", "deleted a group", "deleted a topic",
	} {
		wantText(t, "the log", root.log.String(), fmt.Sprintf("msg=%q node=1 audit=change user=root protocol=rocketmq", what))
	}
	wantText(t, "the log", root.log.String(), "audit=refusal user=alice protocol=rocketmq")
	wantEqual(t, "changes by alice", strings.Count(root.log.String(), "audit=change user=alice"), 0)
}
