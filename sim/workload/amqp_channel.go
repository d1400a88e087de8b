package workload

import (
	"fmt"
	"math"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/amqp091"
)

// closePatience is just under how long a node lets a close wait. An answer within it vouches for the channel's work.
const closePatience = 4900 * time.Millisecond

// An amqpChannel writes what it sends and receives to the history, as that happens.
type amqpChannel struct {
	*amqpConn
	number uint16
	serial uint64
	record *checker.Channel

	closing, ended bool
	// closedWith is the code with which the node closed it, and expected has those that the call under way may earn.
	closedWith amqp091.Code
	expected   []amqp091.Code
	// content is the message that is arriving.
	content *amqpContent

	// published has each publish since confirm.select, or since the last end of a transaction.
	published   []*amqpPublish
	unconfirmed int
	confirming  bool
	// viewed is when its last answered declare was sent.
	viewed time.Duration

	consumers []*amqpConsumer
	lastTag   uint64
	// held has the deliveries that await their fate, and unvouched the acknowledged ones.
	held      []*amqpDelivery
	unvouched []*checker.Receipt
	// prefetch is the limit that the node has confirmed, and nextPrefetch the one last asked for.
	prefetch, nextPrefetch int
	transactional          bool
}

// An amqpContent is a message, with the method that announced it.
type amqpContent struct {
	method     amqp091.Method
	headed     bool
	size       uint64
	properties amqp091.Properties
	body       []byte
}

func (ch *amqpChannel) open() bool { return !ch.ended }

func (ch *amqpChannel) tell(m amqp091.Method) {
	if ch.open() {
		ch.send(ch.number, m)
	}
}

// call returns the answer to a method, or nil if the channel ends first. Only the given codes may end it.
func (ch *amqpChannel) call(m amqp091.Method, legal ...amqp091.Code) amqp091.Method {
	if !ch.open() {
		return nil
	}
	began, number := ch.now(), ch.number
	if m.ID().OfConnection() {
		number = 0
	}
	ch.expected = legal
	answer := ch.request(amqp091.AppendMethod(nil, number, m))
	if ch.expected = nil; answer == nil {
		return nil
	}
	// An answer's number follows its method's, and basic.get has two answers.
	if _, empty := answer.(*amqp091.BasicGetEmpty); answer.ID() != m.ID()+1 && !empty {
		ch.violation("%T was answered with %T", m, answer)
		return nil
	}
	ch.record.OpenUntil = began
	return answer
}

// refresh has the node bring its view of the bindings up to date.
func (ch *amqpChannel) refresh() bool {
	ch.viewed = ch.now()
	return ch.call(&amqp091.QueueDeclare{Queue: workQueue, Passive: true}) != nil
}

func (ch *amqpChannel) receive(frame amqpFrame) {
	content := ch.content
	switch {
	case content == nil && frame.Type == amqp091.FrameMethod:
		ch.handle(frame.method)
		return
	case content != nil && !content.headed && frame.Type == amqp091.FrameHeader:
		size, encoded, err := amqp091.ParseHeader(frame.Payload)
		if err == nil {
			content.properties, err = amqp091.ParseProperties(encoded)
		}
		if err != nil {
			ch.violation("a message's header is malformed: %v", err)
			return
		}
		content.size, content.headed = size, true
	case content != nil && content.headed && frame.Type == amqp091.FrameBody:
		content.body = append(content.body, frame.Payload...)
	default:
		ch.violation("a frame of type %d came out of sequence", frame.Type)
		return
	}
	if uint64(len(content.body)) < content.size {
		return
	}
	ch.content = nil
	switch m := content.method.(type) {
	case *amqp091.BasicReturn:
		ch.returned(m, content)
	case *amqp091.BasicDeliver:
		ch.delivered(m, content)
	case *amqp091.BasicGetOK:
		ch.delivered(&amqp091.BasicDeliver{ConsumerTag: getTag, Tag: m.Tag, Redelivered: m.Redelivered, Exchange: m.Exchange, Key: m.Key}, content)
		ch.answered(m)
	}
}

func (ch *amqpChannel) handle(method amqp091.Method) {
	switch m := method.(type) {
	case *amqp091.BasicDeliver, *amqp091.BasicGetOK, *amqp091.BasicReturn:
		ch.content = &amqpContent{method: m}
	case *amqp091.BasicAck:
		ch.confirmed(m.Tag, m.Multiple, checker.Confirm)
	case *amqp091.BasicNack:
		ch.confirmed(m.Tag, m.Multiple, checker.Nack)
	case *amqp091.BasicCancel:
		ch.cancelled(m.ConsumerTag)
	case *amqp091.ChannelClose:
		if !slices.Contains(ch.expected, m.Code) {
			ch.violation("the channel was closed with %d %s, for which the client gave no cause", m.Code, m.Text)
			return
		}
		ch.obstacle = obstacle{ch.now(), ch.amqpConn, fmt.Errorf("%d %s", m.Code, m.Text)}
		ch.note("channel %d is closed with %v", ch.number, ch.obstacle.err)
		ch.tell(&amqp091.ChannelCloseOK{})
		ch.closedWith, ch.calling = m.Code, false
		ch.end(true)
	default:
		ch.answered(m)
	}
}

// close ends the channel in good order, by itself or with its connection.
func (ch *amqpChannel) close(whole bool) {
	ch.note("closes channel %d, holding %d; the connection too: %t", ch.number, len(ch.held), whole)
	ch.release()
	began, reason := ch.now(), amqp091.Reason{Code: amqp091.Success}
	var farewell amqp091.Method = &amqp091.ChannelClose{Reason: reason}
	if whole {
		farewell = &amqp091.ConnectionClose{Reason: reason}
	}
	if ch.call(farewell) == nil {
		return
	}
	if ch.now()-began < closePatience {
		ch.vouch()
		ch.vouchForPublishes()
	}
	if ch.end(true); whole {
		ch.drop(errDisconnected)
	}
}

// leave ends a channel whose time is up, in one of the ways that a program does.
func (ch *amqpChannel) leave() {
	switch way := ch.rng.IntN(10); {
	case !ch.open():
	case way < 7 || ch.w.phase > running:
		ch.close(way >= 2)
	case way < 9:
		ch.drop(errDisconnected)
	default:
		ch.forsake(fmt.Errorf("%w, and left open", errDisconnected))
	}
}

// release gives up the channel's deliveries and consumers.
func (ch *amqpChannel) release() {
	ch.closing = true
	for _, d := range ch.held {
		d.Released = ch.now()
	}
	ch.held = nil
	for _, c := range ch.consumers {
		c.End = min(c.End, ch.now())
	}
}

// end is told whether the node is known to have ended the channel.
func (ch *amqpChannel) end(confirmed bool) {
	ch.release()
	for _, c := range ch.consumers {
		if confirmed {
			c.Gone = ch.now()
		}
	}
	a := &ch.w.amqp
	ch.ended, ch.channel = true, nil
	a.channels = slices.DeleteFunc(a.channels, func(open *amqpChannel) bool { return open == ch })
}

// drawEnd returns when a channel that opens now is to end, if faults are still going on by then.
func (ch *amqpChannel) drawEnd() time.Duration {
	if lifetime := millis(ch.w.amqp.LifetimeMillis); lifetime > 0 && ch.w.phase == running {
		return ch.now() + lifetime/4 + around(ch.rng, lifetime*3/4)
	}
	return math.MaxInt64
}
