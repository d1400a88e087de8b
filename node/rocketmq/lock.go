package rocketmq

import (
	"slices"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/remoting"
)

type lockRequest struct {
	Group  string      `json:"consumerGroup"`
	Client string      `json:"clientId"`
	Queues []queueName `json:"mqSet"`
}

// leaveOutDenied fails only if no queue is left. A client renews all of its locks in one request, and would lose the rest.
func (l *lockRequest) leaveOutDenied(r *request) (refusal error) {
	l.Queues = slices.DeleteFunc(l.Queues, func(q queueName) bool {
		allowed := r.session.Allows(auth.Read, auth.SiftedTopic(q.Topic))
		if !allowed && refusal == nil {
			refusal = r.checkTopic(auth.Read, q.Topic)
		}
		return !allowed
	})
	if len(l.Queues) > 0 {
		return nil
	}
	return refusal
}

// lock serves unlocking too. A client numbers all of its requests from one counter, whichever node they go to.
// A queue that does not exist is not locked.
func (s *Server) lock(r *request) {
	body := r.prepared.(*lockRequest)
	if r.failed(body.leaveOutDenied(r)) {
		return
	}
	g, err := s.group(body.Group)
	if r.failed(err) {
		return
	}
	by, names := group.Holder{Client: body.Client, Sequence: r.Opaque}, map[controller.PartitionID]queueName{}
	var ids []controller.PartitionID
	s.forEach(len(body.Queues), func(i int, next func(error)) {
		s.useQueue(r, body.Queues[i].Topic, body.Queues[i].ID, func(q queue, err error) {
			if err == nil {
				ids, names[q.id()] = append(ids, q.id()), body.Queues[i]
			} else if codeOf(err) == remoting.NoTopic {
				err = nil
			}
			next(err)
		})
	}, func(err error) {
		if r.failed(err) {
			return
		}
		g.enqueueFor(r, func(next func()) {
			if r.Code == remoting.Unlock {
				g.core.Unlock(by, ids, func(err error) {
					next()
					r.finish(err)
				})
				return
			}
			g.core.Lock(by, ids, func(held []controller.PartitionID, err error) {
				if next(); r.failed(err) {
					return
				}
				locked := make([]queueName, len(held))
				for i, id := range held {
					locked[i] = names[id]
				}
				r.succeed(nil, remoting.JSON(map[string]any{"lockOKMQSet": locked}))
			})
		})
	})
}
