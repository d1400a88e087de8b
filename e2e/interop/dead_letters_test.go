package interop

import (
	"fmt"
	"os"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"tercet/node/api"
)

// declareDying makes a queue whose dead letters go through an exchange to the case's store.
func (d mailroom) declareDying(l *line, queue string, args amqp.Table) (store string) {
	store = l.declare(d.name+".dead", nil)
	d.must(l.ExchangeDeclare(store, "fanout", true, false, false, false, nil))
	l.bind(store, store, "", nil)
	args["x-dead-letter-exchange"] = store
	l.declare(queue, args)
	return store
}

func (d mailroom) reject(l *line, queue string, count int) {
	for range count {
		d.must(l.get(queue).Reject(false))
	}
}

func (d mailroom) replaysToTheOrigin() {
	l := d.amqp()
	store := d.declareDying(l, d.name, amqp.Table{})
	d.must(l.ExchangeDeclare(d.name, "fanout", true, false, false, false, nil))
	l.bind(d.name, d.name, "", nil)
	l.bind(l.declare("bystander", nil), d.name, "", nil)
	for _, body := range []string{"apple", "pear"} {
		l.publish(d.name, "fruit", amqp.Publishing{Body: []byte(body), MessageId: "id-" + body, Headers: amqp.Table{"size": int32(3)}})
	}
	d.reject(l, d.name, 2)
	l.awaitReady(store, 2)
	l.publish("", d.name, amqp.Publishing{Body: []byte("late apple"), Expiration: "1"})
	l.awaitReady(store, 3)

	d.contains(d.tercet("dlq", "list"), store+" queue / 3")
	d.contains(d.tercet("dlq", "list", store), "replayed rejected 1 - pear", "replayed expired 1 - late apple")
	d.expectFates(map[string]string{d.name: "dead-lettered rejected; it is at offset 1", store: "waiting"}, "--queue", "--id", "id-pear")
	d.contains(d.tercet("dlq", "replay", store, "--dry-run"), "Would replay 3 dead letters")
	d.fails("Replay 3 dead letters", "dlq", "replay", store)
	d.fails("cannot be empty", "dlq", "replay", store, "--key", "", "--yes")
	for _, filter := range [][]string{{"--origin", "other"}, {"--key", "k"}, {"--until", "1h"}, {"--since", "2200-01-01T00:00:00Z"}} {
		d.contains(d.tercet(append([]string{"dlq", "replay", store, "--yes"}, filter...)...), "Replayed 0")
	}
	d.contains(d.tercet("dlq", "replay", store, "--contains", "apple", "--reason", "rejected", "--yes"), "Replayed 1 dead letter.")
	got := l.get(d.name)
	same(d.rig, "the replayed message", []any{string(got.Body), got.Exchange, got.RoutingKey, got.MessageId, got.Headers["size"]},
		[]any{"apple", d.name, "fruit", "id-apple", int32(3)})
	d.expectFates(map[string]string{d.name: "held by a get from " + l.socket.LocalAddr().String() + " on node 2"}, "--queue", "--id", "id-apple")

	d.must(got.Reject(false))
	l.awaitReady(store, 3)
	d.contains(d.tercet("dlq", "list", store, "--offset", "3"), "replayed rejected 2 - apple")
	d.contains(d.tercet("dlq", "replay", store, "--yes"), "Replayed 3 dead letters")
	l.holds(d.name, "pear", "late apple", "apple")
	l.holds("bystander", "apple", "pear")
	l.holds(store)
	d.expectFates(map[string]string{d.name: "done or dead-lettered"}, "--queue", "--offset", "0")
}

func (d mailroom) goesOnAfterInterruptions() {
	l := d.amqp()
	store := d.declareDying(l, d.name, amqp.Table{})
	var bodies []string
	for i := range 600 {
		bodies = append(bodies, fmt.Sprint(i))
		l.post("", d.name, amqp.Publishing{Body: []byte(bodies[i]), Expiration: "1"})
	}
	l.awaitReady(store, len(bodies))
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		command, lines := d.begin("dlq", "replay", store, "--rate", "10", "--yes")
		lines.Scan()
		d.contains(lines.Text(), "2 of ")
		d.must(command.Process.Signal(signal))
		var rest []string
		for lines.Scan() {
			rest = append(rest, lines.Text())
		}
		if same(d.rig, "success", command.Wait() == nil, false); signal == os.Interrupt {
			d.contains(strings.Join(rest, " "), "Replayed ", "interrupted; nothing is lost")
		}
	}
	d.tercet("dlq", "replay", store, "--rate", "5000", "--yes")
	l.holds(store)
	l.awaitReady(d.name, len(bodies))
	l.consume(d.name, noAck, nil).expect(bodies...)
}

func (d mailroom) keepsWhatCannotGoBack() {
	l := d.amqp()
	store := d.declareDying(l, d.name, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	d.must(d.cluster.CreateTopic(d.Context(), d.name, 1, nil))
	d.declareDying(l, "stuck.gone", amqp.Table{})
	d.declareDying(l, "stuck.reader", amqp.Table{"x-topic": d.name})
	for i, queue := range []string{d.name, d.name, d.name, "stuck.gone", "stuck.reader"} {
		l.send(queue, fmt.Sprint(i))
		d.reject(l, queue, 1)
		l.awaitReady(store, i+1)
	}
	_, err := l.QueueDelete("stuck.gone", false, false, false)
	d.must(err)
	l.get(store)
	d.contains(d.fails("4 dead letters could not be replayed", "dlq", "replay", store, "--yes"), "Replayed 1 dead letter.",
		"offset 0: a consumer holds it", "offset 2: its origin did not take it: the queue is at its length limit",
		`offset 3: its queue "stuck.gone" no longer exists`, `offset 4: its queue "stuck.reader" reads a topic`)
	l.holds(d.name, "1")
	l.holds(store, "2", "3", "4")
}

// storeCount is -1 unless the store is listed.
func (d mailroom) storeCount(name string) int64 {
	var list api.DeadLetterStores
	d.must(d.tercetJSON(&list, "dlq", "list"))
	if at := slices.IndexFunc(list.Stores, func(s api.DeadLetterStore) bool { return s.Name == name }); at >= 0 {
		return list.Stores[at].Messages
	}
	return -1
}
