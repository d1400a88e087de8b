package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/cluster"
	"tercet/node/api"
)

// A desk runs commands through a node that does not lead the controller.
type desk struct {
	*rig
	node, controller *cluster.Node
}

func (d desk) read(answer any, args ...string) {
	d.Helper()
	output, err := d.tercetAt(d.node, "", append(args, "--json")...)
	d.must(err)
	d.must(json.Unmarshal([]byte(output), answer))
}

func (d desk) prints(want string, args ...string) {
	d.Helper()
	output, err := d.tercetAt(d.node, "", args...)
	if d.must(err); !strings.Contains(strings.Join(strings.Fields(output), " "), want) || strings.Contains(output, "\x1b") {
		d.Fatalf("%q printed %q, want %q", args, output, want)
	}
}

func (d desk) refuses(want string, args ...string) {
	d.Helper()
	if _, err := d.tercetAt(d.node, "", args...); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\x1b") {
		d.Fatalf("%q gave %v, want %q", args, err, want)
	}
}

// completes checks what a shell is offered for the last word of a line. A completion that a slow node keeps waiting
// offers nothing.
func (d desk) completes(line string, want ...string) {
	d.Helper()
	var offered []string
	d.retry(func() error {
		cmd := exec.CommandContext(d.Context(), *binary, strings.Split("__completeNoDesc "+line, " ")...)
		cmd.Env = append(cmd.Environ(), "TERCET_SERVER="+d.node.URL())
		output, err := cmd.Output()
		d.must(err)
		if offered = strings.Fields(string(output)); len(want) > 0 && len(offered) == 1 {
			return fmt.Errorf("%q is offered nothing", line)
		}
		return nil
	})
	same(d.rig, line, offered, append(want, ":4"))
}

func TestTopicAndExchangeCommands(t *testing.T) {
	d := desk{rig: newTercetRig(t, 3).settleLeaders()}
	d.retry(func() error {
		var status api.Cluster
		if err := d.tercetJSON(&status, "cluster", "status"); err != nil || status.Controller == 0 {
			return errors.Join(err, errors.New("there is no controller"))
		}
		d.controller, d.node = d.cluster.Nodes[status.Controller-1], d.cluster.Nodes[status.Controller%3]
		return nil
	})
	client, err := d.cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	d.must(err)
	defer client.Close()
	d.topicsAgreeWithKafka(client)
	d.routesAgreeWithPublishes()
	d.aLostPartitionIsReported(kadm.NewClient(client))
}

func (d desk) topicsAgreeWithKafka(client *kgo.Client) {
	admin, ctx := kadm.NewClient(client), d.Context()
	retention := func(topic string) string {
		configs, err := admin.DescribeTopicConfigs(ctx, topic)
		d.must(errors.Join(err, configs[0].Err))
		return configs[0].Configs[slices.IndexFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "retention.ms" })].MaybeValue()
	}
	d.prints("Partitions: 2, replicas: 3", "topic", "create", "by.command", "--partitions", "2", "--set", "retention.ms=3600000")
	same(d.rig, "the retention", retention("by.command"), "3600000")
	d.prints("Partitions: 4", "topic", "alter", "by.command", "--partitions", "4", "--reset", "retention.ms")
	same(d.rig, "the retention", retention("by.command"), "604800000")
	d.must(d.cluster.AwaitTopic(ctx, "by.command", 4))

	_, err := admin.CreateTopic(ctx, 3, 2, map[string]*string{"cleanup.policy": new("compact,delete")}, "by-kafka")
	d.must(err)
	d.prints("cleanup.policy compact,delete set", "topic", "describe", "by-kafka")
	for range 5 {
		d.must(client.ProduceSync(ctx, &kgo.Record{Topic: "by-kafka", Partition: 2, Key: []byte("k")}).FirstErr())
	}
	offsets := kadm.Offsets{}
	offsets.AddOffset("by-kafka", 2, 1, -1)
	trimmed, err := admin.DeleteRecords(ctx, offsets)
	d.must(errors.Join(err, trimmed.Error()))
	d.must(admin.CommitAllOffsets(ctx, "billing", offsets))
	var detail api.TopicDetail
	d.read(&detail, "topic", "describe", "by-kafka")
	last := detail.PartitionList[2]
	same(d.rig, "the topic", detail.Topic, api.Topic{Name: "by-kafka", Partitions: 3, ReplicationFactor: 2, Messages: 4, Appended: 5})
	same(d.rig, "its last partition", []int64{last.Start, last.End, int64(len(last.Replicas))}, []int64{1, 5, 2})
	same(d.rig, "its readers", detail.Readers, []api.Ref{{Kind: api.KindGroup, Name: "billing"}})
	d.prints("MESSAGES by-kafka 3 2 4 by.command 4 3 0", "topic", "list")
	d.completes("group describe b", "billing")
	d.completes("why b", "billing")
	d.completes("why --kind queue b")

	for _, odd := range []string{"a/b", "/", "a b", "a\x1b[2J", "..", ".", "\xff"} {
		d.refuses("invalid topic name", "topic", "create", odd)
		d.refuses("no such topic", "topic", "describe", odd)
		d.refuses("no such topic", "topic", "delete", odd, "--yes")
	}
	d.refuses("cannot be empty", "topic", "describe", "")
	d.prints("Created", "topic", "create", "...")
	d.prints("Deleted", "topic", "delete", "...", "--yes")
	d.refuses("give --yes", "topic", "delete", "by-kafka")
	d.prints("Deleted", "topic", "delete", "by-kafka", "--yes")
	_, err = admin.DeleteTopic(ctx, "by.command")
	d.must(err)
	d.refuses("no such topic", "topic", "describe", "by.command")
	d.retry(func() error {
		if left, err := admin.ListTopics(ctx); err != nil || len(left.Names()) > 0 {
			return errors.Join(err, fmt.Errorf("a Kafka client sees %v", left.Names()))
		}
		return nil
	})
}

func (d desk) routesAgreeWithPublishes() {
	const front, inner, spare, oddQueue = "in/bound é", "..", "\x1b[2J", "a/b \x1b[0m"
	l := d.connect(d.controller.AMQPAddress()).confirming()
	d.must(l.ExchangeDeclare(front, "topic", true, false, false, false, amqp.Table{"alternate-exchange": spare}))
	d.must(l.ExchangeDeclare(inner, "headers", true, false, false, false, nil))
	d.must(l.ExchangeDeclare(spare, "fanout", true, false, false, false, nil))
	d.must(l.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	d.must(l.ExchangeBind(inner, "report.#", front, false, nil))
	d.must(l.ExchangeBind(front, "", inner, false, amqp.Table{"loop": "yes"}))
	queues := []string{oddQueue, "eu", "pages", "rest"}
	l.bind(l.declare(oddQueue, nil), inner, "", amqp.Table{"format": "pdf"})
	l.bind(l.declare("eu", nil), front, "*.eu", nil)
	l.bind(l.declare("pages", nil), inner, "", amqp.Table{"pages": int16(3)})
	l.bind(l.declare("rest", nil), spare, "", nil)
	l.bind("eu", "later", "", nil)

	for _, c := range []struct {
		exchange, key string
		flags         []string
		headers       amqp.Table
		want          []string
	}{
		{front, "order.eu", nil, nil, []string{"eu"}},
		{front, "order.us", nil, nil, []string{"rest"}},
		{front, "report.us", nil, nil, nil},
		{front, "report.eu", []string{"--header=format=pdf", "--header=loop=yes"}, amqp.Table{"format": "pdf", "loop": "yes"}, []string{oddQueue, "eu"}},
		{inner, "", []string{"--header=pages=3"}, amqp.Table{"pages": "3"}, nil},
		{inner, "", []string{"--typed-header=pages=3"}, amqp.Table{"pages": int32(3)}, []string{"pages"}},
		{spare, "", nil, nil, []string{"rest"}},
		{"", "eu", []string{`--typed-header=CC=["rest","absent"]`}, amqp.Table{"CC": []any{"rest", "absent"}}, []string{"eu", "rest"}},
	} {
		var route api.Route
		d.read(&route, append([]string{"exchange", "route", c.exchange, c.key}, c.flags...)...)
		l.publish(c.exchange, c.key, amqp.Publishing{Headers: c.headers})
		var foretold, reached []string
		for _, to := range route.Destinations {
			foretold = append(foretold, to.Name)
		}
		for _, queue := range queues {
			_, found, err := l.Get(queue, true)
			if d.must(err); found {
				reached = append(reached, queue)
			}
		}
		same(d.rig, fmt.Sprintf("the route and the publish of %v", c), [][]string{foretold, reached}, [][]string{c.want, c.want})
	}
	d.completes("queue purge ", "eu", "pages", "rest")
	d.completes("why e", "eu")
	d.completes("consume --queue p", "pages")
	d.prints("queue eu An exchange would hold it", "exchange", "route", "later", "--typed-header", "x-delay=500")
	d.prints("topic fresh The topic \"fresh\" does not exist", "exchange", "route", "tercet.topics", "fresh")
	l.publish("tercet.topics", "fresh", text("first"))
	d.prints("Messages: 1", "topic", "describe", "fresh")
	d.prints("It reaches nothing", "exchange", "route", "amq.default", "absent")
	d.refuses(`there is no exchange "." in vhost "/"`, "exchange", "route", ".")
	d.prints(`/ in/bound é topic 2 "\x1b[2J" durable`, "exchange", "list")
	d.prints(`/ .. - queue "a/b \x1b[0m" {"format":"pdf"}`, "exchange", "bindings", "--match", "A/B")
}

func (d desk) aLostPartitionIsReported(admin *kadm.Client) {
	_, err := admin.CreateTopic(d.Context(), shardsInClass, 1, nil, "frail")
	d.must(err)
	d.controller.Kill()
	d.retry(func() error {
		output, err := d.tercetAt(d.node, "", "topic", "list")
		if err == nil && !strings.Contains(output, "0 or more (5 of 15 partitions unavailable)") {
			err = errors.New(output)
		}
		return err
	})
}
