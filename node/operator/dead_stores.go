package operator

import (
	"cmp"
	"slices"
	"strings"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/partition"
)

// maxCountedPartitions bounds the questions that one page of stores puts at once.
const maxCountedPartitions = 4096

// DeadLetterStores lists the queues that dead-letter exchanges lead to, and RocketMQ's dead-letter topics.
func (o *Operator) DeadLetterStores(s *auth.Session, page api.Page, done func(api.DeadLetterStores, error)) {
	o.Broker.Refresh(func(error) { // what this node knows will do
		var all []shelf
		for _, q := range o.deadLetterQueues(o.Broker.Queues()) {
			if page.Matches(q.Name.Name) && quietly(s).inVhost(auth.Describe, auth.Queue(q.Vhost, q.Name.Name)) == nil {
				all = append(all, o.queueShelf(q))
			}
		}
		for _, topic := range o.Broker.Topics() {
			if strings.HasPrefix(topic.Name, auth.DeadPrefix) && page.Matches(topic.Name) && s.Allows(auth.Describe, auth.SiftedTopic(topic.Name)) {
				all = append(all, o.unreplayed(topicShelf(topic)))
			}
		}
		slices.SortFunc(all, func(a, b shelf) int {
			return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Vhost, b.Vhost))
		})
		o.countStores(api.Cut(page, all), func(stores []api.DeadLetterStore) { done(api.DeadLetterStores{Stores: stores, Total: len(all)}, nil) })
	})
}

// unreplayed hides what has been replayed from a dead-letter topic.
func (o *Operator) unreplayed(sh shelf) shelf {
	if sh.Kind == api.KindTopic {
		sh.queue = o.Broker.Queue(controller.ReplayQueue(sh.Name))
	}
	return sh
}

func (o *Operator) countStores(shelves []shelf, done func([]api.DeadLetterStore)) {
	stores, asked := make([]api.DeadLetterStore, len(shelves)), 0
	each(len(shelves), func(i int, counted func()) {
		sh, store := shelves[i], &stores[i]
		store.Ref = sh.Ref
		if asked += len(sh.partitions); asked > maxCountedPartitions {
			store.Unavailable = len(sh.partitions)
			counted()
			return
		}
		each(len(sh.partitions), func(index int, finished func()) {
			o.Broker.Peek(sh.peek(index, partition.Span{}, 0), func(peeked broker.Peeked, err error) {
				if store.Messages += peeked.Left; err != nil {
					store.Unavailable++
				}
				finished()
			})
		}, counted)
	}, func() { done(stores) })
}

// isStore reports whether dead letters can be taken out of a queue, and believed. Any writer of a topic could
// make one up.
func isStore(q *controller.Queue) bool { return q != nil && q.Topic == nil && q.Stream == nil }

// deadLetterQueues lists those that the dead letters of the given ones can reach.
func (o *Operator) deadLetterQueues(origins []*controller.Queue) (stores []*controller.Queue) {
	table, seen := o.Broker.Exchanges(), map[controller.QueueID]bool{}
	add := func(vhost, name string) {
		if q := o.clientQueue(vhost, name); isStore(q) && !seen[q.ID] {
			seen[q.ID], stores = true, append(stores, q)
		}
	}
	var routes exchange.Routes
	var anyKey []exchange.Name
	for _, q := range origins {
		if q.DeadLetter == nil || q.Delays() {
			continue
		}
		from := exchange.Name{Vhost: q.Vhost, Name: q.DeadLetter.Exchange}
		if x := table.Exchange(from); q.DeadLetter.Key == nil || x != nil && x.Type == exchange.Headers {
			anyKey = append(anyKey, from)
			continue
		}
		table.Route(from, exchange.Message{Keys: []string{*q.DeadLetter.Key}, Header: func(string) []byte { return nil }}, &routes)
		for _, name := range routes.Queues {
			add(q.Vhost, name)
		}
	}
	eachBoundQueue(table, anyKey, add)
	return stores
}

// eachBoundQueue follows every way out of the exchanges.
func eachBoundQueue(table *exchange.Table, from []exchange.Name, visit func(vhost, name string)) {
	if len(from) == 0 {
		return
	}
	bindings, seen := map[exchange.Name][]*exchange.Binding{}, map[exchange.Name]bool{}
	for _, b := range table.Bindings() {
		bindings[b.Source] = append(bindings[b.Source], b)
	}
	for i := 0; i < len(from); i++ {
		name := from[i]
		if seen[name] {
			continue
		}
		seen[name] = true
		if x := table.Exchange(name); x != nil && x.Alternate != nil {
			from = append(from, exchange.Name{Vhost: name.Vhost, Name: *x.Alternate})
		}
		for _, b := range bindings[name] {
			if b.ToExchange {
				from = append(from, b.To())
			} else {
				visit(name.Vhost, b.Destination)
			}
		}
	}
}
