package operator

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/rocketmq"
	"tercet/node/shard"
)

const (
	// groupsEach is how many groups one question has.
	groupsEach = 100
	// lanesEach is how many lanes a list has at once, but for those of its last group. One offset gives a group a lane in
	// every partition of the topic, so all of them together can be millions.
	lanesEach = 10_000
)

// The protocols of groups.
const (
	kafkaGroup    = "kafka"
	shareGroup    = "kafka-share"
	rocketMQGroup = "rocketmq"
)

type namesQuestion struct {
	Home shard.ID
	// Reading keeps the groups that read a topic.
	Reading *controller.TopicID
}

type surveyQuestion struct {
	Home        shard.ID
	Names       []string
	Unconfirmed bool
}

// A groupView is what a group's coordinator says of it, with its RocketMQ consumers, and its places in the topics that
// the caller may know of.
type groupView struct {
	group.Survey
	// err says why its coordinator could not be asked.
	err error

	protocol string
	guests   []rocketmq.Consumer
	topics   []string
	lanes    []*readerLane
	// hides says that it has other topics too.
	hides bool
	// owners has the place in Members of whoever has been given each partition, and stills how long its offset has stood.
	owners map[controller.PartitionID]int
	stills map[controller.PartitionID]time.Duration
	// given counts each member's partitions.
	given []int
}

func (o *Operator) withCoordinator(home shard.ID, unconfirmed bool, done func(*group.Coordinator, error)) {
	if c, err := o.Broker.CoordinatorOf(home); err != nil || unconfirmed {
		done(c, err)
	} else {
		c.Confirm(func(err error) { done(c, err) })
	}
}

func (o *Operator) serveGroupNames(q namesQuestion, reply func([]string, error)) {
	o.withCoordinator(q.Home, false, func(c *group.Coordinator, err error) {
		var topic *controller.Topic
		if q.Reading != nil {
			topic = o.Broker.TopicByID(*q.Reading)
		}
		if err != nil || q.Reading != nil && topic == nil {
			reply(nil, err)
		} else {
			reply(c.Names(topic), nil)
		}
	})
}

func (o *Operator) serveGroupSurveys(q surveyQuestion, reply func([]group.Survey, error)) {
	o.withCoordinator(q.Home, q.Unconfirmed, func(c *group.Coordinator, err error) {
		surveys := make([]group.Survey, len(q.Names))
		for i := 0; err == nil && i < len(surveys); i++ {
			surveys[i] = c.Survey(q.Names[i])
		}
		reply(surveys, err)
	})
}

// followGuests tells a coordinator on this node of the RocketMQ consumers that come and go.
func (o *Operator) followGuests(entry string) {
	name, isGroup := strings.CutPrefix(entry, broker.GuestPrefix)
	if !isGroup || !o.Broker.Formed() {
		return
	}
	before, now := o.consumers.guests[name], rocketmq.GuestsOf(o.Broker.Presence(), name)
	if o.consumers.guests[name] = now; len(now) == 0 {
		delete(o.consumers.guests, name)
	}
	c, err := o.Broker.Coordinator(name)
	switch {
	case err != nil:
	case len(now) > len(before):
		c.NoteArrival(name)
	case len(now) < len(before):
		at := 0
		for at < len(now) && now[at] == before[at] {
			at++
		}
		c.NoteDeparture(name, before[at], "disconnected")
	}
}

// groupNames lists in order those that the session may describe: all, or the readers of a topic. An error comes with the rest.
func (o *Operator) groupNames(s *auth.Session, index *queueIndex, reading *controller.Topic, done func([]string, error)) {
	table := o.Broker.Presence()
	names := rocketmq.GroupsOnline(table)
	var topic *controller.TopicID
	if reading != nil {
		topic = &reading.ID
		names = slices.DeleteFunc(names, func(name string) bool {
			reads := func(c rocketmq.Consumer) bool { return slices.Contains(c.Topics, reading.Name) }
			return !slices.ContainsFunc(rocketmq.ConsumersOf(table, name), reads)
		})
		for _, q := range index.byTopic[reading.ID] {
			if name, shared := shareGroupOf(q); shared {
				names = append(names, name)
			}
		}
	}
	var failure error
	homes := o.Broker.GroupHomes()
	await.Each(len(homes), func(i int, finished func()) {
		own := namesQuestion{Home: homes[i].ID, Reading: topic}
		nameGroups.askThroughElection(o, own.Home, own, func(found []string, err error) {
			names, failure = append(names, found...), cmp.Or(failure, err)
			finished()
		})
	}, func() {
		slices.Sort(names)
		done(slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !s.Allows(auth.Describe, auth.Group(name)) }), failure)
	})
}

// surveyGroups gives a view of each, which has no topics or lanes yet.
func (o *Operator) surveyGroups(names []string, unconfirmed bool, done func([]*groupView)) {
	views, byHome := make([]*groupView, len(names)), map[shard.ID][]*groupView{}
	for i, name := range names {
		views[i] = new(groupView)
		views[i].Name = name
		home := o.Broker.GroupHome(name)
		byHome[home] = append(byHome[home], views[i])
	}
	homes := slices.Sorted(maps.Keys(byHome))
	await.Each(len(homes), func(i int, finished func()) {
		for _, v := range byHome[homes[i]] {
			v.err = group.ErrUnavailable // until it has been asked about
		}
		inBatches(o, byHome[homes[i]], groupsEach, func(part []*groupView, next func(bool)) {
			question := surveyQuestion{Home: homes[i], Unconfirmed: unconfirmed}
			for _, v := range part {
				question.Names = append(question.Names, v.Name)
			}
			surveyGroups.askThroughElection(o, homes[i], question, func(surveys []group.Survey, err error) {
				if err != nil || len(surveys) != len(part) {
					next(false)
					return
				}
				for n, v := range part {
					surveys[n].Name = v.Name // JSON mends a name that is not UTF-8
					v.Survey, v.err = surveys[n], nil
					o.noteProtocol(v)
				}
				next(true)
			})
		}, finished)
	}, func() { done(views) })
}

func (o *Operator) noteProtocol(v *groupView) {
	if len(v.Members) == 0 && !v.Shares {
		v.guests = rocketmq.ConsumersOf(o.Broker.Presence(), v.Name)
	}
	switch {
	case v.Shares:
		v.protocol = shareGroup
	case len(v.guests) > 0:
		v.protocol, v.Exists = rocketMQGroup, true
	case v.ProtocolType != "" || v.OfConsumers:
		v.protocol = kafkaGroup
	case o.Broker.Topic(auth.RetryPrefix+v.Name) != nil:
		v.protocol = rocketMQGroup
	}
}

func (v *groupView) broadcasts() bool { return len(v.guests) > 0 && v.guests[0].Broadcasts }

// layOutGroup gives it a lane in each partition of each topic that it has an offset in, or asks for.
func (o *Operator) layOutGroup(s *auth.Session, v *groupView, shares []*controller.Queue) {
	for _, c := range v.guests {
		v.Topics = append(v.Topics, c.Topics...)
	}
	names, offsets, queues := slices.Clone(v.Topics), map[controller.PartitionID]int64{}, map[controller.TopicID]*controller.Queue{}
	v.stills = map[controller.PartitionID]time.Duration{}
	for _, place := range v.Places {
		if topic, _ := o.Broker.TopicOfPartition(place.Partition); topic != nil {
			names, offsets[place.Partition], v.stills[place.Partition] = append(names, topic.Name), place.Offset, place.Still
		}
	}
	for _, q := range shares {
		if topic := o.Broker.TopicByID(*q.Topic); topic != nil && v.Shares {
			names, queues[topic.ID] = append(names, topic.Name), q
		}
	}
	slices.Sort(names)
	v.topics = []string{}
	for _, name := range slices.Compact(names) {
		topic := o.Broker.Topic(name)
		if topic == nil {
			continue
		}
		if s != nil && !s.Allows(auth.Describe, auth.Topic(name)) {
			v.hides = true
			continue
		}
		switch v.topics = append(v.topics, name); {
		case queues[topic.ID] != nil:
			v.lanes = append(v.lanes, lanesOfQueue(queues[topic.ID], topic)...)
		case !v.Shares && !v.broadcasts():
			v.lanes = append(v.lanes, lanesOfOffsets(topic, offsets)...)
		}
	}
}

func lanesOfOffsets(topic *controller.Topic, offsets map[controller.PartitionID]int64) []*readerLane {
	lanes := make([]*readerLane, len(topic.Partitions))
	for i, p := range topic.Partitions {
		offset, found := offsets[p.ID]
		if !found {
			offset = -1
		}
		lanes[i] = &readerLane{topic: topic, index: int32(i), shard: p.Shard, spot: broker.Spot{Partition: p.ID, Offset: offset}}
	}
	return lanes
}

func (o *Operator) noteOwners(v *groupView) {
	v.owners, v.given = map[controller.PartitionID]int{}, make([]int, len(v.Members))
	for i, m := range v.Members {
		assigned, readable := m.Assigned, v.Consumes()
		if readable && len(m.Assignment) > 0 {
			assigned, readable = o.readAssignment(m.Assignment)
		}
		for _, id := range assigned {
			v.owners[id] = i
		}
		if v.given[i] = len(assigned); v.Shares {
			v.given[i] = len(v.lanes)
		} else if !readable {
			v.given[i] = -1
		}
	}
}

func (o *Operator) readAssignment(encoded []byte) (assigned []controller.PartitionID, readable bool) {
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(encoded) != nil {
		return nil, false
	}
	for _, t := range assignment.Topics {
		topic := o.Broker.Topic(t.Topic)
		for _, index := range t.Partitions {
			if topic != nil && index >= 0 && int(index) < len(topic.Partitions) {
				assigned = append(assigned, topic.Partitions[index].ID)
			}
		}
	}
	return assigned, true
}

// gaugeGroups visits a view of each in turn, with its lanes and their readings. Without a session they have every topic.
func (o *Operator) gaugeGroups(s *auth.Session, names []string, unconfirmed bool, visit func(*groupView), done func()) {
	var gauge func(views []*groupView, index *queueIndex)
	gauge = func(views []*groupView, index *queueIndex) {
		var lanes []*readerLane
		var part []*groupView
		for len(part) < min(len(views), lanesEach) && len(lanes) < lanesEach {
			v := new(*views[len(part)]) // a copy, so that its lanes go when it has been visited
			if part = append(part, v); v.err == nil {
				o.layOutGroup(s, v, index.shares[v.Name])
				o.noteOwners(v)
				lanes = append(lanes, v.lanes...)
			}
		}
		o.gaugeLanes(lanes, unconfirmed, func() {
			for _, v := range part {
				visit(v)
			}
			if rest := views[len(part):]; len(rest) > 0 {
				o.Loop.After(0, func() { gauge(rest, index) })
			} else {
				done()
			}
		})
	}
	o.surveyGroups(names, unconfirmed, func(views []*groupView) {
		if slices.ContainsFunc(views, func(v *groupView) bool { return v.Shares }) {
			o.withQueueIndex(func(index *queueIndex) { gauge(views, index) })
		} else {
			gauge(views, new(queueIndex))
		}
	})
}
