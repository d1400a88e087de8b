package workload

import (
	"slices"
	"strconv"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	senderGroup = "senders"
	// compressFrom is the size from which clients compress a body.
	compressFrom = 4 << 10
)

// An envelope is a send request's contents.
type envelope struct {
	remoting.Message
	code       remoting.Code
	group      string
	maxRetries int
}

// request builds the send as the client's library would.
func (t thread) request(e envelope, to messageQueue) *command {
	if e.code != remoting.SendBatch && (len(e.Body) >= compressFrom || chance(t.rng, t.w.config.CompressedPercent/3)) {
		e.Body, e.SysFlag = t.w.rocket.deflate(e.Body), e.SysFlag|remoting.SysCompressed
	}
	long := t.dialect == golang && e.code == remoting.SendV2
	if long {
		e.code = remoting.Send
	}
	args := make(fields, 13)
	set := func(short, name, value string) {
		if !long {
			name = short
		}
		args[name] = value
	}
	set("a", "producerGroup", e.group)
	set("b", "topic", to.Topic)
	set("c", "defaultTopic", remoting.TemplateTopic)
	set("d", "defaultTopicQueueNums", "1")
	set("e", "queueId", remoting.Number(to.ID))
	set("f", "sysFlag", remoting.Number(e.SysFlag))
	set("g", "bornTimestamp", remoting.Number(t.w.env.Loop.Now().UnixMilli()))
	set("h", "flag", "0")
	set("i", "properties", string(e.Properties))
	set("j", "reconsumeTimes", remoting.Number(e.Retries))
	set("m", "batch", strconv.FormatBool(e.code == remoting.SendBatch))
	if e.maxRetries > 0 {
		set("l", "maxReconsumeTimes", remoting.Number(e.maxRetries))
	}
	if t.dialect == java5 {
		set("n", "bname", to.Broker)
	}
	return remoting.NewRequest(e.code, args, e.Body)
}

// outcome says what a write's answer proves. Only code 1 is indefinite.
func (t thread) outcome(x *exchange, legal []remoting.Code) checker.Outcome {
	switch {
	case t.succeeded(x, legal...):
		return checker.Acked
	case !x.written || x.answer != nil && !x.is(remoting.SystemError):
		return checker.Refused
	}
	return checker.Unknown
}

// sendSync makes attempts as a synchronous send does, each at another broker name than the last if there is
// one. Java's share one time limit. It returns the last, which has no error if the send succeeded.
func (t thread) sendSync(topic string, attempt func(to messageQueue, limit time.Duration) *exchange) *exchange {
	attempts, deadline := 3, t.now()+t.timeout()
	if t.dialect == golang {
		attempts++
	}
	x, failedAt := &exchange{err: errNoRoute}, ""
	for turn := t.rng.IntN(1 << 20); attempts > 0 && x.err != nil; attempts-- {
		queues, limit := t.route(topic).writable, t.timeout()
		if t.dialect != golang {
			limit = deadline - t.now()
		}
		if len(queues) == 0 || limit <= 0 {
			break
		}
		if others := slices.DeleteFunc(slices.Clone(queues), func(q messageQueue) bool { return q.Broker == failedAt }); len(others) > 0 {
			queues = others
		}
		turn++
		to := queues[turn%len(queues)]
		if x = attempt(to, limit); x.err == nil && failedAt != "" && failedAt != to.Broker {
			t.w.rocket.count(aliasRescues)
		}
		failedAt = to.Broker
	}
	return x
}

// A draft is what the application wants to send.
type draft struct {
	// count is above 1 for a batch.
	count      int
	tag        string
	properties remoting.Properties
	hold       *checker.Hold
	oneWay     bool
	// made, if set, hears the id of each attempt's message before it is sent.
	made func(id uint64)
}

// newDraft gives the send a unique key that all of its attempts share.
func (t thread) newDraft() *draft {
	t.w.lastMessage++
	key := remoting.Properties("").With(remoting.PropertyUniqueKey, "KEY"+strconv.FormatUint(t.w.lastMessage, 10))
	return &draft{count: 1, tag: pick(t.rng, tags[:len(tags)-1]...), properties: key}
}

// attempt sends a draft once, and records that as a send of its own.
func (t thread) attempt(d *draft, to messageQueue, limit time.Duration) *exchange {
	send := &checker.Send{Client: t.name, Partition: checker.Partition{Topic: to.Topic, Index: to.ID}, Hold: d.hold}
	e := envelope{code: remoting.SendV2, group: senderGroup}
	for range d.count {
		wire, message := t.w.newMessage(d.tag, d.properties)
		if send.Messages = append(send.Messages, message); d.count == 1 {
			e.Message = wire
		} else {
			e.code, e.Body = remoting.SendBatch, wire.AppendBatchEntry(e.Body)
		}
	}
	if d.hold != nil && d.hold.Half {
		e.SysFlag = remoting.SysPrepared
	}
	id, request := send.Messages[0].ID, t.request(e, to)
	if d.oneWay {
		request.Flag = remoting.FlagOneWay
	}
	if d.made != nil {
		d.made(id)
	}
	t.history.RecordSend(send)
	attempt := t.history.RecordAttempt(send, 0, t.now())
	x := t.exchange(t.masters[to.Broker], request, limit)
	if attempt.End, attempt.Outcome = x.End, t.outcome(x, away); attempt.Outcome != checker.Acked {
		return x
	}
	t.w.acked += d.count
	if queue := t.number(x, "queueId"); queue != int64(to.ID) {
		t.fault("%s for queue %d was answered with queue %d", x, to.ID, queue)
	}
	if d.hold != nil {
		attempt.Outcome = checker.Accepted
		t.note("message %d is held for %s by %s: %+v", id, send.Partition, x.address, *d.hold)
	} else {
		attempt.Offset = t.number(x, "queueOffset")
		t.note("message %d is at %s offset %d, says %s", id, send.Partition, attempt.Offset, x.address)
	}
	return x
}

func (t thread) send(d *draft) *exchange {
	return t.sendSync(t.w.rocket.topic, func(to messageQueue, limit time.Duration) *exchange { return t.attempt(d, to, limit) })
}
