package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/shard"
	"tercet/node/share"
)

// seeksEach is how many partitions are searched, or moved one by one, at a time.
const seeksEach = 256

// A moveQuestion has a coordinator store offsets, or for a share group say that it has no members.
type moveQuestion struct {
	Name    string
	Shares  bool
	Offsets []group.Offset
}

// A groupSeek is one request, from its checks to its outcome. Its moves go with its lanes.
type groupSeek struct {
	api.Seek
	o       *Operator
	session *auth.Session
	group   *groupView
	lanes   []*readerLane
	moves   []api.Move
}

func checkSeek(seek api.Seek) error {
	switch {
	case countGiven(seek.To != "", seek.Offset != nil, seek.Time != nil) != 1:
		return fmt.Errorf("%w: give just one of the start, the end, an offset and a time", api.ErrInvalid)
	case seek.To != "" && seek.To != "start" && seek.To != "end":
		return fmt.Errorf("%w: a group can go to \"start\" or \"end\", not %.40q", api.ErrInvalid, seek.To)
	case seek.Time != nil && *seek.Time < 0:
		return fmt.Errorf("%w: the time is before 1970", api.ErrInvalid)
	case seek.Topic == "" && (len(seek.Partitions) > 0 || seek.Offset != nil):
		return fmt.Errorf("%w: partitions and offsets need a topic", api.ErrInvalid)
	}
	return nil
}

// SeekGroup moves a group's offsets. A Kafka group must have no members. RocketMQ consumers are sent there as they run.
func (o *Operator) SeekGroup(s *auth.Session, name string, seek api.Seek, done func(api.Sought, error)) {
	if err := checkSeek(seek); err != nil {
		done(api.Sought{}, err)
		return
	}
	o.viewGroup(s, auth.Read, name, func(v *groupView, err error) {
		k := &groupSeek{Seek: seek, o: o, session: s, group: v}
		if err == nil {
			err = cmp.Or(v.err, k.choose())
		}
		if err != nil {
			done(api.Sought{}, err)
			return
		}
		k.plan(func(err error) {
			if err != nil || seek.DryRun {
				done(api.Sought{Moves: k.moves}, err)
				return
			}
			k.move(func(err error) { done(api.Sought{Moves: k.moves}, k.conclude(err)) })
		})
	})
}

var errGroupInUse = fmt.Errorf("%w: the group has Kafka consumers, which would overwrite the offsets; stop them first", api.ErrConflict)

// choose finds the partitions, and checks that they may be moved.
func (k *groupSeek) choose() error {
	v, topics := k.group, []string{k.Topic}
	if k.Topic == "" {
		// To go back in the retry topic would repeat messages that the other topics repeat too.
		topics = slices.DeleteFunc(slices.Clone(v.topics), func(name string) bool { return name == auth.RetryPrefix+v.Name })
	}
	switch {
	case v.broadcasts():
		return fmt.Errorf("%w: broadcast consumers keep their own offsets", api.ErrConflict)
	case len(v.Members) > 0 && !k.DryRun:
		return errGroupInUse
	case v.hides && k.Topic == "":
		return fmt.Errorf("%w: the group reads a topic that you may not describe; name one that you may read", auth.ErrDenied)
	case len(topics) == 0:
		return fmt.Errorf("%w: the group reads no topic yet; name one", api.ErrInvalid)
	}
	offsets := map[controller.PartitionID]int64{}
	for _, l := range v.lanes {
		offsets[l.spot.Partition] = l.offset()
	}
	for _, name := range topics {
		if err := k.session.Check(auth.Read, auth.SiftedTopic(name)); err != nil {
			return err
		}
		topic := k.o.Broker.Topic(name)
		if topic == nil {
			return fmt.Errorf("%w: there is no %v", api.ErrNotFound, auth.Topic(name))
		}
		lanes := lanesOfOffsets(topic, offsets)
		if len(k.Partitions) == 0 {
			k.lanes = append(k.lanes, lanes...)
		}
		for _, index := range slices.Compact(slices.Sorted(slices.Values(k.Partitions))) {
			if index < 0 || int(index) >= len(lanes) {
				return fmt.Errorf("%w: %v has the partitions 0 to %d, not %d", api.ErrInvalid, auth.Topic(name), len(lanes)-1, index)
			}
			k.lanes = append(k.lanes, lanes[index])
		}
	}
	return nil
}

// forLanes runs a job for each, and stops soon after one has failed.
func (k *groupSeek) forLanes(job func(i int, done func(error)), done func(error)) {
	var failure error
	first := 0
	inBatches(k.o, k.lanes, seeksEach, func(part []*readerLane, next func(bool)) {
		await.Each(len(part), func(i int, finished func()) {
			job(first+i, func(err error) {
				failure = cmp.Or(failure, err)
				finished()
			})
		}, func() {
			first += len(part)
			next(failure == nil)
		})
	}, func() { done(failure) })
}

func (k *groupSeek) plan(done func(error)) {
	k.moves = make([]api.Move, len(k.lanes))
	k.o.gaugeLanes(k.lanes, false, func() { k.forLanes(k.planLane, done) })
}

func (k *groupSeek) planLane(i int, done func(error)) {
	l, move := k.lanes[i], &k.moves[i]
	*move = api.Move{Topic: l.topic.Name, Partition: l.index, From: l.spot.Offset, To: l.Start, Start: l.Start}
	switch {
	case l.err != nil || l.Absent:
		done(fmt.Errorf("%s cannot be asked, so nothing was moved: %w", l.place(), cmp.Or(l.err, broker.ErrNoLeader)))
		return
	case k.Time != nil:
		k.o.Broker.FindOffset(l.topic.Partitions[l.index], *k.Time, func(offset int64, err error) {
			move.To = offset
			done(err)
		})
		return
	case k.Offset != nil && (*k.Offset < l.Start || *k.Offset > l.End):
		done(fmt.Errorf("%w: %s takes an offset from %d to %d, not %d", api.ErrInvalid, l.place(), l.Start, l.End, *k.Offset))
		return
	case k.Offset != nil:
		move.To = *k.Offset
	case k.To == "end":
		move.To = l.End
	}
	done(nil)
}

func (k *groupSeek) move(done func(error)) {
	o, v := k.o, k.group
	question := moveQuestion{Name: v.Name, Shares: v.Shares}
	for i := 0; i < len(k.lanes) && !v.Shares; i++ {
		question.Offsets = append(question.Offsets, group.Offset{Partition: k.lanes[i].spot.Partition, Offset: k.moves[i].To, LeaderEpoch: -1})
	}
	if len(v.guests) > 0 {
		o.Broker.Group(v.Name).Reset(question.Offsets, func(_ []group.Offset, err error) { done(err) })
		return
	}
	moveGroup.askThroughElection(o, o.Broker.GroupHome(v.Name), question, func(_ struct{}, err error) {
		if err != nil || !v.Shares {
			done(err)
		} else {
			k.moveShares(done)
		}
	})
}

func (k *groupSeek) moveShares(done func(error)) {
	shares := share.New(k.o.Loop, k.o.Broker, nil) // it fetches nothing
	k.forLanes(func(i int, done func(error)) {
		l := k.lanes[i]
		shares.Open(k.group.Name, l.topic, func(err error) {
			if err != nil {
				done(err)
			} else {
				shares.Seek(k.group.Name, l.topic, l.index, k.moves[i].To, done)
			}
		})
	}, done)
}

func (o *Operator) serveGroupMove(q moveQuestion, reply func(struct{}, error)) {
	finish := func(err error) {
		if errors.Is(err, group.ErrUnknownMember) { // as the caller is
			err = group.ErrNotEmpty
		}
		reply(struct{}{}, err)
	}
	switch c, err := o.Broker.Coordinator(q.Name); {
	case err != nil:
		finish(err)
	case q.Shares:
		c.CheckIdleShare(q.Name, false, finish)
	default:
		c.Commit(group.Caller{Group: q.Name, Generation: group.NoGeneration}, q.Offsets, func(err error) {
			if err == nil {
				c.NoteSeek(q.Name)
			}
			finish(err)
		})
	}
}

// conclude records the outcome, and words it.
func (k *groupSeek) conclude(err error) error {
	if errors.Is(err, group.ErrUnavailable) {
		err = fmt.Errorf("%w: %w, so the offsets may or may not have moved", shard.ErrTimeout, err)
	}
	first := k.moves[0]
	broker.Audit(k.session, err, "reset a group's offsets", "group", k.group.Name, "topic", first.Topic, "partitions", len(k.moves),
		"partition", first.Partition, "offset", first.To)
	if errors.Is(err, group.ErrNotEmpty) {
		return errGroupInUse
	}
	return err
}
