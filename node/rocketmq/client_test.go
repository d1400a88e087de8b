package rocketmq_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"tercet/node/remoting"
	"tercet/transport"
)

type fields = remoting.Fields

// A client is one bare connection, to a broker or to a name server. It fails its test if it gets an answer that
// it is not owed.
type client struct {
	*member
	conn transport.Conn
	// binary selects the type of its headers.
	binary bool
	closed bool
	// user, if set, signs every request.
	user string

	lastOpaque int32
	// answers has a nil for each request that awaits one.
	answers map[int32]*remoting.Command
	// calls holds the server's own requests.
	calls []*remoting.Command
}

const clientHost = "10.0.1.1"

func (m *member) dial() *client { return m.dialDeaf(m.config.RocketMQAddress).listen() }

func (m *member) dialNameServer() *client { return m.dialDeaf(m.config.NameServerAddress).listen() }

// dialDeaf returns a client that reads nothing until it listens.
func (m *member) dialDeaf(address string) *client {
	return &client{member: m, conn: m.connect(clientHost, address), answers: map[int32]*remoting.Command{}}
}

func (c *client) listen() *client {
	c.conn.Start(c, c, transport.Window{Frames: 1, Bytes: 1})
	return c
}

func (*client) PrefixSize() int                  { return 8 }
func (*client) Decode(frame []byte) (any, error) { return remoting.Decode(frame) }
func (c *client) Closed(error)                   { c.closed = true }

// FrameSize has the Java client's one limit.
func (c *client) FrameSize(prefix []byte) (int, error) {
	size := 4 + int(binary.BigEndian.Uint32(prefix))
	if size > 16<<20 {
		c.world.Fail(fmt.Errorf("the server sent a frame of %d bytes", size))
	}
	return size, nil
}

func (c *client) Receive(message any, size int) {
	c.conn.Release(size)
	command := message.(*remoting.Command)
	switch earlier, asked := c.answers[command.Opaque]; {
	case !command.IsResponse():
		c.calls = append(c.calls, command)
	case !asked || earlier != nil:
		c.world.Fail(fmt.Errorf("an answer that is not owed: %+v", command))
	default:
		c.answers[command.Opaque] = command
	}
}

// post numbers and sends a request.
func (c *client) post(request *remoting.Command) (opaque int32) {
	c.lastOpaque++
	if request.Opaque, request.Binary = c.lastOpaque, c.binary; !request.IsOneWay() {
		c.answers[c.lastOpaque] = nil
	}
	if c.user != "" {
		request = signed(request, c.user, keyOf(c.user))
	}
	c.conn.Send(request.Frame()...)
	return c.lastOpaque
}

func (c *client) answerTo(opaque int32) *remoting.Command {
	c.t.Helper()
	c.await("a request is answered", func() bool { return c.answers[opaque] != nil || c.closed })
	if c.answers[opaque] == nil {
		c.t.Fatalf("the connection was closed\n%s", &c.log)
	}
	return c.answers[opaque]
}

func (c *client) ask(request *remoting.Command) *remoting.Command {
	c.t.Helper()
	return c.answerTo(c.post(request))
}

// want asks, and checks the answer's code.
func (c *client) want(code remoting.Code, request *remoting.Command) *remoting.Command {
	c.t.Helper()
	response := c.ask(request)
	if response.Code != code {
		c.t.Fatalf("request %d %.300s: got code %d (%s), want %d", request.Code, fmt.Sprint(request.Fields), response.Code, response.Remark, code)
	}
	return response
}

func (c *client) ok(request *remoting.Command) *remoting.Command {
	c.t.Helper()
	return c.want(remoting.Success, request)
}

// nextCall takes the server's next request of that code, and passes over others.
func (c *client) nextCall(code remoting.Code) (call *remoting.Command) {
	c.t.Helper()
	for call == nil || call.Code != code {
		c.await(fmt.Sprint("the server sends request ", code), func() bool { return len(c.calls) > 0 })
		call, c.calls = c.calls[0], c.calls[1:]
	}
	return call
}

func (c *client) number(from *remoting.Command, name string) int64 {
	c.t.Helper()
	value, err := strconv.ParseInt(from.Fields[name], 10, 64)
	must(c.t, err)
	return value
}

func (c *client) messages(from *remoting.Command) []remoting.Message {
	c.t.Helper()
	messages, err := remoting.DecodeMessages(from.Body)
	must(c.t, err)
	return messages
}

func bodyOf[B any](c *client, request *remoting.Command) (body B) {
	c.t.Helper()
	must(c.t, json.Unmarshal(c.ok(request).Body, &body))
	return body
}

// request takes the names and values of fields in turn.
func request(code remoting.Code, pairs ...any) *remoting.Command {
	return with(remoting.NewRequest(code, fields{}, nil), pairs...)
}

// with returns a copy that has more fields, or others.
func with(base *remoting.Command, pairs ...any) *remoting.Command {
	changed := *base
	changed.Fields = fields{}
	maps.Copy(changed.Fields, base.Fields)
	for i := 0; i < len(pairs); i += 2 {
		changed.Fields[pairs[i].(string)] = fmt.Sprint(pairs[i+1])
	}
	return &changed
}

func withBody(base *remoting.Command, body []byte) *remoting.Command {
	changed := with(base)
	changed.Body = body
	return changed
}

func oneWay(base *remoting.Command) *remoting.Command {
	changed := with(base)
	changed.Flag = remoting.FlagOneWay
	return changed
}

func properties(pairs ...string) (text remoting.Properties) {
	for i := 0; i < len(pairs); i += 2 {
		text += remoting.Properties(pairs[i] + "\x01" + pairs[i+1] + "\x02")
	}
	return text
}

// send is to the first queue, with the names and values of properties in turn.
func send(topic, body string, pairs ...string) *remoting.Command {
	return withBody(request(remoting.SendV2,
		"a", "producers", "b", topic, "c", "", "d", 4, "e", 0, "f", 0, "g", 1234, "h", 0, "i", properties(pairs...),
	), []byte(body))
}

func sendBatch(topic string, entries ...remoting.Message) *remoting.Command {
	batch := send(topic, "")
	batch.Code = remoting.SendBatch
	for _, entry := range entries {
		batch.Body = entry.AppendBatchEntry(batch.Body)
	}
	return batch
}

// pull is of the first queue for the group "g". It brings its own filter, which takes everything.
func pull(topic string, offset int64) *remoting.Command {
	return request(remoting.Pull, "consumerGroup", "g", "topic", topic, "queueId", 0, "queueOffset", offset, "maxMsgNums", 32,
		"sysFlag", remoting.PullHasExpression, "subscription", "*", "suspendTimeoutMillis", 15_000, "commitOffset", 0, "subVersion", 0)
}

func heldPull(topic string, offset int64) *remoting.Command {
	return with(pull(topic, offset), "sysFlag", remoting.PullHasExpression|remoting.PullMayWait)
}

// ofQueue is a request about the first queue, for the group "g".
func ofQueue(code remoting.Code, topic string, pairs ...any) *remoting.Command {
	return with(request(code, "consumerGroup", "g", "topic", topic, "queueId", 0), pairs...)
}

func commit(topic string, offset int64) *remoting.Command {
	return ofQueue(remoting.CommitOffset, topic, "commitOffset", offset)
}

func updateTopic(name string, read, write, perm int) *remoting.Command {
	return request(remoting.UpdateTopic, "topic", name, "readQueueNums", read, "writeQueueNums", write, "perm", perm)
}

func updateGroup(config string) *remoting.Command {
	return withBody(request(remoting.UpdateGroup), []byte(config))
}

// heartbeat is that of a consumer of the topic "t" in the group "g".
func heartbeat(id, model, kind, expression string) *remoting.Command {
	return withBody(request(remoting.Heartbeat), fmt.Appendf(nil,
		`{"clientID":%q,"consumerDataSet":[{"groupName":"g","messageModel":%q,"subscriptionDataSet":[`+
			`{"topic":"t","expressionType":%q,"subString":%q,"subVersion":7}]}]}`, id, model, kind, expression))
}

func join(id string) *remoting.Command { return heartbeat(id, "CLUSTERING", "TAG", "*") }

func producerHeartbeat(id string) *remoting.Command {
	return withBody(request(remoting.Heartbeat), fmt.Appendf(nil, `{"clientID":%q,"producerDataSet":[{"groupName":"producers"}]}`, id))
}

// locking is a lock or an unlock of queues of the topic "t", for the group "g".
func locking(code remoting.Code, id string, queues ...int) *remoting.Command {
	var set []map[string]any
	for _, queue := range queues {
		set = append(set, map[string]any{"brokerName": "tercet", "topic": "t", "queueId": queue})
	}
	return withBody(request(code), remoting.JSON(map[string]any{"consumerGroup": "g", "clientId": id, "mqSet": set}))
}

func (c *client) lock(id string, queues ...int) (held []int) {
	c.t.Helper()
	for _, queue := range bodyOf[struct{ LockOKMQSet []struct{ QueueID int } }](c, locking(remoting.Lock, id, queues...)).LockOKMQSet {
		held = append(held, queue.QueueID)
	}
	return held
}

func (c *client) createTopic(name string, queues int) {
	c.t.Helper()
	c.ok(updateTopic(name, queues, queues, 6))
}

// fill sends messages to the first queue, whose bodies count from zero.
func (c *client) fill(topic string, count int) {
	c.t.Helper()
	entries := make([]remoting.Message, count)
	for i := range entries {
		entries[i].Body = []byte(strconv.Itoa(i))
	}
	c.ok(sendBatch(topic, entries...))
}

func (c *client) end(topic string) int64 {
	c.t.Helper()
	return c.number(c.ok(ofQueue(remoting.GetMaxOffset, topic)), "offset")
}

func (c *client) stored(topic string) int64 {
	c.t.Helper()
	return c.number(c.ok(ofQueue(remoting.QueryOffset, topic)), "offset")
}

// drain pulls as a consumer does, from the first pull's offset to the end of its queue.
func (c *client) drain(first *remoting.Command) (all []remoting.Message) {
	c.t.Helper()
	end := c.number(c.ok(with(ofQueue(remoting.GetMaxOffset, first.Fields["topic"]), "queueId", first.Fields["queueId"])), "offset")
	for offset, deadline := c.number(first, "queueOffset"), c.world.Now()+patience; offset < end; {
		response := c.ask(with(first, "queueOffset", offset))
		if code := response.Code; code != remoting.Success && code != remoting.NothingNew && code != remoting.PullAgain || c.world.Now() > deadline {
			c.t.Fatalf("a pull at %d got code %d: %s", offset, code, response.Remark)
		}
		all, offset = append(all, c.messages(response)...), c.number(response, "nextBeginOffset")
	}
	return all
}

func bodies(messages []remoting.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, string(m.Body))
	}
	return texts
}

func offsets(messages []remoting.Message) (numbers []int64) {
	for _, m := range messages {
		numbers = append(numbers, m.QueueOffset)
	}
	return numbers
}

// locatorOf reads the end of a message id.
func (c *client) locatorOf(id string) int64 {
	c.t.Helper()
	locator, err := strconv.ParseInt(id[len(id)-16:], 16, 64)
	must(c.t, err)
	return locator
}
