package operator

import (
	"cmp"
	"slices"
	"time"

	"tercet/node/api"
	"tercet/node/controller"
)

const (
	// FlowInterval is the pause between two samples.
	FlowInterval = 5 * time.Second
	// MaxFlows is how many groups a sample keeps, and how many queues: those that have waited longest.
	MaxFlows = 5000
	// Sampling stops when nobody has asked for flowInterest.
	flowInterest = 10 * time.Minute
	// sampledGroups is how many are asked about together.
	sampledGroups = 1000
)

// A LedFlow is that of a group or a queue whose home this node leads. No two nodes have the same one for long.
type LedFlow struct {
	api.Ref
	api.Flow
	Consumers int
}

type flowSampler struct {
	latest  []LedFlow
	askedAt time.Duration
	running bool
}

// Flows returns the latest sample, which never changes, with the longest wait first. It leaves out a queue that has
// neither a backlog nor a rate. Samples are taken only while somebody asks, so the first call may find none.
func (o *Operator) Flows() []LedFlow {
	s := &o.consumers.sampler
	if s.askedAt = o.Loop.Uptime(); !s.running && o.Broker.Formed() {
		s.running = true
		o.sampleFlows()
	}
	return s.latest
}

func (o *Operator) sampleFlows() {
	s := &o.consumers.sampler
	if o.Loop.Uptime()-s.askedAt > flowInterest {
		s.running, s.latest = false, nil
		return
	}
	o.sampleGroups(func(groups []LedFlow) {
		o.sampleQueues(func(queues []LedFlow) {
			s.latest = longestWaiting(slices.Concat(groups, queues), 2*MaxFlows)
			o.Loop.After(FlowInterval, o.sampleFlows)
		})
	})
}

func longestWaiting(flows []LedFlow, most int) []LedFlow {
	slices.SortFunc(flows, func(a, b LedFlow) int {
		return cmp.Or(byLongestWait(a.Flow, b.Flow), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Vhost, b.Vhost))
	})
	return flows[:min(len(flows), most)]
}

func (o *Operator) sampleGroups(done func([]LedFlow)) {
	var names []string
	var flows []LedFlow
	for _, c := range o.Broker.Coordinators() {
		names = append(names, c.Names(nil)...)
	}
	inBatches(o, names, sampledGroups, func(part []string, next func(bool)) {
		o.gaugeGroups(nil, part, true, func(v *groupView) {
			if len(v.lanes) > 0 {
				flows = append(flows, LedFlow{api.Ref{Kind: api.KindGroup, Name: v.Name}, v.flow(), len(v.Members) + len(v.guests)})
			}
		}, func() {
			flows = longestWaiting(flows, MaxFlows)
			next(true)
		})
	}, func() { done(flows) })
}

func (o *Operator) sampleQueues(done func([]LedFlow)) {
	var ids []controller.QueueID
	var flows []LedFlow
	for _, s := range o.Broker.Shards() {
		ids = append(ids, o.Broker.StirringQueues(s.ID)...)
	}
	inBatches(o, ids, queuesEach, func(part []controller.QueueID, next func(bool)) {
		var queues []*controller.Queue
		for _, id := range part {
			if q := o.Broker.QueueByID(id); q != nil && q.Vhost != "" && !q.Delays() {
				queues = append(queues, q)
			}
		}
		o.gaugeQueues(queues, true, func(views []*queueView) {
			for _, v := range views {
				if v.line.Flow != (api.Flow{}) {
					flows = append(flows, LedFlow{refOfQueue(v.Queue), v.line.Flow, v.line.Consumers})
				}
			}
			flows = longestWaiting(flows, MaxFlows)
			next(true)
		})
	}, func() { done(flows) })
}
