package interop

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/cluster"
)

const (
	concurrently, inOrder = "concurrent", "orderly"
	endless               = math.MaxInt64

	// How often the Java client asks for routes, in milliseconds. The Go client's 30 s cannot be set.
	stockPoll, quickPoll = 0, 1000
)

type place struct {
	queue  int32
	offset int64
}

// outcome is how a send ended.
type outcome struct {
	place
	started, ended time.Time
	failure        string
}

// receipt is one delivery to a RocketMQ consumer.
type receipt struct {
	place
	at         time.Time
	body       string
	properties url.Values
}

// agent is a RocketMQ client that does as it is told. Its maps are guarded by rig.mu.
type agent struct {
	*driver
	asked    int
	outcomes map[string]outcome        // by body
	receipts map[string][]receipt      // by group
	paused   map[string]map[string]int // by group and queue
	left     map[string]bool           // by group
}

func (r *rig) startAgent(client rocketClient, nameServers string, poll int) *agent {
	r.Helper()
	a := &agent{
		outcomes: map[string]outcome{}, receipts: map[string][]receipt{},
		paused: map[string]map[string]int{}, left: map[string]bool{},
	}
	a.driver = client.start(r, a.handle, "obey", nameServers, fmt.Sprint(poll))
	return a
}

func (a *agent) handle(event string, fields []string) (err error) {
	var millis int64
	switch name, rest := fields[0], strings.Join(fields[1:], " "); event {
	case "sent":
		var at place
		_, err = fmt.Sscan(rest, &millis, &at.queue, &at.offset)
		a.outcomes[name] = outcome{place: at, started: time.UnixMilli(millis), ended: time.Now()}
	case "failed":
		_, err = fmt.Sscan(rest, &millis)
		a.outcomes[name] = outcome{started: time.UnixMilli(millis), ended: time.Now(), failure: rest}
	case "got":
		var got receipt
		var bodyErr, propertiesErr error
		_, err = fmt.Sscan(rest, &millis, &got.queue, &got.offset)
		got.at = time.UnixMilli(millis)
		got.body, bodyErr = url.QueryUnescape(fields[4])
		got.properties, propertiesErr = url.ParseQuery(fields[5])
		a.receipts[name] = append(a.receipts[name], got)
		err = errors.Join(err, bodyErr, propertiesErr)
	case "paused":
		a.paused[name][rest]++
	case "left":
		a.left[name] = true
	default:
		err = errors.New("unknown event")
	}
	return err
}

// tell ignores a closed pipe, because the driver reports its own end.
func (a *agent) tell(fields ...any) { _, _ = fmt.Fprintln(a.input, fields...) }

func (a *agent) send(topic, body string, properties url.Values) {
	a.rig.mu.Lock()
	a.asked++
	a.rig.mu.Unlock()
	a.tell("send", topic, body, properties.Encode())
}

// trySend waits for the outcome, and keeps it out of the agent's record.
func (a *agent) trySend(topic, body string, properties url.Values) (result outcome) {
	a.rig.Helper()
	a.tell("send", topic, body, properties.Encode())
	a.rig.await(func() error {
		if result = a.outcomes[body]; result.started.IsZero() {
			return fmt.Errorf("%s is still sending %s", a.name, body)
		}
		delete(a.outcomes, body)
		return nil
	})
	return result
}

func (a *agent) mustSend(topic, body string, properties url.Values) place {
	a.rig.Helper()
	result := a.trySend(topic, body, properties)
	if result.failure != "" {
		a.rig.Fatalf("%s could not send %s: %s", a.name, body, result.failure)
	}
	return result.place
}

func (a *agent) join(group, topic, tags, mode string, end int64) {
	a.rig.mu.Lock()
	a.paused[group], a.left[group] = map[string]int{}, false
	a.rig.mu.Unlock()
	a.tell("join", group, topic, tags, mode, end)
}

func (a *agent) leave(group string) {
	a.rig.Helper()
	a.tell("leave", group)
	a.rig.await(func() error {
		if !a.left[group] {
			return fmt.Errorf("%s has not left %s", a.name, group)
		}
		return nil
	})
}

func (a *agent) awaitReceipts(group string, count int) (receipts []receipt) {
	a.rig.Helper()
	a.rig.await(func() error {
		if receipts = a.receipts[group]; len(receipts) < count {
			return fmt.Errorf("%s has had %d of %d messages in %s", a.name, len(receipts), count, group)
		}
		return nil
	})
	return receipts
}

// createRoutedTopic makes a topic through Kafka, and waits until the name servers route it.
func (r *rig) createRoutedTopic(topic string, queues int, nameServers []*cluster.Node) {
	r.Helper()
	r.must(r.cluster.CreateTopic(r.Context(), topic, queues, nil))
	r.awaitRoutes(topic, nameServers)
}

// readRecords reads a whole topic through Kafka.
func (r *rig) readRecords(topic string) map[place]*kgo.Record {
	r.Helper()
	client := r.newClient(kgo.ConsumeTopics(topic))
	ends, err := kadm.NewClient(client).ListEndOffsets(r.Context(), topic)
	r.must(errors.Join(err, ends.Error()))
	total := 0
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	ctx, cancel := context.WithTimeout(r.Context(), cluster.Patience)
	defer cancel()
	records := map[place]*kgo.Record{}
	for len(records) < total {
		fetches := client.PollFetches(ctx)
		r.must(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { records[place{record.Partition, record.Offset}] = record })
	}
	return records
}
