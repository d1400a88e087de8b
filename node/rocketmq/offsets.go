package rocketmq

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/remoting"
	"tercet/transport/failpoint"
)

// youngQueue is the age up to which a group with no offset starts a queue at its beginning, whatever it asks for.
// RocketMQ does so while the beginning is in memory, and applications that start a consumer just after their
// producer rely on it.
const youngQueue = time.Hour

func offsetField(offset int64) remoting.Fields {
	return remoting.Fields{"offset": remoting.Number(offset)}
}

// queryOffset never answers an outage with an error, which a client would take for "no offset", and skip its backlog.
func (s *Server) queryOffset(r *request) {
	groupName, name, index := r.args.Text("consumerGroup"), r.args.Text("topic"), r.args.Int32("queueId")
	if r.failed(nil) {
		return
	}
	failed := func(err error) bool {
		switch {
		case err == nil:
			return false
		case codeOf(err) == remoting.NoTopic || codeOf(err) == remoting.InvalidParameter || failpoint.Bug("offset-error-in-election"):
			r.fail(err)
		case r.age() > staleAge || r.conn.closed:
			r.drop()
		default:
			s.Loop.After(100*time.Millisecond, func() { s.queryOffset(r) })
		}
		return true
	}
	s.useQueue(r, name, index, func(q queue, err error) {
		g, refused := s.group(groupName)
		if failed(cmp.Or(refused, err)) {
			return
		}
		g.enqueueFor(r, func(next func()) {
			g.core.Offsets([]controller.PartitionID{q.id()}, func(stored []group.Offset, err error) {
				next()
				switch g.noteResets(stored); {
				case failed(err):
				case len(stored) > 0 && stored[0].Offset >= 0:
					r.succeed(offsetField(stored[0].Offset))
				default:
					s.Broker.Bounds(q.partition(), func(bounds broker.Bounds, err error) {
						if !failed(err) {
							s.answerNoOffset(r, bounds)
						}
					})
				}
			})
		})
	})
}

func (s *Server) answerNoOffset(r *request, bounds broker.Bounds) {
	young := bounds.End == 0 || bounds.Start == 0 && s.Broker.NowMillis()-bounds.FirstMillis < youngQueue.Milliseconds()
	if young && r.Fields["setZeroIfNotFound"] != "false" {
		r.succeed(offsetField(0))
	} else {
		r.answer(remoting.NotFound, "the group has no offset for this queue", nil)
	}
}

func (s *Server) commitOffset(r *request) {
	offset := r.args.Int("commitOffset")
	if offset < 0 {
		r.fail(fmt.Errorf("%w: the offset %d is negative", remoting.ErrBadRequest, offset))
		return
	}
	if g := s.groupOf(r, "consumerGroup"); g != nil {
		s.withQueue(r, func(q queue) { g.commit(q.id(), offset, r.finish) })
	}
}

// searchOffset finds the first message at or after a time, or for the upper boundary the last at or before it.
func (s *Server) searchOffset(r *request) {
	millis, back := r.args.Int("timestamp"), int64(0)
	if strings.EqualFold(r.Fields["boundaryType"], "upper") {
		millis, back = min(millis, math.MaxInt64-1)+1, 1
	}
	s.withQueue(r, func(q queue) {
		s.Broker.FindOffset(q.partition(), millis, func(offset int64, err error) {
			if !r.failed(err) {
				r.succeed(offsetField(max(offset-back, 0)))
			}
		})
	})
}

func (s *Server) withBounds(r *request, next func(queue, broker.Bounds)) {
	s.withQueue(r, func(q queue) {
		s.Broker.Bounds(q.partition(), func(bounds broker.Bounds, err error) {
			if !r.failed(err) {
				next(q, bounds)
			}
		})
	})
}

func (s *Server) getBound(r *request) {
	s.withBounds(r, func(_ queue, bounds broker.Bounds) {
		if r.Code == remoting.GetMinOffset {
			r.succeed(offsetField(bounds.Start))
		} else {
			r.succeed(offsetField(bounds.End))
		}
	})
}

func (s *Server) getEarliestTime(r *request) {
	s.withBounds(r, func(q queue, bounds broker.Bounds) {
		s.timeAt(q, bounds.Start, func(millis int64) {
			if millis == 0 {
				millis = -1
			}
			r.succeed(remoting.Fields{"timestamp": remoting.Number(millis)})
		})
	})
}
