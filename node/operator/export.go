package operator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tercet/node/amqp"
	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/definitions"
	"tercet/node/exchange"
)

// An inventory is metadata that may be read off the loop, since nothing in it is ever changed.
type inventory struct {
	served    []string
	users     []*auth.User
	rules     []auth.Rule
	quotas    int
	queues    []*controller.Queue
	exchanges []*exchange.Exchange
	bindings  []*exchange.Binding
}

func (o *Operator) takeInventory() inventory {
	access, graph := o.Broker.Gate().Table(), o.Broker.Exchanges()
	return inventory{
		served: o.AMQP.Vhosts, users: access.Users(), rules: access.Rules(), quotas: len(access.Quotas()),
		queues: o.Broker.EveryQueue(), exchanges: graph.Exchanges(), bindings: graph.Bindings(),
	}
}

// vhosts lists those that are served or, if there is no such list, those that something names.
func (in inventory) vhosts() []string {
	if len(in.served) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(in.served)))
	}
	named := map[string]bool{exchange.TopicsVhost: true}
	for _, q := range in.queues {
		named[q.Vhost] = true
	}
	for _, x := range in.exchanges {
		named[x.Vhost] = true
	}
	for _, b := range in.bindings {
		named[b.Source.Vhost] = true
	}
	for _, r := range in.rules {
		if r.Kind == auth.KindVhost && r.Match == auth.Literal && r.Name != auth.Any && !r.Deny {
			named[r.Name] = true
		}
	}
	delete(named, "")
	return slices.Sorted(maps.Keys(named))
}

// Vhosts lists those that the session may open.
func (o *Operator) Vhosts(s *auth.Session, done func([]string, error)) {
	o.Broker.Freshen(func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		done(slices.DeleteFunc(o.takeInventory().vhosts(), func(name string) bool { return !s.Allows(auth.Describe, auth.Vhost(name)) }), s.Err())
	})
}

// Export returns the definitions of the cluster, or else of the one vhost. They hold no password, hash or key.
func (o *Operator) Export(s *auth.Session, vhost string, done func(definitions.File, error)) {
	o.Broker.Freshen(func(err error) {
		if err = cmp.Or(s.CheckManage(auth.Alter), err); err == nil && vhost != "" && !o.AMQP.ServesVhost(vhost) {
			err = unservedVhost(vhost)
		}
		file := definitions.File{Product: "Tercet", Parameters: []struct{}{}, Policies: []struct{}{}}
		if err != nil {
			done(file, err)
			return
		}
		in := o.takeInventory()
		o.Loop.Offload(func() {
			if in.exportTopology(&file, vhost); vhost == "" {
				in.exportAccess(&file)
			}
		}, func() { done(file, nil) })
	})
}

func (in inventory) exportTopology(file *definitions.File, only string) {
	// The file of one vhost does not name it, so that it can go into another.
	place := func(name exchange.Name) (vhost string, belongs bool) {
		if only != "" {
			return "", name.Vhost == only
		}
		return name.Vhost, true
	}
	file.Queues, file.Exchanges, file.Bindings = []definitions.Queue{}, []definitions.Exchange{}, []definitions.Binding{}
	exported := map[exchange.Name]bool{}
	slices.SortFunc(in.queues, func(a, b *controller.Queue) int { return a.Compare(b.Name) })
	for _, q := range in.queues {
		if vhost, belongs := place(q.Name); belongs && amqp.Declarable(q) {
			exported[q.Name] = true
			file.Queues = append(file.Queues, definitions.Queue{
				Name: q.Name.Name, Vhost: vhost, Durable: q.Durable, AutoDelete: q.Policy.AutoDelete, Arguments: definitions.Arguments(amqp.QueueArguments(q)),
			})
		}
	}
	for _, x := range in.exchanges {
		if vhost, belongs := place(x.Name); belongs {
			file.Exchanges = append(file.Exchanges, exchangeDefinition(x, vhost))
		}
	}
	for _, b := range in.bindings {
		if vhost, belongs := place(b.Source); belongs && (b.ToExchange || exported[b.To()]) {
			file.Bindings = append(file.Bindings, bindingDefinition(b, vhost))
		}
	}
}

func exchangeDefinition(x *exchange.Exchange, vhost string) definitions.Exchange {
	m := amqp.Declaration(x)
	return definitions.Exchange{
		Name: m.Exchange, Vhost: vhost, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
		Arguments: definitions.Arguments(m.Arguments),
	}
}

func bindingDefinition(b *exchange.Binding, vhost string) definitions.Binding {
	arguments, _ := amqp091.ParseTable(b.Arguments) // with none, it has no bytes
	binding := definitions.Binding{
		Source: b.Source.Name, Vhost: vhost, Destination: b.Destination, DestinationType: "queue", Key: b.Key, Arguments: definitions.Arguments(arguments),
	}
	if b.ToExchange {
		binding.DestinationType = "exchange"
	}
	return binding
}

func (in inventory) exportAccess(file *definitions.File) {
	file.Users, file.TopicPermissions, file.GlobalParameters = []definitions.User{}, []struct{}{}, []struct{}{}
	for _, name := range in.vhosts() {
		file.Vhosts = append(file.Vhosts, definitions.Vhost{Name: name})
	}
	var passwords, keys int
	for _, u := range in.users {
		file.Users = append(file.Users, definitions.UserOf(u))
		passwords, keys = passwords+min(len(u.Credentials), 1), keys+min(len(u.SecretKey), 1)
	}
	permissions, otherRules := auth.Permissions(in.rules)
	file.Permissions = append([]auth.Permission{}, permissions...)
	omit := func(count int, what string) {
		if count > 0 {
			file.Omitted = append(file.Omitted, fmt.Sprintf("%s: %d", what, count))
		}
	}
	omit(passwords, "passwords")
	omit(keys, "RocketMQ keys")
	omit(otherRules, "rules that are not vhost permissions, such as denials")
	omit(in.quotas, "quotas")
}
