package rocketmq

import (
	"cmp"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// firstRetryLevel is the delay level of a message's first retry. Each further one takes the next.
const firstRetryLevel = 3

// sendBack copies a message that a consumer has failed to the group's retry topic, with a delay, or to its
// dead-letter topic.
func (s *Server) sendBack(r *request) {
	name, locator, level := r.args.Text("group"), r.args.Int("offset"), r.args.Int("delayLevel")
	maxRetries := s.maxRetries(name, r.args.IntOr("maxReconsumeTimes", -1))
	if r.failed(checkGroupName(name)) {
		return
	}
	s.readLocated(r, locator, []string{r.Fields["originTopic"], remoting.RetryPrefix + name}, func(failed located, err error) {
		if r.failed(err) {
			return
		}
		retries := int64(originOf(failed.record).retries)
		dead := level < 0 || retries >= maxRetries
		if level == 0 {
			level = firstRetryLevel + max(retries, 0)
		}
		if _, owned := auth.GroupOwning(failed.topic.Name); !owned && s.isGuarded() {
			// Its producer must not choose whose rights guard the copy.
			failed.record.Headers = slices.DeleteFunc(failed.record.Headers, func(h batch.Header) bool { return h.Key == remoting.PropertyRetryTopic })
		}
		s.groupQueue(r, name, dead, func(q queue, err error) {
			if r.failed(err) {
				return
			}
			var copied batch.Batch
			now, id := s.Broker.NowMillis(), remoting.MessageID(s.Host, locator)
			s.Broker.Group(name).NoteSetback(setbackOf(failed, id, time.Duration(s.delayOf(max(level, 1)))*time.Millisecond), dead)
			s.Loop.Offload(func() { copied = batch.Pack(now, retryOf(failed, id)) }, func() {
				if r.session.Charge(auth.In, len(copied)); dead {
					s.Broker.Append(q.topic, q.index, copied, writeTimeout, func(_ int64, err error) { r.finish(err) })
					return
				}
				hold := partition.Hold{DelayMillis: s.delayOf(level)}
				s.Broker.Hold(q.topic, q.index, copied, hold, writeTimeout, func(_ broker.HoldID, err error) { r.finish(err) })
			})
		})
	})
}

// setbackOf names a message as its first copy was named.
func setbackOf(failed located, id string, wait time.Duration) broker.Setback {
	first := func(property, own string) string {
		value := headerOf(failed.record, property)
		return cmp.Or(string(value[:min(len(value), maxNameBytes)]), own)
	}
	return broker.Setback{
		Topic: first(remoting.PropertyRetryTopic, failed.topic.Name), MessageID: first(remoting.PropertyOriginID, id),
		Failures: int64(originOf(failed.record).retries) + 1, Wait: wait,
	}
}

// retryOf keeps all of a record, even what RocketMQ cannot carry. Its own headers go first, so that it can.
func retryOf(failed located, id string) batch.Content {
	record, from := failed.record, originOf(failed.record)
	from.retries++
	added := []batch.Header{from.header()}
	for _, h := range []batch.Header{
		{Key: remoting.PropertyRetryTopic, Value: []byte(failed.topic.Name)}, {Key: remoting.PropertyOriginID, Value: []byte(id)},
	} {
		if headerOf(record, h.Key) == nil {
			added = append(added, h)
		}
	}
	record.Headers = slices.Concat(added, slices.DeleteFunc(record.Headers, func(h batch.Header) bool { return h.Key == originHeader }))
	return record.Content()
}

func (s *Server) maxRetries(group string, asked int64) int64 {
	if asked < 0 {
		return int64(s.groupConfig(group).MaxRetries)
	}
	return asked
}

// groupQueue picks a queue of a group's retry topic, or of its dead-letter topic.
func (s *Server) groupQueue(r *request, group string, dead bool, done func(queue, error)) {
	name := remoting.RetryPrefix + group
	if dead {
		name = remoting.DeadPrefix + group
	}
	if err := r.checkTopic(auth.Write, name); err != nil {
		done(queue{}, err)
		return
	}
	s.ensureTopic(name, 1, func(topic *controller.Topic, err error) {
		if err != nil {
			done(queue{}, err)
			return
		}
		done(queue{topic, s.Loop.Rand().Int32N(Describe(topic).Write)}, nil)
	})
}

// retryDestination is for a consumer that sends a failed message itself. An orderly one does so to give up, and
// some releases count one retry fewer as they do, so at the limit itself only the group's locks tell.
func (s *Server) retryDestination(m *sending, group string, done func(queue, error)) {
	choose := func(dead bool, err error) {
		if err != nil {
			done(queue{}, err)
			return
		}
		if dead {
			m.level, m.hold = 0, partition.Hold{}
		}
		s.groupQueue(m.request, group, dead, done)
	}
	switch limit, err := s.maxRetries(group, m.maxRetries), checkGroupName(group); {
	case err != nil || m.hold.Undecided:
		done(queue{}, illegal("%q is no retry topic, or the message is transactional", m.topicName))
	case int64(m.retries) == limit:
		s.Broker.Group(group).HasLocks(choose)
	default:
		choose(int64(m.retries) > limit, nil)
	}
}
