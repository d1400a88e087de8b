package amqp

import (
	"slices"

	"tercet/node/amqp091"
)

// keptConfirms is how many publications that have been told are not worth forgetting.
const keptConfirms = 1024

// confirms is a channel's state in confirm mode. Outcomes are told as they come, so that one queue's election does
// not hold up the confirms of another.
type confirms struct {
	confirming bool
	lastTag    uint64
	// unconfirmed rises by tag, from the lowest that is not done. finished holds those of this turn.
	unconfirmed, finished []*publication
}

func (ch *channel) selectConfirms(m *amqp091.ConfirmSelect) *amqp091.Error {
	if ch.tx != nil {
		return amqp091.PreconditionFailed.Errorf("cannot switch from tx to confirm mode")
	}
	ch.confirming = true
	ch.answer(m.NoWait, &amqp091.ConfirmSelectOK{})
	return nil
}

func (ch *channel) expectConfirm(p *publication) {
	if ch.confirming {
		ch.lastTag++
		p.tag, ch.unconfirmed = ch.lastTag, append(ch.unconfirmed, p)
	}
}

func (ch *channel) confirm(p *publication) {
	if p.done || p.tag == 0 {
		return
	}
	if len(ch.finished) == 0 {
		ch.server.Loop.Later(ch.flushConfirms)
	}
	p.done, ch.finished = true, append(ch.finished, p)
}

// flushConfirms never lets one ack for many span a nack. Some clients would take it for an ack of that too.
func (ch *channel) flushConfirms() {
	var run amqp091.BasicAck
	endRun := func() {
		if run.Tag != 0 {
			ch.send(&amqp091.BasicAck{Tag: run.Tag, Multiple: run.Multiple})
		}
		run = amqp091.BasicAck{}
	}
	for len(ch.unconfirmed) > 0 && ch.unconfirmed[0].done {
		p := ch.unconfirmed[0]
		switch ch.unconfirmed[0], ch.unconfirmed = nil, ch.unconfirmed[1:]; {
		case p.failure != nil:
			endRun()
			ch.tell(p)
		case !p.told:
			p.told, run = true, amqp091.BasicAck{Tag: p.tag, Multiple: run.Tag != 0}
		}
	}
	endRun()
	for _, p := range ch.finished {
		ch.tell(p)
	}
	clear(ch.finished)
	if ch.finished = ch.finished[:0]; len(ch.unconfirmed) > 4*ch.unstored+keptConfirms {
		ch.forgetTold()
	}
}

// forgetTold is for those behind one that waits, which can take any time. A run of acks needs one nack to end it.
func (ch *channel) forgetTold() {
	ch.unconfirmed = slices.DeleteFunc(ch.unconfirmed, func(p *publication) bool { return p.told && p.failure == nil })
	ch.unconfirmed = slices.CompactFunc(ch.unconfirmed, func(a, b *publication) bool { return a.told && b.told })
}

func (ch *channel) tell(p *publication) {
	switch {
	case p.told:
	case p.failure != nil:
		ch.send(&amqp091.BasicNack{Tag: p.tag})
	default:
		ch.send(&amqp091.BasicAck{Tag: p.tag})
	}
	p.told = true
}
