package operator

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"tercet/node/api"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/shard"
)

// spotsEach is how many spots one question has.
const spotsEach = 1000

type spotsQuestion struct {
	Shard shard.ID
	Spots []broker.Spot
	// Unconfirmed saves the round in which a majority confirms the leader.
	Unconfirmed bool
}

// A readerLane is a group's or a queue's place in one partition.
type readerLane struct {
	// topic is nil for a queue's own partition.
	topic *controller.Topic
	index int32
	shard shard.ID
	spot  broker.Spot

	broker.Reading
	// err says why its shard could not be asked.
	err error
}

func lanesOfQueue(q *controller.Queue, topic *controller.Topic) []*readerLane {
	lanes := make([]*readerLane, len(q.Partitions))
	for i, p := range q.Partitions {
		lanes[i] = &readerLane{topic: topic, index: int32(i), shard: p.Shard, spot: broker.Spot{Partition: p.ID, Queue: q.ID}}
	}
	return lanes
}

// gaugeLanes fills in their readings, from all of their shards at once.
func (o *Operator) gaugeLanes(lanes []*readerLane, unconfirmed bool, done func()) {
	byShard := map[shard.ID][]*readerLane{}
	for _, l := range lanes {
		byShard[l.shard] = append(byShard[l.shard], l)
	}
	shards := slices.Sorted(maps.Keys(byShard))
	await.Each(len(shards), func(i int, finished func()) {
		var failure error
		inBatches(o, byShard[shards[i]], spotsEach, func(part []*readerLane, next func(bool)) {
			finish := func(readings []broker.Reading, err error) {
				if failure = err; err == nil && len(readings) != len(part) {
					failure = broker.ErrRemote
				}
				for n, l := range part {
					if l.err = failure; failure == nil {
						l.Reading = readings[n]
					}
				}
				next(true)
			}
			if failure != nil {
				finish(nil, failure)
				return
			}
			question := spotsQuestion{Shard: shards[i], Unconfirmed: unconfirmed}
			for _, l := range part {
				question.Spots = append(question.Spots, l.spot)
			}
			if o.replicasOf(shards[i]).Leader != o.Broker.NodeID() || !unconfirmed {
				gaugeSpots.askThroughElection(o, shards[i], question, finish)
			} else {
				o.Broker.Gauge(shards[i], question.Spots, false, finish)
			}
		}, finished)
	}, done)
}

// flowOf sums lanes up. The rate at which a group's offsets move is its coordinator's to give.
func flowOf(lanes []*readerLane, committed float64) api.Flow {
	f := api.Flow{RateOut: committed}
	for _, l := range lanes {
		if l.err != nil {
			f.Unavailable++
			continue
		}
		f.Lag, f.LagSeconds = f.Lag+l.Lag, max(f.LagSeconds, l.Age.Seconds())
		f.RateIn, f.RateOut = f.RateIn+l.Inflow, f.RateOut+l.Lane.Outflow
	}
	f.RateIn, f.RateOut = math.Round(f.RateIn*100)/100, math.Round(f.RateOut*100)/100
	return f
}

// byLongestWait puts first what could not be asked.
func byLongestWait(a, b api.Flow) int {
	return cmp.Or(cmp.Compare(min(b.Unavailable, 1), min(a.Unavailable, 1)), cmp.Compare(b.LagSeconds, a.LagSeconds), cmp.Compare(b.Lag, a.Lag))
}
