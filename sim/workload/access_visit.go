package workload

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // RocketMQ's signature is HMAC-SHA1
	"encoding/base64"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
	"tercet/node/amqp091"
	"tercet/node/remoting"
)

const (
	tryInterval = 500 * time.Millisecond
	// leavePercent is the chance that a client connects anew after a request.
	leavePercent = 3
)

// A visit is one connection, on which a user tries its right again and again.
type visit struct {
	*client
	booth   *booth
	tenancy *tenancy
	// node counts from 0.
	node int
}

func (s *booth) try(c *client, node int) {
	for ; c.w.phase == running; c.sleep(around(c.rng, tryInterval)) {
		if s.tenancy == nil {
			continue
		}
		v := visit{client: c, booth: s, tenancy: s.tenancy, node: node}
		protocols := []func(){v.byKafka, v.byAMQP}
		if v.tenancy.way != byChangingThePassword { // which leaves the key as it is
			protocols = append(protocols, v.byRocketMQ)
		}
		pick(c.rng, protocols...)()
	}
}

// goesOn waits for the time of the next request.
func (v visit) goesOn() bool {
	v.sleep(around(v.rng, tryInterval))
	return v.w.phase == running && v.booth.tenancy == v.tenancy && !chance(v.rng, leavePercent)
}

func (v visit) record(protocol Feat, request string, start time.Duration, served bool) {
	t, tally := v.tenancy, v.w.access.tally
	v.history.RecordRightUse(checker.RightUse{
		Span: checker.Span{Start: start, End: v.now()}, User: t.user, Request: string(protocol) + " " + request,
		Node: int32(v.node + 1), Served: served,
	})
	switch {
	case served && t.revoked:
		tally[ServedWhileRevoked]++
	case served:
		tally[protocol+servedWithRight]++
	case t.revoked:
		tally[protocol+refusedRevoked]++
	case !t.granted:
		tally[RefusedStranger]++
	}
}

// ask is [client.ask] on this very connection, since a new one would be anonymous.
func (n *conn) ask(request kmsg.Request, wait time.Duration) *call {
	if n.closed {
		return &call{Span: checker.Span{Start: n.client.now(), End: n.client.now()}, conn: n, request: request, err: errDisconnected}
	}
	k := n.send(request, wait, nil)
	n.client.await(func() bool { return k.done })
	return k
}

// loginToKafka returns nil unless it has logged in. The client must have no connection to that address.
func (c *client) loginToKafka(address, user string) (_ *conn, refused bool) {
	n := c.connect(endpoint{address: address})
	k := n.ask(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, 0)
	if k.err != nil || !k.accepted(k.response.(*kmsg.SASLHandshakeResponse).ErrorCode, nil) {
		return nil, false
	}
	// A node that is cut off waits a second for the controller.
	if k = n.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + AccessPassword)}, 2*time.Second); k.err != nil {
		return nil, false
	}
	legal := []*kerr.Error{kerr.SaslAuthenticationFailed}
	if user == AccessKeeper {
		legal = nil
	}
	if !k.accepted(k.response.(*kmsg.SASLAuthenticateResponse).ErrorCode, legal) {
		return nil, true
	}
	return n, false
}

func (v visit) byKafka() {
	defer v.disconnect()
	start := v.now()
	n, refused := v.loginToKafka(v.w.env.Bootstrap[v.node], v.tenancy.user)
	if refused {
		v.record("kafka", "login", start, false)
	}
	for more := n != nil; more && !n.closed; more = v.goesOn() {
		k := n.ask(v.kafkaRequest(), 0)
		if k.err != nil {
			return
		}
		if code := firstCode(k.response); code == 0 || code == kerr.TopicAuthorizationFailed.Code {
			v.record("kafka", kmsg.NameForKey(k.request.Key()), k.Start, code == 0)
		}
	}
}

func (v visit) kafkaRequest() kmsg.Request {
	index := int32(v.rng.IntN(len(v.w.env.Bootstrap)))
	switch v.rng.IntN(3) {
	case 0:
		return metadataRequest(guardedTopic)
	case 1:
		f := fetcher{client: v.client, maxBytes: 1, partitionBytes: 1}
		fetch := f.request([]*cursor{newCursor(checker.Partition{Topic: guardedTopic, Index: index}, 0, -1)})
		fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = -1
		return fetch
	}
	_, records := v.w.newBatch(1, unstamped, codecNone)
	produce := kmsg.NewPtrProduceRequest()
	produce.Acks, produce.TimeoutMillis = -1, int32(v.timeout().Milliseconds()/2)
	produce.Topics = []kmsg.ProduceRequestTopic{{
		Topic: guardedTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: records}},
	}}
	return produce
}

func firstCode(response kmsg.Response) int16 {
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		if len(r.Topics) > 0 {
			return r.Topics[0].ErrorCode
		}
	case *kmsg.ProduceResponse:
		if len(r.Topics) > 0 && len(r.Topics[0].Partitions) > 0 {
			return r.Topics[0].Partitions[0].ErrorCode
		}
	case *kmsg.FetchResponse:
		if len(r.Topics) > 0 && len(r.Topics[0].Partitions) > 0 {
			return r.Topics[0].Partitions[0].ErrorCode
		}
	}
	return kerr.UnknownServerError.Code
}

// byAMQP reaches a topic through a queue that reads it.
func (v visit) byAMQP() {
	k := v.loginToAMQP(v.node, v.tenancy.user, AccessPassword)
	defer k.drop(errDisconnected)
	var ch *amqpChannel
	for more := true; more; more = v.goesOn() {
		if ch == nil || !ch.open() {
			if ch = k.openChannel(); ch == nil {
				return
			}
		}
		name, method := "basic.get", amqp091.Method(&amqp091.BasicGet{Queue: emptyTopic})
		if chance(v.rng, 50) {
			name, method = "queue.declare", &amqp091.QueueDeclare{Queue: emptyTopic, Durable: true, Arguments: table("x-topic", emptyTopic)}
		}
		start := v.now()
		if served := ch.call(method, amqp091.AccessRefused, amqp091.NotFound) != nil; served || ch.closedWith == amqp091.AccessRefused {
			v.record("amqp", name, start, served)
		}
	}
}

func (v visit) byRocketMQ() {
	t := thread{v.client, &app{id: v.name, dialect: java5, binary: true}}
	defer t.exit(false)
	for more := true; more; more = v.goesOn() {
		q := messageQueue{Topic: guardedTopic, ID: int32(v.rng.IntN(len(v.w.env.Bootstrap)))}
		name, request := "pull", remoting.NewRequest(remoting.Pull, q.pullArgs(guardedTopic, 0, 1, remoting.PullHasExpression), nil)
		if request.Fields["subscription"] = everything.expression; chance(v.rng, 50) {
			message := remoting.Message{Body: []byte(v.tenancy.user)}
			name, request = "send", t.request(envelope{Message: message, code: remoting.SendV2, group: senderGroup}, q)
		}
		sign(request, v.tenancy.user)
		x := t.exchange(v.w.env.Access.Brokers[v.node], request, t.timeout())
		if x.is(remoting.Success, remoting.NothingNew, remoting.NoPermission) {
			v.record("rocketmq", name, x.Start, !x.is(remoting.NoPermission))
		}
	}
}

func sign(request *command, user string) {
	request.Fields[remoting.FieldAccessKey] = user
	h := hmac.New(sha1.New, []byte(AccessPassword))
	for _, name := range slices.Sorted(maps.Keys(request.Fields)) {
		h.Write([]byte(request.Fields[name]))
	}
	h.Write(request.Body)
	request.Fields[remoting.FieldSignature] = base64.StdEncoding.EncodeToString(h.Sum(nil))
}
