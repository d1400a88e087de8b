package admin

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/storage/batch"
	"tercet/storage/disk"
)

func (n *testNode) waitUntil(what string, holds func(b *broker.Broker) bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if held, _ := ask(n.bridge, func() bool { return holds(n.bridge.node.Broker()) }); held {
			return
		}
	}
	n.t.Fatalf("it never came true that %s", what)
}

// A node learns that a topic's queues have gone before the topic's shards do, so it can still read the messages.
func TestAReplayStopsIfItsStoreIsDeletedWhileItWaits(t *testing.T) {
	t.Parallel()
	const store, claimProcedure = "%DLQ%billing", broker.ProcOperator + 32
	n := startNode(t, auth.Required)
	n.makeMessageTopic(store, 1)
	n.produceTexts("/api/v1/topics/%25DLQ%25billing/messages", []api.Header{{Name: "RETRY_TOPIC", Value: &api.Bytes{Text: "orders"}}}, "a")
	claim := func(release bool) {
		n.changeForMessages(func(b *broker.Broker, done func(error)) {
			args := fmt.Appendf(nil, `{"store":%d,"token":1,"release":%t}`, b.Topic(store).Partitions[0].ID, release)
			b.Call(b.NodeID(), claimProcedure, args, time.Minute, func(_ []byte, err error) { done(err) })
		})
	}
	claim(false)
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		n.expect(http.StatusNotFound, root, "POST /api/v1/dead-letters/replay", `{"kind":"topic","name":"`+store+`"}`)
	}()
	n.waitUntil("the replay has its queue", func(b *broker.Broker) bool {
		b.Call(b.NodeID(), claimProcedure, fmt.Appendf(nil, `{"store":%d,"token":1}`, b.Topic(store).Partitions[0].ID), time.Minute, func([]byte, error) {})
		return b.Queue(controller.ReplayQueue(store)) != nil
	})
	n.changeForMessages(func(b *broker.Broker, done func(error)) {
		b.ChangeTopology(controller.Topology{DeleteQueue: b.Queue(controller.ReplayQueue(store)).ID}, done)
	})
	claim(true)
	<-finished
}

// A queue that is not durable lingers after a restart of the whole cluster, until a node announces its new life.
func TestNothingIsSentToAQueueThatARestartHasEnded(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]string{"dead-letters/replay": "no longer exists", "queues/%2F/old/messages": "no queue"} {
		n := startNode(t, auth.Required)
		n.makeDyingQueue("work", "dead")
		old := controller.QueueSpec{Name: exchange.Name{Vhost: "/", Name: "old"}, Lanes: 1, DeadLetter: &controller.DeadLetter{Key: new("dead")}}
		n.changeForMessages(func(b *broker.Broker, done func(error)) {
			b.ChangeTopology(controller.Topology{CreateQueue: &old}, done)
		})
		n.changeForMessages(func(b *broker.Broker, done func(error)) {
			expired := batch.Record{Headers: []batch.Header{{Key: "amqp.expiration", Value: []byte("0")}}}
			letter, err := amqp.Compose(b.Queue(old.Name), expired, auth.Principal{})
			b.Publish(letter.Target, letter.Content, unheard{})
			done(err)
		})
		n.awaitDeadLetters(1)
		if strings.HasSuffix(call, "replay") {
			n.says(200, root, "POST /api/v1/"+call, `{"kind":"queue","vhost":"/","name":"dead"}`, want)
		} else {
			n.says(404, root, "POST /api/v1/"+call, oneMessage, want)
		}
	}
}

type unheard struct{}

func (unheard) Published(error) {}

// A fillableDir says that its disk is full once it is told to.
type fillableDir struct {
	disk.Dir
	full *atomic.Bool
}

func (d fillableDir) Space() (free, total int64, err error) {
	if d.full.Load() {
		return 1 << 20, 1 << 40, nil
	}
	return 1 << 39, 1 << 40, nil
}

// What is published waits for space without end, so each request that gave up would leave its messages in memory.
func TestAFullDiskRefusesWritesAndReplaysAtOnce(t *testing.T) {
	t.Parallel()
	var full atomic.Bool
	n := startNodeWith(t, auth.Required, func(config *node.Config, env *node.Env) {
		config.Upkeep.ReserveBytes, env.LogDir = 2<<20, fillableDir{env.LogDir, &full}
	})
	n.makeDyingQueue("work", "dead")
	n.produceTexts("/api/v1/queues/%2F/work/messages", []api.Header{{Name: "amqp.expiration", Value: &api.Bytes{Text: "0"}}}, "a")
	n.awaitDeadLetters(1)
	full.Store(true)
	n.waitUntil("the disk is full", func(b *broker.Broker) bool { return b.Condition().DiskFull })
	n.says(503, root, "POST /api/v1/queues/%2F/work/messages", oneMessage, "0 of 1 messages are written; "+broker.ErrDiskFull.Error())
	n.says(200, root, "POST /api/v1/dead-letters/replay", `{"kind":"queue","vhost":"/","name":"dead"}`, broker.ErrDiskFull.Error())
	n.awaitDeadLetters(1)
}

// A client that hung up could skip a wait that came after the write.
func TestAWriteWaitsForItsQuotaFirst(t *testing.T) {
	t.Parallel()
	const path = "/api/v1/topics/orders/messages"
	n := startNode(t, auth.Required)
	n.makeMessageTopic("orders", 1)
	n.addUser("ann")
	n.allowByName("ann", auth.Write, auth.Topic("orders"))
	n.expect(200, root, "PATCH /api/v1/quotas/ann", `{"bytes_in":10000}`)
	began := time.Now()
	n.expect(200, user("ann"), "POST "+path, `{"messages":[{"body":{"text":"`+strings.Repeat("x", 20000)+`"}}]}`)
	if waited := time.UnixMilli(answerOf[api.Messages](n, root, "GET "+path, nil).Messages[0].StoredAt).Sub(began); waited < 900*time.Millisecond {
		t.Errorf("two seconds' worth was stored after %v", waited)
	}
}

func TestTheListOfStoresHidesTheQueueOfRefusedMessages(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	n.makeDyingQueue("work", "amq.refused")
	n.addUser("ann")
	n.expect(200, root, "POST "+GrantsPath, `{"user":"ann","vhost":"/","configure":".*","write":".*","read":".*"}`)
	n.says(200, user("ann"), "GET /api/v1/dead-letters", "", `"total":0`)
}

func TestOddPlacesAndCursorsAreAnswered(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	n.makeMessageTopic("orders", 2)
	n.makeDyingQueue("work", "dead")
	n.expect(201, root, "PUT /api/queues/%2F/reader", `{"arguments":{"x-topic":"orders","x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	n.expect(201, root, "PUT /api/queues/%2F/stream", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	for _, name := range []string{"topics/orders", "queues/%2F/work", "queues/%2F/dead", "queues/%2F/stream"} {
		n.expect(200, root, "POST /api/v1/"+name+"/messages", `{"messages":[{},{"body":{}},{"key":{"text":"k"},"body":{"base64":"gICAgICA"}}]}`)
	}
	const far = "9223372036854775805"
	for _, name := range []string{"orders", "work", "stream", "reader"} {
		path, ref := "queues/%2F/"+name, "kind=queue&vhost=/&name="+name
		if name == "orders" {
			path, ref = "topics/orders", "kind=topic&name=orders"
		}
		for _, query := range []string{"offset=" + far, "time=" + far, "time=0", "limit=0", "limit=0&last=true", "last=true&max_body=1", "max_body=4"} {
			page := answerOf[api.Messages](n, root, "GET /api/v1/"+path+"/messages?"+query, nil)
			answerOf[api.Messages](n, root, "GET /api/v1/"+path+"/messages?last=true&cursor="+page.Cursor, nil)
		}
		for _, query := range []string{"offset=" + far, "offset=0", "id=-0000000000000000000000000000001"} {
			answerOf[api.Trace](n, root, "GET /api/v1/trace?"+ref+"&"+query, nil)
		}
		if found := answerOf[api.Trace](n, root, "GET /api/v1/trace?"+ref+"&key=k", nil).Found; len(found) != 1 {
			t.Errorf("a trace of %s finds %+v", name, found)
		}
	}
	n.says(200, root, "POST /api/v1/dead-letters/replay", `{"kind":"queue","vhost":"/","name":"dead","offset":`+far+`}`, `"replayed":0`)
}
