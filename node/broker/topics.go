package broker

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
)

const (
	autoCreateTimeout = 3 * time.Second
	// deliveryPatience is how long a change that has been made waits for its shards to obey. One
	// that has no leader obeys when it has.
	deliveryPatience = 2 * time.Second
)

// A pendingChange has been applied by the controller's leader. It is answered once this node has
// applied it too and the shards have obeyed, so that a write right after it finds its partition.
type pendingChange struct {
	controller.Result
	patientUntil, deadline time.Duration
	done                   func(error)
}

// PartitionsOf is how many partitions a request for a topic asks for.
func (b *Broker) PartitionsOf(spec controller.TopicSpec) int {
	switch {
	case len(spec.Assignment) > 0:
		return len(spec.Assignment)
	case spec.Partitions == controller.Default:
		return int(b.options.DefaultPartitions)
	}
	return int(spec.Partitions)
}

// CreateTopic makes a topic, or with validateOnly returns the one that it would make.
func (b *Broker) CreateTopic(spec controller.TopicSpec, validateOnly bool, timeout time.Duration,
	done func(*controller.Topic, error),
) {
	spec.Partitions = int32(b.PartitionsOf(spec))
	creation := &controller.Creation{TopicSpec: spec}
	binary.BigEndian.PutUint64(creation.ID[:], b.loop.Rand().Uint64())
	binary.BigEndian.PutUint64(creation.ID[8:], b.loop.Rand().Uint64())
	b.change(controller.Command{Create: creation}, validateOnly, timeout, func(planned *controller.Topic, err error) {
		if err == nil && !validateOnly {
			b.options.Logger.Info("created a topic", "topic", planned.Name, "partitions", len(planned.Partitions),
				"replicas", planned.ReplicationFactor)
			b.warnOfInert(planned.Name, spec.Config)
		}
		if made := b.TopicByID(creation.ID); made != nil {
			planned = made
		}
		done(planned, err)
	})
}

// AutoCreates reports whether topics are made on first use.
func (b *Broker) AutoCreates() bool { return b.options.AutoCreateTopics }

// AutoCreateTopic makes a topic with the defaults, unless someone else just has.
func (b *Broker) AutoCreateTopic(name string, done func(*controller.Topic, error)) {
	if !b.AutoCreates() {
		done(nil, ErrAutoCreateOff)
		return
	}
	b.EnsureTopic(controller.TopicSpec{Name: name, Partitions: controller.Default, ReplicationFactor: controller.Default}, done)
}

// EnsureTopic makes a topic, or returns the one that has its name.
func (b *Broker) EnsureTopic(spec controller.TopicSpec, done func(*controller.Topic, error)) {
	b.CreateTopic(spec, false, autoCreateTimeout, func(topic *controller.Topic, err error) {
		if errors.Is(err, controller.ErrTopicExists) {
			if topic, err = b.Topic(spec.Name), nil; topic == nil {
				err = ErrNoLeader
			}
		}
		done(topic, err)
	})
}

// SetNote stores or deletes a note.
func (b *Broker) SetNote(note controller.Note, timeout time.Duration, done func(error)) {
	b.change(controller.Command{Note: &note}, false, timeout, func(_ *controller.Topic, err error) { done(err) })
}

// GrowTopic adds partitions until the topic has total. The assignment may be nil.
func (b *Broker) GrowTopic(name string, total int32, assignment [][]int32, validateOnly bool,
	timeout time.Duration, done func(error),
) {
	command := controller.Command{Grow: &controller.Growth{Name: name, Total: total, Assignment: assignment}}
	b.change(command, validateOnly, timeout, func(_ *controller.Topic, err error) {
		if err == nil && !validateOnly {
			b.options.Logger.Info("added partitions to a topic", "topic", name, "partitions", total)
		}
		done(err)
	})
}

// DeleteTopic deletes a topic, its messages, and every group's offsets for it.
func (b *Broker) DeleteTopic(id controller.TopicID, timeout time.Duration, done func(error)) {
	b.change(controller.Command{Delete: &id}, false, timeout, func(topic *controller.Topic, err error) {
		if err == nil {
			b.options.Logger.Info("deleted a topic", "topic", topic.Name)
		}
		done(err)
	})
}

// change checks a command here, where a refusal can be explained, and then submits it. done gets
// the topic as it was planned.
func (b *Broker) change(command controller.Command, validateOnly bool, timeout time.Duration,
	done func(*controller.Topic, error),
) {
	submit := func(planned *controller.Topic) {
		b.submitChange(command, timeout, func(err error) { done(planned, err) })
	}
	if planned, err := b.metadata.Check(command); err == nil && !validateOnly {
		submit(planned)
		return
	}
	// An answer that the controller will not see must not come from stale metadata.
	b.Refresh(func(err error) {
		var planned *controller.Topic
		if err == nil {
			planned, err = b.metadata.Check(command)
		}
		if err != nil || validateOnly {
			done(planned, err)
			return
		}
		submit(planned)
	})
}

func (b *Broker) submitChange(command controller.Command, timeout time.Duration, done func(error)) {
	deadline := b.loop.Uptime() + timeout
	b.host.Submit(shard.ControllerID, shard.KindController, nil, command.Encode(), timeout,
		func(result []byte, err error) {
			if err != nil {
				done(err)
				return
			}
			change := &pendingChange{
				Result: controller.DecodeResult(result), deadline: deadline, done: done,
				patientUntil: min(deadline, b.loop.Uptime()+deliveryPatience),
			}
			if !b.finishChange(change) {
				b.changes = append(b.changes, change)
			}
		})
}

func (b *Broker) finishChanges() { b.changes = slices.DeleteFunc(b.changes, b.finishChange) }

// finishChange answers a change at the end of the turn, if its time has come.
func (b *Broker) finishChange(change *pendingChange) bool {
	now, err := b.loop.Uptime(), change.Err
	switch applied := b.controller.Applied() >= change.Index; {
	case applied && (err != nil || now >= change.patientUntil):
	case applied && b.controller.Delivered(change.Index, shard.KindPartitions):
	case now >= change.deadline:
		err = shard.ErrTimeout
	default:
		return false
	}
	b.loop.Later(func() { change.done(err) })
	return true
}
