package interop

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/cluster"
)

var migration = flag.Bool("migration", false, "copy from Apache Kafka with MirrorMaker 2; `make migration` sets it")

// TestMigration follows docs/migrating.md, with the settings that it shows.
func TestMigration(t *testing.T) {
	if !*migration {
		t.Skip("`make migration` runs this")
	}
	const trimmed, depth, halfway = 100, 400, 250
	broker, err := cluster.InstallKafka(t.Context(), cache)
	kafka, tercet := layOutRig(t, broker, 1), newTercetRig(t, 3)
	kafka.must(err)
	kafka.startNodes()
	kafka.newLedger("orders", sharedQueues, "retention.ms=86400000")
	kafka.newLedger("prices", 1, "cleanup.policy=compact")
	writer, admin := kafka.newWriter(), kadm.NewClient(kafka.newClient())
	order := func(from, to int64) {
		var records []*kgo.Record
		for _, at := range span(from, to) {
			records = append(records, &kgo.Record{
				Topic: "orders", Partition: at.queue, Key: fmt.Append(nil, at.offset), Value: fmt.Append(nil, at),
				Headers: headers("colour", "青"),
			})
		}
		kafka.write(writer, records...)
	}
	everyPartitionAt := func(at int64) (offsets kadm.Offsets) {
		for partition := range int32(sharedQueues) {
			offsets.AddOffset("orders", partition, at, -1)
		}
		return offsets
	}
	order(0, depth/2)
	// The copy starts at offset 0, so the groups' offsets have to be translated.
	deleted, err := admin.DeleteRecords(t.Context(), everyPartitionAt(trimmed))
	kafka.must(errors.Join(err, deleted.Error()))
	loser := kafka.begin("loser")
	kafka.write(loser, &kgo.Record{Topic: "prices", Key: []byte("tea"), Value: []byte("aborted")})
	kafka.end(loser, kgo.TryAbort)
	kafka.write(writer, &kgo.Record{Topic: "prices", Key: []byte("tea"), Value: []byte("3")},
		&kgo.Record{Topic: "prices", Key: []byte("coffee")})
	for _, group := range []string{"finished", "lagging"} {
		// Kafka refuses until it has made its topic of offsets.
		kafka.retry(func() error { return admin.CommitAllOffsets(t.Context(), group, everyPartitionAt(trimmed)) })
	}

	tercet.startMirrorMaker(kafka.bootstrap())
	tercet.must(tercet.cluster.AwaitTopic(t.Context(), "orders", sharedQueues))
	tercet.must(tercet.cluster.AwaitTopic(t.Context(), "prices", 1))
	order(depth/2, depth)
	kafka.must(admin.CommitAllOffsets(t.Context(), "finished", everyPartitionAt(depth)))
	kafka.must(admin.CommitAllOffsets(t.Context(), "lagging", everyPartitionAt(halfway)))

	for topic, config := range map[string][2]string{"orders": {"retention.ms", "86400000"}, "prices": {"cleanup.policy", "compact"}} {
		want := contentsOf(kafka.readPartitions(topic, committedOnly))
		tercet.retry(func() error {
			if got := contentsOf(tercet.readPartitions(topic, committedOnly)); !slices.Equal(got, want) {
				return fmt.Errorf("the %d records of %s are not Kafka's %d", len(got), topic, len(want))
			}
			return nil
		})
		described, err := kadm.NewClient(tercet.newClient()).DescribeTopicConfigs(t.Context(), topic)
		tercet.must(err)
		if !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return [2]string{c.Key, c.MaybeValue()} == config }) {
			tercet.Errorf("%s lacks the config %v", topic, config)
		}
	}
	for partition := range int32(sharedQueues) {
		tercet.retry(func() error {
			finished := tercet.committedOffset(t.Context(), "finished", "orders", partition)
			lagging := tercet.committedOffset(t.Context(), "lagging", "orders", partition)
			if finished > depth-trimmed || lagging > halfway-trimmed {
				tercet.Fatalf("the offsets %d and %d of partition %d would skip records", finished, lagging, partition)
			}
			if finished < depth-trimmed || lagging <= 0 {
				return fmt.Errorf("the offsets of partition %d are only %d and %d", partition, finished, lagging)
			}
			t.Logf("the lagging group would read %d records of partition %d again", halfway-trimmed-lagging, partition)
			return nil
		})
	}
}

func (r *rig) startMirrorMaker(source string) {
	r.Helper()
	page, err := os.ReadFile("../../docs/migrating.md")
	r.must(err)
	_, settings, _ := strings.Cut(string(page), "```properties\n")
	settings, _, _ = strings.Cut(settings, "```")
	// Of two lines with one name, the later counts. This Kafka has one node.
	settings += fmt.Sprintf("kafka.bootstrap.servers = %s\ntercet.bootstrap.servers = %s\n", source, r.bootstrap())
	for _, kind := range []string{"config", "offset", "status"} {
		settings += "kafka." + kind + ".storage.replication.factor = 1\n"
	}
	path := filepath.Join(r.TempDir(), "mm2.properties")
	r.must(os.WriteFile(path, []byte(settings), 0o600))
	r.startProgram("MirrorMaker",
		r.jvm("mirror", "org.apache.kafka.connect.mirror.MirrorMaker", path, "--clusters", "tercet"), ignoreOutput)
}

// contentsOf lists all but the offsets of a topic's records.
func contentsOf(partitions map[int32][]*kgo.Record) (contents []string) {
	for partition := range int32(sharedQueues) {
		for _, r := range partitions[partition] {
			contents = append(contents,
				fmt.Sprintf("%d %d %q %q %v %q", partition, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Value == nil, r.Headers))
		}
	}
	return contents
}
