package kafka

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/group"
)

// errTopicDenied names no topic, since the client may know only its id.
var errTopicDenied = &refusal{kerr.TopicAuthorizationFailed, "access to the topic is denied"}

var denials = map[auth.Kind]*kerr.Error{
	auth.KindTopic:           kerr.TopicAuthorizationFailed,
	auth.KindGroup:           kerr.GroupAuthorizationFailed,
	auth.KindTransactionalID: kerr.TransactionalIDAuthorizationFailed,
	auth.KindCluster:         kerr.ClusterAuthorizationFailed,
}

// check is nil if the client may take the action, and otherwise Kafka's refusal for that kind of resource.
func (c *call) check(action auth.Action, r auth.Resource) error {
	if err := c.connection.session.Check(action, r); err != nil {
		return c.deny(r.Kind, err)
	}
	return nil
}

// checkManage is for the requests about users, rules and quotas.
func (c *call) checkManage(action auth.Action) error {
	if err := c.connection.session.CheckManage(action); err != nil {
		return c.deny(auth.KindCluster, err)
	}
	return nil
}

func (c *call) checkNewTopic(name string) error {
	if err := c.connection.session.CheckTopicOrCluster(auth.Create, name); err != nil {
		return c.deny(auth.KindTopic, err)
	}
	return nil
}

// allows is check without the audit, for lists and for the first of two ways to be allowed.
func (c *call) allows(action auth.Action, r auth.Resource) bool {
	allowed := c.connection.session.Allows(action, r)
	if !allowed {
		c.noteLapse()
	}
	return allowed
}

// sees reports whether the client may know of a topic.
func (c *call) sees(topic string) bool { return c.allows(auth.Describe, auth.Topic(topic)) }

func (c *call) deny(kind auth.Kind, err error) error {
	c.noteLapse()
	return &refusal{denials[kind], err.Error()}
}

// noteLapse has the connection closed in place of the answer if the node could not judge the client. Clients give
// up on a refusal, and believe a list.
func (c *call) noteLapse() {
	if err := c.connection.session.Err(); err != nil {
		c.lapse = err
	}
}

// coordinator returns a group's, if the client may take the action on the group.
func (c *call) coordinator(action auth.Action, name string) (*group.Coordinator, error) {
	if err := c.check(action, auth.Group(name)); err != nil {
		return nil, err
	}
	return c.connection.server.broker.Coordinator(name)
}

func (c *call) audit(err error, what string, details ...any) {
	broker.Audit(c.connection.session, err, what, details...)
}

// unreportedOperations stands in a field of authorized operations that has no value.
const unreportedOperations = math.MinInt32

// kindActions lists those that mean something for each kind of resource.
var kindActions = map[auth.Kind][]auth.Action{
	auth.KindTopic: {auth.Read, auth.Write, auth.Create, auth.Delete, auth.Alter, auth.Describe, auth.DescribeConfigs, auth.AlterConfigs},
	auth.KindGroup: {auth.Read, auth.Delete, auth.Describe, auth.DescribeConfigs, auth.AlterConfigs},
	auth.KindCluster: {
		auth.Create, auth.Alter, auth.Describe, auth.ClusterAction, auth.DescribeConfigs, auth.AlterConfigs, auth.IdempotentWrite,
	},
}

// operations fills a field of authorized operations, if the client has asked. An open node reports only a group's.
func (c *call) operations(asked bool, r auth.Resource) (bits int32) {
	switch open := c.connection.server.isOpen(); {
	case !asked || open && r.Kind != auth.KindGroup:
		return unreportedOperations
	case open:
		return 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe
	case r.Kind == auth.KindCluster && !c.allows(auth.Describe, r):
		return 0
	}
	for _, action := range kindActions[r.Kind] {
		if c.allows(action, r) {
			bits |= 1 << aclOperations.toKafka(action)
		}
	}
	return bits
}

func (s *Server) isOpen() bool { return s.broker.Gate().Mode() == auth.Open }
