package interop

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/cluster"
	"tercet/node/api"
)

// A mailroom is an operator's, for one case. Its topic or its queue has the case's name.
type mailroom struct {
	*rig
	name string
}

func TestMessageCommands(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 3, "--rocketmq-delay-levels", "50ms 50ms 50ms 1h").settleLeaders()
	rlog.SetLogLevel("fatal")
	r.inMailrooms(map[string]func(mailroom){
		"produced": mailroom.producesAsClientsDo, "committed": mailroom.consumesOnlyWhatIsCommitted, "browsed": mailroom.leavesAQueueAsItIs,
		"replayed": mailroom.replaysToTheOrigin, "interrupted": mailroom.goesOnAfterInterruptions, "stuck": mailroom.keepsWhatCannotGoBack,
		"retried": mailroom.followsRocketMQFailures, "traced": mailroom.tracesThroughEveryReader,
	})

	r.tercet("topic", "create", "fragile", "--partitions", "3", "--replicas", "1")
	for partition := range 3 {
		r.tercet("produce", "fragile", "body", "--key", "k", "--partition", fmt.Sprint(partition))
	}
	r.cluster.Nodes[2].Kill()
	r.inMailrooms(map[string]func(mailroom){
		"partly-consumed": func(d mailroom) {
			same(d.rig, "the rest", d.fails("cannot be read", "consume", "fragile"), "body\nbody\n")
		},
		"partly-traced": func(d mailroom) {
			d.contains(d.tercet("trace", "fragile", "--key", "k"), "Body: body", `of topic "fragile" cannot be read`)
		},
	})
}

// inMailrooms runs the cases at once.
func (r *rig) inMailrooms(cases map[string]func(mailroom)) {
	var all sync.WaitGroup
	for name, body := range cases {
		all.Go(func() {
			subtest(r.T, name, func(t *testing.T) { body(mailroom{&rig{T: t, cluster: r.cluster}, name}) })
		})
	}
	all.Wait()
}

func (d mailroom) kafka(options ...kgo.Opt) *kgo.Client {
	d.Helper()
	client, err := d.cluster.Client(append(options, kgo.DefaultProduceTopic(d.name))...)
	d.must(err)
	d.Cleanup(client.Close)
	return client
}

func (d mailroom) amqp() *line { return d.connect(d.cluster.Nodes[1].AMQPAddress()).confirming() }

func (d mailroom) poll(client *kgo.Client, count int) (records []*kgo.Record) {
	d.Helper()
	ctx, cancel := context.WithTimeout(d.Context(), cluster.Patience)
	defer cancel()
	for len(records) < count {
		records = append(records, client.PollRecords(ctx, count-len(records)).Records()...)
		d.must(ctx.Err())
	}
	return records
}

func (d mailroom) feed(input string, args ...string) {
	d.Helper()
	_, err := d.tercetAt(d.cluster.Nodes[2], input, args...)
	d.must(err)
}

// fails returns what the command prints before it complains.
func (d mailroom) fails(complaint string, args ...string) string {
	d.Helper()
	output, err := d.tercetAt(d.cluster.Nodes[0], "", args...)
	if err == nil || !strings.Contains(err.Error(), complaint) {
		d.Fatalf("%q: want a failure with %q, got %v", args, complaint, err)
	}
	return output
}

func (d mailroom) contains(output string, words ...string) {
	d.Helper()
	for _, word := range words {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), word) {
			d.Fatalf("want %q in:\n%s", word, output)
		}
	}
}

// begin starts a command, and gives the lines of both of its outputs.
func (d mailroom) begin(args ...string) (*exec.Cmd, *bufio.Scanner) {
	d.Helper()
	ctx, cancel := context.WithTimeout(d.Context(), cluster.Patience)
	cmd := exec.CommandContext(ctx, *binary, append(args, "--server", d.cluster.Nodes[2].URL())...)
	output, input, err := os.Pipe()
	d.must(err)
	cmd.Stdout, cmd.Stderr = input, input
	d.must(cmd.Start())
	d.must(input.Close())
	d.Cleanup(func() { cancel(); _ = cmd.Wait(); _ = output.Close() })
	return cmd, bufio.NewScanner(output)
}

func (d mailroom) producesAsClientsDo() {
	d.must(d.cluster.CreateTopic(d.Context(), d.name, 5, nil))
	var input strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&input, "key-%d:%d\n", i%50, i)
	}
	d.feed(input.String(), "produce", d.name, "--key-separator", ":", "--header", "colour=red")
	partitioner, last := kgo.StickyKeyPartitioner(nil).ForTopic(""), map[string]int{}
	for _, record := range d.poll(d.kafka(kgo.ConsumeTopics(d.name)), 1500) {
		key := string(record.Key)
		same(d.rig, "the partition of "+key, int(record.Partition), partitioner.Partition(record, 5))
		same(d.rig, "the headers", record.Headers, []kgo.RecordHeader{{Key: "colour", Value: []byte("red")}})
		var first int
		_, err := fmt.Sscanf(key, "key-%d", &first)
		d.must(err)
		same(d.rig, "the next body of "+key, string(record.Value), fmt.Sprint(first+50*last[key]))
		last[key]++
	}
	same(d.rig, "the lines consumed", strings.Count(d.tercet("consume", d.name), "\n"), 1500)
	same(d.rig, "the lines counted", strings.Count(d.tercet("consume", d.name, "--count", "1001"), "\n"), 1001)
	d.fails("no topic", "produce", "absent", "body")
}

func (d mailroom) consumesOnlyWhatIsCommitted() {
	d.must(d.cluster.CreateTopic(d.Context(), d.name, 1, nil))
	writer := d.kafka(kgo.TransactionalID(d.name), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	write := func(bodies ...string) {
		d.must(writer.BeginTransaction())
		for _, body := range bodies {
			d.must(writer.ProduceSync(d.Context(), kgo.StringRecord(body)).FirstErr())
		}
	}
	long, controls := strings.Repeat("long", 500), "\x1b[2J\u009b\n"
	write("aborted")
	d.must(writer.EndTransaction(d.Context(), kgo.TryAbort))
	write(long, controls)
	d.must(writer.EndTransaction(d.Context(), kgo.TryCommit))
	write("open")
	const quoted = `"\x1b[2J\u009b\n"` + "\n"
	same(d.rig, "all", d.tercet("consume", d.name), long+"\n"+quoted)
	same(d.rig, "the last", d.tercet("consume", d.name, "--last", "1"), quoted)
	same(d.rig, "from an offset", d.tercet("consume", d.name, "--offset", "3", "--raw"), controls)
	same(d.rig, "from an age", d.tercet("consume", d.name, "--from", "1h", "--count", "1"), long+"\n")
	same(d.rig, "from a time to come", d.tercet("consume", d.name, "--from", "2200-01-01T00:00:00Z"), "")
	same(d.rig, "from the end", d.tercet("consume", d.name, "--from", "end"), "")
	d.contains(d.tercet("consume", d.name, "--last", "1", "--json"), `"text":"\u001b[2J\u009b\n"`)

	follower, lines := d.begin("consume", d.name, "--last", "1", "--follow", "--count", "2")
	lines.Scan()
	d.must(writer.EndTransaction(d.Context(), kgo.TryCommit))
	lines.Scan()
	same(d.rig, "what follows", lines.Text(), "open")
	d.must(follower.Wait())
}

func (d mailroom) leavesAQueueAsItIs() {
	l := d.amqp()
	l.declare(d.name, amqp.Table{"x-max-priority": 5})
	l.send(d.name, "held", "done")
	l.get(d.name)
	d.must(l.get(d.name).Ack(false))
	l.publish("", d.name, amqp.Publishing{Body: []byte{0xff}, MessageId: "m-1", ContentType: "image/png", Priority: 4, Headers: amqp.Table{"x-key": "k", "n": 7}})
	var lines []string
	d.retry(func() error { // an ack has no answer
		if lines = slices.Collect(strings.Lines(d.tercet("consume", d.name, "--queue", "--json"))); len(lines) != 2 {
			return fmt.Errorf("the queue shows %q", lines)
		}
		return nil
	})
	var m api.Message
	d.must(json.Unmarshal([]byte(lines[1]), &m))
	same(d.rig, "the message", []any{m.ID, m.Key.Text, m.Body.Base64}, []any{"m-1", "k", []byte{0xff}})
	same(d.rig, "redelivered", l.get(d.name).Redelivered, false)

	d.feed(lines[1], "produce", l.declare("copies", nil), "--queue", "--input", "json")
	got := l.get("copies")
	same(d.rig, "the copy", []any{got.Body, got.MessageId, got.ContentType, got.Priority, got.RoutingKey, got.Headers},
		[]any{[]byte{0xff}, "m-1", "image/png", uint8(4), "copies", amqp.Table{"x-key": "k", "n": "7"}})
}
