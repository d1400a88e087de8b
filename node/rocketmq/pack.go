package rocketmq

import (
	"slices"
	"strings"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

const (
	// maxPackBytes keeps a batch small enough for a consumer of a few messages to read.
	maxPackBytes = 256 << 10
	// A node is busy while so many sends are being written. Below that no send waits for another.
	busySends = 16
	// maxGather is the longest that a batch waits for the one before it, and how long a pull waits for more messages.
	maxGather = 5 * time.Millisecond
	// busyAfter is how long pulls go on gathering once the node is no longer busy.
	busyAfter = 20 * time.Millisecond
)

// A packer gathers one turn's messages into one batch for each queue. A replicated batch costs messages between nodes,
// so on a busy node it also takes those that come while the queue's last batch is being written. A lone replica
// gains nothing by that, since it makes one entry for each sync.
type packer struct {
	// open has each queue's last pack in waiting, which holds those that have not been appended, in order.
	open    map[controller.PartitionID]*pack
	waiting []*pack
	// writing counts the sends that have been appended and not answered, and writingTo those of each queue.
	writing   int
	writingTo map[controller.PartitionID]int
	busyUntil time.Duration
	// These are set while a call of appendPacks is to come: at the end of the turn, and by a timer.
	scheduled, timed bool
}

type pack struct {
	queue
	sends    []*sending
	contents []batch.Content
	bytes    int
	began    time.Duration
}

func (s *Server) pack(m *sending) {
	p, size := &s.packer, 0
	for _, content := range m.contents {
		size += len(content) + batch.RecordOverhead
	}
	open := p.open[m.queue.id()]
	if open == nil || open.bytes+size > min(maxPackBytes, m.queue.topic.MaxMessageBytes()) {
		const usual = 8
		open = &pack{
			queue: m.queue, sends: make([]*sending, 0, usual), contents: make([]batch.Content, 0, usual),
			bytes: batch.HeaderSize, began: m.arrivedAt,
		}
		p.open[open.id()], p.waiting = open, append(p.waiting, open)
	}
	open.sends, open.contents, open.bytes = append(open.sends, m), append(open.contents, m.contents...), open.bytes+size
	s.appendPacksLater()
}

func (s *Server) appendPacksLater() {
	if p := &s.packer; !p.scheduled && len(p.waiting) > 0 {
		p.scheduled = true
		s.Loop.Later(func() {
			p.scheduled = false
			s.appendPacks()
		})
	}
}

func (s *Server) appendPacks() {
	p, now := &s.packer, s.Loop.Uptime()
	var ready []*pack
	p.waiting = slices.DeleteFunc(p.waiting, func(one *pack) bool {
		if id := one.id(); p.open[id] == one {
			if one.topic.ReplicationFactor > 1 && p.writing >= busySends && p.writingTo[id] > 0 && now-one.began < maxGather {
				return false
			}
			delete(p.open, id)
		}
		ready = append(ready, one)
		return true
	})
	if len(p.waiting) > 0 && !p.timed {
		p.timed = true
		s.Loop.After(p.waiting[0].began+maxGather-now, func() {
			p.timed = false
			s.appendPacks()
		})
	}
	for _, one := range ready {
		s.appendPack(one)
	}
}

func (s *Server) appendPack(one *pack) {
	p, id, sends, packed := &s.packer, one.id(), one.sends, batch.Pack(s.Broker.NowMillis(), one.contents...)
	for _, m := range sends {
		clear(m.contents) // only their number is needed now
		m.Body = nil
	}
	count, size := len(one.contents), len(packed)
	if p.writing += len(sends); p.writing >= busySends {
		p.busyUntil = s.Loop.Uptime() + busyAfter
	}
	p.writingTo[id] += len(sends)
	s.Broker.Append(one.topic, one.index, packed, writeTimeout, func(offset int64, err error) {
		p.writing -= len(sends)
		if p.writingTo[id] -= len(sends); p.writingTo[id] == 0 {
			delete(p.writingTo, id)
		}
		s.appendPacksLater()
		s.Broker.Meter(broker.RocketMQ).Published(count, size, err)
		for _, m := range sends {
			if m.failed(err) {
				continue
			}
			ids := make([]string, len(m.contents))
			for i := range ids {
				ids[i] = remoting.MessageID(s.Host, locate(id, offset+int64(i)))
			}
			s.acknowledge(m, offset, strings.Join(ids, ","))
			offset += int64(len(ids))
		}
	})
}
