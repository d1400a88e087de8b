package rocketmq

import (
	"errors"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/nameserver"
	"tercet/node/partition"
	"tercet/node/presence"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// maxUndecidedAge is how long a half message waits for its producer's group to come back.
const maxUndecidedAge = 72 * time.Hour

// endTransaction is one-way from the real clients. A decision that is lost is asked for again by a check-back.
func (s *Server) endTransaction(r *request) {
	locator, verdict := r.args.Int("commitLogOffset"), r.args.Int("commitOrRollback")
	token := tokenOf(r.args.Text("producerGroup"), r.args.Text("msgId"))
	if r.failed(nil) {
		return
	}
	if verdict != remoting.SysCommit && verdict != remoting.SysRollback {
		r.succeed(nil) // the producer does not know yet
		return
	}
	finish := func(err error) {
		if errors.Is(err, partition.ErrNotHeld) {
			// That is usual, when a check-back crosses a decision.
			r.answer(remoting.NotFound, "no such message is undecided; the first decision stands", nil)
		} else {
			r.finish(err)
		}
	}
	s.findHeld(locator, func(id broker.HoldID, err error) {
		if err != nil {
			finish(err)
			return
		}
		s.checkDecision(r, id, func(err error) {
			if err != nil {
				finish(err)
				return
			}
			s.Broker.Decide(id, token, verdict == remoting.SysCommit, writeTimeout, finish)
		})
	})
}

// checkDecision reads the message to learn whose it is. The token cannot tell: it is short, and no secret.
func (s *Server) checkDecision(r *request, id broker.HoldID, done func(error)) {
	if r.session.Unlimited() {
		done(nil)
		return
	}
	s.Broker.ReadHeld(id, func(held broker.HeldMessage, err error) {
		if err != nil {
			done(err)
			return
		}
		if m, _, found := s.heldMessage(held); found && m.Properties.Get(remoting.PropertyProducerGroup) == r.Fields["producerGroup"] {
			done(r.checkLocated(auth.Write, m.Topic))
		} else {
			done(partition.ErrNotHeld)
		}
	})
}

// heldMessage returns a held message as it would be delivered, but for its offsets.
func (s *Server) heldMessage(held broker.HeldMessage) (m remoting.Message, record batch.Record, found bool) {
	topic, index := s.Broker.TopicOfPartition(held.Target)
	if topic == nil || len(topic.Name) > remoting.MaxTopicBytes {
		return m, record, false
	}
	// This package built the batch, so it is not compressed, and its content stays good.
	err := held.Batch.Each(func(_ int32, millis int64, content batch.Content) bool {
		record = recordOf(millis, content)
		return false
	})
	m = s.translatorFor(queue{topic, index}).message(held.ID.Number, record)
	m.Locator = locateHeld(held.ID)
	return m, record, err == nil
}

// checkBack asks a live producer of the group, on any node, about a half message that this node's shard holds.
func (s *Server) checkBack(held broker.HeldMessage) (again time.Duration, asked bool) {
	m, record, found := s.heldMessage(held)
	if !found {
		return s.CheckInterval, false
	}
	group, key := m.Properties.Get(remoting.PropertyProducerGroup), m.Properties.Get(remoting.PropertyUniqueKey)
	if held.Checks >= s.MaxChecks || s.Broker.NowMillis()-m.StoreMillis > maxUndecidedAge.Milliseconds() {
		s.abandon(held.ID, tokenOf(group, key), m.Topic, record)
		return s.CheckInterval, false
	}
	producers := s.Broker.Presence().Entries(producerPrefix + group)
	if len(producers) == 0 {
		return s.CheckInterval, false
	}
	m.SysFlag = remoting.SysPrepared
	m.Properties = m.Properties.With(remoting.PropertyHalf, "true").With(remoting.PropertyCheckTimes, remoting.Number(held.Checks+1))
	check := remoting.NewRequest(remoting.CheckTransaction, remoting.Fields{
		"topic": m.Topic, "commitLogOffset": remoting.Number(m.Locator), "tranStateTableOffset": remoting.Number(m.QueueOffset),
		"msgId": key, "transactionId": key, "offsetMsgId": remoting.MessageID(s.Host, m.Locator), "bname": nameserver.BrokerName,
	}, m.Encode())
	check.Flag = remoting.FlagOneWay
	first := s.Loop.Rand().IntN(len(producers))
	if s.isGuarded() {
		check.Fields[checkGroupField] = group
		s.askInTurn(slices.Concat(producers[first:], producers[:first]), check)
	} else {
		s.relay(producers[first], check, func(*remoting.Command, error) {})
	}
	return s.CheckInterval, true
}

// checkGroupField tells the node of a producer which of its claims a check is for.
const checkGroupField = "producerGroup"

// askInTurn goes on until a producer's node has let the check through.
func (s *Server) askInTurn(producers []presence.Entry, check *remoting.Command) {
	s.relay(producers[0], check, func(_ *remoting.Command, err error) {
		if err != nil && len(producers) > 1 {
			s.Loop.Later(func() { s.askInTurn(producers[1:], check) })
		}
	})
}

// mayBeAsked reports whether the connection could itself have sent the half message that a check carries.
func (c *connection) mayBeAsked(check *remoting.Command) bool {
	if !c.hasUsers {
		return true
	}
	name := producerPrefix + check.Fields[checkGroupField]
	held := c.claims[name]
	return held != nil && held.isAllowed(name) && held.session.Allows(auth.Write, auth.SiftedTopic(check.Fields["topic"]))
}

// abandon keeps a copy where an operator can find it, and only then rolls the message back.
func (s *Server) abandon(id broker.HoldID, token uint32, realTopic string, record batch.Record) {
	record.Headers = append(record.Headers, batch.Header{Key: remoting.PropertyRealTopic, Value: []byte(realTopic)})
	s.ensureTopic(remoting.AbandonedTopic, 1, func(topic *controller.Topic, err error) {
		if err != nil {
			return // it is tried again at its next check
		}
		s.Broker.Append(topic, 0, batch.Pack(s.Broker.NowMillis(), record.Content()), writeTimeout, func(_ int64, err error) {
			if err == nil {
				s.warn("no producer has decided a transactional message", "topic", realTopic, "moved_to", topic.Name)
				s.Broker.Decide(id, token, false, writeTimeout, func(error) {})
			}
		})
	})
}
