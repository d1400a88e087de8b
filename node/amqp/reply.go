package amqp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/node/exchange"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

// A direct reply is stored nowhere. It goes to the node that its address names, and on to the requester if that is
// still there.
//
//	address   amq.rabbitmq.reply-to.NODE.TOKEN
//	question  token | content, which is empty to ask whether the requester is there
//	answer    one byte if it is

const (
	replyQueue   = "amq.rabbitmq.reply-to"
	replyPrefix  = replyQueue + "."
	replyTimeout = 5 * time.Second
	// maxReplyBytes bounds the copies of one message, which are all made at once.
	maxReplyBytes = 2 * maxBodyBytes
)

func (ch *channel) requester() *consumer {
	if at := slices.IndexFunc(ch.consumers, func(c *consumer) bool { return c.token != 0 }); at >= 0 {
		return ch.consumers[at]
	}
	return nil
}

func (ch *channel) consumeReplies(c *consumer, m *amqp091.BasicConsume) *amqp091.Error {
	switch {
	case !m.NoAck:
		return amqp091.PreconditionFailed.Errorf("reply consumer cannot acknowledge")
	case ch.requester() != nil:
		return amqp091.PreconditionFailed.Errorf("reply consumer already set")
	}
	c.token = ch.server.Loop.Rand().Uint64() | 1
	ch.consumers, ch.server.requesters[c.token] = append(ch.consumers, c), c
	ch.answer(m.NoWait, &amqp091.BasicConsumeOK{ConsumerTag: c.tag})
	return nil
}

// addressReply gives a request the address of its channel's requester.
func (ch *channel) addressReply(m *message) *amqp091.Error {
	if m.properties.ReplyTo != replyQueue {
		return nil
	}
	c := ch.requester()
	if c == nil {
		return amqp091.PreconditionFailed.Errorf("fast reply consumer does not exist")
	}
	m.properties.ReplyTo, m.stored = fmt.Sprintf("%s%d.%x", replyPrefix, ch.server.Broker.NodeID(), c.token), nil
	return nil
}

// callRequester may call back at once.
func (s *Server) callRequester(address string, content batch.Content, done func(present bool)) {
	nodeText, tokenText, _ := strings.Cut(strings.TrimPrefix(address, replyPrefix), ".")
	node, _ := strconv.ParseInt(nodeText, 10, 32)
	token, err := strconv.ParseUint(tokenText, 16, 64)
	if err != nil || !s.Broker.Alive(int32(node)) {
		done(false)
		return
	}
	var w codec.Writer
	w.Uint(token)
	w.Bytes(content)
	s.Broker.Call(int32(node), broker.ProcReply, w.Buf, replyTimeout, func(answer []byte, _ error) { done(len(answer) > 0) })
}

func (m *message) isReplyTo(key string) bool {
	return m.exchange == exchange.Default && strings.HasPrefix(key, replyPrefix)
}

func (m *message) checkReplies() *amqp091.Error {
	bytes := 0
	for _, key := range m.keys {
		if m.isReplyTo(key) {
			bytes += len(m.content())
		}
	}
	if bytes > maxReplyBytes {
		return amqp091.PreconditionFailed.Errorf("invalid message: it would make more than %d bytes of direct replies", maxReplyBytes)
	}
	return nil
}

// sendReplies reports whether the message is one.
func (p *publication) sendReplies() (replied bool) {
	for _, key := range p.message.keys {
		if p.message.isReplyTo(key) {
			replied = true
			p.unanswered++
			p.channel.server.callRequester(key, p.message.content(), func(bool) { p.Published(nil) })
		}
	}
	return replied
}

func (s *Server) serveReply(_ int32, question []byte, reply func([]byte, error)) {
	r := codec.NewReader(question)
	c, content := s.requesters[r.Uint()], batch.Content(r.Bytes())
	if c == nil {
		reply(nil, nil)
		return
	}
	if e, ok := openEnvelope(content); ok && c.channel.conn.hoards() {
		s.warn("dropping a direct reply, because its requester does not read", "client", c.channel.conn.conn.RemoteAddress())
	} else if ok {
		c.deliver(e.view, nil)
	}
	reply([]byte{1}, nil)
}

// declareReplyQueue only looks, whatever the client asks.
func (ch *channel) declareReplyQueue(m *amqp091.QueueDeclare) {
	answer := func(present bool) {
		if present {
			ch.answer(m.NoWait, &amqp091.QueueDeclareOK{Queue: m.Queue, Consumers: 1})
		} else {
			ch.fail(notFound("queue", ch.name(m.Queue)))
		}
	}
	if ch.busy = true; m.Queue == replyQueue {
		answer(true)
	} else {
		ch.server.callRequester(m.Queue, nil, answer)
	}
}
