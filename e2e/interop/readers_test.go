package interop

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// fillerKey marks records that only nudge the broker. Readers leave them out.
const fillerKey = "filler"

// audience is the readers of a topic that has one partition. Its maps are by reader, and guarded by rig.mu.
type audience struct {
	*rig
	topic string
	// events are what each Kafka reader has printed.
	events map[string][]string
	// bodies give what each RocketMQ or AMQP reader has had.
	bodies map[string]func() []string
}

// TestReaders has every client read what transactions, compaction and a topic's configs leave in a log.
func TestReaders(t *testing.T) {
	shared, tests := newRig(t, franzGo, 3).cluster, map[string]func(*testing.T){}
	for name, run := range map[string]func(*audience){
		"committed":          (*audience).committed,
		"tombstones-kept":    func(a *audience) { a.compacted(time.Hour) },
		"tombstones-dropped": func(a *audience) { a.compacted(0) },
		"restamped":          (*audience).restamped,
	} {
		tests[name] = func(t *testing.T) {
			run(&audience{&rig{T: t, cluster: shared}, name, map[string][]string{}, map[string]func() []string{}})
		}
	}
	together(t, tests)
}

func (a *audience) startKafkaReaders() map[string]*driver {
	drivers := map[string]*driver{}
	for _, client := range allClients {
		a.mu.Lock()
		a.events[client.name] = nil
		a.mu.Unlock()
		drivers[client.name] = a.startDriverOf(client, a.topic, func(_ string, fields []string) error {
			if fields[2] != fillerKey {
				a.events[client.name] = append(a.events[client.name], strings.Join(fields, " "))
			}
			return nil
		}, "read")
	}
	return drivers
}

func (a *audience) startOtherReaders(clients ...rocketClient) {
	if *againstKafka {
		return
	}
	a.awaitRoutes(a.topic, a.cluster.Nodes)
	for i, client := range clients {
		agent, group := a.startAgent(client, a.cluster.NameServers(), stockPoll), fmt.Sprint(a.topic, "-", i)
		agent.join(group, a.topic, "*", inOrder, endless)
		a.bodies["RocketMQ "+client.name] = func() (bodies []string) {
			for _, got := range agent.receipts[group] {
				bodies = append(bodies, got.body)
			}
			return bodies
		}
	}
	l := a.connect(a.cluster.AMQPAddresses()[0])
	in := l.consume(l.declare(a.topic, amqp.Table{"x-topic": a.topic, "x-topic-start": "first"}), noAck, nil)
	var bodies []string
	a.bodies["AMQP"] = func() []string { return slices.Clone(bodies) }
	go func() {
		for delivery := range in.deliveries {
			a.mu.Lock()
			bodies = append(bodies, string(delivery.Body))
			a.mu.Unlock()
		}
	}()
}

func eventsOf(records []*kgo.Record) (events []string) {
	for _, record := range records {
		if key := string(record.Key); key != fillerKey {
			events = append(events,
				fmt.Sprint(record.Offset, " ", record.Timestamp.UnixMilli(), " ", key, " ", cmp.Or(string(record.Value), "-")))
		}
	}
	return events
}

// sees waits until each reader has had these records, and fails if one has had any other.
func (a *audience) sees(records ...*kgo.Record) {
	a.Helper()
	compare := func(reader string, got, want []string) error {
		if len(got) < len(want) && slices.Equal(got, want[:len(got)]) {
			return fmt.Errorf("%s has had only %q of %q", reader, got, want)
		}
		same(a.rig, "what "+reader+" has read", got, want)
		return nil
	}
	a.await(func() (err error) {
		for reader, events := range a.events {
			err = cmp.Or(err, compare(reader, events, eventsOf(records)))
		}
		for reader, bodies := range a.bodies {
			got := slices.DeleteFunc(bodies(), func(body string) bool { return body == fillerKey })
			err = cmp.Or(err, compare(reader, got, valuesOf(records)))
		}
		return err
	})
}

func (a *audience) put(writer *kgo.Client, value string) *kgo.Record {
	a.Helper()
	record := &kgo.Record{Topic: a.topic, Key: []byte(value), Value: []byte(value)}
	a.write(writer, record)
	return record
}

func (r *rig) begin(id string, options ...kgo.Opt) *kgo.Client {
	r.Helper()
	writer := r.newWriter(append(options, kgo.TransactionalID(id), kgo.TransactionTimeout(5*time.Minute))...)
	r.must(writer.BeginTransaction())
	return writer
}

func (r *rig) end(writer *kgo.Client, decision kgo.TransactionEndTry) {
	r.Helper()
	r.must(writer.EndTransaction(r.Context(), decision))
}

func (a *audience) committed() {
	a.newLedger(a.topic, 1)
	plain, loser, winner := a.newWriter(), a.begin("loser"), a.begin("winner")
	want := []*kgo.Record{a.put(plain, "plain")}
	a.put(loser, "aborted")
	want = append(want, a.put(winner, "interleaved"))
	for range 40 { // more than a RocketMQ pull takes
		a.put(loser, "aborted")
	}
	a.end(winner, kgo.TryCommit)
	a.end(loser, kgo.TryAbort)
	a.must(loser.BeginTransaction())
	want = append(want, a.put(loser, "after-its-abort"))
	a.end(loser, kgo.TryCommit)
	a.startKafkaReaders()
	a.startOtherReaders(rocketClients...)
	a.sees(want...)

	for _, decision := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		a.must(winner.BeginTransaction())
		open, behind := a.put(winner, fmt.Sprint("open-", decision)), a.put(plain, "behind")
		time.Sleep(2 * settleTime)
		a.sees(want...)
		if a.end(winner, decision); decision == kgo.TryCommit {
			want = append(want, open)
		}
		want = append(want, behind)
		a.sees(want...)
	}
}

// compacted leaves gaps at the start, in the middle and at the end of batches, and where whole batches were.
func (a *audience) compacted(tombstoneLife time.Duration) {
	a.newLedger(a.topic, 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=100",
		fmt.Sprint("delete.retention.ms=", tombstoneLife.Milliseconds()))
	latest := map[string]*kgo.Record{}
	writeEvery := func(step int, writer *kgo.Client, value []byte) map[string]*kgo.Record {
		written, records := map[string]*kgo.Record{}, []*kgo.Record{}
		for i := 0; i <= 30; i += step {
			record := &kgo.Record{Topic: a.topic, Key: fmt.Append(nil, "key-", i), Value: value}
			written[string(record.Key)], records = record, append(records, record)
		}
		a.write(writer, records...)
		return written
	}
	plain := a.newWriter(kgo.ProducerBatchCompression(kgo.NoCompression()))
	writeEvery(1, plain, []byte("all-replaced"))
	maps.Copy(latest, writeEvery(1, plain, []byte("plain")))
	winner := a.begin(a.topic+"-winner", kgo.ProducerBatchCompression(kgo.GzipCompression()))
	maps.Copy(latest, writeEvery(2, winner, []byte("committed")))
	a.end(winner, kgo.TryCommit)
	maps.Copy(latest, writeEvery(3, a.newWriter(kgo.ProducerBatchCompression(kgo.SnappyCompression())), []byte("snappy")))
	maps.Copy(latest, writeEvery(5, plain, nil))
	loser := a.begin(a.topic + "-loser")
	writeEvery(1, loser, []byte("aborted"))
	a.end(loser, kgo.TryAbort)
	last := a.put(plain, "last")

	want := append(slices.SortedFunc(maps.Values(latest), func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) }), last)
	if tombstoneLife == 0 {
		want = slices.DeleteFunc(want, func(record *kgo.Record) bool { return record.Value == nil })
	}
	a.retry(func() error {
		a.put(plain, fillerKey) // Kafka compacts a segment only once a write has closed it
		if got := eventsOf(a.readPartitions(a.topic, uncommittedToo)[0]); !slices.Equal(got, eventsOf(want)) {
			return fmt.Errorf("the log is %q, want %q", got, eventsOf(want))
		}
		return nil
	})
	a.startKafkaReaders()
	a.startOtherReaders(rocketJava5)
	a.sees(want...)
}

// restamped has the broker replace each batch's time and codec.
func (a *audience) restamped() {
	a.newLedger(a.topic, 1, "message.timestamp.type=LogAppendTime")
	drivers, writer := a.startKafkaReaders(), a.newWriter(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for number, codec := range allCodecs {
		if number == len(kafkaJS.codecs) {
			drivers[kafkaJS.name].stop()
			a.mu.Lock()
			delete(a.events, kafkaJS.name)
			a.mu.Unlock()
		}
		a.must(a.cluster.SetConfig(a.Context(), a.topic, "compression.type", strings.Replace(codec, "none", "uncompressed", 1)))
		var log []*kgo.Record
		a.retry(func() error { // the partition's leader may be yet to hear of the change
			var batch []*kgo.Record
			value, before := []byte(strings.Repeat(codec, 50)), time.Now().Truncate(time.Millisecond)
			for i := range 3 {
				batch = append(batch, &kgo.Record{
					Topic: a.topic, Key: []byte(codec), Value: value, Timestamp: before.Add(time.Duration(i-5) * time.Hour),
				})
			}
			a.write(writer, batch...)
			after := time.Now()
			log = a.readPartitions(a.topic, committedOnly)[0]
			for _, got := range log[batch[0].Offset:] {
				if got.Attrs.TimestampType() != 1 || got.Timestamp.Before(before) || got.Timestamp.After(after) {
					a.Fatalf("a record written from %v to %v has the time %v, of type %d",
						before, after, got.Timestamp, got.Attrs.TimestampType())
				}
				same(a.rig, "the value", got.Value, value)
				if stored := allCodecs[got.Attrs.CompressionType()]; stored != codec {
					return fmt.Errorf("a batch is stored with %s, want %s", stored, codec)
				}
			}
			return nil
		})
		a.sees(log...)
	}
}
