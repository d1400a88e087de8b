package auth

import (
	"fmt"
	"slices"
)

// An Action is one of Kafka's operations. Its text is stored.
type Action string

// The actions. To allow Read, Write, Delete or Alter is to allow Describe too, and AlterConfigs allows DescribeConfigs.
// A denial implies nothing.
const (
	Read            Action = "read"
	Write           Action = "write"
	Create          Action = "create"
	Delete          Action = "delete"
	Alter           Action = "alter"
	Describe        Action = "describe"
	DescribeConfigs Action = "describe-configs"
	AlterConfigs    Action = "alter-configs"
	ClusterAction   Action = "cluster-action"
	IdempotentWrite Action = "idempotent-write"
	// All stands for every action, in a rule.
	All Action = "all"
)

// Actions lists them all.
var Actions = []Action{Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs, ClusterAction, IdempotentWrite, All}

// An actionSet has a bit for each action.
type actionSet uint16

// set is empty for an action that this release does not know.
func (a Action) set() actionSet {
	at := slices.Index(Actions, a)
	switch {
	case a == All:
		return 1<<(len(Actions)-1) - 1
	case at < 0:
		return 0
	}
	return 1 << at
}

func (a Action) implied() actionSet {
	if a == Read || a == Write || a == Delete || a == Alter {
		return a.set() | Describe.set()
	}
	if a == AlterConfigs {
		return a.set() | DescribeConfigs.set()
	}
	return a.set()
}

func (s actionSet) has(a Action) bool {
	wanted := a.set()
	return wanted != 0 && s&wanted == wanted
}

// A Kind is a kind of resource. Its text is stored.
type Kind string

// The kinds.
const (
	KindTopic           Kind = "topic"
	KindGroup           Kind = "group"
	KindTransactionalID Kind = "transactional-id"
	KindCluster         Kind = "cluster"
	KindVhost           Kind = "vhost"
	KindQueue           Kind = "queue"
	KindExchange        Kind = "exchange"
)

// Kinds lists them all.
var Kinds = []Kind{KindTopic, KindGroup, KindTransactionalID, KindCluster, KindVhost, KindQueue, KindExchange}

// InVhost reports whether resources of the kind are named within a vhost.
func (k Kind) InVhost() bool { return k == KindQueue || k == KindExchange }

// ClusterName is the name of the one resource of [KindCluster], as Kafka has it.
const ClusterName = "kafka-cluster"

// A Resource is what an action is done to. It need not exist.
type Resource struct {
	Kind Kind
	// Vhost is set for a queue or an exchange.
	Vhost, Name string
	// sifted is set by [SiftedTopic].
	sifted bool
}

// Topic is the same resource in every protocol.
func Topic(name string) Resource { return Resource{Kind: KindTopic, Name: name} }

// Group is a consumer group, of Kafka or RocketMQ.
func Group(name string) Resource { return Resource{Kind: KindGroup, Name: name} }

// TransactionalID is a Kafka producer's.
func TransactionalID(id string) Resource { return Resource{Kind: KindTransactionalID, Name: id} }

// Cluster is the cluster as a whole.
func Cluster() Resource { return Resource{Kind: KindCluster, Name: ClusterName} }

// Vhost needs [Describe] to be opened.
func Vhost(name string) Resource { return Resource{Kind: KindVhost, Name: name} }

// Queue is an AMQP queue. RabbitMQ's "configure" is [Create] to declare it, and [Delete] to delete it.
func Queue(vhost, name string) Resource { return Resource{Kind: KindQueue, Vhost: vhost, Name: name} }

// Exchange is an AMQP exchange, with the actions of a [Queue]. As in RabbitMQ, the nameless one is "amq.default".
func Exchange(vhost, name string) Resource {
	if name == "" {
		name = "amq.default"
	}
	return Resource{Kind: KindExchange, Vhost: vhost, Name: name}
}

func (r Resource) String() string {
	switch {
	case r.Kind == KindCluster:
		return "the cluster"
	case r.Kind.InVhost():
		return fmt.Sprintf("%s %.255q in vhost %.255q", r.Kind, r.Name, r.Vhost)
	}
	return fmt.Sprintf("%s %.255q", r.Kind, r.Name)
}
