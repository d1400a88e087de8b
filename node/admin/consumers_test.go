package admin

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/group"
	"tercet/node/operator"
	"tercet/storage/batch"
)

const (
	subjectGroup = api.GroupsPath + "/subject"
	subjectQueue = api.QueuesPath + "/%2F/subject"
)

var consumerRequests = resourceTable{prepare: makeReaders, rows: []resourceRow{
	{pattern: "GET " + api.GroupsPath, filters: true},
	{pattern: "GET " + groupPath, call: "GET " + subjectGroup},
	{pattern: "GET " + groupPath + "/why", call: "GET " + subjectGroup + "/why"},
	{pattern: "POST " + groupPath + "/seek", call: "POST " + subjectGroup + "/seek", body: `{"to":"end"}`},
	{pattern: "GET " + api.NamesPath + "/{name}", call: "GET " + api.NamesPath + "/subject", filters: true},
	{pattern: "GET " + api.QueuesPath, filters: true},
	{pattern: "GET " + queuePath, call: "GET " + subjectQueue},
	{pattern: "GET " + queuePath + "/why", call: "GET " + subjectQueue + "/why"},
	{pattern: "POST " + queuePath + "/purge", call: "POST " + subjectQueue + "/purge"},
	{pattern: "DELETE " + queuePath, call: "DELETE " + subjectQueue},
}}

func (n *testNode) arrange(work func(b *broker.Broker, done func(error))) {
	n.t.Helper()
	_, err := await(n.bridge, func(reply func(any, error)) { work(n.bridge.node.Broker(), func(err error) { reply(nil, err) }) })
	if err != nil {
		n.t.Fatal(err)
	}
}

// makeReaders gives the topic "events" five messages, at the times 1000 to 5000. The group has read two, and the queue none.
func makeReaders(n *testNode) {
	n.expect(200, root, "POST "+api.TopicsPath, `{"name":"events","partitions":2}`)
	for millis := int64(1000); millis <= 5000; millis += 1000 {
		n.arrange(func(b *broker.Broker, done func(error)) {
			b.Append(b.Topic("events"), 0, batch.Pack(millis, batch.Record{}.Content()), time.Minute, func(_ int64, err error) { done(err) })
		})
	}
	n.arrange(func(b *broker.Broker, done func(error)) {
		offsets := []group.Offset{{Partition: b.Topic("events").Partitions[0].ID, Offset: 2}}
		b.Group("subject").Commit(offsets, func(_ []group.Offset, err error) { done(err) })
	})
	for _, name := range []string{"idle", "subject"} {
		n.arrange(func(b *broker.Broker, done func(error)) {
			spec := controller.QueueSpec{Name: exchange.Name{Vhost: "/", Name: name}, Lanes: 1}
			if name == "subject" {
				spec.Lanes, spec.Topic, spec.FromStart = 0, &b.Topic("events").ID, true
			}
			b.ChangeTopology(controller.Topology{CreateQueue: &spec}, done)
		})
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(n.send(root, "GET "+subjectQueue, "").Body.String(), `"ready":5`); {
		if time.Now().After(deadline) {
			n.t.Fatal("the queue's shard has not heard of it")
		}
	}
}

func TestGroupsAndQueuesAnswerAndRefuseWithTheCause(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Optional)
	makeReaders(n)
	const seek = "POST " + subjectGroup + "/seek"
	for _, row := range []struct {
		code             int
		call, body, want string
	}{
		{200, "GET " + subjectGroup, "", `"partition":0,"offset":2,"end":5,"lag":3,`},
		{200, "GET " + subjectGroup, "", `"partition":1,"offset":-1,"end":0,"lag":0,"lag_seconds":0`},
		{200, "GET " + subjectGroup + "/why", "", "The group has no consumer. The backlog is 3 messages"},
		{200, "GET " + api.TopicsPath + "/events", "", `"readers":[{"kind":"group","name":"subject"},{"kind":"queue","vhost":"/","name":"subject"}]`},
		{200, "GET " + api.QueuesPath + "?limit=1", "", `"name":"idle"`},
		{200, "GET " + api.QueuesPath + "?limit=1&sort=lag", "", `"name":"subject","type":"classic","topic":"events"`},
		{200, "GET " + api.QueuesPath + "?vhost=other", "", `{"queues":[],"total":0}`},
		{200, "GET " + api.GroupsPath + "?match=none", "", `{"groups":[],"total":0}`},
		{404, "GET " + api.GroupsPath + "/none/why", "", "there is no group"},
		{404, "DELETE " + api.QueuesPath + "/other/subject", "", "there is no queue"},
		{400, "GET " + subjectQueue + "/why?patience=-1", "", "give a patience from"},
		{400, seek, `{}`, "just one of"},
		{400, seek, `{"to":"end","time":1}`, "just one of"},
		{400, seek, `{"to":"middle"}`, "middle"},
		{400, seek, `{"offset":1}`, "need a topic"},
		{404, seek, `{"to":"end","topic":"none"}`, "there is no topic"},
		{400, seek, `{"to":"end","topic":"events","partitions":[2]}`, "partitions 0 to 1, not 2"},
		{400, seek, `{"offset":1,"topic":"events"}`, "from 0 to 0, not 1"},
		{200, seek, `{"to":"end","dry_run":true}`, `"from":2,"to":5`},
		{200, seek, `{"time":3500}`, `"from":2,"to":3`},
		{200, "GET " + subjectGroup + "/why", "", "The group has no consumer. The backlog is 2 messages"},
		{200, seek, `{"offset":4,"topic":"events","partitions":[0,0]}`, `[{"topic":"events","partition":0,"from":3,"to":4}]`},
		{200, seek, `{"to":"start"}`, `"from":4,"to":0`},
		{200, "GET " + api.GroupsPath, "", `"lag":5,`},
		{200, "POST " + subjectQueue + "/purge", "", `{"messages":5}`},
		{200, "GET " + subjectQueue, "", `"lag":0,"lag_seconds":0,`},
	} {
		n.says(row.code, root, row.call, row.body, row.want)
	}
	audit, _ := ask(n.bridge, n.audit.String)
	if strings.Count(audit, "reset a group's offsets") != 3 || !strings.Contains(audit, "purged a queue") {
		t.Errorf("the audit log has %s", audit)
	}
}

func TestAGroupOrAQueueShowsNoTopicThatItsViewerMayNot(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	makeReaders(n)
	n.addUser("viewer")
	n.arrange(func(b *broker.Broker, done func(error)) {
		change := auth.Grant("viewer", "/", ".*", ".*", ".*")
		change.Add = append(change.Add, auth.Rule{User: "viewer", Host: auth.Any, Kind: auth.KindGroup, Match: auth.Literal, Name: "subject", Action: auth.Read})
		b.ChangeAccess(change, done)
	})
	n.says(200, user("viewer"), "GET "+subjectGroup, "", `"topics":[],"lag":0,`)
	n.says(200, user("viewer"), "GET "+subjectGroup+"/why", "", `"doubt":"The group reads a topic that you may not describe`)
	n.says(200, user("viewer"), "GET "+subjectGroup+"/why", "", "Its backlog is not known")
	n.says(403, user("viewer"), "POST "+subjectGroup+"/seek", `{"to":"end"}`, "a topic that you may not describe")
	n.says(200, user("viewer"), "GET "+api.QueuesPath, "", `"total":1`)
	n.says(403, user("viewer"), "POST "+subjectGroup+"/seek", `{"to":"end","topic":"events"}`, "events")
	n.says(403, user("viewer"), "POST "+subjectQueue+"/purge", "", "events")
}

// It is not parallel, since it weighs the heap.
func TestAListOfGroupsDoesNotHoldEveryPartitionOfEachAtOnce(t *testing.T) {
	const groups, mostBytes = 200, 20 << 20
	n := startNode(t, auth.Optional)
	n.expect(200, root, "POST "+api.TopicsPath, `{"name":"wide","partitions":1000}`)
	n.arrange(func(b *broker.Broker, done func(error)) {
		b.Append(b.Topic("wide"), 999, batch.Pack(1, batch.Record{}.Content()), time.Minute, func(_ int64, err error) { done(err) })
	})
	n.arrange(func(b *broker.Broker, done func(error)) {
		var outcomes []error
		for i := range groups {
			b.Group(fmt.Sprint(i)).Commit([]group.Offset{{Partition: b.Topic("wide").Partitions[0].ID}}, func(_ []group.Offset, err error) {
				if outcomes = append(outcomes, err); len(outcomes) == groups {
					done(errors.Join(outcomes...))
				}
			})
		}
	})
	weigh := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, most, listed := weigh(), int64(0), make(chan string, 1)
	go func() { listed <- n.send(root, "GET "+api.GroupsPath+"?sort=lag&limit=1000", "").Body.String() }()
	for len(listed) == 0 {
		held, _ := ask(n.bridge, weigh)
		most = max(most, held-before)
	}
	if right := strings.Count(<-listed, `"lag":1,`); right != groups || most > mostBytes {
		t.Errorf("%d groups have the right lag, and the list held %d MiB", right, most>>20)
	}
}

func TestTheSampleOfFlowsLeavesIdleQueuesOut(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Optional)
	makeReaders(n)
	var flows []operator.LedFlow
	for deadline := time.Now().Add(time.Minute); len(flows) == 0 && time.Now().Before(deadline); {
		flows, _ = ask(n.bridge, func() []operator.LedFlow { return n.bridge.node.Operator().Flows() })
	}
	lags := map[api.Kind]int64{}
	for _, f := range flows {
		lags[f.Kind] += f.Lag
	}
	if len(flows) != 2 || lags[api.KindGroup] != 3 || lags[api.KindQueue] != 5 {
		t.Errorf("the sample is %+v", flows)
	}
}
