package lease

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/rate"
	"tercet/storage/batch"
)

const (
	maxReads = 4
	// A lane's reads grow from the least to the most while it uses them up.
	leastRead = 4 << 10
	mostRead  = 1 << 20
	// One read gives at most so many messages, and stops expanding them at so many bytes.
	maxUnpacked      = 16384
	maxUnpackedBytes = 4 << 20
	// maxContent fits a message between nodes. Only a compressed record can be larger.
	maxContent = 18 << 20

	// maxCached bounds what a dispatcher has read ahead, and cacheLife for how long.
	maxCached       = 4 << 20
	cacheLife       = time.Second
	messageOverhead = 64

	damageRetry    = time.Second
	damageLogPause = time.Minute
)

// reads is a dispatcher's part in reading.
type reads struct {
	turnstile
	// cached lists the lanes that may have a cache, from the one that was filled first.
	cached    []*lane
	bytes     int
	damageLog rate.Quiet
}

// laneCache is a lane's.
type laneCache struct {
	// cache rises by offset.
	cache           []Message
	appetite        int
	reading, listed bool
	cacheUsedAt     time.Duration
}

// head returns the first ready message. If that has yet to be read it is nil, and the backlog will run again.
func (l *lane) head() *Message {
	b := l.backlog
	if m := l.cachedHead(); m != nil || l.reading || !b.dispatcher.reads.enter(b, &b.waitsToRead) {
		return m
	}
	l.read()
	m := l.cachedHead()
	if m == nil && !l.reading {
		b.wakeIn(0)
	}
	return m
}

func (l *lane) cachedHead() *Message {
	if l.waiting == 0 {
		return nil
	}
	first := l.ready[0].From
	for len(l.cache) > 0 && l.cache[0].Offset < first {
		l.popCache()
	}
	if len(l.cache) == 0 || l.cache[0].Offset > first {
		return nil
	}
	return &l.cache[0]
}

func (l *lane) popCache() {
	d := l.backlog.dispatcher
	d.reads.bytes -= len(l.cache[0].Content) + messageOverhead
	if l.cache = l.cache[1:]; len(l.cache) == 0 {
		l.cache = nil
	}
}

func (l *lane) dropCache() {
	for l.appetite = 0; len(l.cache) > 0; {
		l.popCache()
	}
}

func (l *lane) damaged() bool {
	if l.retryAt == 0 {
		return false
	}
	left := l.retryAt - l.backlog.dispatcher.Loop.Uptime()
	if left <= 0 {
		l.retryAt = 0
		return false
	}
	l.backlog.wakeIn(left)
	return true
}

func (l *lane) read() {
	b := l.backlog
	d := b.dispatcher
	span := queue.Span{From: l.ready[0].From, To: l.end}
	if len(l.cache) > 0 {
		span.To = min(l.cache[0].Offset, l.ready[0].To) // these have come back
	}
	l.reading, l.appetite = true, min(max(4*l.appetite, leastRead), mostRead)
	returned := false
	d.read(l, span, l.appetite, func(messages []Message, gap queue.Span, err error) {
		if l.reading = false; err != nil {
			l.retryAt = d.Loop.Uptime() + damageRetry
		}
		if !b.ended && !d.closed {
			l.passOver(gap)
			for i := 1; i < len(messages); i++ {
				if between := (queue.Span{From: messages[i-1].Offset + 1, To: messages[i].Offset}); between.From < between.To {
					l.passOver(between)
				}
			}
			l.fill(messages)
		}
		if !returned {
			d.reads.free++
			return
		}
		// Those that waited go first, but must not push this lane's messages out before it has seen one.
		b.run()
		d.reads.leave(func(b *backlog) *bool { return &b.waitsToRead })
	})
	returned = true
}

// passOver settles offsets that name no message: markers, aborted records, and those that compaction has removed.
func (l *lane) passOver(gap queue.Span) {
	for _, unused := range l.ready.Within(gap) {
		l.condemn(unused, queue.Done, 0)
	}
}

func (l *lane) fill(messages []Message) {
	if len(messages) == 0 {
		return
	}
	d := l.backlog.dispatcher
	for len(l.cache) > 0 && l.cache[0].Offset <= messages[len(messages)-1].Offset {
		l.popCache()
	}
	for i := range messages {
		d.reads.bytes += len(messages[i].Content) + messageOverhead
	}
	if l.cache, l.cacheUsedAt = append(messages, l.cache...), d.Loop.Uptime(); !l.listed {
		l.listed, d.reads.cached = true, append(d.reads.cached, l)
	}
	for d.reads.bytes > maxCached && len(d.reads.cached) > 1 {
		oldest := d.reads.cached[0]
		if d.reads.cached = d.reads.cached[1:]; oldest == l {
			d.reads.cached = append(d.reads.cached, l)
		} else {
			oldest.listed = false
			oldest.dropCache()
		}
	}
}

func (d *Dispatcher) dropIdleCaches() {
	now := d.Loop.Uptime()
	d.reads.cached = slices.DeleteFunc(d.reads.cached, func(l *lane) bool {
		if now-l.cacheUsedAt < cacheLife {
			return false
		}
		if l.dropCache(); len(l.leases) == 0 {
			l.leases = nil // a map never shrinks
		}
		l.listed = false
		return true
	})
}

// read gives messages from the start of the span, and the offsets before them that name none. It may give nothing
// if the partition has changed.
func (d *Dispatcher) read(l *lane, span queue.Span, maxBytes int, done func(messages []Message, gap queue.Span, err error)) {
	request := partition.Request{Span: span, MaxBytes: maxBytes, AtLeastOne: true}
	d.shard.Read(l.Partition, request, func(batches []partition.Stored, err error) {
		var messages []Message
		var gap queue.Span
		work := func() {
			switch messages, err = unpack(batches, span); {
			case err != nil:
			case len(messages) > 0:
				gap = queue.Span{From: span.From, To: messages[0].Offset}
			case len(batches) > 0:
				gap = queue.Span{From: span.From, To: min(span.To, batches[len(batches)-1].End())}
			default:
				gap = span
			}
		}
		finish := func() {
			if errors.Is(err, partition.ErrDamaged) && d.reads.damageLog.Allows(d.Loop.Uptime(), damageLogPause) {
				d.Logger.Error("a queue waits for a message that no live replica can read", "queue_id", l.backlog.Queue, "cause", err)
			}
			if held, _ := d.shard.Span(l.Partition); held.From > span.From {
				err = nil
			}
			done(messages, gap, err)
		}
		switch {
		case err != nil:
			finish()
		case slices.ContainsFunc(batches, func(s partition.Stored) bool { return s.Batch.Codec() != batch.None }):
			d.Loop.Offload(work, finish)
		default:
			work()
			finish()
		}
	})
}

func unpack(batches []partition.Stored, span queue.Span) (messages []Message, err error) {
	count, bytes, more := 0, 0, true
	for _, stored := range batches {
		count += int(stored.Batch.Count())
	}
	messages = make([]Message, 0, min(int64(count), span.To-span.From, maxUnpacked))
	for i := 0; i < len(batches) && more && err == nil; i++ {
		stored := batches[i]
		if stored.Hidden {
			continue
		}
		err = stored.Batch.Each(func(delta int32, millis int64, content batch.Content) bool {
			offset := stored.BaseOffset + int64(delta)
			if more = offset < span.To && len(messages) < maxUnpacked && bytes < maxUnpackedBytes; !more || offset < span.From {
				return more
			}
			if len(content) > maxContent {
				note := batch.Header{Key: batch.OmittedHeader, Value: fmt.Appendf(nil, "a record of %d bytes", len(content))}
				content = batch.Record{Headers: []batch.Header{note}}.Content()
			} else if stored.Batch.Codec() != batch.None {
				content = slices.Clone(content)
			}
			bytes += len(content)
			messages = append(messages, newMessage(offset, millis, stored.StoredAt, content))
			return true
		})
	}
	if err != nil && len(messages) == 0 {
		return nil, fmt.Errorf("%w: %w", partition.ErrDamaged, err)
	}
	return messages, nil
}
