package operator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/exchange"
)

// seesInVhost reports whether a session may know of a queue or an exchange. As over AMQP, any one right will do.
func seesInVhost(s *auth.Session, r auth.Resource) bool {
	return s.Allows(auth.Describe, auth.Vhost(r.Vhost)) && (s.Allows(auth.Describe, r) || s.Allows(auth.Create, r))
}

func shownExchangeName(name string) string {
	if name == exchange.Default {
		return api.DefaultExchange
	}
	return name
}

// Exchanges lists those that the session may know of, the built-in ones too, in one vhost or in all if that is empty.
func (o *Operator) Exchanges(s *auth.Session, vhost string, page api.Page, done func(api.Exchanges, error)) {
	o.afterRefresh(func() {
		o.withQueueIndex(func(queues *queueIndex) { done(o.listExchanges(s, vhost, page, queues)) })
	})
}

func (o *Operator) listExchanges(s *auth.Session, vhost string, page api.Page, queues *queueIndex) (api.Exchanges, error) {
	if err := cmp.Or(s.Err(), checkSortedByName(page)); err != nil {
		return api.Exchanges{}, err
	}
	table := o.Broker.Exchanges()
	all := table.Exchanges()
	for _, in := range exchangeVhosts(vhost, all, queues) {
		all = append(all, table.BuiltIn(in)...)
	}
	all = slices.DeleteFunc(all, func(x *exchange.Exchange) bool {
		return vhost != "" && x.Vhost != vhost || !page.Matches(shownExchangeName(x.Name.Name)) || !seesInVhost(s, auth.Exchange(x.Vhost, x.Name.Name))
	})
	slices.SortFunc(all, func(a, b *exchange.Exchange) int { return a.Compare(b.Name) })
	list := api.Exchanges{Exchanges: []api.Exchange{}, Total: len(all)}
	for _, x := range api.Cut(page, all) {
		line := api.Exchange{
			Vhost: x.Vhost, Name: shownExchangeName(x.Name.Name), Type: string(x.Type), Durable: x.Durable, AutoDelete: x.AutoDelete,
			Internal: x.Internal, Delays: x.Delays, Bindings: table.BindingCount(x.Name),
		}
		if x.Alternate != nil {
			line.Alternate = shownExchangeName(*x.Alternate)
		}
		list.Exchanges = append(list.Exchanges, line)
	}
	return list, nil
}

// exchangeVhosts is the vhost that was asked for, or else the default one and all in which something is named.
func exchangeVhosts(asked string, declared []*exchange.Exchange, queues *queueIndex) []string {
	if asked != "" {
		return []string{asked}
	}
	found := map[string]bool{exchange.TopicsVhost: true}
	for _, x := range declared {
		found[x.Vhost] = true
	}
	for _, q := range queues.all {
		found[q.Vhost] = true
	}
	return slices.Sorted(maps.Keys(found))
}

// Bindings lists those of which the session may know both ends, in one vhost or in all if that is empty.
func (o *Operator) Bindings(s *auth.Session, vhost string, page api.Page, done func(api.Bindings, error)) {
	o.afterRefresh(func() {
		if err := cmp.Or(s.Err(), checkSortedByName(page)); err != nil {
			done(api.Bindings{}, err)
			return
		}
		all := slices.DeleteFunc(o.Broker.Exchanges().Bindings(), func(b *exchange.Binding) bool {
			in, end := b.Source.Vhost, auth.Queue
			if b.ToExchange {
				end = auth.Exchange
			}
			return vhost != "" && in != vhost || !page.Matches(b.Source.Name) && !page.Matches(b.Destination) ||
				!seesInVhost(s, auth.Exchange(in, b.Source.Name)) || !seesInVhost(s, end(in, b.Destination))
		})
		list := api.Bindings{Bindings: []api.Binding{}, Total: len(all)}
		o.Loop.Offload(func() { // a binding never changes
			slices.SortStableFunc(all, func(a, b *exchange.Binding) int {
				return cmp.Or(a.Source.Compare(b.Source), cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Key, b.Key))
			})
			for _, b := range api.Cut(page, all) {
				line := api.Binding{
					Vhost: b.Source.Vhost, Source: b.Source.Name, Destination: b.Destination, DestinationType: "queue",
					Key: b.Key, Arguments: amqp.BindingArguments(b),
				}
				if b.ToExchange {
					line.DestinationType = "exchange"
				}
				list.Bindings = append(list.Bindings, line)
			}
		}, func() { done(list, nil) })
	})
}

// Route says where a message would go if it were published now, and sends nothing.
func (o *Operator) Route(s *auth.Session, vhost, name string, question api.RouteQuestion, done func(api.Route, error)) {
	from := exchange.Name{Vhost: vhost, Name: name}
	if name == api.DefaultExchange {
		from.Name = exchange.Default
	}
	if source := auth.Exchange(vhost, name); !seesInVhost(s, source) {
		done(api.Route{}, cmp.Or(s.Check(auth.Describe, auth.Vhost(vhost)), s.Check(auth.Describe, source)))
		return
	}
	headers := map[string]any{}
	for _, header := range slices.Sorted(maps.Keys(question.Headers)) {
		headers[header] = question.Headers[header]
	}
	maps.Copy(headers, question.TypedHeaders)
	o.Broker.Freshen(func(err error) {
		if err != nil {
			done(api.Route{}, fmt.Errorf("this node cannot learn the cluster's bindings: %w", err))
			return
		}
		x := o.Broker.Exchanges().Exchange(from)
		if x == nil {
			done(api.Route{}, fmt.Errorf("%w: there is no %v", api.ErrNotFound, auth.Exchange(vhost, name)))
			return
		}
		reach, err := o.AMQP.Reach(from, question.Key, headers)
		if err != nil {
			done(api.Route{}, fmt.Errorf("%w: %w", api.ErrInvalid, err))
			return
		}
		if !o.Broker.AutoCreates() { // those that the user may not describe must count the same whether or not they exist
			reach.MissingTopics = slices.DeleteFunc(reach.MissingTopics, func(name string) bool { return s.Allows(auth.Describe, auth.Topic(name)) })
		}
		done(describeReach(s, x, reach), nil)
	})
}

func describeReach(s *auth.Session, from *exchange.Exchange, reach amqp.Reach) api.Route {
	route := api.Route{Destinations: []api.Ref{}, Notes: []string{}}
	if from.Internal {
		route.Notes = append(route.Notes, "The exchange is internal: other exchanges reach it, but a client's publish is refused.")
	}
	for _, name := range reach.Queues {
		if seesInVhost(s, auth.Queue(from.Vhost, name)) {
			route.Destinations = append(route.Destinations, api.Ref{Kind: api.KindQueue, Vhost: from.Vhost, Name: name})
		}
	}
	for _, name := range slices.Concat(reach.Topics, reach.MissingTopics) {
		if !s.Allows(auth.Describe, auth.Topic(name)) {
			continue
		}
		if route.Destinations = append(route.Destinations, api.Ref{Kind: api.KindTopic, Name: name}); slices.Contains(reach.MissingTopics, name) {
			route.Notes = append(route.Notes, fmt.Sprintf("The topic %q does not exist, and the publish would create it.", name))
		}
	}
	if reach.Delayed {
		route.Notes = append(route.Notes, "An exchange would hold it for its delay, and then route it by the bindings of that time.")
	}
	route.Hidden = len(reach.Queues) + len(reach.Topics) + len(reach.MissingTopics) - len(route.Destinations)
	return route
}
