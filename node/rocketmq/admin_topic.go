package rocketmq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/nameserver"
	"tercet/node/remoting"
)

// adminTimeout is within mqadmin's.
const adminTimeout = writeTimeout

// announce answers a change to the topics once the name servers know of it.
func (s *Server) announce(r *request) func(error) {
	return func(err error) {
		if !r.failed(err) {
			s.Announce(func() { r.succeed(nil) })
		}
	}
}

func (s *Server) updateTopic(r *request) {
	a := &r.args
	name := a.Text("topic")
	wanted := nameserver.Queues{Read: a.Int32("readQueueNums"), Write: a.Int32("writeQueueNums"), Perm: a.Int32("perm") & readWrite}
	switch {
	case r.failed(nil) || r.failed(checkAttributes(r.Fields["attributes"])):
	case len(name) > remoting.MaxTopicBytes || name == remoting.TemplateTopic:
		r.fail(fmt.Errorf("%w: it has over %d bytes, or is the broker's own", controller.ErrInvalidName, remoting.MaxTopicBytes))
	case min(wanted.Read, wanted.Write) < 1:
		r.fail(fmt.Errorf("%w: give at least one read queue and one write queue", controller.ErrInvalidPartitions))
	default:
		s.shapeTopic(r, name, wanted, r.audited(s.announce(r), "created or changed a topic",
			"topic", name, "read_queues", wanted.Read, "write_queues", wanted.Write, "perm", wanted.Perm))
	}
}

// checkAttributes accepts a message type, which only RocketMQ's gRPC proxy enforces.
func checkAttributes(attributes string) error {
	for attribute := range strings.SplitSeq(attributes, ",") {
		if attribute != "" && !strings.HasPrefix(attribute, "+message.type=") {
			return refuse(remoting.NotSupported, "Tercet does not support the topic attribute %.100q", attribute)
		}
	}
	return nil
}

// shapeTopic makes or grows a topic. Partitions are never removed: fewer queues only take them out of the routes.
// Tools send the same change to several nodes, so whatever is already so is no error.
func (s *Server) shapeTopic(r *request, name string, wanted nameserver.Queues, done func(error)) {
	count := max(wanted.Read, wanted.Write)
	annotate := func(err error) {
		topic := s.Broker.Topic(name)
		if topic == nil || int(count) > len(topic.Partitions) {
			done(cmp.Or(err, controller.ErrUnknownTopic))
			return
		}
		note := controller.Note{Topic: &topic.ID, Key: topicNote}
		if all := int32(len(topic.Partitions)); wanted != (nameserver.Queues{Read: all, Write: all, Perm: readWrite}) {
			note.Text = fmt.Sprintf(queueFormat, wanted.Read, wanted.Write, wanted.Perm, all)
		}
		s.Broker.SetNote(note, adminTimeout, done)
	}
	s.Broker.Refresh(func(err error) {
		if err == nil {
			err = r.checkShape(name, wanted)
		}
		if err != nil {
			done(err)
			return
		}
		s.ensureTopic(name, count, func(topic *controller.Topic, err error) {
			if err == nil && int(count) > len(topic.Partitions) {
				s.Broker.GrowTopic(name, count, nil, false, adminTimeout, annotate)
			} else {
				annotate(err)
			}
		})
	})
}

// checkShape lets those who may create a topic ask for it again, as it is. A refusal does not say whether it exists.
func (r *request) checkShape(name string, wanted nameserver.Queues) error {
	topic := r.conn.server.Broker.Topic(name)
	switch {
	case r.mayCreate(name) && (topic == nil || Describe(topic) == wanted):
		return nil
	case topic == nil || !r.mayCreate(name) && !r.seesTopic(name):
		return r.checkCreate(name)
	}
	return r.checkTopic(auth.Alter, name)
}

func (s *Server) deleteTopic(r *request) {
	name := r.args.Text("topic")
	if r.failed(nil) {
		return
	}
	finish := func(err error) {
		if errors.Is(err, controller.ErrUnknownTopic) {
			err = nil
		}
		s.announce(r)(err)
	}
	s.findTopic(name, func(topic *controller.Topic, err error) {
		if err != nil {
			finish(err)
			return
		}
		s.Broker.DeleteTopic(topic.ID, adminTimeout, r.audited(finish, "deleted a topic", "topic", name))
	})
}

func topicConfigOf(topic *controller.Topic) map[string]any {
	queues := Describe(topic)
	return map[string]any{
		"topicName": topic.Name, "readQueueNums": queues.Read, "writeQueueNums": queues.Write, "perm": queues.Perm,
		"topicFilterType": "SINGLE_TAG", "topicSysFlag": 0, "order": false,
	}
}

func (s *Server) getTopicConfig(r *request) {
	s.withTopic(r, func(topic *controller.Topic) { r.succeed(nil, remoting.JSON(topicConfigOf(topic))) })
}

func (s *Server) getAllTopicConfigs(r *request) {
	configs := map[string]any{}
	for _, topic := range s.Broker.Topics() {
		if len(topic.Name) <= remoting.MaxTopicBytes && r.seesTopic(topic.Name) {
			configs[topic.Name] = topicConfigOf(topic)
		}
	}
	r.succeed(nil, remoting.JSON(map[string]any{"topicConfigTable": configs}))
}

func (s *Server) getTopicStats(r *request) {
	s.withTopic(r, func(topic *controller.Topic) {
		queues := queuesOf(topic)
		stats := make([]map[string]int64, len(queues))
		s.forEach(len(queues), func(i int, next func(error)) {
			s.Broker.Bounds(queues[i].partition(), func(b broker.Bounds, err error) {
				stats[i] = map[string]int64{"minOffset": b.Start, "maxOffset": b.End, "lastUpdateTimestamp": max(b.LatestMillis, 0)}
				next(err)
			})
		}, func(err error) {
			if !r.failed(err) {
				r.succeed(nil, queueTable(queues, stats, ""))
			}
		})
	})
}

// listTopicGroups gives those that have offsets in the topic, or consumers of it.
func (s *Server) listTopicGroups(r *request) {
	s.withTopic(r, func(topic *controller.Topic) {
		s.Broker.Readers(topic, func(readers []string, err error) {
			if r.failed(err) {
				return
			}
			names := append([]string{}, readers...)
			for _, prefix := range []string{clusteringPrefix, broadcastPrefix} {
				for _, entryName := range s.Broker.Presence().Names(prefix) {
					if name := entryName[len(prefix):]; slices.Contains(s.subscribedTopics(name), topic.Name) {
						names = append(names, name)
					}
				}
			}
			names = slices.DeleteFunc(names, func(name string) bool { return !r.seesGroup(name) })
			slices.Sort(names)
			r.succeed(nil, remoting.JSON(map[string]any{"groupList": slices.Compact(names)}))
		})
	})
}

// getRuntimeInfo gives those of RocketMQ's figures that have a meaning here. Requests wait in no thread pool.
func (s *Server) getRuntimeInfo(r *request) {
	rate := func(m meter) string { return fmt.Sprintf("%.2f", m.perSecond) }
	table := map[string]string{
		"brokerVersionDesc": "V5_3_3", "brokerVersion": remoting.Number(remoting.Version), "product": "Tercet",
		"nodeId": remoting.Number(s.Broker.NodeID()), "brokerActive": fmt.Sprint(s.Broker.InTouch()),
		"putTps": rate(s.sent), "getTransferredTps": rate(s.delivered), "getTransferedTps": rate(s.delivered),
		"timerCongestNum": remoting.Number(s.Broker.HeldMessages()), "diskFreeBytes": remoting.Number(s.Broker.Upkeep().FreeBytes),
		"bootTimestamp": remoting.Number(s.Loop.Now().Add(-s.Loop.Uptime()).UnixMilli()),
	}
	for _, idle := range []string{
		"sendThreadPoolQueueSize", "sendThreadPoolQueueHeadWaitTimeMills", "pullThreadPoolQueueSize", "pullThreadPoolQueueHeadWaitTimeMills",
		"ackThreadPoolQueueSize", "ackThreadPoolQueueHeadWaitTimeMills", "pageCacheLockTimeMills",
	} {
		table[idle] = "0"
	}
	r.succeed(nil, remoting.JSON(map[string]any{"table": table}))
}
