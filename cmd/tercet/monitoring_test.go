package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/node/amqp091"
	"tercet/transport/testca"
)

var metricName = regexp.MustCompile(`\b(tercet|process|go)_[a-z_]+\b`)

func metricsNamedIn(t *testing.T, path string) []string {
	text, err := os.ReadFile("../../" + path)
	must(t, err)
	names := metricName.FindAllString(string(text), -1)
	if len(names) < 15 || strings.HasSuffix(path, ".json") && !json.Valid(text) {
		t.Fatalf("%s is damaged: it names %q", path, names)
	}
	return names
}

// leaveInQueue declares a queue, and publishes a message to it.
func leaveInQueue(t *testing.T, offset int, queue string) {
	conn := dialPort(t, amqpPort+offset, nil)
	exchange := func(request []byte) {
		_, err := conn.Write(request)
		must(t, err)
		prefix := make([]byte, amqp091.PrefixSize)
		_, err = io.ReadFull(conn, prefix)
		must(t, err)
		_, err = io.CopyN(io.Discard, conn, int64(amqp091.FrameSize(prefix)-len(prefix)))
		must(t, err)
	}
	const frameMax = 1 << 17
	exchange([]byte(amqp091.ProtocolHeader))
	exchange(amqp091.AppendMethod(nil, 0, &amqp091.ConnectionStartOK{Mechanism: "PLAIN", Response: "\x00guest\x00guest", Locale: "en_US"}))
	tuned := amqp091.AppendMethod(nil, 0, &amqp091.ConnectionTuneOK{ChannelMax: 1, FrameMax: frameMax})
	exchange(amqp091.AppendMethod(tuned, 0, &amqp091.ConnectionOpen{Vhost: "/"}))
	for _, m := range []amqp091.Method{&amqp091.ChannelOpen{}, &amqp091.ConfirmSelect{}, &amqp091.QueueDeclare{Queue: queue, Durable: true}} {
		exchange(amqp091.AppendMethod(nil, 1, m))
	}
	publish := amqp091.AppendMethod(nil, 1, &amqp091.BasicPublish{Key: queue})
	exchange(amqp091.AppendBody(amqp091.AppendHeader(publish, 1, 3, (&amqp091.Properties{}).Append(nil)), 1, []byte("job"), frameMax))
}

func TestLiveNodesExportWhatTheAlertsTheDashboardAndTheDocsName(t *testing.T) {
	t.Parallel()
	d, own := newDuo(t), testca.New(t, "ca").Issue("node")
	first := d.restart(0, tlsFlags(own)...)
	d.restart(1, tlsFlags(own)...)
	d.awaitReady()
	produce(t, d.offset, 0, 5)
	leaveInQueue(t, d.offset, "jobs")
	consumer, ctx := connect(t, d.offset, kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
	must(t, consumer.CommitRecords(ctx, consumer.PollRecords(ctx, 1).Records()...))
	consumer.Close()

	var scraped string
	first.await("the backlogs", func() bool {
		scraped = first.awaitHTTP(d.offset, "/metrics", http.StatusOK) + first.awaitHTTP(d.offset+1, "/metrics", http.StatusOK)
		return strings.Contains(scraped, "\n"+`tercet_group_lag_messages{group="billing"} 4`+"\n") &&
			strings.Contains(scraped, "\n"+`tercet_queue_lag_messages{queue="jobs",vhost="/"} 1`+"\n")
	})
	exported := func(pattern string) bool { return regexp.MustCompile("(?m)^" + pattern).MatchString(scraped) }
	for _, moving := range []string{"write_seconds_count", "fsync_seconds_count", "loop_turn_seconds_count", "disk_size_bytes", `published_messages_total\S+`} {
		if !exported("tercet_" + moving + " [1-9]") {
			t.Errorf("%s stays at zero", moving)
		}
	}
	for _, path := range []string{"deploy/alerts.yml", "deploy/grafana.json", "docs/monitoring.md"} {
		for _, name := range metricsNamedIn(t, path) {
			if !exported("(# TYPE )?"+name+"[ {]") && !strings.HasSuffix(name, "_") {
				t.Errorf("%s names %s, which no node exports", path, name)
			}
		}
	}
	documented := metricsNamedIn(t, "docs/monitoring.md")
	for _, match := range regexp.MustCompile(`# TYPE (tercet_\w+)`).FindAllStringSubmatch(scraped, -1) {
		if !slices.Contains(documented, match[1]) {
			t.Errorf("docs/monitoring.md lacks %s", match[1])
		}
	}
}
