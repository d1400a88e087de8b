package broker

import (
	"testing"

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
