package broker

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"tercet/storage/batch"
)

type outcomes []error

func (o *outcomes) Published(err error) { *o = append(*o, err) }

func TestAPublishThatAlmostFitsWaitsForRoom(t *testing.T) {
	q := startCluster(t, 1)[0].newSolo(1)
	to := Target{Topic: q.topic, Partition: q.topic.Partitions[0]}
	for spare := 0; spare < 400; spare += 16 {
		var got outcomes
		for _, size := range []int{q.host.PendingBytes/2 - spare, q.host.PendingBytes / 2} {
			q.Publish(to, batch.Record{Value: make([]byte, size)}.Content(), &got)
		}
		q.until("both are answered", func() bool { return len(got) == 2 })
		for _, err := range got {
			must(t, err)
		}
	}
}

func TestMessagesThatComeFasterThanCommitsShareBatchesInOrder(t *testing.T) {
	const count = 200
	q := startCluster(t, 3)[0].newSolo(1, 2, 3)
	var got outcomes
	for i := range count {
		content := batch.Record{Value: []byte(strconv.Itoa(i))}.Content()
		q.loop.After(time.Duration(i)*time.Microsecond, func() { q.Publish(Target{Topic: q.topic, Partition: q.Partition}, content, &got) })
	}
	q.until("all are answered", func() bool { return len(got) == count })
	must(t, errors.Join(got...))
	fetched, err := call(q.testBroker, func(done func(Fetched, error)) { q.Fetch(q.Partition, 0, 1<<20, done) })
	must(t, err)
	next := 0
	for _, stored := range fetched.Batches {
		must(t, stored.Batch.Each(func(_ int32, _ int64, content batch.Content) bool {
			if string(content.Value()) == strconv.Itoa(next) {
				next++
			}
			return true
		}))
	}
	if next != count || len(fetched.Batches) > count/10 {
		t.Fatalf("%d of %d messages are in order, in %d batches", next, count, len(fetched.Batches))
	}
}
