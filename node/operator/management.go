package operator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tercet/node/amqp"
	"tercet/node/amqp091"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/shard"
)

const (
	procClients      = procedure[amqp.ClientFilter, nodeClients](firstManagementProcedure)
	procCloseClients = procedure[closeOrder, int](firstManagementProcedure + 1)
	procAMQPLoad     = procedure[amqp.ClientFilter, AMQPLoad](firstManagementProcedure + 2)
)

type nodeClients struct {
	Clients []amqp.Client `json:"clients"`
	Omitted int           `json:"omitted"`
}

type closeOrder struct {
	Filter amqp.ClientFilter `json:"filter"`
	Reason string            `json:"reason"`
}

// An AMQPLoad is what RabbitMQ's overview and alarms need to know of a node.
type AMQPLoad struct {
	Node        int32 `json:"node"`
	Running     bool  `json:"running"`
	DiskAlarm   bool  `json:"disk_alarm"`
	MemoryAlarm bool  `json:"memory_alarm"`
	Connections int   `json:"connections"`
	Channels    int   `json:"channels"`
}

func (o *Operator) serveManagement() {
	procClients.serve(o, func(f amqp.ClientFilter, reply func(nodeClients, error)) {
		clients, omitted := o.AMQP.Clients(f)
		reply(nodeClients{clients, omitted}, nil)
	})
	procCloseClients.serve(o, func(order closeOrder, reply func(int, error)) {
		reply(o.AMQP.CloseClients(order.Filter, order.Reason), nil)
	})
	procAMQPLoad.serve(o, func(f amqp.ClientFilter, reply func(AMQPLoad, error)) {
		load := AMQPLoad{Running: true, MemoryAlarm: o.AMQP.ShortOfMemory()}
		load.Connections, load.Channels = o.AMQP.CountClients(f)
		reply(load, nil)
	})
}

// ownUnless keeps a user to its own connections, unless it has the action on the cluster.
func ownUnless(s *auth.Session, action auth.Action, f amqp.ClientFilter) (amqp.ClientFilter, error) {
	if !s.Allows(action, auth.Cluster()) {
		f.Proven = s.User()
	}
	return f, s.Err()
}

// noSuchClient tells only one who could have seen a connection that there is none.
func noSuchClient(s *auth.Session, action auth.Action, name string) error {
	return cmp.Or(s.Check(action, auth.Cluster()), fmt.Errorf("%w: no connection %.300q", api.ErrNotFound, name))
}

// AMQPClients is a list of connections, by name.
type AMQPClients struct {
	Clients []amqp.Client
	// Incomplete says why some may be missing.
	Incomplete string
}

// AMQPClients lists the AMQP connections of every live node. It fails if the filter has a name that none has.
func (o *Operator) AMQPClients(s *auth.Session, f amqp.ClientFilter, done func(AMQPClients, error)) {
	f, err := ownUnless(s, auth.Describe, f)
	if err != nil {
		done(AMQPClients{}, err)
		return
	}
	procClients.askAll(o, f, func(answers []nodeAnswer[nodeClients]) {
		var list AMQPClients
		for _, a := range answers {
			switch list.Clients = append(list.Clients, a.answer.Clients...); {
			case a.err != nil:
				list.Incomplete = fmt.Sprintf("node %d did not answer", a.node)
			case a.answer.Omitted > 0:
				list.Incomplete = fmt.Sprintf("node %d has %d more connections than it lists", a.node, a.answer.Omitted)
			}
		}
		slices.SortFunc(list.Clients, func(a, b amqp.Client) int { return cmp.Compare(a.Name, b.Name) })
		if f.Name != "" && len(list.Clients) == 0 {
			err = cmp.Or(silenceOf(o, answers), noSuchClient(s, auth.Describe, f.Name))
		}
		done(list, err)
	})
}

// silenceOf is the failure of a node that is not known to be down, and so may have clients.
func silenceOf[A any](o *Operator, answers []nodeAnswer[A]) error {
	for _, a := range answers {
		if a.err != nil && o.Broker.Alive(a.node) {
			return a.err
		}
	}
	return nil
}

// CloseAMQPClients closes connections on every live node, and counts them. The clients are told the reason.
func (o *Operator) CloseAMQPClients(s *auth.Session, f amqp.ClientFilter, reason string, done func(int, error)) {
	f, err := ownUnless(s, auth.Alter, f)
	if f.Proven != "" && f.User != "" && f.User != f.Proven {
		err = s.Check(auth.Alter, auth.Cluster())
	}
	if err != nil {
		done(0, err)
		return
	}
	reason = fmt.Sprintf("%.*s", amqp091.MaxShortString, reason)
	procCloseClients.askAll(o, closeOrder{f, reason}, func(answers []nodeAnswer[int]) {
		closed, err := 0, silenceOf(o, answers)
		for _, a := range answers {
			closed += a.answer
		}
		switch {
		case f.Name != "" && closed > 0:
			err = nil
		case f.Name != "" && err == nil:
			err = noSuchClient(s, auth.Alter, f.Name)
		}
		outcome := err
		if closed > 0 {
			outcome = nil
		}
		broker.Audit(s, outcome, "closed connections", "connection", f.Name, "of_user", f.User, "count", closed, "reason", reason)
		done(closed, err)
	})
}

// AMQPLoads has one for each node. It needs no right, and counts the connections that the user may see.
func (o *Operator) AMQPLoads(s *auth.Session, done func([]AMQPLoad, error)) {
	f, err := ownUnless(s, auth.Describe, amqp.ClientFilter{})
	if err != nil {
		done(nil, err)
		return
	}
	members := o.Broker.Members()
	procAMQPLoad.askAll(o, f, func(answers []nodeAnswer[AMQPLoad]) {
		loads := make([]AMQPLoad, len(answers))
		for i, a := range answers {
			loads[i] = a.answer
			loads[i].Node, loads[i].DiskAlarm = a.node, members[i].Alive && members[i].Full
		}
		done(loads, nil)
	})
}

// CheckVhost is nil if the session may open it.
func (o *Operator) CheckVhost(s *auth.Session, vhost string) error {
	if err := s.Check(auth.Describe, auth.Vhost(vhost)); err != nil || o.AMQP.ServesVhost(vhost) {
		return err
	}
	return unservedVhost(vhost)
}

func unservedVhost(name string) error {
	return fmt.Errorf("%w: vhost %.255q is not served; see --amqp-vhosts", api.ErrNotFound, name)
}

// Perform is [amqp.Server.Perform], with the errors of this package.
func (o *Operator) Perform(s *auth.Session, vhost string, method amqp091.Method, done func(amqp.Outcome, error)) {
	o.Broker.Freshen(func(err error) {
		if err != nil {
			done(amqp.Outcome{}, err)
			return
		}
		o.performNow(s, vhost, method, done)
	})
}

func (o *Operator) performNow(s *auth.Session, vhost string, method amqp091.Method, done func(amqp.Outcome, error)) {
	if err := o.CheckVhost(s, vhost); err != nil {
		done(amqp.Outcome{}, err)
		return
	}
	o.AMQP.Perform(s, vhost, method, func(outcome amqp.Outcome, refusal *amqp091.Error) {
		if refusal == nil {
			done(outcome, nil)
		} else {
			done(amqp.Outcome{}, methodError{refusal})
		}
	})
}

// A methodError keeps AMQP's wording, which RabbitMQ's routes use too.
type methodError struct{ refusal *amqp091.Error }

var errMethodFailed = errors.New("the cluster failed")

func (e methodError) Error() string { return e.refusal.Cause }

func (e methodError) Unwrap() error {
	switch e.refusal.Code {
	case amqp091.AccessRefused:
		return auth.ErrDenied
	case amqp091.NotFound:
		return api.ErrNotFound
	case amqp091.InternalError, amqp091.ConnectionForced:
		return errMethodFailed
	default:
		return api.ErrInvalid
	}
}

// Alarms names what the node is short of.
func (l AMQPLoad) Alarms() (resources []string) {
	if l.DiskAlarm {
		resources = append(resources, "disk")
	}
	if l.MemoryAlarm {
		resources = append(resources, "memory")
	}
	return resources
}

// VhostsDown gives a reason if any vhost cannot be used in full, and lists those of them that have queues with no
// leader and that the session may open.
func (o *Operator) VhostsDown(s *auth.Session) (vhosts []string, reason string) {
	down := map[string]bool{}
	for _, outage := range o.Broker.Outages() {
		if outage.Shard == shard.ControllerID {
			reason = "the cluster's metadata has no leader"
		}
		for _, q := range outage.Queues {
			if q.Vhost != "" {
				down[q.Vhost], reason = true, cmp.Or(reason, "some queues have no leader")
			}
		}
	}
	hidden := func(vhost string) bool { return !s.Allows(auth.Describe, auth.Vhost(vhost)) }
	return append([]string{}, slices.DeleteFunc(slices.Sorted(maps.Keys(down)), hidden)...), reason
}
