package operator

import (
	"slices"
	"strings"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/shard"
)

// electionPause is the time between repeats of a question for a shard's leader.
const electionPause = 100 * time.Millisecond

const (
	gaugeSpots   = procedure[spotsQuestion, []broker.Reading](firstConsumerProcedure)
	nameGroups   = procedure[namesQuestion, []string](firstConsumerProcedure + 1)
	surveyGroups = procedure[surveyQuestion, []group.Survey](firstConsumerProcedure + 2)
	moveGroup    = procedure[moveQuestion, struct{}](firstConsumerProcedure + 3)
	listTakers   = procedure[controller.QueueID, []amqp.Taker](firstConsumerProcedure + 4)
	listTroubles = procedure[string, groupTroubles](firstConsumerProcedure + 5)
)

type consumerState struct {
	queues *queueIndex
	// guests has the clients of each RocketMQ group that is online.
	guests  map[string][]string
	sampler flowSampler
}

func (o *Operator) serveConsumers() {
	gaugeSpots.serve(o, func(q spotsQuestion, reply func([]broker.Reading, error)) {
		o.Broker.Gauge(q.Shard, q.Spots, !q.Unconfirmed, reply)
	})
	nameGroups.serve(o, o.serveGroupNames)
	surveyGroups.serve(o, o.serveGroupSurveys)
	moveGroup.serve(o, o.serveGroupMove)
	listTakers.serve(o, func(id controller.QueueID, reply func([]amqp.Taker, error)) {
		if q := o.Broker.QueueByID(id); q != nil {
			reply(o.AMQP.TakersOf(q), nil)
		} else {
			reply(nil, nil)
		}
	})
	listTroubles.serve(o, o.serveGroupTroubles)
	o.consumers.guests = map[string][]string{}
	o.Broker.Presence().Listen(o.followGuests)
}

// askThroughElection puts a question that can be repeated to a shard's leader. It does not wait for one that cannot come.
func (p procedure[Q, A]) askThroughElection(o *Operator, id shard.ID, question Q, done func(A, error)) {
	deadline := o.Loop.Uptime() + shard.FailoverPatience
	var attempt func()
	finish := func(answer A, err error) {
		if broker.IsTransient(err) && o.Loop.Uptime() < deadline && !lacksMajority(o.replicasOf(id)) {
			o.Loop.After(electionPause, attempt)
		} else {
			done(answer, err)
		}
	}
	attempt = func() {
		if leader := o.replicasOf(id).Leader; leader > 0 {
			p.ask(o, leader, question, finish)
		} else {
			finish(*new(A), broker.ErrNoLeader)
		}
	}
	attempt()
}

func (o *Operator) replicasOf(id shard.ID) broker.Placement {
	return o.Broker.Placement(controller.Partition{Shard: id})
}

func lacksMajority(p broker.Placement) bool { return 2*len(p.Offline) >= len(p.Replicas) }

// inBatches runs a job for one part of a list after another, each in a turn of its own. A job that returns false is the last.
func inBatches[T any](o *Operator, all []T, size int, job func(part []T, next func(more bool)), done func()) {
	if len(all) == 0 {
		done()
		return
	}
	count := min(size, len(all))
	job(all[:count], func(more bool) {
		if more && count < len(all) {
			o.Loop.After(0, func() { inBatches(o, all[count:], size, job, done) })
		} else {
			done()
		}
	})
}

// afterRefresh calls done once this node knows what exists, or has found that it cannot.
func (o *Operator) afterRefresh(done func()) {
	if o.Broker.InMinority() {
		done()
	} else {
		o.Broker.Refresh(func(error) { done() })
	}
}

// Readers lists the groups and queues that read a topic, and that the session may describe. An error leaves out the
// groups of a shard that could not be asked, and comes with the rest.
func (o *Operator) Readers(s *auth.Session, topic *controller.Topic, done func([]api.Ref, error)) {
	o.withQueueIndex(func(index *queueIndex) {
		o.groupNames(s, index, topic, func(names []string, err error) {
			readers := []api.Ref{}
			for _, name := range names {
				readers = append(readers, api.Ref{Kind: api.KindGroup, Name: name})
			}
			for _, q := range index.byTopic[topic.ID] {
				if q.Vhost != "" && o.showsQueue(s, q) {
					readers = append(readers, refOfQueue(q))
				}
			}
			done(readers, err)
		})
	})
}

// Named lists the group and the queues that have just this name. A group whose shard cannot be asked counts if no queue does.
func (o *Operator) Named(s *auth.Session, name string, done func(api.Named, error)) {
	o.afterRefresh(func() {
		o.withQueueIndex(func(index *queueIndex) {
			found := api.Named{Found: []api.Ref{}}
			first, _ := slices.BinarySearchFunc(index.all, name, func(q *controller.Queue, name string) int {
				return strings.Compare(q.Name.Name, name)
			})
			for i := first; i < len(index.all) && index.all[i].Name.Name == name; i++ {
				if o.showsQueue(s, index.all[i]) {
					found.Found = append(found.Found, refOfQueue(index.all[i]))
				}
			}
			if group.CheckName(name) != nil || !s.Allows(auth.Describe, auth.Group(name)) {
				done(found, nil)
				return
			}
			o.surveyGroups([]string{name}, false, func(groups []*groupView) {
				if g := groups[0]; g.Exists || g.err != nil && len(found.Found) == 0 {
					found.Found = append(found.Found, api.Ref{Kind: api.KindGroup, Name: name})
				}
				done(found, nil)
			})
		})
	})
}
