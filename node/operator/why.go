package operator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/doctor"
	"tercet/node/lease"
	"tercet/node/shard"
)

// The limits of a query's patience, in seconds.
const (
	leastPatience = 0.1
	mostPatience  = 86400
)

// groupTroubles is what one node knows of a group, that its coordinator does not.
type groupTroubles struct {
	Setback *broker.Setback
	// Holders are the members of a share group that have records, under their ids as tags.
	Holders []amqp.Taker
}

func (o *Operator) serveGroupTroubles(name string, reply func(groupTroubles, error)) {
	var troubles groupTroubles
	if setback, found := o.Broker.Group(name).Setback(); found {
		troubles.Setback = &setback
	}
	o.withQueueIndex(func(index *queueIndex) {
		byMember := map[string]*amqp.Taker{}
		for _, q := range index.shares[name] {
			o.Broker.Leases().Claimed(q, func(d *lease.Delivery) {
				if byMember[d.Claim.Name] == nil {
					byMember[d.Claim.Name] = &amqp.Taker{Tag: d.Claim.Name}
				}
				byMember[d.Claim.Name].Hold(d, o.Loop.Uptime()-d.Claim.Since)
			})
		}
		for _, id := range slices.Sorted(maps.Keys(byMember)) {
			troubles.Holders = append(troubles.Holders, *byMember[id])
		}
		reply(troubles, nil)
	})
}

func (o *Operator) newInquiry(s *auth.Session, query api.WhyQuery) (*inquiry, error) {
	seconds := cmp.Or(query.Patience, api.DefaultPatience)
	if seconds < leastPatience || seconds > mostPatience {
		return nil, fmt.Errorf("%w: give a patience from %v to %v seconds", api.ErrInvalid, leastPatience, mostPatience)
	}
	return &inquiry{
		patience: time.Duration(seconds * float64(time.Second)), nowMillis: o.Broker.NowMillis(), node: o.Broker.NodeID(),
		replicasOf:      o.replicasOf,
		mayNameProducer: func(id string) bool { return s.Allows(auth.Describe, auth.TransactionalID(id)) },
	}, nil
}

// WhyQueue says what holds a queue up.
func (o *Operator) WhyQueue(s *auth.Session, vhost, name string, query api.WhyQuery, done func(api.Why, error)) {
	n, err := o.newInquiry(s, query)
	if err != nil {
		done(api.Why{}, err)
		return
	}
	o.viewQueue(s, vhost, name, func(v *queueView, err error) {
		if err != nil {
			done(api.Why{}, err)
			return
		}
		n.queue, n.lanes, n.holders = v, v.lanes, v.takers
		n.Why = api.Why{Ref: refOfQueue(v.Queue), Flow: v.line.Flow}
		done(n.conclude(), nil)
	})
}

// WhyGroup says what holds a group up.
func (o *Operator) WhyGroup(s *auth.Session, name string, query api.WhyQuery, done func(api.Why, error)) {
	n, err := o.newInquiry(s, query)
	if err != nil {
		done(api.Why{}, err)
		return
	}
	o.viewGroup(s, auth.Describe, name, func(v *groupView, err error) {
		if err != nil {
			done(api.Why{}, err)
			return
		}
		n.group, n.lanes, n.home = v, v.lanes, o.Broker.GroupHome(name)
		n.Why = api.Why{Ref: api.Ref{Kind: api.KindGroup, Name: name}, Flow: v.flow()}
		if v.protocol != shareGroup && v.protocol != rocketMQGroup {
			done(n.conclude(), nil)
			return
		}
		listTroubles.askAll(o, name, func(answers []nodeAnswer[groupTroubles]) {
			for _, a := range answers {
				n.noteTroubles(a.node, a.answer)
			}
			done(n.conclude(), nil)
		})
	})
}

// An inquiry has the evidence about one group or queue, and gathers the causes that it shows.
type inquiry struct {
	api.Why
	// One of the two is set. home is the group's shard.
	queue *queueView
	group *groupView
	home  shard.ID

	lanes   []*readerLane
	holders []nodeTaker
	setback *broker.Setback

	patience        time.Duration
	nowMillis       int64
	node            int32
	replicasOf      func(shard.ID) broker.Placement
	mayNameProducer func(transactionalID string) bool
}

func (n *inquiry) noteTroubles(node int32, troubles groupTroubles) {
	if s := troubles.Setback; s != nil && slices.Contains(n.group.topics, s.Topic) && (n.setback == nil || s.Failures > n.setback.Failures) {
		n.setback = s
	}
	for _, h := range troubles.Holders {
		for _, m := range n.group.Members {
			if m.ID == h.Tag {
				h.Tag, h.Address = cmp.Or(m.ClientID, m.ID), m.Host
			}
		}
		if laneOfPartition(n.lanes, h.Partition) != nil {
			n.holders = append(n.holders, nodeTaker{h, node})
		}
	}
}

// conclude looks for each cause, the gravest first.
func (n *inquiry) conclude() api.Why {
	n.Causes = []api.Cause{}
	if n.findLostQuorum(); n.Unavailable > 0 && n.Unavailable >= len(n.lanes) {
		return n.Why // nothing else is known
	}
	n.findNoConsumer()
	n.findRebalanceLoop()
	n.findOpenTransaction()
	n.findFailingMessage()
	n.findFullPrefetch()
	n.findSlowConsumers()
	n.findIdleConsumers()
	n.Doubt = n.doubt()
	return n.Why
}

// doubt keeps what could not be seen or explained from passing for health.
func (n *inquiry) doubt() string {
	explains := func(c api.Cause) bool { return c.Code != api.IdleConsumers }
	switch {
	case n.group != nil && n.group.hides:
		return "The group reads a topic that you may not describe, which the lag and the causes leave out."
	case n.LagSeconds < n.patience.Seconds() || slices.ContainsFunc(n.Causes, explains):
		return ""
	}
	l := slices.MaxFunc(n.lanes, func(a, b *readerLane) int { return cmp.Compare(a.Age, b.Age) })
	return fmt.Sprintf("The message at %s has waited %s, and no cause of that can be seen. Consumers or a leader may just have started, "+
		"so ask again in %s. If it still waits, follow it with 'tercet trace'.",
		n.message(l.spot.Partition, l.Next), doctor.Waited(l.Age), doctor.Waited(n.patience))
}

func (n *inquiry) report(code api.CauseCode, advice, format string, args ...any) {
	n.Causes = append(n.Causes, api.Cause{Code: code, Summary: fmt.Sprintf(format, args...), Advice: advice})
}

func (n *inquiry) found(codes ...api.CauseCode) bool {
	return slices.ContainsFunc(n.Causes, func(c api.Cause) bool { return slices.Contains(codes, c.Code) })
}

// place names a lane's partition.
func (l *readerLane) place() string {
	if l.topic == nil {
		return "the queue"
	}
	return fmt.Sprintf("partition %d of %q", l.index, l.topic.Name)
}

func (n *inquiry) message(partition controller.PartitionID, offset int64) string {
	switch l := laneOfPartition(n.lanes, partition); {
	case l == nil:
		return "a message"
	case l.topic != nil:
		return fmt.Sprintf("offset %d in %s", offset, l.place())
	case len(n.lanes) > 1:
		return fmt.Sprintf("offset %d of partition %d", offset, l.index)
	}
	return fmt.Sprintf("offset %d", offset)
}

func inSeconds(seconds float64) time.Duration {
	return time.Duration(min(seconds, 1e9) * float64(time.Second))
}

func clientAt(name, address string) string {
	if address == "" {
		return fmt.Sprintf("%.100q", name)
	}
	return fmt.Sprintf("%.100q at %s", name, address)
}
