package rocketmq

import (
	"fmt"
	"math"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/remoting"
	"tercet/storage/codec"
)

// resetOffset moves a group, online or not, to a time in every queue of a topic, or to an offset in one. Its
// consumers are sent there by their next pulls.
func (s *Server) resetOffset(r *request) {
	millis, index, exact := r.args.Int("timestamp"), r.args.IntOr("queueId", -1), r.args.IntOr("offset", -1)
	if millis < 0 {
		millis = math.MaxInt64
	}
	g := s.groupOf(r, "group")
	if g == nil {
		return
	}
	if len(s.Broker.Presence().Entries(broadcastPrefix+g.name)) > 0 {
		r.fail(refuse(remoting.NotSupported, "broadcast consumers keep their own offsets, which Tercet cannot reset"))
		return
	}
	s.withTopic(r, func(topic *controller.Topic) {
		queues := queuesOf(topic)
		if index >= int64(len(queues)) {
			r.fail(broker.ErrUnknownPartition)
			return
		} else if index >= 0 {
			queues = queues[index : index+1]
		}
		targets := make([]group.Offset, len(queues))
		s.forEach(len(queues), func(i int, next func(error)) {
			found := func(offset int64, err error) {
				targets[i] = group.Offset{Partition: queues[i].id(), Offset: offset}
				next(err)
			}
			if index < 0 || exact < 0 {
				s.Broker.FindOffset(queues[i].partition(), millis, found)
				return
			}
			s.Broker.Bounds(queues[i].partition(), func(bounds broker.Bounds, err error) {
				if err == nil && (exact < bounds.Start || exact > bounds.End) {
					err = fmt.Errorf("%w: the queue has the offsets %d to %d", remoting.ErrBadRequest, bounds.Start, bounds.End)
				}
				found(exact, err)
			})
		}, func(err error) {
			if !r.failed(err) {
				// Without force, a reset by time only goes back.
				g.enqueueFor(r, func(next func()) { g.reset(r, queues, targets, r.args.Bool("isForce") || exact >= 0, next) })
			}
		})
	})
}

func (g *groupState) reset(r *request, queues []queue, targets []group.Offset, force bool, next func()) {
	g.core.Offsets(nil, func(stored []group.Offset, err error) {
		if r.failed(err) {
			next()
			return
		}
		limits, offsets := map[controller.PartitionID]int64{}, make([]int64, len(targets))
		for _, o := range stored {
			limits[o.Partition] = max(o.Offset, 0)
		}
		for i, target := range targets {
			if limit, has := limits[target.Partition]; has && !force {
				targets[i].Offset = min(target.Offset, limit)
			}
			offsets[i] = targets[i].Offset
		}
		g.core.Reset(targets, func(_ []group.Offset, err error) {
			broker.Audit(r.session, err, "reset a group's offsets", "group", g.name, "topic", r.Fields["topic"])
			if next(); r.failed(err) {
				return
			}
			r.succeed(nil, queueTable(queues, offsets, ""))
		})
	})
}

// serveNoteReset is given a group's name and then partition ids.
func (s *Server) serveNoteReset(_ int32, args []byte, reply func([]byte, error)) {
	r := codec.NewReader(args)
	for g := s.groups[r.Text()]; g != nil && r.Len() > 0; {
		g.resets[controller.PartitionID(r.Uint())] = true
	}
	reply(nil, r.Err())
}
