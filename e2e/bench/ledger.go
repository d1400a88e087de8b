package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// queueClients is how many publishers, and how many consumers, a queue has at most: one for each of three nodes.
const queueClients = 3

// A ledger knows which messages were published to a queue, and which have been delivered. A message's id is its
// number among its publisher's, times [queueClients], plus that publisher.
type ledger struct {
	// failingOver lets a publish be nacked, and a message come again if it is marked as redelivered.
	failingOver bool

	published          [queueClients]atomic.Uint64
	delivered, repeats atomic.Int64

	mutex  sync.Mutex
	seen   []uint64 // a bit for each id
	nacked []uint64 // ids
}

// A position is the lowest number that one consumer may get next from each publisher.
type position [queueClients]uint64

// next appends a publisher's next message to buffer.
func (l *ledger) next(publisher int, buffer []byte) []byte {
	number := l.published[publisher].Add(1) - 1
	return appendBody(buffer, number*queueClients+uint64(publisher))
}

// take checks a delivery, and counts it.
func (l *ledger) take(body []byte, redelivered bool, at *position) error {
	if len(body) != valueBytes {
		return fmt.Errorf("a message has %d bytes", len(body))
	}
	id := binary.BigEndian.Uint64(body)
	publisher, number := id%queueClients, id/queueClients
	var fault string
	switch {
	case number >= l.published[publisher].Load():
		fault = "was never sent"
	case !bytes.Equal(body[idBytes:], noiseOf(id)):
		fault = "has another body"
	case !l.mark(id):
		if l.failingOver && redelivered {
			l.repeats.Add(1)
			return nil
		}
		fault = "came twice"
	case number < at[publisher]:
		fault = "came after a later one"
	default:
		at[publisher] = number + 1
		l.delivered.Add(1)
		return nil
	}
	return fmt.Errorf("message %d of publisher %d %s", number, publisher, fault)
}

// nack is for the oldest of a publisher's unconfirmed messages, which may have been stored all the same.
func (l *ledger) nack(publisher, unconfirmed int) error {
	if !l.failingOver {
		return errors.New("a publish was nacked")
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	number := l.published[publisher].Load() - uint64(unconfirmed)
	l.nacked = append(l.nacked, number*queueClients+uint64(publisher))
	return nil
}

// arrived counts the delivered messages that were not nacked, so that one of those cannot stand in for a lost one.
func (l *ledger) arrived() int64 {
	count := l.delivered.Load()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, id := range l.nacked {
		if int(id/64) < len(l.seen) && l.seen[id/64]&(1<<(id%64)) != 0 {
			count--
		}
	}
	return count
}

// mark reports whether the id is new.
func (l *ledger) mark(id uint64) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	word, bit := int(id/64), uint64(1)<<(id%64)
	for len(l.seen) <= word {
		l.seen = append(l.seen, 0)
	}
	isNew := l.seen[word]&bit == 0
	l.seen[word] |= bit
	return isNew
}
