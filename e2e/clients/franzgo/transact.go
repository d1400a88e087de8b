package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/clients/driver"
)

// transactor is one transactional producer.
type transactor struct {
	client *kgo.Client
	// session is nil unless the producer is in a group.
	session *kgo.GroupTransactSession
	open    bool
}

func (f franz) Transact() func(name, verb string, args []string) error {
	producers := map[string]*transactor{}
	return func(name, verb string, args []string) error {
		ctx := context.Background()
		switch t := producers[name]; verb {
		case "init":
			producers[name] = f.newTransactor(args[0], driver.Must(time.ParseDuration(args[1]+"ms")), args[2])
			_, _, err := producers[name].client.ProducerID(ctx)
			return err
		case "send":
			return t.send(ctx, args[0], driver.Must(strconv.Atoi(args[1])), []byte(args[2]))
		case "copy":
			fetches := t.session.PollRecords(ctx, 1)
			if err := fetches.Err(); err != nil {
				return err
			}
			return t.send(ctx, args[0], 0, fetches.Records()[0].Value)
		case "commit", "abort":
			return t.end(ctx, verb == "commit")
		case "close":
			t.client.Close()
			return nil
		default:
			return fmt.Errorf("unknown command %q", verb)
		}
	}
}

func (f franz) newTransactor(id string, timeout time.Duration, source string) *transactor {
	options := []kgo.Opt{
		kgo.TransactionalID(id), kgo.TransactionTimeout(timeout), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	if source == "-" {
		return &transactor{client: f.connect(options...)}
	}
	options = append(options, kgo.ConsumerGroup(id), kgo.ConsumeTopics(source), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	session := driver.Must(kgo.NewGroupTransactSession(f.with(options)...))
	return &transactor{client: session.Client(), session: session}
}

func (t *transactor) send(ctx context.Context, topic string, partition int, value []byte) error {
	if !t.open {
		begin := t.client.BeginTransaction
		if t.session != nil {
			begin = t.session.Begin
		}
		if err := begin(); err != nil {
			return err
		}
		t.open = true
	}
	return t.client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: int32(partition), Value: value}).FirstErr()
}

func (t *transactor) end(ctx context.Context, commit bool) error {
	t.open = false
	if t.session == nil {
		return t.client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	}
	committed, err := t.session.End(ctx, kgo.TransactionEndTry(commit))
	if err == nil && committed != commit {
		return fmt.Errorf("the session reports committed=%v", committed)
	}
	return err
}
