package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/peer"
	"tercet/storage/batch"
)

// A kafkaStage is the name of a topic, a transactional id and a group, which have all that level 4 can store.
type kafkaStage string

var kafkaStages = []kafkaStage{"saved", "replayed"}

func openAtLevel4(t *testing.T, path string, life uint64) *client {
	c := openFiles(t, path, life)
	c.await("it is at level 4", func() bool { return c.node.Broker().Supports(peer.LevelTransactions) })
	return c
}

func (s kafkaStage) transaction(c *client) kmsg.DescribeTransactionsResponseTransactionState {
	state := ask[*kmsg.DescribeTransactionsResponse](c, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{string(s)}}).TransactionStates[0]
	c.wantNoError(state.ErrorCode)
	return state
}

// send adds records to the transaction. An empty value is a tombstone.
func (s kafkaStage) send(c *client, keysAndValues ...string) {
	var records []batch.Record
	for i := 0; i < len(keysAndValues); i += 2 {
		records = append(records, batch.Record{Key: []byte(keysAndValues[i]), Value: append([]byte(nil), keysAndValues[i+1]...)})
	}
	state := s.transaction(c)
	b := batch.Build(batch.Producer{ID: state.ProducerID, Epoch: state.ProducerEpoch}, records)
	b[22] |= 0x10 // transactional
	sealed, err := b.Recompressed(batch.Gzip, 1<<20)
	must(c.t, err)
	c.wantNoError(ask[*kmsg.ProduceResponse](c, &kmsg.ProduceRequest{
		Version: 12, TransactionID: new(string(s)), Acks: -1,
		Topics: []kmsg.ProduceRequestTopic{{Topic: string(s), Partitions: []kmsg.ProduceRequestTopicPartition{{Records: sealed}}}},
	}).Topics[0].Partitions[0].ErrorCode)
}

func (s kafkaStage) end(c *client, commit bool) {
	state := s.transaction(c)
	c.wantNoError(ask[*kmsg.EndTxnResponse](c, &kmsg.EndTxnRequest{
		Version: 5, TransactionalID: string(s), ProducerID: state.ProducerID, ProducerEpoch: state.ProducerEpoch, Commit: commit,
	}).ErrorCode)
	c.pass(50 * time.Millisecond)
}

func (s kafkaStage) configure(c *client, name, value string) {
	c.setConfig(kmsg.ConfigResourceTypeTopic, string(s), name, value)
}

func (c *client) setConfig(kind kmsg.ConfigResourceType, resource, name, value string) {
	c.wantNoError(ask[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: resource,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}},
	}).Resources[0].ErrorCode)
}

func (s kafkaStage) read(c *client) (records []string) {
	wanted, request := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
	wanted.PartitionMaxBytes, request.Version, request.IsolationLevel = 1<<20, 11, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: string(s), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	answer := ask[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0]
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{IsolationLevel: kgo.ReadCommitted()}, &answer, kgo.DefaultDecompressor(), nil)
	must(c.t, fetched.Err)
	for _, r := range fetched.Records {
		records = append(records, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
	}
	return records
}

var compactedRecords = []string{"1:b=1", "2:a=2", "7:c="}

// compact leaves compactedRecords, and a plan that every replica has reported.
func (s kafkaStage) compact(c *client) {
	c.create(plainTopic(string(s), 1))
	c.wantNoError(ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{
		TransactionalID: new(string(s)), TransactionTimeoutMillis: 900_000, ProducerID: -1,
	}).ErrorCode)
	s.send(c, "a", "1", "b", "1", "a", "2", "c", "1")
	s.end(c, true)
	s.send(c, "b", "aborted")
	s.end(c, false)
	s.send(c, "c", "")
	s.end(c, true)
	s.configure(c, "max.compaction.lag.ms", "1")
	s.configure(c, "cleanup.policy", "compact")
	c.pass(8 * time.Second)
	s.configure(c, "min.compaction.lag.ms", "0")
	s.configure(c, "cleanup.policy", "delete")
	wantEqual(c.t, "the compacted topic", s.read(c), compactedRecords)
}

// transact leaves an aborted transaction, an open one with an offset, and a member of the newer group protocol.
func (s kafkaStage) transact(c *client) {
	s.send(c, "a", "aborted")
	s.end(c, false)
	s.send(c, "d", "open")
	state := s.transaction(c)
	c.wantNoError(ask[*kmsg.TxnOffsetCommitResponse](c, &kmsg.TxnOffsetCommitRequest{
		Version: 5, TransactionalID: string(s), Group: string(s), ProducerID: state.ProducerID, ProducerEpoch: state.ProducerEpoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: string(s), Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 3}}}},
	}).Topics[0].Partitions[0].ErrorCode)
	c.wantNoError(ask[*kmsg.ConsumerGroupHeartbeatResponse](c, &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: string(s), MemberID: "member", RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{string(s)}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).ErrorCode)
}

// sharedFetch joins the stage's share group, and takes all that is ready.
func (s kafkaStage) sharedFetch(c *client) (*kmsg.ShareFetchRequest, string) {
	name := "share-" + string(s)
	joined := ask[*kmsg.ShareGroupHeartbeatResponse](c, &kmsg.ShareGroupHeartbeatRequest{
		Version: 1, GroupID: name, MemberID: "member", SubscribedTopicNames: []string{string(s)},
	})
	c.wantNoError(joined.ErrorCode)
	request := &kmsg.ShareFetchRequest{
		Version: 1, GroupID: &name, MemberID: new("member"), MaxWaitMillis: 5000, MaxBytes: 1 << 20, MaxRecords: 9,
		Topics: []kmsg.ShareFetchRequestTopic{
			{TopicID: joined.Assignment.TopicPartitions[0].TopicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}},
		},
	}
	var acquired string
	for _, r := range ask[*kmsg.ShareFetchResponse](c, request).Topics[0].Partitions[0].AcquiredRecords {
		acquired += fmt.Sprintf("%d-%d#%d ", r.FirstOffset, r.LastOffset, r.DeliveryCount)
	}
	return request, acquired
}

// share leaves a share group that has released offset 1 and accepted offset 2.
func (s kafkaStage) share(c *client) {
	c.setConfig(kmsg.ConfigResourceTypeGroupConfig, "share-"+string(s), "share.auto.offset.reset", "earliest")
	request, acquired := s.sharedFetch(c)
	wantEqual(c.t, "the first deliveries", acquired, "1-2#1 7-7#1 ")
	request.ShareSessionEpoch, request.MaxRecords = -1, 0
	request.Topics[0].Partitions[0].AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
		{FirstOffset: 1, LastOffset: 2, AcknowledgeTypes: []int8{2, 1}},
	}
	c.wantNoError(ask[*kmsg.ShareFetchResponse](c, request).Topics[0].Partitions[0].AcknowledgeErrorCode)
	c.pass(100 * time.Millisecond)
}

// makeLevel4 runs two lives. The first ends with a checkpoint and the second with a crash.
func makeLevel4(t *testing.T, path string) {
	c := openAtLevel4(t, path, 1)
	for _, s := range kafkaStages {
		s.compact(c)
	}
	kafkaStages[0].transact(c)
	kafkaStages[0].share(c)
	c.stop()

	c = openAtLevel4(t, path, 2)
	c.pass(2 * time.Second)
	saved := c.dumpIndex()
	kafkaStages[1].transact(c)
	kafkaStages[1].share(c)
	kafkaStages[1].configure(c, "min.compaction.lag.ms", "1")
	wantEqual(t, "the second stage is only in the log", c.dumpIndex() == saved, true)
	c.loseProcess()
}

func checkLevel4(t *testing.T, path string) {
	c := openAtLevel4(t, path, 3)
	for i, s := range kafkaStages {
		wantEqual(t, "the committed records", s.read(c), compactedRecords)
		wantEqual(t, "the transaction", s.transaction(c).State, "Ongoing")
		wantEqual(t, "the offsets while it is open", len(c.committed(string(s))), 0)
		_, acquired := s.sharedFetch(c)
		wantEqual(t, "what the share group has left", acquired, "1-1#2 7-7#2 ")
		s.end(c, true)
		wantEqual(t, "the records after its commit", s.read(c), []string{"1:b=1", "2:a=2", "7:c=", "11:d=open"})
		wantEqual(t, "the offsets after its commit", len(c.committed(string(s))), 1)
		wantEqual(t, "the configs", c.explicitConfigs(string(s)), []string{
			"cleanup.policy=delete", "max.compaction.lag.ms=1", fmt.Sprint("min.compaction.lag.ms=", i), "retention.ms=-1",
		})
		members := ask[*kmsg.ConsumerGroupDescribeResponse](c, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{string(s)}}).Groups[0].Members
		wantEqual(t, "the member", fmt.Sprint(len(members), members[0].Assignment.TopicPartitions[0].Partitions), "1 [0]")
	}
	c.stop()
}

func TestFormatVersion4(t *testing.T) { checkLevel4(t, unzipGolden(t, "format-v4.zip")) }

// To keep a new version: go test ./node -run CurrentLevel4 -write-golden testdata/format-vN.zip
func TestCurrentLevel4(t *testing.T) {
	path := t.TempDir()
	makeLevel4(t, path)
	keepIfAsked(t, path)
	checkLevel4(t, path)
}
