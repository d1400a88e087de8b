package rocketmq

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/node/shard"
	"tercet/storage/batch"
)

const (
	maxHold = time.Minute
	// A pull is answered with at most so many messages, or bytes of them, or else with one.
	maxPullMessages = 1024
	maxPullBytes    = 1 << 20
	// pullReadBytes is how much is read at once. What the pull does not take is kept for the next.
	pullReadBytes = 256 << 10

	// subscriptionPatience is how long a pull waits for the heartbeat that says what it wants.
	subscriptionPatience = time.Second
	pullRetry            = 50 * time.Millisecond
)

// A pulling is one pull, from its arrival until there is something to say.
type pulling struct {
	*request
	group *groupState
	queue queue
	// offset starts at asked, and passes the messages that the subscription does not want.
	asked, offset int64
	// committed is how far the consumer says that it has consumed, or -1.
	committed             int64
	maxMessages, maxBytes int
	hold                  time.Duration
	subscription          *subscription
	bounds                broker.Bounds
}

// preparePull compiles the filter of a pull that brings its own.
func preparePull(d *decoder, r *request) (any, error) {
	if r.args.Int("sysFlag")&remoting.PullHasExpression == 0 {
		return nil, r.args.Err
	}
	own := subscription{Kind: cmp.Or(r.Fields["expressionType"], tagKind), Expression: r.Fields["subscription"]}
	if !own.selectsAs(&d.lastFilter) {
		own.compile()
		d.lastFilter = own
	}
	return new(d.lastFilter), nil
}

func (s *Server) pull(r *request) {
	a := &r.args
	flags := a.Int("sysFlag")
	p := &pulling{
		request: r, asked: a.Int("queueOffset"), offset: a.Int("queueOffset"), committed: -1,
		maxMessages: int(min(a.Int("maxMsgNums"), maxPullMessages)), maxBytes: int(min(a.IntOr("maxMsgBytes", maxPullBytes), maxPullBytes)),
	}
	if flags&remoting.PullCommits != 0 {
		p.committed = a.Int("commitOffset")
	}
	if flags&remoting.PullMayWait != 0 {
		p.hold = time.Duration(min(max(a.Int("suspendTimeoutMillis"), 0), maxHold.Milliseconds())) * time.Millisecond
	}
	if p.group = s.groupOf(r, "consumerGroup"); p.group == nil {
		return
	}
	s.withQueue(r, func(q queue) {
		if p.queue = q; r.failed(p.checkAllowed()) {
			return
		}
		if p.committed >= 0 {
			p.group.commit(q.id(), p.committed, nil)
		}
		if p.gathers() {
			s.Loop.After(min(p.hold, maxGather), p.advance)
		} else {
			p.advance()
		}
	})
}

// gathers reports whether a pull should wait for more messages. An answer costs far more than a message in it, so a
// node that is busy with sends does not answer a consumer that keeps up for each one.
func (p *pulling) gathers() bool {
	s := p.conn.server
	return p.hold > 0 && p.arrivedAt < s.packer.busyUntil && s.Broker.Within(p.queue.partition(), p.offset, int64(p.maxMessages))
}

func (p *pulling) checkAllowed() error {
	name, config := p.group.name, p.group.currentConfig()
	switch {
	case Describe(p.queue.topic).Perm&remoting.PermRead == 0:
		return refuse(remoting.NoPermission, "the topic %q is closed to consumers", p.queue.topic.Name)
	case !config.Consumes:
		return refuse(remoting.NoPermission, "the group %q may not consume; see updateSubGroup -s", name)
	case !config.Broadcasts && p.conn.claims[broadcastPrefix+name] != nil:
		return refuse(remoting.NoPermission, "the group %q may not consume by broadcast; see updateSubGroup -d", name)
	}
	return nil
}

// advance takes the pull one step on. It runs again after every wait.
func (p *pulling) advance() {
	s := p.conn.server
	p.subscription = p.findSubscription(p.age() >= subscriptionPatience)
	switch {
	case p.conn.closed:
		p.drop()
	case p.failed(p.authorize()):
	case s.Broker.TopicByID(p.queue.topic.ID) == nil:
		p.fail(fmt.Errorf("%w: %q has been deleted", controller.ErrUnknownTopic, p.queue.topic.Name))
	case p.subscription == nil && p.age() >= subscriptionPatience:
		p.fail(refuse(remoting.NoSubscription, "no heartbeat has said what this consumer wants of the topic"))
	case p.subscription != nil && p.subscription.err != nil:
		p.fail(p.subscription.err)
	case p.conn.isSlow() && p.age() > maxHold:
		p.drop()
	case p.subscription == nil || p.conn.isSlow():
		s.Loop.After(pullRetry, p.advance)
	case p.group.resets[p.queue.id()]:
		p.checkReset()
	case p.throttle():
	case !p.deliverAhead():
		p.read()
	}
}

// checkReset sends a consumer to the offset of a reset, unless it has come from there.
func (p *pulling) checkReset() {
	g, id, at := p.group, p.queue.id(), p.asked
	if p.committed >= 0 && p.committed != p.asked {
		at = -1 // it still has earlier messages in hand
	}
	g.enqueue(func(next func()) {
		g.core.Resume([]group.Offset{{Partition: id, Offset: at}}, func(stored []group.Offset, err error) {
			switch next(); {
			case p.failed(err):
			case len(stored) > 0 && stored[0].WasReset():
				p.respond(remoting.OffsetMoved, "the group's offset has been reset", stored[0].Offset)
			default:
				delete(g.resets, id)
				p.advance()
			}
		})
	})
}

func (p *pulling) read() {
	s, found := p.conn.server, &readAhead{subscription: p.subscription}
	var sources *sourceLog
	if p.session.User() != "" && auth.HoldsCopies(p.queue.topic.Name) {
		sources = &sourceLog{}
	}
	visit := visitorFor(s.translatorFor(p.queue), found, sources)
	s.scanWith(p.queue, p.offset, pullReadBytes, p.subscription.filter == nil, visit, func(scanned scanResult, err error) {
		if err == nil {
			err = p.authorize() // rights may have changed during the read
		}
		if err == nil && sources != nil {
			err = p.stopAtDenied(sources, found, &scanned)
		}
		switch {
		case errors.Is(err, partition.ErrOffsetOutOfRange):
			p.bounds = scanned.Bounds
			p.respond(remoting.OffsetMoved, err.Error(), min(max(p.offset, scanned.Start), scanned.End))
		case broker.IsTransient(err) && p.age() < max(p.hold, shard.FailoverPatience) && !s.Broker.InMinority():
			s.Loop.After(pullRetry, p.advance)
		case p.failed(err):
		case len(found.messages) > 0 && p.conn.isSwamped(): // by its other pulls, which were read at the same time
			s.Loop.After(pullRetry, p.advance)
		case len(found.messages) > 0:
			found.Bounds, found.from, found.next = scanned.Bounds, p.offset, scanned.next
			p.deliver(found)
			s.keepAhead(p.conn, p.aheadKey(), found)
		default:
			p.bounds, p.offset = scanned.Bounds, scanned.next
			p.wait()
		}
	})
}

// visitorFor gathers what the subscription wants. It notes the sources of the rest too, or a filter could probe them.
func visitorFor(translator translator, found *readAhead, sources *sourceLog) visitor {
	record := batch.Record{Headers: make([]batch.Header, 0, 4)}
	return func(offset, millis int64, content batch.Content) bool {
		record.Load(content)
		record.TimeMillis = millis
		if m := translator.message(offset, record); found.subscription.matches(m.Properties) {
			found.add(offset, m.Encode())
		}
		return (sources == nil || sources.note(translator.queue.topic.Name, offset, record)) && found.bytes < maxPullBytes
	}
}

// wait is for a pull that has found nothing that it wants.
func (p *pulling) wait() {
	switch left := p.hold - p.age(); {
	case p.offset < p.bounds.End:
		// Answering lets the consumer commit its way past a long run of others' messages.
		p.respond(remoting.PullAgain, "no message matched", p.offset)
	case left <= 0:
		p.respond(remoting.NothingNew, "no new message", p.offset)
	case p.session.User() == "":
		p.conn.server.Broker.Await(p.queue.partition(), p.offset, left, p.advance)
	default:
		parked := p.conn.parked.PushBack(p)
		p.conn.server.Broker.Await(p.queue.partition(), p.offset, left, func() {
			if p.conn.parked.Remove(parked); !p.ended { // it is refused there if it loses its rights
				p.advance()
			}
		})
	}
}

func (p *pulling) aheadKey() aheadKey { return aheadKey{p.group.name, p.queue.id()} }

func (p *pulling) deliverAhead() bool {
	ahead := p.conn.ahead[p.aheadKey()]
	if ahead == nil || ahead.from != p.offset || !ahead.subscription.selectsAs(p.subscription) {
		return false
	}
	if p.deliver(ahead); len(ahead.messages) == 0 {
		p.conn.server.ahead.forget(ahead)
	}
	return true
}

func (p *pulling) deliver(ahead *readAhead) {
	messages := p.chargeFor(ahead.take(p.maxMessages, p.maxBytes)...)
	for _, message := range messages {
		p.conn.server.Broker.Meter(broker.RocketMQ).Delivered(1, len(message))
	}
	p.conn.server.delivered.count += len(messages)
	p.group.delivered.count += len(messages)
	p.bounds = ahead.Bounds
	p.respond(remoting.Success, "FOUND", ahead.from, messages...)
}

func (p *pulling) respond(code remoting.Code, remark string, next int64, messages ...[]byte) {
	p.answerWith(code, remark, []remoting.Field{
		{Name: "maxOffset", Value: remoting.Number(max(p.bounds.End, next))}, {Name: "minOffset", Value: remoting.Number(p.bounds.Start)},
		{Name: "nextBeginOffset", Value: remoting.Number(next)}, {Name: "suggestWhichBrokerId", Value: "0"},
	}, messages...)
}
