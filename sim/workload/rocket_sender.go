package workload

import (
	"bytes"
	"strconv"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	correlationName = "CORRELATION_ID"
	// minPlainWeight keeps some sends plain, whatever the other kinds add up to.
	minPlainWeight = 10
)

// runSender is a RocketMQ producer. Its last life goes on to the end of the run, to answer check-backs.
func runSender(c *client) {
	w, r := c.w, &c.w.rocket
	c.goal = "finish its sends"
	c.awaitTopic(r.topic)
	pause := time.Second * time.Duration(r.Producers) / time.Duration(r.MessagesPerSecond)
	for {
		t := c.newApp(r.topic)
		t.serve = t.serveSender
		// An application waits for its first route before it takes on work.
		for pace := (backoff{}); len(t.route(r.topic).writable) == 0; {
			t.sleep(pace.next(t.rng))
		}
		t.pollRoutes()
		body := remoting.JSON(heartbeatBody{ClientID: t.id, Producers: []producerData{{senderGroup}}})
		t.every(heartbeatInterval, func(t thread) { t.heartbeat(body, away) })
		idle := false
		t.fork(func(t thread) {
			for ; w.phase == running; t.sleep(around(t.rng, pause)) {
				t.sendOne()
			}
			idle = true
			w.wakeAll()
		})
		if c.awaitFor(c.drawDeath()-c.now(), func() bool { return w.phase > running }); w.phase > running {
			c.await(func() bool { return idle })
			c.goal = ""
			w.writerEnded()
			return
		}
		c.note("crashes")
		t.exit(chance(c.rng, 30))
		c.sleep(around(c.rng, time.Second))
	}
}

func (t thread) sendOne() {
	r, d := &t.w.rocket, t.newDraft()
	special := r.BatchPercent + r.TimerPercent + r.TransactionPercent + r.RequestPercent
	roll := t.rng.IntN(max(100, special+minPlainWeight))
	switch {
	case roll >= special:
		t.sendPlain(d)
	case roll < r.BatchPercent:
		if d.count = between(t.rng, 2, 5); t.send(d).err == nil {
			r.count(batchSends)
		}
	case roll < r.BatchPercent+r.TimerPercent:
		t.sendTimer(d)
	case roll < special-r.RequestPercent:
		t.transact(d)
	default:
		t.sendRequest(d)
	}
}

// sendPlain is mostly synchronous. The other ways make one attempt, at a queue that the application chose.
func (t thread) sendPlain(d *draft) {
	queues := t.route(t.w.rocket.topic).writable
	if len(queues) > 0 && chance(t.rng, 20) {
		d.oneWay = chance(t.rng, 50)
		// The Go client waits longer than a broker does, and so hears that a send is undecided.
		limit := t.timeout() + pick(t.rng, 0, 5*time.Second)
		t.fork(func(t thread) { t.attempt(d, pick(t.rng, queues...), limit) })
		return
	}
	began := t.now()
	if err := t.send(d).err; err != nil {
		t.history.RecordSendFailure(checker.SendFailure{
			Span: checker.Span{Start: began, End: t.now()}, Client: t.name, Cause: err.Error(),
		})
		return
	}
	t.w.rocket.count(plainSends)
}

// levelDelay clamps the level, as a broker does.
func levelDelay(level int) time.Duration {
	levels := DelayLevels()
	return levels[min(level, len(levels))-1]
}

func (t thread) sendTimer(d *draft) {
	r := &t.w.rocket
	wait := between(t.rng, 1, r.MaxDelayMillis)
	name, value, hold := remoting.PropertyDelayMillis, int64(wait), checker.Hold{Delay: millis(wait)}
	switch t.rng.IntN(4) {
	case 0:
		level := between(t.rng, 1, len(DelayLevels())+1)
		name, value, hold.Delay = remoting.PropertyDelayLevel, int64(level), levelDelay(level)
	case 1:
		name, value = remoting.PropertyDelaySeconds, int64(wait+999)/1000
		hold.Delay = time.Duration(value) * time.Second
	case 2:
		// Some of these are in the past.
		name, value = remoting.PropertyDeliverMillis, t.w.env.Loop.Now().UnixMilli()+int64(wait-r.MaxDelayMillis/10)
		hold = checker.Hold{Until: time.Duration(value) * time.Millisecond}
	}
	d.properties, d.hold = d.properties.With(name, remoting.Number(value)), &hold
	if x := t.send(d); x.err == nil {
		r.count(timerSends)
		if hold.Delay > 0 {
			r.timersDue = append(r.timersDue, x.Start+hold.Delay)
		}
	}
}

// A request is a message whose sender waits for a reply.
type request struct {
	from     string
	answered bool
}

func (t thread) sendRequest(d *draft) {
	d.tag = requestTag
	d.properties = d.properties.With(remoting.PropertyReplyTo, t.id).With("TTL", "3000").
		With(correlationName, d.properties.Get(remoting.PropertyUniqueKey))
	d.made = func(id uint64) { t.w.rocket.requests[id] = &request{from: t.id} }
	t.send(d)
}

func replyBody(id uint64) []byte { return strconv.AppendUint([]byte("reply to "), id, 10) }

// reply answers a request as MessageUtil.createReplyMessage does, but with the id of the copy that it got.
func (t thread) reply(m *remoting.Message) {
	id, cluster := idOf(m.Body), m.Properties.Get(remoting.PropertyCluster)
	asked := t.w.rocket.requests[id]
	if cluster == "" || asked == nil {
		t.fault("request %d arrived with the properties %q", id, m.Properties)
		return
	}
	e := envelope{code: remoting.SendReplyV2, group: "repliers"}
	e.Body = replyBody(id)
	e.Properties = e.Properties.With("MSG_TYPE", "reply").With(correlationName, strconv.FormatUint(id, 10)).
		With(remoting.PropertyReplyTo, m.Properties.Get(remoting.PropertyReplyTo))
	t.sendSync(cluster+remoting.ReplySuffix, func(to messageQueue, limit time.Duration) *exchange {
		asked.answered = true
		// A node looks for a requester for a second. To give up sooner would cost the connection, and its pulls.
		x := t.exchange(t.masters[to.Broker], t.request(e, to), max(limit, 1500*time.Millisecond))
		t.succeeded(x, away...)
		return x
	})
}

func (t thread) serveSender(ch *channel, got *command) {
	switch got.Code {
	case remoting.CheckTransaction:
		t.answerCheckBack(ch.address, got)
	case remoting.DeliverReply:
		id, _ := strconv.ParseUint(remoting.Properties(got.Fields["properties"]).Get(correlationName), 10, 64)
		asked := t.w.rocket.requests[id] // a malformed id names none
		if asked == nil || asked.from != t.id || !asked.answered || !bytes.Equal(inflated(got), replyBody(id)) {
			t.fault("%s pushed the reply %q with %q, which nobody had sent to %s", ch.address, got.Body, got.Fields, t.id)
			return
		}
		t.w.rocket.count(replies)
		ch.stream.Send(got.Response(remoting.Success, "").Frame()...)
	default:
		t.fault("%s sent a producer request %d", ch.address, got.Code)
	}
}
