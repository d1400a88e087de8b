package operator

import (
	"cmp"
	"slices"
	"strings"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/partition"
)

// storesEach is how many stores are counted at once.
const storesEach = 100

// DeadLetterStores lists the queues that dead-letter exchanges lead to, and RocketMQ's dead-letter topics.
func (o *Operator) DeadLetterStores(s *auth.Session, page api.Page, done func(api.DeadLetterStores, error)) {
	o.afterRefresh(func() {
		var all []shelf
		for _, q := range o.deadLetterQueues(o.Broker.EveryQueue()) {
			if page.Matches(q.Name.Name) && o.showsQueue(s, q) {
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

// countStores takes those that it has no time for as unavailable.
func (o *Operator) countStores(shelves []shelf, done func([]api.DeadLetterStore)) {
	stores, deadline := make([]api.DeadLetterStore, 0, len(shelves)), o.Loop.Uptime()+sweepTime
	inBatches(o, shelves, storesEach, func(part []shelf, next func(bool)) {
		await.Each(len(part), func(i int, counted func()) {
			stores = append(stores, api.DeadLetterStore{Ref: part[i].Ref, Unavailable: len(part[i].partitions)})
			if o.Loop.Uptime() < deadline {
				o.countStore(part[i], &stores[len(stores)-1], counted)
			} else {
				counted()
			}
		}, func() { next(true) })
	}, func() { done(stores) })
}

func (o *Operator) countStore(sh shelf, store *api.DeadLetterStore, done func()) {
	await.Each(len(sh.partitions), func(index int, finished func()) {
		o.Broker.Peek(sh.peek(index, partition.Span{}, 0), func(peeked broker.Peeked, err error) {
			if err == nil {
				store.Messages, store.Unavailable = store.Messages+peeked.Left, store.Unavailable-1
			}
			finished()
		})
	}, done)
}

// isStore reports whether dead letters can be taken out of a queue, and believed. Any writer of a topic could
// make one up.
func isStore(q *controller.Queue) bool { return q != nil && q.Topic == nil && q.Stream == nil }

// isOnlyAnOrigin finds a queue that is easily named in place of its store. What was replayed to it still has its x-death.
func (o *Operator) isOnlyAnOrigin(q *controller.Queue) bool {
	isIt := func(store *controller.Queue) bool { return store.ID == q.ID }
	return len(o.deadLetterQueues([]*controller.Queue{q})) > 0 && !slices.ContainsFunc(o.deadLetterQueues(o.Broker.EveryQueue()), isIt)
}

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
	o.eachBoundQueue(anyKey, add)
	return stores
}

// A bindingIndex has the bindings of one version of the metadata, by their source.
type bindingIndex struct {
	version  broker.Version
	bySource map[exchange.Name][]*exchange.Binding
}

func (o *Operator) bindingsBySource() map[exchange.Name][]*exchange.Binding {
	index := &o.messages.bindings
	if version := o.Broker.Version(); index.bySource == nil || index.version != version {
		*index = bindingIndex{version, map[exchange.Name][]*exchange.Binding{}}
		for _, b := range o.Broker.Exchanges().Bindings() {
			index.bySource[b.Source] = append(index.bySource[b.Source], b)
		}
	}
	return index.bySource
}

// eachBoundQueue follows every way out of the exchanges.
func (o *Operator) eachBoundQueue(from []exchange.Name, visit func(vhost, name string)) {
	if len(from) == 0 {
		return
	}
	table, bindings, seen := o.Broker.Exchanges(), o.bindingsBySource(), map[exchange.Name]bool{}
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
