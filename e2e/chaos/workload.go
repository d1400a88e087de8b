package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/checker"
	"tercet/e2e/cluster"
)

const (
	partitions = 4
	producers  = 2
	members    = 2
	// A producer sends each partition a burst of up to maxBurst messages, and rests for burstInterval.
	maxBurst      = 5
	burstInterval = 100 * time.Millisecond
)

// A workload is one round's clients. Its topic and its group have one name.
type workload struct {
	run  *run
	name string

	// Writers end when finishing is set, once their messages are answered. Readers end with cancel.
	finishing        atomic.Bool
	writers, readers sync.WaitGroup
	writing          atomic.Int32
	cancel           func()
	clients          []*kgo.Client

	mu      sync.Mutex
	history checker.History
	// committed is the highest offset that the group was seen to have stored.
	committed [partitions]int64
}

// lastID numbers messages and commits.
var lastID atomic.Uint64

func startWorkload(parent context.Context, r *run, name string) (w *workload, err error) {
	if err := r.cluster.CreateTopic(parent, name, partitions, map[string]*string{"retention.ms": new("-1")}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(parent)
	w = &workload{run: r, name: name, cancel: cancel}
	if err := w.start(ctx); err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

func (w *workload) start(ctx context.Context) error {
	for i := range producers {
		client, err := w.newProducer([]kgo.CompressionCodec{kgo.NoCompression(), kgo.Lz4Compression()}[i%2])
		if err != nil {
			return err
		}
		for index := range int32(partitions) {
			w.repeat(ctx, func() { w.sendBurst(ctx, client, fmt.Sprint("producer-", i), index) })
		}
	}
	client, err := w.newProducer(kgo.NoCompression())
	if err != nil {
		return err
	}
	w.repeat(ctx, func() { w.complain(ctx, "churn", w.run.churn.send(ctx, client)) })
	for i := range members {
		if err := w.startMember(ctx, fmt.Sprint("member-", i)); err != nil {
			return err
		}
	}
	for _, node := range w.run.cluster.Nodes {
		direct, err := node.Direct()
		if err != nil {
			return err
		}
		w.readers.Go(func() { w.readOffsets(ctx, direct, fmt.Sprint("offsets-", node.ID)); direct.Close() })
	}
	return w.startConsumer(ctx)
}

func (w *workload) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	const backoff = 100 * time.Millisecond
	// A node may be killed before its first answer, which franz-go would otherwise take for a lack of SASL.
	options = append(options, kgo.AlwaysRetryEOF())
	client, err := w.run.cluster.Client(append(options, kgo.MetadataMinAge(backoff), kgo.DialTimeout(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }), kgo.RequestTimeoutOverhead(time.Second))...)
	if err == nil {
		w.clients = append(w.clients, client)
	}
	return client, err
}

// newProducer makes one that retries for ever, so that any error that it gives is the broker's fault.
func (w *workload) newProducer(codec kgo.CompressionCodec) (*kgo.Client, error) {
	return w.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec),
		kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1), kgo.ProduceRequestTimeout(2*time.Second))
}

// repeat starts a writer. Its last write begins after healing.
func (w *workload) repeat(ctx context.Context, write func()) {
	w.writing.Add(1)
	w.writers.Go(func() {
		defer w.writing.Add(-1)
		for last := false; !last && pause(ctx, burstInterval); {
			last = w.finishing.Load()
			write()
		}
	})
}

func (w *workload) record(change func(*checker.History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}

// complain records an error that no fault excuses.
func (w *workload) complain(ctx context.Context, client string, err error) {
	if err != nil && ctx.Err() == nil {
		w.record(func(h *checker.History) { h.RecordFault(checker.Fault{At: now(), Client: client, Text: err.Error()}) })
	}
}

func (w *workload) partition(index int32) checker.Partition {
	return checker.Partition{Topic: w.name, Index: index}
}

// sendBurst records each message as a send of its own, since the client decides the batches. The client's
// retries make one long attempt.
func (w *workload) sendBurst(ctx context.Context, client *kgo.Client, name string, index int32) {
	var answered sync.WaitGroup
	for range 1 + rand.IntN(maxBurst) {
		record, message := newMessage(w.partition(index), rand.IntN(400))
		send := &checker.Send{
			Client: name, Partition: w.partition(index), Messages: []checker.Message{message}, Idempotent: true,
		}
		var attempt *checker.Attempt
		w.record(func(h *checker.History) { h.RecordSend(send); attempt = h.RecordAttempt(send, 0, now()) })
		answered.Add(1)
		client.Produce(ctx, record, func(record *kgo.Record, err error) {
			defer answered.Done()
			if w.complain(ctx, name, err); err == nil {
				w.record(func(*checker.History) {
					attempt.End, attempt.Outcome, attempt.Offset = now(), checker.Acked, record.Offset
				})
			}
		})
	}
	answered.Wait()
}

func newMessage(partition checker.Partition, size int) (*kgo.Record, checker.Message) {
	id := lastID.Add(1)
	record := &kgo.Record{
		Topic: partition.Topic, Partition: partition.Index, Key: binary.BigEndian.AppendUint64(nil, id),
		Timestamp: time.Now().Truncate(time.Millisecond),
		Headers:   []kgo.RecordHeader{{Key: "id", Value: fmt.Append(nil, id)}},
	}
	for len(record.Value) < size {
		record.Value = binary.BigEndian.AppendUint64(record.Value, rand.Uint64())
	}
	return record, checker.Message{ID: id, Digest: digest(record), Timestamp: record.Timestamp.UnixMilli()}
}

func digest(record *kgo.Record) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%x %x %v %d", record.Key, record.Value, record.Headers, record.Timestamp.UnixMilli())
	return hash.Sum64()
}

func toRecords(fetched []*kgo.Record) []checker.Record {
	records := make([]checker.Record, len(fetched))
	for i, record := range fetched {
		records[i] = checker.Record{Offset: record.Offset, Digest: digest(record), Epoch: record.LeaderEpoch}
		if len(record.Key) == 8 {
			records[i].ID = binary.BigEndian.Uint64(record.Key)
		}
	}
	return records
}

// consumerOptions make a client report an offset out of range, where it would otherwise start again.
func consumerOptions(more ...kgo.Opt) []kgo.Opt {
	return append(more, kgo.ConsumeStartOffset(kgo.NewOffset().At(0)), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(500*time.Millisecond))
}

// poll gives each partition's new records to got. Errors that faults cause are the client's to retry.
func (w *workload) poll(ctx context.Context, client *kgo.Client, name string, got func(checker.Poll)) {
	start := now()
	client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](p.Err); lost || errors.Is(p.Err, kerr.OffsetOutOfRange) {
			w.complain(ctx, name, p.Err)
		}
		if len(p.Records) > 0 {
			got(checker.Poll{
				Span: since(start), Client: name, Partition: w.partition(p.Partition),
				From: p.Records[0].Offset, Records: toRecords(p.Records),
			})
		}
	})
}

// startConsumer starts a reader of every partition that is in no group.
func (w *workload) startConsumer(ctx context.Context) error {
	client, err := w.newClient(consumerOptions(kgo.ConsumeTopics(w.name))...)
	if err != nil {
		return err
	}
	w.readers.Go(func() {
		var next [partitions]int64
		for pause(ctx, 20*time.Millisecond) {
			w.poll(ctx, client, "consumer", func(poll checker.Poll) {
				position := &next[poll.Partition.Index]
				poll.From, *position = *position, poll.Records[len(poll.Records)-1].Offset+1
				w.record(func(h *checker.History) { h.RecordPoll(poll) })
			})
		}
	})
	return nil
}

// finish ends the writers, drains every partition, and waits for the group to commit those ends.
func (w *workload) finish(ctx context.Context) error {
	w.record(func(h *checker.History) { h.RecordHealed(now()) })
	w.finishing.Store(true)
	err := cluster.Retry(ctx, burstInterval, func(context.Context) error {
		if left := w.writing.Load(); left > 0 {
			return fmt.Errorf("%d writers have had no answer since healing", left)
		}
		return nil
	})
	var ends [partitions]int64
	for index := range int32(partitions) {
		drain := checker.Drain{Partition: w.partition(index), Start: now()}
		records, readErr := w.run.read(ctx, drain.Partition, 0, func(poll checker.Poll) {
			w.record(func(h *checker.History) { h.RecordPoll(poll) })
		})
		if readErr != nil {
			return errors.Join(err, readErr)
		}
		if len(records) > 0 {
			drain.End = records[len(records)-1].Offset + 1
		}
		w.run.logs[drain.Partition], ends[index] = records, drain.End
		w.record(func(h *checker.History) { h.RecordDrain(drain) })
	}
	return errors.Join(err, cluster.Retry(ctx, burstInterval, func(context.Context) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.committed != ends {
			return fmt.Errorf("the group has committed %v, but the partitions end at %v", w.committed, ends)
		}
		return nil
	}))
}

// stop leaves the history at rest. It may be called twice.
func (w *workload) stop() {
	w.cancel()
	w.readers.Wait()
	for _, client := range w.clients {
		client.CloseAllowingRebalance()
	}
	w.clients = nil
	w.writers.Wait()
}
