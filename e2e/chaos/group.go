package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
	"tercet/e2e/cluster"
)

const (
	commitInterval = 200 * time.Millisecond
	probeInterval  = 50 * time.Millisecond
)

// A member consumes through franz-go, but sends its own commits: the client's hidden retries could store one
// twice, which the checkers would rightly refuse.
type member struct {
	*workload
	id          string
	client      *kgo.Client
	coordinator int // a guess, as an index of the nodes
	// pending holds the offsets to commit. It is guarded by mu.
	pending map[int32]int64
}

func (w *workload) startMember(ctx context.Context, id string) (err error) {
	m := &member{workload: w, id: id, pending: map[int32]int64{}}
	m.client, err = w.newClient(consumerOptions(
		kgo.ConsumerGroup(w.name), kgo.ConsumeTopics(w.name), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.RangeBalancer()), kgo.OnPartitionsAssigned(m.assigned),
		kgo.SessionTimeout(6*time.Second), kgo.RebalanceTimeout(6*time.Second), kgo.HeartbeatInterval(time.Second),
	)...)
	if err != nil {
		return err
	}
	w.readers.Go(func() {
		for pause(ctx, 20*time.Millisecond) {
			w.poll(ctx, m.client, id, func(poll checker.Poll) {
				poll.Group = w.name
				w.record(func(h *checker.History) {
					h.RecordPoll(poll)
					m.pending[poll.Partition.Index] = poll.Records[len(poll.Records)-1].Offset + 1
				})
			})
		}
	})
	w.readers.Go(func() {
		for pause(ctx, commitInterval) {
			m.commit(ctx)
		}
	})
	return nil
}

func (m *member) assigned(_ context.Context, client *kgo.Client, given map[string][]int32) {
	_, generation := client.GroupMetadata()
	assignment := checker.Assignment{At: now(), Client: m.id, Group: m.name, Generation: generation}
	for _, index := range given[m.name] {
		assignment.Partitions = append(assignment.Partitions, m.partition(index))
	}
	m.record(func(h *checker.History) { h.RecordAssignment(assignment); clear(m.pending) })
}

func (m *member) commit(ctx context.Context) {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = m.name, []kmsg.OffsetCommitRequestTopic{{Topic: m.name}}
	if request.MemberID, request.Generation = m.client.GroupMetadata(); request.MemberID == "" {
		return
	}
	commits := map[int32]*checker.Commit{}
	m.record(func(h *checker.History) {
		for index, offset := range m.pending {
			commit := &checker.Commit{
				Span: since(now()), Client: m.id, Group: m.name, Partition: m.partition(index),
				Offset: offset, Tag: lastID.Add(1),
			}
			h.RecordCommit(commit)
			commits[index] = commit
			request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: index, Offset: offset, LeaderEpoch: -1, Metadata: new(fmt.Sprint(commit.Tag)),
			})
		}
	})
	if len(commits) == 0 {
		return
	}
	response, err := request.RequestWith(ctx, m.run.directs[m.coordinator])
	found := false
	if err == nil && len(response.Topics) == 1 {
		m.record(func(*checker.History) {
			for _, answer := range response.Topics[0].Partitions {
				commit := commits[answer.Partition]
				switch err := kerr.ErrorForCode(answer.ErrorCode); {
				case commit == nil:
				case err == nil:
					commit.End, commit.Outcome, found = now(), checker.Acked, true
				case errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID):
					commit.End, commit.Outcome, found = now(), checker.Refused, true
				}
			}
		})
	}
	if !found {
		m.coordinator = (m.coordinator + 1) % len(m.run.directs)
	}
}

// readOffsets asks one node whether it leads or not, since a deposed leader is the one that might answer wrongly.
func (w *workload) readOffsets(ctx context.Context, direct *cluster.Direct, client string) {
	for turn := 0; pause(ctx, probeInterval); turn++ {
		partition, start := w.partition(rand.Int32N(partitions)), now()
		switch turn % 4 {
		case 0:
			w.readCommits(ctx, direct, client)
		case 1:
			target := time.Now().UnixMilli() - rand.Int64N(20_000)
			if offset, stamp, err := direct.Offset(ctx, w.name, partition.Index, target); err == nil {
				lookup := checker.TimeLookup{
					Span: since(start), Client: client, Partition: partition, Target: target, Offset: offset, Timestamp: stamp,
				}
				w.record(func(h *checker.History) { h.RecordTimeLookup(lookup) })
			}
		default:
			if end, _, err := direct.Offset(ctx, w.name, partition.Index, cluster.End); err == nil {
				read := checker.EndRead{Span: since(start), Client: client, Partition: partition, Offset: end}
				w.record(func(h *checker.History) { h.RecordEndRead(read) })
			}
		}
	}
}

func (w *workload) readCommits(ctx context.Context, direct *cluster.Direct, client string) {
	request, start := kmsg.NewPtrOffsetFetchRequest(), now()
	request.Group, request.Topics = w.name, []kmsg.OffsetFetchRequestTopic{{Topic: w.name}}
	for index := range int32(partitions) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, index)
	}
	response, err := request.RequestWith(ctx, direct)
	if err != nil || response.ErrorCode != 0 || len(response.Topics) != 1 {
		return
	}
	for _, stored := range response.Topics[0].Partitions {
		if stored.ErrorCode != 0 {
			continue
		}
		read := checker.CommitRead{
			Span: since(start), Client: client, Group: w.name, Partition: w.partition(stored.Partition), Offset: stored.Offset,
		}
		if stored.Metadata != nil {
			read.Tag, _ = strconv.ParseUint(*stored.Metadata, 10, 64) // 0 stands for none
		}
		w.record(func(h *checker.History) {
			h.RecordCommitRead(read)
			w.committed[stored.Partition] = max(w.committed[stored.Partition], stored.Offset)
		})
	}
}
