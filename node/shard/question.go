package shard

import (
	"maps"
	"slices"
	"time"

	"tercet/node/peer"
	"tercet/storage/codec"
)

// What a question is about.
const (
	subjectStanding byte = 1
	subjectObserver byte = 2
	subjectCall     byte = 3
	subjectRoll     byte = 4
)

// askTimeout is only for an answer that is lost on a connection that stays open.
const askTimeout = 30 * time.Second

// An exchange is a question from one node to another, or its answer.
type exchange struct {
	isAnswer bool
	subject  byte
	number   uint64
	body     []byte
}

type openQuestion struct {
	serial   uint64
	node     int32
	deadline time.Duration
	done     func(answer []byte, answered bool)
}

// Ask has another node's [Observer.Answer] answer the question, which must never change. done is
// called after Ask has returned.
func (h *Host) Ask(node int32, question []byte, done func(answer []byte, answered bool)) {
	h.ask(node, subjectObserver, question, askTimeout, done)
}

// Call is [Host.Ask] for [Observer.Serve].
func (h *Host) Call(node int32, question []byte, timeout time.Duration, done func(answer []byte, answered bool)) {
	h.ask(node, subjectCall, question, timeout, done)
}

func (h *Host) ask(node int32, subject byte, body []byte, timeout time.Duration, done func([]byte, bool)) {
	// A random number cannot be mistaken for one from an earlier life.
	question := exchange{subject: subject, number: h.Loop.Rand().Uint64(), body: body}
	if !h.mesh.Alive(node) || !h.sendExchange(node, question) {
		h.Loop.Later(func() { done(nil, false) })
		return
	}
	h.asked++
	h.questions[question.number] = openQuestion{serial: h.asked, node: node, deadline: h.Loop.Uptime() + timeout, done: done}
}

func (h *Host) sendExchange(node int32, e exchange) bool {
	lane := peer.Data
	if e.subject == subjectStanding || e.subject == subjectRoll {
		lane = peer.Control
	}
	f := h.mesh.Frame(node, lane)
	if f != nil {
		f.Byte(messageExchange)
		f.Bool(e.isAnswer)
		f.Byte(e.subject)
		f.Uint(e.number)
		f.Count(len(e.body))
		f.Share(e.body)
	}
	return f != nil
}

func decodeExchange(r *codec.Reader) *exchange {
	return &exchange{isAnswer: r.Bool(), subject: r.Byte(), number: r.Uint(), body: r.Bytes()}
}

func (h *Host) receiveExchange(from int32, e *exchange) {
	reply := func(body []byte) {
		h.sendExchange(from, exchange{isAnswer: true, subject: e.subject, number: e.number, body: body})
	}
	switch {
	case e.isAnswer:
		if q, open := h.questions[e.number]; open && q.node == from {
			delete(h.questions, e.number)
			q.done(e.body, true)
		}
	case e.subject == subjectStanding:
		reply(h.answerStanding(e.body))
	case e.subject == subjectRoll:
		reply(h.answerRoll(e.body))
	case e.subject == subjectObserver:
		h.observer.Answer(e.body, reply)
	case e.subject == subjectCall:
		h.observer.Serve(from, e.body, reply)
	}
}

func (h *Host) abandonQuestions(node int32) {
	h.giveUp(func(q openQuestion) bool { return q.node == node })
}

func (h *Host) tickQuestions() {
	now := h.Loop.Uptime()
	h.giveUp(func(q openQuestion) bool { return now >= q.deadline || !h.mesh.Alive(q.node) })
}

// giveUp fails the matching questions, in the order in which they were asked.
func (h *Host) giveUp(matches func(openQuestion) bool) {
	closed := map[uint64]openQuestion{}
	maps.DeleteFunc(h.questions, func(_ uint64, q openQuestion) bool {
		if !matches(q) {
			return false
		}
		closed[q.serial] = q
		return true
	})
	for _, serial := range slices.Sorted(maps.Keys(closed)) {
		closed[serial].done(nil, false)
	}
}
