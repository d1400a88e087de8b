package admin

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"

	"tercet/node/amqp"
	"tercet/node/amqp091"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/definitions"
	"tercet/node/exchange"
	"tercet/node/operator"
)

var topologyRoutes = []route{
	listed("GET /api/queues", findQueues, queueName, queueObject),
	listed("GET /api/queues/{vhost}", findQueues, queueName, queueObject),
	shown("GET /api/queues/{vhost}/{name}", findQueue, queueObject),
	managed("PUT /api/queues/{vhost}/{name}", func(r *request) {
		q := &definitions.Queue{}
		r.declare(q, func() { q.Name = r.PathValue("name") })
	}),
	managed("DELETE /api/queues/{vhost}/{name}", func(r *request) {
		r.remove(&amqp091.QueueDelete{Queue: r.PathValue("name"), IfEmpty: r.flag("if-empty"), IfUnused: r.flag("if-unused")})
	}),
	managed("DELETE /api/queues/{vhost}/{name}/contents", func(r *request) {
		_, err := r.perform(&amqp091.QueuePurge{Queue: r.PathValue("name")})
		r.answerEmpty(http.StatusNoContent, err)
	}),

	listed("GET /api/exchanges", findExchanges, exchangeName, exchangeObject),
	listed("GET /api/exchanges/{vhost}", findExchanges, exchangeName, exchangeObject),
	shown("GET /api/exchanges/{vhost}/{name}", findExchange, exchangeObject),
	managed("PUT /api/exchanges/{vhost}/{name}", func(r *request) {
		x := &definitions.Exchange{}
		r.declare(x, func() { x.Name = nameless(r.PathValue("name")) })
	}),
	managed("DELETE /api/exchanges/{vhost}/{name}", func(r *request) {
		r.remove(&amqp091.ExchangeDelete{Exchange: nameless(r.PathValue("name")), IfUnused: r.flag("if-unused")})
	}),

	listed("GET /api/bindings", findBindings, bindingName, bindingObject),
	listed("GET /api/bindings/{vhost}", findBindings, bindingName, bindingObject),
	listed("GET /api/queues/{vhost}/{name}/bindings", findQueueBindings, bindingName, bindingObject),
	managed("POST /api/bindings/{vhost}/e/{source}/q/{name}", func(r *request) { r.bind("queue") }),
	managed("POST /api/bindings/{vhost}/e/{source}/e/{name}", func(r *request) { r.bind("exchange") }),
}

// everything is the page that these routes take of the operator's lists, since they have filters of their own.
var everything = api.Page{Limit: math.MaxInt32}

func (r *request) flag(name string) bool { return r.URL.Query().Get(name) == "true" }

// nameless undoes the name that the default exchange has in a path.
func nameless(name string) string {
	if name == api.DefaultExchange {
		return exchange.Default
	}
	return name
}

func (r *request) perform(method amqp091.Method) (amqp.Outcome, error) {
	return consult(r, func(o *operator.Operator, s *auth.Session, done func(amqp.Outcome, error)) {
		o.Perform(s, r.PathValue("vhost"), method, done)
	})
}

// declare reads a definition from the body. What name then sets comes from the path.
func (r *request) declare(definition definitions.Declaration, name func()) {
	text, ok := r.readJSON(maxBodyBytes, fmt.Sprintf("send at most %d KiB", maxBodyBytes>>10))
	if !ok {
		return
	}
	var err error
	if len(text) > 0 {
		err = definitions.Unmarshal(text, definition)
	}
	name()
	method, invalid := definition.Method()
	var outcome amqp.Outcome
	if err = cmp.Or(err, invalid); err == nil {
		outcome, err = r.perform(method)
	}
	if outcome.Changed || r.Method == http.MethodPost {
		r.answerEmpty(http.StatusCreated, err)
	} else {
		r.answerEmpty(http.StatusNoContent, err)
	}
}

func (r *request) bind(destinationType string) {
	b := &definitions.Binding{}
	r.declare(b, func() {
		b.Source, b.Destination, b.DestinationType = nameless(r.PathValue("source")), r.PathValue("name"), destinationType
	})
}

func (r *request) remove(method amqp091.Method) {
	outcome, err := r.perform(method)
	if err == nil && !outcome.Changed {
		err = r.noSuchObject()
	}
	r.answerEmpty(http.StatusNoContent, err)
}

func (r *request) noSuchObject() error {
	return fmt.Errorf("%w: there is no %.255q in vhost %.255q", api.ErrNotFound, r.PathValue("name"), r.PathValue("vhost"))
}

// A managedQueue has consumers only if it was asked for by name.
type managedQueue struct {
	api.Queue
	declared  *controller.Queue
	replicas  []int32
	consumers []api.QueueConsumer
}

func queueName(q managedQueue) string { return q.Name }

func findQueues(r *request, o *operator.Operator, done func([]managedQueue, error)) {
	o.Queues(r.session, r.PathValue("vhost"), everything, func(list api.Queues, err error) {
		queues := make([]managedQueue, 0, len(list.Queues))
		for _, q := range list.Queues {
			if declared := o.Broker.Queue(exchange.Name{Vhost: q.Vhost, Name: q.Name}); declared != nil {
				queues = append(queues, managedQueue{Queue: q, declared: declared})
			}
		}
		done(queues, err)
	})
}

func findQueue(r *request, o *operator.Operator, done func(managedQueue, error)) {
	o.Queue(r.session, r.PathValue("vhost"), r.PathValue("name"), func(q api.QueueDetail, err error) {
		declared := o.Broker.Queue(exchange.Name{Vhost: q.Vhost, Name: q.Name})
		if err == nil && declared == nil {
			err = r.noSuchObject()
		}
		done(managedQueue{Queue: q.Queue, declared: declared, replicas: q.Replicas, consumers: q.ConsumerList}, err)
	})
}

func messageCounts(ready, unacknowledged int64) object {
	return object{"messages": ready + unacknowledged, "messages_ready": ready, "messages_unacknowledged": unacknowledged}
}

// messageStats counts a message as delivered once it is done.
func messageStats(in, out float64) object {
	return object{"publish_details": object{"rate": in}, "deliver_get_details": object{"rate": out}, "ack_details": object{"rate": out}}
}

func queueObject(q managedQueue) object {
	o := object{"state": "down"} // with no counts, as in RabbitMQ
	if q.Unavailable == 0 {
		o = messageCounts(q.Ready, q.Unacknowledged)
		o["state"], o["consumers"], o["message_stats"] = "running", q.Consumers, messageStats(q.RateIn, q.RateOut)
	}
	o["name"], o["vhost"], o["type"], o["arguments"] = q.Name, q.Vhost, q.Type, amqp.QueueArguments(q.declared).Plain()
	o["durable"], o["auto_delete"], o["exclusive"] = q.declared.Durable, q.declared.Policy.AutoDelete, q.declared.Owner != nil
	if q.Leader != 0 {
		o["node"], o["leader"] = amqp.NodeName(q.Leader), amqp.NodeName(q.Leader)
	}
	if q.consumers == nil {
		return o
	}
	members, consumers := []string{}, []object{}
	for _, node := range q.replicas {
		members = append(members, amqp.NodeName(node))
	}
	for _, c := range q.consumers {
		host, port := splitAddress(c.Address)
		consumers = append(consumers, object{
			"consumer_tag": c.Tag, "prefetch_count": c.Prefetch, "queue": object{"name": q.Name, "vhost": q.Vhost},
			"channel_details": object{
				"connection_name": amqp.ConnectionName(c.Address, c.Node), "node": amqp.NodeName(c.Node), "peer_host": host, "peer_port": port, "user": c.User,
			},
		})
	}
	o["members"], o["consumer_details"] = members, consumers
	return o
}

func exchangeName(x *exchange.Exchange) string { return x.Name.Name }

func findExchanges(r *request, o *operator.Operator, done func([]*exchange.Exchange, error)) {
	page := everything
	page.Match = r.PathValue("name")
	o.Exchanges(r.session, r.PathValue("vhost"), page, func(list api.Exchanges, err error) {
		var all []*exchange.Exchange
		for _, line := range list.Exchanges {
			if x := o.Broker.Exchanges().Exchange(exchange.Name{Vhost: line.Vhost, Name: nameless(line.Name)}); x != nil {
				all = append(all, x)
			}
		}
		done(all, err)
	})
}

func findExchange(r *request, o *operator.Operator, done func(*exchange.Exchange, error)) {
	findExchanges(r, o, func(all []*exchange.Exchange, err error) {
		if at := slices.IndexFunc(all, func(x *exchange.Exchange) bool { return x.Name.Name == nameless(r.PathValue("name")) }); at >= 0 {
			done(all[at], err)
		} else {
			done(nil, cmp.Or(err, r.noSuchObject()))
		}
	})
}

func exchangeObject(x *exchange.Exchange) object {
	m := amqp.Declaration(x)
	return object{
		"name": m.Exchange, "vhost": x.Vhost, "type": m.Type, "durable": m.Durable, "auto_delete": m.AutoDelete,
		"internal": m.Internal, "arguments": m.Arguments.Plain(),
	}
}

func bindingName(b api.Binding) string { return b.Destination }

func findBindings(r *request, o *operator.Operator, done func([]api.Binding, error)) {
	page := everything
	page.Match = r.PathValue("name")
	o.Bindings(r.session, r.PathValue("vhost"), page, func(list api.Bindings, err error) { done(list.Bindings, err) })
}

// findQueueBindings begins with the one that the default exchange implies.
func findQueueBindings(r *request, o *operator.Operator, done func([]api.Binding, error)) {
	findQueue(r, o, func(q managedQueue, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		findBindings(r, o, func(all []api.Binding, err error) {
			all = slices.DeleteFunc(all, func(b api.Binding) bool { return b.Destination != q.Name || b.DestinationType != "queue" })
			done(slices.Insert(all, 0, api.Binding{Vhost: q.Vhost, Destination: q.Name, DestinationType: "queue", Key: q.Name}), err)
		})
	})
}

func bindingObject(b api.Binding) object {
	if b.Arguments == nil {
		b.Arguments = object{}
	}
	return object{
		"source": b.Source, "vhost": b.Vhost, "destination": b.Destination, "destination_type": b.DestinationType,
		"routing_key": b.Key, "arguments": b.Arguments,
	}
}
