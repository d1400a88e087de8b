package rocketmq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/nameserver"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// routedNodes lists the nodes as this client's routes have them.
func (c *connection) routedNodes() []broker.Node {
	nodes := slices.DeleteFunc(c.server.Broker.Nodes(), func(node broker.Node) bool { return node.RocketMQAddress == "" })
	nameserver.Rank(c.host, nodes, func(node broker.Node) int32 { return node.ID })
	return nodes
}

// lookupTranslator names the client's first node as the store host, since mqadmin reports on a message's consumers
// only if it finds that host in the cluster's description.
func (c *connection) lookupTranslator(q queue) translator {
	t := c.server.translatorFor(q)
	if nodes := c.routedNodes(); len(nodes) > 0 {
		if first, err := netip.ParseAddrPort(nodes[0].RocketMQAddress); err == nil {
			t.storeHost = first
		}
	}
	return t
}

// viewMessage finds a message by the id that its send, or a pull, gave. A held one is found until it is released.
func (s *Server) viewMessage(r *request) {
	locator := r.args.Int("offset")
	if r.failed(nil) {
		return
	}
	if locator&heldBit == 0 {
		s.readLocated(r, locator, []string{r.Fields["topic"]}, func(found located, err error) {
			if !r.failed(err) {
				m := r.conn.lookupTranslator(found.queue).message(found.offset, found.record)
				r.succeed(nil, r.chargeFor(m.Encode())...)
			}
		})
		return
	}
	s.findHeld(locator, func(id broker.HoldID, err error) {
		if r.failed(err) {
			return
		}
		s.Broker.ReadHeld(id, func(held broker.HeldMessage, err error) {
			if r.failed(err) {
				return
			}
			if m, record, found := s.heldMessage(held); !found {
				r.fail(noMessage(locator))
			} else if !r.failed(r.checkLocated(auth.Read, append(sourcesOf(m.Topic, record), m.Topic)...)) {
				r.succeed(nil, r.chargeFor(m.Encode())...)
			}
		})
	})
}

const (
	// A search reads so many offsets of one queue before it turns to the next.
	searchStep      = 4096
	searchReadBytes = 1 << 20
	// A search ends at searchTime, or at uniqueSearchTime if it has found its one message.
	searchTime       = 10 * time.Second
	uniqueSearchTime = time.Second
	maxSearchResults = 64
	// timeDisorder is how far the timestamps of neighbours may be out of order, by the nodes' clocks.
	timeDisorder = time.Minute
)

// A search reads a topic from its newest messages back. There is no index of keys: one would cost every send a
// write, for a look-up that is made by hand.
type search struct {
	*request
	key        []byte
	unique     bool
	begin, end int64
	limit      int
	// unread holds what is left of each queue, in the order of their turns.
	unread []unreadSpan
	// turnsLeft counts those that have yet to be read in this round. A search has enough only after a whole one.
	turnsLeft int
	found     []searchResult
	bytes     int
}

type unreadSpan struct {
	queue queue
	partition.Span
}

type searchResult struct {
	millis  int64
	message []byte
	sources []string
}

func (s *Server) queryMessage(r *request) {
	a := &r.args
	q := &search{
		request: r, key: []byte(a.Text("key")), unique: a.Bool(remoting.FieldUniqueQuery),
		begin: a.Int("beginTimestamp"), end: a.Int("endTimestamp"), limit: int(min(max(a.Int("maxNum"), 1), maxSearchResults)),
	}
	if len(q.key) == 0 {
		r.fail(fmt.Errorf("%w: give a key", remoting.ErrBadRequest))
		return
	}
	// The client asks both nodes of its route, and joins their answers.
	if nodes := r.conn.routedNodes(); s.Alias && len(nodes) > 1 && nodes[1].ID == s.Broker.NodeID() && nodes[0].RocketMQAddress != nodes[1].RocketMQAddress {
		r.answer(remoting.NotFound, "the node at "+nodes[0].RocketMQAddress+" answers this client's searches", nil)
		return
	}
	s.withTopic(r, func(topic *controller.Topic) {
		queues, last := queuesOf(topic), min(q.end, math.MaxInt64-timeDisorder.Milliseconds())+timeDisorder.Milliseconds()
		s.forEach(len(queues), func(i int, next func(error)) {
			s.Broker.FindOffset(queues[i].partition(), q.begin, func(from int64, early error) {
				s.Broker.FindOffset(queues[i].partition(), last, func(to int64, late error) {
					if from < to {
						q.unread = append(q.unread, unreadSpan{queues[i], partition.Span{From: from, To: to}})
					}
					next(cmp.Or(early, late))
				})
			})
		}, func(err error) {
			if !r.failed(err) {
				s.searches.enter(q.nextStep)
			}
		})
	})
}

func (q *search) isOver() bool {
	return q.conn.closed || q.age() > searchTime || q.bytes > maxCarriedBody || q.unique && len(q.found) > 0 && q.age() > uniqueSearchTime
}

func (q *search) nextStep() {
	if q.turnsLeft == 0 {
		if q.turnsLeft = len(q.unread); q.turnsLeft == 0 || len(q.found) >= q.limit {
			q.finishSearch(true)
			return
		}
	}
	q.turnsLeft--
	step := q.unread[0]
	if q.unread = q.unread[1:]; step.To-step.From > searchStep {
		q.unread = append(q.unread, unreadSpan{step.queue, partition.Span{From: step.From, To: step.To - searchStep}})
		step.From = step.To - searchStep
	}
	q.read(step)
}

func (q *search) read(step unreadSpan) {
	if q.isOver() {
		q.finishSearch(false)
		return
	}
	s, translator := q.conn.server, q.conn.lookupTranslator(step.queue)
	s.scan(step.queue, step.From, searchReadBytes, func(offset, millis int64, content batch.Content) bool {
		if offset < step.To && q.begin <= millis && millis <= q.end && bytes.Contains(content, q.key) {
			record := recordOf(millis, content)
			if m := translator.message(offset, record); q.matches(m.Properties) {
				encoded := m.Encode()
				q.found, q.bytes = append(q.found, searchResult{millis, encoded, sourcesOf(m.Topic, record)}), q.bytes+len(encoded)
			}
		}
		return offset+1 < step.To && q.bytes <= maxCarriedBody
	}, func(scanned scanResult, err error) {
		if errors.Is(err, partition.ErrOffsetOutOfRange) { // retention has overtaken the search
			scanned.next, err = max(scanned.Start, step.From+1), nil
		}
		q.dropDenied()
		switch {
		case q.failed(cmp.Or(err, q.authorize())):
			s.searches.leave()
		case scanned.next >= step.To:
			s.Loop.Later(q.nextStep)
		case scanned.next == step.From: // this node's replica is a little behind
			s.Loop.After(pullRetry, func() { q.read(step) })
		default:
			step.From = scanned.next
			s.Loop.Later(func() { q.read(step) })
		}
	})
}

// dropDenied leaves out the copies that the user may not have.
func (q *search) dropDenied() {
	q.found = slices.DeleteFunc(q.found, func(result searchResult) bool {
		denied := slices.ContainsFunc(result.sources, func(name string) bool { return !q.session.Allows(auth.Read, auth.SiftedTopic(name)) })
		if denied {
			q.bytes -= len(result.message)
		}
		return denied
	})
}

func (q *search) matches(properties remoting.Properties) bool {
	return properties.Get(remoting.PropertyUniqueKey) == string(q.key) ||
		!q.unique && slices.Contains(strings.Fields(properties.Get(remoting.PropertyKeys)), string(q.key))
}

// finishSearch answers with the newest that fit.
func (q *search) finishSearch(whole bool) {
	q.conn.server.searches.leave()
	switch {
	case len(q.found) == 0 && whole:
		q.answer(remoting.NotFound, "no message has that key in that time", nil)
		return
	case len(q.found) == 0:
		q.fail(refuse(remoting.SystemError, "none of the newest messages has that key, and %v was too short to read the rest; give a narrower time", searchTime))
		return
	}
	slices.Reverse(q.found)
	slices.SortStableFunc(q.found, func(a, b searchResult) int { return cmp.Compare(b.millis, a.millis) })
	var messages [][]byte
	size := 0
	for _, result := range q.found[:min(len(q.found), q.limit)] {
		if size += len(result.message); size <= maxBodyBytes {
			messages = append(messages, result.message)
		}
	}
	slices.Reverse(messages)
	q.succeed(remoting.Fields{
		"indexLastUpdateTimestamp": remoting.Number(q.conn.server.Broker.NowMillis()), "indexLastUpdatePhyoffset": "0",
	}, q.chargeFor(messages...)...)
}
