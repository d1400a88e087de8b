package rocketmq

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/remoting"
)

// A need checks the rights without which a request does not start. It is not asked where no rule applies.
type need func(*request) error

func onTopic(action auth.Action) need {
	return func(r *request) error { return r.checkTopic(action, r.Fields["topic"]) }
}

func onGroup(action auth.Action, field string) need {
	return func(r *request) error { return r.session.Check(action, auth.Group(r.Fields[field])) }
}

func onGroupAndTopic(action auth.Action, field string) need {
	group, topic := onGroup(action, field), onTopic(action)
	return func(r *request) error {
		if err := group(r); err != nil {
			return err
		}
		return topic(r)
	}
}

// A producer group decides transactions, as a Kafka producer's transactional id does, and is that resource.
func onProducers(action auth.Action) need {
	return func(r *request) error {
		return r.session.Check(action, auth.TransactionalID(r.Fields["producerGroup"]))
	}
}

func onCluster(r *request) error { return r.session.Check(auth.Describe, auth.Cluster()) }

// inHandler is for a request whose resources are found as it runs, and checked then.
func inHandler(*request) error { return nil }

func maySend(r *request) error {
	m := r.prepared.(*sending)
	if err := r.checkTopic(auth.Write, m.topicName); err != nil {
		return err
	}
	if m.hold.Undecided {
		if err := r.session.Check(auth.Write, auth.TransactionalID(m.producerGroup)); err != nil {
			return err
		}
	}
	return r.checkSources(m.sources)
}

// mayReply goes by the cluster's reply topic, since the one that a reply names has no effect.
func mayReply(r *request) error {
	return r.checkTopic(auth.Write, r.conn.server.Cluster+remoting.ReplySuffix)
}

func mayUnregister(r *request) error {
	if name := r.Fields["consumerGroup"]; name != "" {
		return r.session.Check(auth.Read, auth.Group(name))
	}
	return nil // a producer leaves only what it has joined
}

func mayFilter(r *request) error { return r.checkTopic(auth.Read, r.prepared.(*subscription).Topic) }

func mayLock(r *request) error {
	return r.session.Check(auth.Read, auth.Group(r.prepared.(*lockRequest).Group))
}

// mayJoin wants every topic, since a member that cannot read one would still be dealt its queues.
func mayJoin(session *auth.Session, group string, subscriptions []subscription) error {
	err := session.Check(auth.Read, auth.Group(group))
	for i := 0; i < len(subscriptions) && err == nil; i++ {
		err = session.Check(auth.Read, auth.SiftedTopic(subscriptions[i].Topic))
	}
	return err
}

func (r *request) authorize() error {
	if r.session.Unlimited() {
		return nil
	}
	if err := r.session.Err(); err != nil {
		return err
	}
	return r.api.needs(r)
}

// checkTopic leaves the copies in a topic to sources.go.
func (r *request) checkTopic(action auth.Action, name string) error {
	return r.session.Check(action, auth.SiftedTopic(name))
}

func (r *request) seesTopic(name string) bool {
	return r.session.Allows(auth.Describe, auth.SiftedTopic(name))
}
func (r *request) seesGroup(name string) bool {
	return r.session.Allows(auth.Describe, auth.Group(name))
}

func (r *request) mayCreate(topic string) bool {
	return r.session.AllowsTopicOrCluster(auth.Create, topic)
}

func (r *request) checkCreate(topic string) error {
	return r.session.CheckTopicOrCluster(auth.Create, topic)
}

func mayDeleteTopic(r *request) error {
	return r.session.CheckTopicOrCluster(auth.Delete, r.Fields["topic"])
}

// audited records a change, and goes on.
func (r *request) audited(next func(error), what string, details ...any) func(error) {
	return func(err error) {
		broker.Audit(r.session, err, what, details...)
		next(err)
	}
}

// recheck takes from a connection what its users may no longer have.
func (c *connection) recheck() {
	for _, key := range slices.SortedFunc(maps.Keys(c.ahead), func(a, b aheadKey) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.partition, b.partition))
	}) {
		c.server.ahead.forget(c.ahead[key])
	}
	for e := c.parked.Front(); e != nil; e = e.Next() {
		if p := e.Value.(*pulling); !p.ended {
			p.failed(p.authorize())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.claims)) {
		if held := c.claims[name]; held != nil && !held.isAllowed(name) {
			c.disclaim(name, func() {})
		}
	}
}

func (held *claim) isAllowed(name string) bool {
	if group, isProducer := strings.CutPrefix(name, producerPrefix); isProducer {
		return held.session.Allows(auth.Write, auth.TransactionalID(group))
	}
	return held.group == "" || mayJoin(held.session, held.group, held.subscriptions) == nil
}
