package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/node/admin"
	"tercet/node/offline"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func message(n int) string { return fmt.Sprintf("<message %04d>", n) }

func connect(t *testing.T, offset int, options ...kgo.Opt) (*kgo.Client, context.Context) {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(local(kafkaPort+offset)))...)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return client, ctx
}

// produce writes each message in [from, to) as a batch of its own.
func produce(t *testing.T, offset, from, to int) {
	client, ctx := connect(t, offset, kgo.DefaultProduceTopic("orders"), kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	defer client.Close()
	for n := from; n < to; n++ {
		must(t, client.ProduceSync(ctx, kgo.StringRecord(message(n))).FirstErr())
	}
}

// expectMessages checks that the topic starts with these, each at the offset of its number.
func expectMessages(t *testing.T, offset int, want ...int) {
	t.Helper()
	client, ctx := connect(t, offset, kgo.ConsumeTopics("orders"))
	defer client.Close()
	for len(want) > 0 {
		fetches := client.PollRecords(ctx, len(want))
		must(t, fetches.Err())
		for _, record := range fetches.Records() {
			if string(record.Value) != message(want[0]) || record.Offset != int64(want[0]) {
				t.Fatalf("got %s at offset %d, want message %d", record.Value, record.Offset, want[0])
			}
			want = want[1:]
		}
	}
}

func expectOutput(t *testing.T, code int, want string, arguments ...string) string {
	t.Helper()
	p := start(t, arguments...)
	if got := p.exitCode(); got != code || !strings.Contains(p.stdout.String()+p.stderr.String(), want) {
		t.Fatalf("%q: exit code %d, want %d and %q\n%s%s", arguments, got, code, want, &p.stdout, &p.stderr)
	}
	t.Logf("%s\n%s%s", arguments, &p.stdout, &p.stderr)
	return p.stdout.String()
}

func (p *process) awaitMetric(offset int, line string) {
	p.t.Helper()
	p.await(line, func() bool { return strings.Contains(p.awaitHTTP(offset, "/metrics", http.StatusOK), "\n"+line+"\n") })
}

// startPair returns a function that starts node 1 or 2, always on the same directory.
func startPair(t *testing.T, offset int, dir string) func(id int) *process {
	return func(id int) *process {
		return start(t, "serve", "--node-id", strconv.Itoa(id), "--port-offset", strconv.Itoa(offset+id-1),
			"--data-dir", filepath.Join(dir, strconv.Itoa(id)),
			"--cluster", "1="+local(peerPort+offset)+",2="+local(peerPort+offset+1))
	}
}

func TestRecoverPromotesTheSurvivorOfAPair(t *testing.T) {
	offset := freeOffset(t)
	startNode := startPair(t, offset, t.TempDir())
	survivor, other := startNode(1), startNode(2)
	survivor.awaitMetric(offset, "tercet_whole 1")
	produce(t, offset, 0, 2)
	command := []string{"cluster", "recover", "--server", "http://" + local(httpPort+offset)}
	expectOutput(t, 0, "Nothing to recover", command...)

	other.signal(syscall.SIGKILL)
	survivor.await("every shard to lose its leader", func() bool {
		return strings.Count(survivor.awaitHTTP(offset, admin.RecoveryPath, http.StatusOK), `"shard"`) == 16
	})
	expectOutput(t, 1, "nothing was changed", command...)
	expectOutput(t, 0, "Recovered: shards 0-15.", append(command, "--yes")...)
	produce(t, offset, 2, 4)
	expectMessages(t, offset, 0, 1, 2, 3)

	other = startNode(2)
	other.awaitMetric(offset+1, `tercet_shard_reformed{shard="1"} 1`)
	other.awaitMetric(offset+1, "tercet_whole 1")
	produce(t, offset+1, 4, 5)
	expectMessages(t, offset+1, 0, 1, 2, 3, 4)
}

func TestRecoverPostsOnlyWhatWasShownAndAccepted(t *testing.T) {
	var posts []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		outages := []admin.Outage{{Shard: 1, Live: []int32{1}, Absent: []int32{2}}, {Shard: 2, Absent: []int32{2}}}
		if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			if posts = append(posts, string(body)); len(posts) > 1 {
				outages[0].Shard = 3
			}
		}
		_ = json.NewEncoder(w).Encode(admin.Recovery{Outages: outages})
	}))
	defer server.Close()
	run := func(answer string) error {
		r := recoverer{
			apiClient: &apiClient{server: server.URL, client: server.Client(), out: io.Discard, prompts: io.Discard},
			terminal:  strings.NewReader(answer), timeout: patience,
		}
		return r.run()
	}
	for _, answer := range []string{"", "\n", "no\n", "yes"} {
		if err := run(answer); err == nil || len(posts) > 0 {
			t.Fatalf("%q gave %v and %q", answer, err, posts)
		}
	}
	err := run("yes\n")
	if want := `{"shards":[1]}`; !slices.Equal(posts, []string{want, want}) ||
		err == nil || !strings.Contains(err.Error(), "no live node holds shard 2") {
		t.Errorf("got %v after %q", err, posts)
	}
}

func TestALoneNodeIsVerifiedAndSalvaged(t *testing.T) {
	offset, dir := freeOffset(t), filepath.Join(t.TempDir(), "data")
	serve := func(dir string) *process {
		p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--data-dir", dir)
		p.awaitHTTP(offset, "/readyz", http.StatusOK)
		return p
	}
	p := serve(dir)
	produce(t, offset, 0, 4)
	expectRefusal(t, "stop the node first", "storage", "verify", dir)
	p.expectCleanStop(syscall.SIGTERM)
	expectOutput(t, 0, "No damage found", "storage", "verify", dir)

	segments, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
	for _, path := range segments {
		data, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(message(1)), []byte(message(9))), 0o600))
	}
	var report offline.Report
	must(t, json.Unmarshal([]byte(expectOutput(t, 1, "found 1 problem;", "storage", "verify", dir, "--json")), &report))
	if want := (offline.Messages{Topic: "orders", FirstOffset: 1, LastOffset: 1}); *report.Problems[0].Messages != want {
		t.Errorf("got %v", report.Problems)
	}
	expectOutput(t, 0, `topic "orders", partition 0, offset 1: a batch fails`, "storage", "salvage", dir+"/")
	expectRefusal(t, "is not empty", "storage", "salvage", dir)
	expectRefusal(t, "give a node's --data-dir", "storage", "verify", dir+"-absent")

	serve(dir + ".salvaged")
	produce(t, offset, 4, 6)
	expectMessages(t, offset, 0, 2, 3, 4, 5)
}

func TestANodeWithPeersSetsADamagedIndexAside(t *testing.T) {
	offset, dir := freeOffset(t), t.TempDir()
	startNode := startPair(t, offset, dir)
	startNode(1)
	p := startNode(2)
	p.awaitMetric(offset+1, "tercet_whole 1")
	produce(t, offset, 0, 2)
	p.expectCleanStop(syscall.SIGTERM)

	index := filepath.Join(dir, "2", "index")
	must(t, os.MkdirAll(index+".damaged/older", 0o700))
	manifests, _ := filepath.Glob(filepath.Join(index, "MANIFEST*"))
	for _, path := range manifests {
		must(t, os.Remove(path))
	}
	startNode(2).awaitMetric(offset+1, "tercet_whole 1")
	expectMessages(t, offset+1, 0, 1)
	if _, err := os.Stat(index + ".damaged/older"); err == nil {
		t.Error("the older index was not replaced")
	}
}
