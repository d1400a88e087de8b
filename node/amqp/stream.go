package amqp

import (
	"errors"
	"time"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/storage/batch"
)

const (
	argStreamOffset = "x-stream-offset"
	streamReadBytes = 128 << 10
	unsentOverhead  = 48
	streamRetry     = 100 * time.Millisecond
)

// A streamReader follows a stream's partition for one consumer, as a Kafka client would.
type streamReader struct {
	consumer  *consumer
	partition controller.Partition
	// offset is the next to read. Those in unsent have been read.
	offset int64
	// floor is the first that the client wants, if that lay beyond the end.
	floor  int64
	unsent []lease.Message
	// kept is its part of the server's readAhead.
	kept             int
	running, reading bool
}

func (ch *channel) consumeStream(c *consumer, m *amqp091.BasicConsume, terms lease.Terms) *amqp091.Error {
	where := describe("queue", c.queue.Name)
	switch {
	case m.NoAck:
		return amqp091.NotImplemented.Errorf("automatic acknowledgement not supported by stream %s", where)
	case ch.prefetch == 0 && ch.sharedPrefetch == 0:
		return amqp091.PreconditionFailed.Errorf("consumer prefetch count is not set for stream %s", where)
	}
	r := &streamReader{consumer: c, partition: c.queue.Partitions[0]}
	ch.busy, c.stream = true, r
	position, deadline := m.Arguments.Get(argStreamOffset), ch.now()+isolationPatience
	var found func(int64, error)
	found = func(offset int64, err error) {
		switch r.offset = offset; {
		case ch.closed || ch.server.closed:
		case err == nil:
			if refusal := c.checkRights(); refusal != nil { // they may have changed meanwhile
				ch.fail(refusal)
			} else {
				ch.attach(c, m, terms)
			}
		case ch.server.Broker.QueueByID(c.queue.ID) == nil:
			ch.fail(notFound("queue", c.queue.Name))
		case ch.now() < deadline: // its shard may lack a leader, or have yet to hear of it
			ch.server.Loop.After(streamRetry, func() { r.seek(position, found) })
		default:
			ch.fail(brokerError(err))
		}
	}
	if !r.seek(position, found) {
		return amqp091.PreconditionFailed.Errorf(
			"invalid arg '%s' for %s: give first, last, next, an offset, a timestamp, or an age such as 1h", argStreamOffset, where)
	}
	return nil
}

func (r *streamReader) seek(position any, done func(int64, error)) (understood bool) {
	b := r.consumer.channel.server.Broker
	name, _ := amqp091.Text(position)
	offset, isOffset := amqp091.Integer(position)
	age, isAge := parseAge(name)
	seconds, isTime := position.(amqp091.Timestamp)
	switch {
	case isTime:
		b.FindOffset(r.partition, int64(min(seconds, 1<<48))*1000, done)
	case isAge:
		b.FindOffset(r.partition, b.NowMillis()-age, done)
	case isOffset || position == nil || name == "first" || name == "next" || name == "last":
		b.Bounds(r.partition, func(bounds broker.Bounds, err error) {
			switch {
			case isOffset || name == "first":
				r.floor = offset
				done(min(max(offset, bounds.Start), bounds.End), err)
			case name == "last":
				done(max(bounds.End-1, bounds.Start), err)
			default:
				done(bounds.End, err)
			}
		})
	default:
		return false
	}
	return true
}

func (r *streamReader) start() {
	r.running = true
	r.pump()
}

func (r *streamReader) stop() {
	r.running = false
	r.forget()
}

// forget drops what has been read ahead, to read it again.
func (r *streamReader) forget() {
	if len(r.unsent) > 0 {
		r.offset = r.unsent[0].Offset
	}
	r.consumer.channel.server.readAhead -= r.kept
	r.unsent, r.kept = nil, 0
}

func (r *streamReader) pump() {
	c := r.consumer
	s := c.channel.server
	for r.running && c.room() > 0 {
		if len(r.unsent) == 0 {
			r.read()
			return
		}
		stored := r.unsent[0]
		m := s.read(c.queue, stored.Content, stored.TimeMillis)
		m.setHeader(argStreamOffset, stored.Offset)
		r.unsent = r.unsent[1:]
		c.deliver(m.view(), nil)
	}
	if s.readAhead > s.Replies.Limit()/2 {
		r.forget()
	}
}

func (r *streamReader) read() {
	s := r.consumer.channel.server
	if r.reading {
		return
	}
	r.reading = true
	r.forget()
	again := func() {
		r.reading = false
		r.pump()
	}
	if !s.Replies.HasRoom() {
		s.Loop.After(streamRetry, again)
		return
	}
	s.Replies.Reserve(streamReadBytes)
	s.Broker.Fetch(r.partition, r.offset, streamReadBytes, func(fetched broker.Fetched, err error) {
		switch s.Replies.Reserve(-streamReadBytes); {
		case !r.running:
		case errors.Is(err, partition.ErrOffsetOutOfRange):
			r.offset = min(max(r.offset, fetched.Start), fetched.End)
			s.Loop.After(0, again)
		case err != nil:
			s.Loop.After(streamRetry, again)
		case len(fetched.Batches) == 0:
			r.offset = max(r.offset, fetched.End)
			s.Broker.Await(r.partition, r.offset, broker.MaxAwait, again)
		default:
			r.take(fetched.Batches)
			s.Loop.After(0, again)
		}
	})
}

// take relies on this front end being the only writer, and never compressing.
func (r *streamReader) take(batches []partition.Stored) {
	for _, stored := range batches {
		size := len(stored.Batch) + int(stored.Batch.Count())*unsentOverhead
		r.kept += size
		r.consumer.channel.server.readAhead += size
		_ = stored.Batch.Each(func(delta int32, millis int64, content batch.Content) bool { // its checksum has held
			if offset := stored.BaseOffset + int64(delta); offset >= max(r.offset, r.floor) {
				r.unsent = append(r.unsent, lease.Message{Offset: offset, TimeMillis: millis, Content: content})
			}
			return true
		})
		r.offset = max(r.offset, stored.BaseOffset+int64(stored.Batch.Count()))
	}
}
