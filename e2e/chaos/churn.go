package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/checker"
	"tercet/e2e/cluster"
)

const (
	churnMessageBytes = 32 << 10
	// churnKept is the topic's limit, in messages.
	churnKept = 32
)

var churnPartition = checker.Partition{Topic: "churn"}

// churn is a topic that outlives the rounds, and soon drops what it is given. That leaves the rounds' messages
// in sparse segments, for the cleaner to move. It has one writer, which is at rest during a check.
type churn struct {
	acked []checker.Message // by offset
}

func newChurn(ctx context.Context, c *cluster.Cluster) (*churn, error) {
	limit := map[string]*string{"retention.bytes": new(fmt.Sprint(churnKept * churnMessageBytes))}
	return &churn{}, c.CreateTopic(ctx, churnPartition.Topic, 1, limit)
}

func (c *churn) send(ctx context.Context, client *kgo.Client) error {
	record, message := newMessage(churnPartition, churnMessageBytes)
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return err
	}
	if record.Offset != int64(len(c.acked)) {
		return fmt.Errorf("message number %d was acknowledged at offset %d", len(c.acked), record.Offset)
	}
	c.acked = append(c.acked, message)
	return nil
}

// check demands that retention drops the old messages, and keeps the newest unchanged.
func (c *churn) check(ctx context.Context, r *run) error {
	end := int64(len(c.acked))
	err := r.askLeader(ctx, func(direct *cluster.Direct) error {
		start, _, err := direct.Offset(ctx, churnPartition.Topic, 0, cluster.Start)
		if err == nil && end-start > 2*churnKept {
			return fmt.Errorf("%s still holds offsets %d to %d", churnPartition, start, end)
		}
		return err
	})
	if err != nil {
		return err
	}
	from := max(0, end-churnKept+1) // the limit counts the batches' headers too
	records, err := r.read(ctx, churnPartition, from, func(checker.Poll) {})
	if err != nil {
		return err
	}
	if int64(len(records)) != end-from {
		return fmt.Errorf("%s has %d messages from offset %d, want %d", churnPartition, len(records), from, end-from)
	}
	for i, record := range records {
		if want := c.acked[from+int64(i)]; record.ID != want.ID || record.Digest != want.Digest {
			return fmt.Errorf("%s offset %d is not what was acknowledged", churnPartition, record.Offset)
		}
	}
	return nil
}
