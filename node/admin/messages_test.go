package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
)

const oneMessage = `{"messages":[{"body":{"text":"hello"}}]}`

var messageRequests = resourceTable{
	prepare: func(n *testNode) {
		n.makeMessageTopic("subject", 1)
		n.makeDyingQueue("origin", "subject")
	},
	rows: []resourceRow{
		{pattern: "POST " + topicMessagesPath, call: "POST /api/v1/topics/subject/messages", body: oneMessage},
		{pattern: "GET " + topicMessagesPath, call: "GET /api/v1/topics/subject/messages"},
		{pattern: "POST " + queueMessagesPath, call: "POST /api/v1/queues/%2F/subject/messages", body: oneMessage},
		{pattern: "GET " + queueMessagesPath, call: "GET /api/v1/queues/%2F/subject/messages"},
		{pattern: "GET /api/v1/trace", call: "GET /api/v1/trace?kind=topic&name=subject&offset=0"},
		{pattern: "GET /api/v1/dead-letters", filters: true},
		{pattern: "GET /api/v1/dead-letters/messages", call: "GET /api/v1/dead-letters/messages?kind=queue&vhost=/&name=subject"},
		{pattern: "POST /api/v1/dead-letters/replay", body: `{"kind":"queue","vhost":"/","name":"subject"}`},
	},
}

func (n *testNode) changeForMessages(change func(b *broker.Broker, done func(error))) {
	n.t.Helper()
	if _, err := await(n.bridge, func(reply func(any, error)) {
		change(n.bridge.node.Broker(), func(err error) { reply(nil, err) })
	}); err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) makeMessageTopic(name string, partitions int32) {
	n.changeForMessages(func(b *broker.Broker, done func(error)) {
		spec := controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: controller.Default}
		b.EnsureTopic(spec, func(_ *controller.Topic, err error) { done(err) })
	})
}

// makeDyingQueue makes a store, and a queue that sends it each message whose expiration is over.
func (n *testNode) makeDyingQueue(name, store string) {
	for _, spec := range []controller.QueueSpec{
		{Name: exchange.Name{Vhost: "/", Name: store}, Lanes: 1, Durable: true},
		{Name: exchange.Name{Vhost: "/", Name: name}, Lanes: 1, Durable: true, DeadLetter: &controller.DeadLetter{Key: &store}},
	} {
		n.changeForMessages(func(b *broker.Broker, done func(error)) {
			b.ChangeTopology(controller.Topology{CreateQueue: &spec}, done)
		})
	}
}

func answerOf[A any](n *testNode, as login, call string, body any) (answer A) {
	n.t.Helper()
	encoded, _ := json.Marshal(body)
	if err := json.Unmarshal([]byte(n.expect(http.StatusOK, as, call, string(encoded))), &answer); err != nil {
		n.t.Fatal(err)
	}
	return answer
}

func (n *testNode) produceTexts(path string, headers []api.Header, bodies ...string) {
	var p api.Produce
	for _, body := range bodies {
		p.Messages = append(p.Messages, api.NewMessage{Key: &api.Bytes{Text: body[:min(len(body), 8)]}, Headers: headers, Body: &api.Bytes{Text: body}})
	}
	answerOf[api.Produced](n, root, "POST "+path, p)
}

func (n *testNode) awaitDeadLetters(count int64) {
	for deadline := time.Now().Add(time.Minute); answerOf[api.DeadLetterStores](n, root, "GET /api/v1/dead-letters", nil).Stores[0].Messages < count; {
		if time.Sleep(5 * time.Millisecond); time.Now().After(deadline) {
			n.t.Fatal("the messages did not expire")
		}
	}
}

func textsOf(messages []api.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, string(m.Body.Data()))
	}
	return texts
}

func TestPagesHaveEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const path = "/api/v1/topics/orders/messages"
	n := startNode(t, auth.Required)
	n.makeMessageTopic("orders", 7)
	var sent []string
	for round := range 6 {
		for i := range 100 {
			sent = append(sent, fmt.Sprintf("%d-%d %s", round, i, strings.Repeat("é", i*i*i/50)))
		}
		n.produceTexts(path, nil, sent[100*round:]...)
	}
	var all []api.Message
	var page api.Messages
	for _, limit := range []int{1000, 37} { // the first is cut by size
		for all, page = nil, (api.Messages{More: true}); page.More; all = append(all, page.Messages...) {
			page = answerOf[api.Messages](n, root, fmt.Sprintf("GET %s?limit=%d&cursor=%s", path, limit, page.Cursor), nil)
		}
		if got := slices.Sorted(slices.Values(textsOf(all))); !slices.Equal(got, slices.Sorted(slices.Values(sent))) {
			t.Fatalf("pages of %d have %d messages, and not the %d that were sent", limit, len(got), len(sent))
		}
	}
	if !slices.IsSortedFunc(all, func(a, b api.Message) int {
		return cmp.Or(cmp.Compare(a.StoredAt, b.StoredAt), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	}) {
		t.Error("the pages are not in the order of storage")
	}
	last := answerOf[api.Messages](n, root, "GET "+path+"?last=true&limit=150", nil)
	if !slices.Equal(textsOf(last.Messages), textsOf(all[450:])) {
		t.Errorf("the %d last are not the last 150", len(last.Messages))
	}
	n.produceTexts(path, nil, "ééé")
	for _, cursor := range []string{page.Cursor, last.Cursor} {
		news := answerOf[api.Messages](n, root, "GET "+path+"?max_body=5&cursor="+cursor, nil).Messages
		if len(news) != 1 || news[0].Body.Text != "éé" || news[0].Size != 6 {
			t.Errorf("after the end came %q", textsOf(news))
		}
	}
}

func TestBadRequestsForMessagesAreRefused(t *testing.T) {
	t.Parallel()
	const topic, queue = "/api/v1/topics/subject/messages", "/api/v1/queues/%2F/origin/messages"
	n := startNode(t, auth.Required)
	n.makeMessageTopic("subject", 1)
	n.makeMessageTopic("other", 1)
	n.makeDyingQueue("origin", "subject")
	foreign := answerOf[api.Messages](n, root, "GET /api/v1/topics/other/messages", nil).Cursor
	after := func(bad string) string { return `{"messages":[{"body":{"text":"good"}},` + bad + `]}` }
	for _, c := range []struct {
		call, body, want string
		code             int
	}{
		{"GET " + topic + "?cursor=" + foreign, "", "cursor", 400},
		{"GET " + topic + "?cursor=!", "", "cursor", 400},
		{"GET " + topic + "?partition=1", "", "partitions 0 to 0", 400},
		{"GET " + topic + "?offset=1&last=true", "", "only one", 400},
		{"GET " + topic + "?limit=1001", "", "limit", 400},
		{"GET " + topic + "?offset=-1", "", "from 0", 400},
		{"GET /api/v1/topics/absent/messages", "", "absent", 404},
		{"POST " + topic, `{"messages":[]}`, "1 to 1000", 400},
		{"POST " + topic, after(strings.Repeat("{},", api.MaxLimit) + "{}"), "at most 1000", 400},
		{"POST " + topic, after(`{"headers":[` + strings.Repeat("{},", api.MaxLimit) + "{}]}"), "at most 1000", 400},
		{"POST " + topic, after(`{"value":{"text":"misspelt"}}`), "body", 400},
		{"GET /api/v1/trace?kind=topic&name=subject&key=k&id=i", "", "give one of", 400},
		{"POST " + topic, after(`{"partition":3}`), "message 2", 400},
		{"POST " + topic, after(`{"body":{"text":"` + strings.Repeat("x", 2<<20) + `"}}`), "max.message.bytes", 400},
		{"POST " + queue, after(`{"headers":[{"name":"tercet.senders"}]}`), "server's own", 400},
		{"POST " + queue, after(`{"headers":[{"name":"amqp.expiration","value":{"text":"soon"}}]}`), "expiration", 400},
		{"GET /api/v1/dead-letters/messages?kind=topic&name=subject", "", "%DLQ%", 400},
		{"GET /api/v1/dead-letters/messages?kind=queue&vhost=/&name=subject&reason=bored", "", "reasons are", 400},
	} {
		if got := n.expect(c.code, root, c.call, c.body); !strings.Contains(got, c.want) {
			t.Errorf("%s says %.200s, and not %q", c.call, got, c.want)
		}
	}
	for _, path := range []string{topic, queue} {
		if left := answerOf[api.Messages](n, root, "GET "+path, nil).Messages; len(left) > 0 {
			t.Errorf("a refused request has written %q", textsOf(left))
		}
	}
}

func TestAnOriginIsNotTakenForItsStore(t *testing.T) {
	n := startNode(t, auth.Open)
	n.makeDyingQueue("jobs", "jobs.dead")
	n.expect(200, nobody, "POST /api/v1/dead-letters/replay", `{"kind":"queue","vhost":"/","name":"jobs.dead"}`)
	if said := n.expect(409, nobody, "POST /api/v1/dead-letters/replay", `{"kind":"queue","vhost":"/","name":"jobs"}`); !strings.Contains(said, "another queue") {
		t.Error(said)
	}
}

func TestStoresFollowTheBindings(t *testing.T) {
	n := startNode(t, auth.Open)
	change := func(change controller.Topology) {
		n.changeForMessages(func(b *broker.Broker, done func(error)) { b.ChangeTopology(change, done) })
	}
	expectStores := func(want int) {
		t.Helper()
		if got := answerOf[api.DeadLetterStores](n, nobody, "GET /api/v1/dead-letters", nil); got.Total != want {
			t.Errorf("got %+v, want %d stores", got, want)
		}
	}
	for name, deadLetter := range map[string]*controller.DeadLetter{"jobs": {Exchange: "amq.fanout"}, "dead": nil} {
		change(controller.Topology{CreateQueue: &controller.QueueSpec{
			Name: exchange.Name{Vhost: "/", Name: name}, Lanes: 1, Durable: true, DeadLetter: deadLetter,
		}})
	}
	binding := &exchange.Binding{Source: exchange.Name{Vhost: "/", Name: "amq.fanout"}, Destination: "dead"}
	expectStores(0)
	change(controller.Topology{Bind: binding})
	expectStores(1)
	change(controller.Topology{Unbind: binding})
	expectStores(0)
}

func TestACompactedTopicTakesNoMessageWithoutAKey(t *testing.T) {
	n := startNode(t, auth.Open)
	n.changeForMessages(func(b *broker.Broker, done func(error)) {
		spec := controller.TopicSpec{
			Name: "table", Partitions: 1, ReplicationFactor: controller.Default, Config: controller.TopicConfig{"cleanup.policy": "compact"},
		}
		b.EnsureTopic(spec, func(_ *controller.Topic, err error) { done(err) })
	})
	n.expect(200, nobody, "POST /api/v1/topics/table/messages", `{"messages":[{"key":{"text":"k"}}]}`)
	if said := n.expect(400, nobody, "POST /api/v1/topics/table/messages", oneMessage); !strings.Contains(said, "without a key") {
		t.Error(said)
	}
}

func (n *testNode) allowByName(name string, action auth.Action, r auth.Resource) {
	rule := map[string]any{"user": name, "host": "*", "kind": r.Kind, "vhost": r.Vhost, "match": "literal", "name": r.Name, "action": action}
	answerOf[Done](n, root, "PATCH /api/v1/rules", map[string]any{"add": []any{rule}})
}

func TestAReplayOfAQueueNeedsBothEndsAndBelievesOnlyTheServer(t *testing.T) {
	t.Parallel()
	const replay = "POST /api/v1/dead-letters/replay"
	n := startNode(t, auth.Required)
	n.makeDyingQueue("work", "dead")
	n.produceTexts("/api/v1/queues/%2F/dead/messages", []api.Header{{Name: "x-death", Value: &api.Bytes{Text: "work"}}}, "forged")
	n.produceTexts("/api/v1/queues/%2F/work/messages", []api.Header{{Name: "amqp.expiration", Value: &api.Bytes{Text: "0"}}}, "a", "b", "c")
	n.awaitDeadLetters(4)
	f := api.DeadLetterFilter{Ref: api.Ref{Kind: api.KindQueue, Vhost: "/", Name: "dead"}}
	body, _ := json.Marshal(f)
	for name, action := range map[string]auth.Action{"reader": auth.Read, "writer": auth.Write} {
		n.addUser(name)
		n.allowByName(name, auth.Describe, auth.Vhost("/"))
		n.allowByName(name, action, auth.Queue("/", "dead"))
		n.allowByName(name, action, auth.Exchange("/", ""))
		n.expect(http.StatusForbidden, user(name), replay, string(body))
	}
	n.allowByName("reader", auth.Write, auth.Exchange("/", ""))

	steps := make(chan api.Replayed)
	for range 4 {
		go func() { steps <- answerOf[api.Replayed](n, user("reader"), replay, f) }()
	}
	replayed := 0
	for range 4 {
		step := <-steps
		if replayed += step.Replayed; len(step.Skipped) != 1 || !strings.Contains(step.Skipped[0], "offset 0: the server did not") {
			t.Errorf("a step skipped %q", step.Skipped)
		}
	}
	back := textsOf(answerOf[api.Messages](n, root, "GET /api/v1/queues/%2F/work/messages", nil).Messages)
	if replayed != 3 || !slices.Equal(back, []string{"a", "b", "c"}) {
		t.Errorf("four replays at once report %d, and the origin has %q", replayed, back)
	}
}

func TestAReplayOfATopicLeavesWhatItsUserMayNotRead(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	n.makeMessageTopic("%DLQ%billing", 1)
	for _, source := range []string{"secrets", "orders"} {
		n.produceTexts("/api/v1/topics/%25DLQ%25billing/messages", []api.Header{{Name: "RETRY_TOPIC", Value: &api.Bytes{Text: source}}}, source)
	}
	n.addUser("clerk")
	n.allowByName("clerk", auth.Read, auth.Topic("orders"))
	list := "GET /api/v1/dead-letters/messages?kind=topic&name=" + url.QueryEscape("%DLQ%billing")
	n.expect(http.StatusForbidden, user("clerk"), list, "")
	n.allowByName("clerk", auth.Read, auth.Group("billing"))
	n.expect(http.StatusForbidden, user("clerk"), "GET /api/v1/topics/%25DLQ%25billing/messages", "")
	if seen := answerOf[api.DeadLetters](n, user("clerk"), list, nil).DeadLetters; len(seen) != 1 || seen[0].Topic != "orders" {
		t.Errorf("the clerk sees %+v", seen)
	}
	f := api.DeadLetterFilter{Ref: api.Ref{Kind: api.KindTopic, Name: "%DLQ%billing"}}
	for _, want := range []int{1, 0} {
		if step := answerOf[api.Replayed](n, user("clerk"), "POST /api/v1/dead-letters/replay", f); step.Replayed != want || len(step.Skipped) > 0 {
			t.Errorf("got %+v, want %d replayed", step, want)
		}
	}
	retries := textsOf(answerOf[api.Messages](n, root, "GET /api/v1/topics/%25RETRY%25billing/messages", nil).Messages)
	if left := answerOf[api.DeadLetters](n, root, list, nil).DeadLetters; len(left) != 1 || left[0].Topic != "secrets" || !slices.Equal(retries, []string{"orders"}) {
		t.Errorf("the group gets %q, and there is left %+v", retries, left)
	}
}
