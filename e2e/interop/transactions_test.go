package interop

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/cluster"
)

const (
	longTimeoutMs, shortTimeoutMs = 60_000, 3000
	noSource                      = "-"
)

var (
	committedOnly, uncommittedToo = kgo.ReadCommitted(), kgo.ReadUncommitted()

	// fenced matches each client's words for a producer whose epoch has passed.
	fenced = regexp.MustCompile(`(?i)fenced|producer_?epoch|old epoch|invalid_?txn_?state`)
)

// transactor is a driver in that role, and a topic of its own.
type transactor struct {
	*rig
	driver  *driver
	answers *[]string // guarded by rig.mu
	topic   string
}

// TestTransactions covers both protocols: librdkafka speaks v1, and the others v2.
func TestTransactions(t *testing.T) {
	cases := map[string]func(transactor){
		"commit-and-abort": transactor.commitAndAbort, "fencing": transactor.fencing,
		"timeout": transactor.timeout, "offsets": transactor.offsets,
	}
	for _, nodes := range []int{1, 3} {
		subtest(t, fmt.Sprint(nodes, "-nodes"), func(t *testing.T) {
			shared := newRig(t, franzGo, nodes).settleLeaders().cluster
			byClient := map[string]func(*testing.T){}
			for _, client := range []client{franzGo, java, librdkafka} {
				byClient[client.name] = func(t *testing.T) {
					r, answers := &rig{T: t, cluster: shared, client: client}, new([]string)
					driver := r.startDriver(func(event string, fields []string) error {
						*answers = append(*answers, strings.Join(append([]string{event}, fields...), " "))
						return nil
					}, "transact")
					for name, run := range cases {
						x := transactor{r, driver, answers, client.name + "-" + name}
						r.must(shared.CreateTopic(t.Context(), x.topic, partitions, nil))
						run(x)
					}
				}
			}
			together(t, byClient)
		})
	}
}

func (x transactor) ask(command ...any) (answer string) {
	x.Helper()
	_, _ = fmt.Fprintln(x.driver.input, command...) // the driver reports its own end
	x.await(func() error {
		if len(*x.answers) == 0 {
			return fmt.Errorf("%s: no answer to %v", x.topic, command)
		}
		answer, *x.answers = (*x.answers)[0], nil
		return nil
	})
	return answer
}

func (x transactor) do(command ...any) {
	x.Helper()
	same(x.rig, fmt.Sprint(x.topic, command), x.ask(command...), "done")
}

func (x transactor) isFenced(command ...any) {
	x.Helper()
	if answer := x.ask(command...); !fenced.MatchString(answer) {
		x.Fatalf("%s: %v should be fenced, and got: %s", x.topic, command, answer)
	}
}

// holds checks what a reader gets of a partition, once no transaction is open.
func (x transactor) holds(isolation kgo.IsolationLevel, partition int32, values ...string) []*kgo.Record {
	x.Helper()
	records := x.readPartitions(x.topic, isolation)[partition]
	same(x.rig, fmt.Sprint("partition ", partition, " of ", x.topic), valuesOf(records), values)
	return records
}

func (x transactor) commitAndAbort() {
	x.do("p", "init", x.topic, longTimeoutMs, noSource)
	for _, step := range [][2]string{{"first", "commit"}, {"second", "abort"}, {"third", "commit"}} {
		for partition := range partitions {
			x.do("p", "send", x.topic, partition, step[0])
		}
		if step[0] == "first" {
			stable, err := kadm.NewClient(x.newClient()).ListCommittedOffsets(x.Context(), x.topic)
			x.must(errors.Join(err, stable.Error()))
			stable.Each(func(at kadm.ListedOffset) { same(x.rig, "the last stable offset", at.Offset, 0) })
		}
		x.do("p", step[1])
	}
	for partition := range int32(partitions) {
		x.holds(uncommittedToo, partition, "first", "second", "third")
		records := x.holds(committedOnly, partition, "first", "third")
		same(x.rig, "the offset after two records and two markers", records[1].Offset, 4)
		same(x.rig, "whether the epoch rose, as in v2",
			records[1].ProducerEpoch > records[0].ProducerEpoch, x.client.name != librdkafka.name)
	}
}

func (x transactor) fencing() {
	x.do("writer", "init", x.topic, longTimeoutMs, noSource)
	x.do("writer", "send", x.topic, 0, "of-the-first")
	x.do("committer", "init", x.topic, longTimeoutMs, noSource)
	x.isFenced("writer", "send", x.topic, 0, "late")
	x.do("committer", "send", x.topic, 0, "of-the-second")
	x.do("heir", "init", x.topic, longTimeoutMs, noSource)
	x.do("heir", "send", x.topic, 0, "of-the-third")
	x.isFenced("committer", "commit")
	x.do("heir", "commit")
	x.holds(committedOnly, 0, "of-the-third")
	x.holds(uncommittedToo, 0, "of-the-first", "of-the-second", "of-the-third")
}

func (x transactor) timeout() {
	x.do("slow", "init", x.topic, shortTimeoutMs, noSource)
	start := time.Now()
	x.do("slow", "send", x.topic, 0, "expired")
	x.write(x.newWriter(), &kgo.Record{Topic: x.topic, Value: []byte("behind")})
	x.holds(committedOnly, 0, "behind")
	x.notBefore(start, shortTimeoutMs*time.Millisecond)
	x.isFenced("slow", "commit")
	x.do("heir", "init", x.topic, longTimeoutMs, noSource)
	x.do("heir", "send", x.topic, 0, "in-time")
	x.do("heir", "commit")
	x.holds(committedOnly, 0, "behind", "in-time")
}

func (x transactor) offsets() {
	source, group := x.topic+"-source", x.topic
	x.must(x.cluster.CreateTopic(x.Context(), source, 1, nil))
	writer := x.newWriter()
	for _, value := range []string{"a", "b", "c"} {
		x.write(writer, &kgo.Record{Topic: source, Value: []byte(value)})
	}
	isAt := func(ctx context.Context, offset int64) {
		x.Helper()
		same(x.rig, group+"'s offset", x.committedOffset(ctx, group, source, 0), offset)
	}
	stable := kadm.RequireStable(x.Context())

	x.do("first", "init", group, longTimeoutMs, source)
	x.do("first", "copy", x.topic)
	x.do("first", "commit")
	isAt(stable, 1)
	x.do("first", "copy", x.topic)
	isAt(x.Context(), 1)
	x.do("first", "abort")
	isAt(stable, 1)
	x.do("first", "close")

	x.do("second", "init", group, longTimeoutMs, source)
	x.do("second", "copy", x.topic)
	x.do("second", "copy", x.topic)
	x.do("second", "commit")
	isAt(stable, 3)
	x.holds(committedOnly, 0, "a", "b", "c")
}

// committedOffset returns -1 if the group has none. It waits out refusals, such as that of an unstable offset.
func (r *rig) committedOffset(ctx context.Context, group, topic string, partition int32) (at int64) {
	r.Helper()
	admin := kadm.NewClient(r.newClient())
	r.await(func() error {
		offsets, err := admin.FetchOffsets(ctx, group)
		at = -1
		if offset, found := offsets.Lookup(topic, partition); found {
			at = offset.At
		}
		return errors.Join(err, offsets.Error())
	})
	return at
}

func (r *rig) newWriter(options ...kgo.Opt) *kgo.Client {
	r.Helper()
	return r.newClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

func (r *rig) write(writer *kgo.Client, records ...*kgo.Record) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), cluster.Patience)
	defer cancel()
	r.must(writer.ProduceSync(ctx, records...).FirstErr())
}

// readPartitions reads a topic to its present end. So with committedOnly, it waits for the open transactions.
func (r *rig) readPartitions(topic string, isolation kgo.IsolationLevel) map[int32][]*kgo.Record {
	r.Helper()
	client := r.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.Context(), cluster.Patience)
	defer cancel()
	unread := map[int32]int64{}
	r.await(func() error {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		ends.Each(func(end kadm.ListedOffset) {
			if end.Offset > 0 {
				unread[end.Partition] = end.Offset
			}
		})
		return errors.Join(err, ends.Error())
	})
	records := map[int32][]*kgo.Record{}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			r.Fatalf("reading %s up to %v: %v", topic, unread, err)
		}
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				records[record.Partition] = append(records[record.Partition], record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return records
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}
