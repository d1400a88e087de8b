package workload

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	inputTopic  = "txn-input"
	outputTopic = "txn-output"
	// pipelineGroup holds the processors' offsets.
	pipelineGroup = "pipeline"
)

// txnState is what the clients of transactions and compaction share.
type txnState struct {
	TxnConfig
	counter
	topics []checker.SparseTopic
	// all has the partitions of those topics, and the others their shares of it.
	all, inputs, outputs, tables []checker.Partition

	created bool
	// writers counts those that must end before the input is complete, and processors those that end once
	// it is processed.
	writers, processors int
	processed           bool
	heldUp              time.Duration

	// entries has all that was written, by id.
	entries         map[uint64]checker.Entry
	transactors     []*transactor
	lastTransaction int
}

func (w *Workload) startTxn() {
	x := &w.txn
	x.TxnConfig = w.config.Txn
	x.counter, x.entries = newCounter(x.Minimum()), map[uint64]checker.Entry{}
	x.inputs = w.addSparseTopic(checker.SparseTopic{Name: inputTopic, Partitions: x.Partitions, Shared: x.Sharers > 0})
	if x.Processors > 0 {
		x.outputs = w.addSparseTopic(checker.SparseTopic{Name: outputTopic, Partitions: x.Partitions, Source: inputTopic})
	}
	for i := range x.Tables {
		x.tables = append(x.tables, w.addSparseTopic(checker.SparseTopic{
			Name: fmt.Sprintf("table-%d", i+1), Partitions: between(w.rng, 1, 2), Compacted: true,
			TombstoneLife: millis(x.DeleteRetentionMillis), Age: millis(i * x.TableRetentionMillis),
		})...)
	}
	w.newTxnClient("txn-admin").start(runTxnAdmin)
	w.startTxnTask(w.newTxnClient("plain-writer"), &x.writers, runPlainWriter)
	for i := range x.Producers {
		for _, t := range w.newRivals(fmt.Sprintf("transactor-%d", i+1), x.TakeoverMillis > 0) {
			w.startTxnTask(t.client, &x.writers, func(*client) { t.runProducer() })
		}
	}
	w.startProcessors()
	var readers int
	for i := range x.Readers {
		w.startTxnTask(w.newTxnClient(fmt.Sprintf("txn-reader-%d", i+1)), &readers, func(c *client) { runTxnReader(c, i == 0) })
	}
	for i := range x.Sharers {
		w.startTxnTask(w.newTxnClient(fmt.Sprintf("sharer-%d", i+1)), &readers, runSharer)
	}
	if x.Tables > 0 {
		w.startTxnTask(w.newTxnClient("table-reader"), &readers, runTableReader)
	}
	if w.config.RocketMQ.Enabled {
		w.startTxnTask(w.newTxnClient("txn-puller"), &readers, runTxnPuller)
	}
	w.writers++ // the finisher may pause a node, and so must come after this one
	w.newTxnClient("txn-finisher").start(runTxnFinisher)
}

func (w *Workload) addSparseTopic(topic checker.SparseTopic) (partitions []checker.Partition) {
	topic.TrueClocks, topic.Purged = w.env.TrueClocks, w.env.Purges
	w.env.History.RecordSparseTopic(topic)
	for index := range int32(topic.Partitions) {
		partitions = append(partitions, checker.Partition{Topic: topic.Name, Index: index})
	}
	w.txn.topics, w.txn.all = append(w.txn.topics, topic), append(w.txn.all, partitions...)
	return partitions
}

func (w *Workload) sparseTopic(name string) (topic checker.SparseTopic) {
	if i := slices.IndexFunc(w.txn.topics, func(t checker.SparseTopic) bool { return t.Name == name }); i >= 0 {
		topic = w.txn.topics[i]
	}
	return topic
}

func (w *Workload) newTxnClient(name string) *client {
	c := w.newClient(name)
	c.own = w.txn.all
	// The first version that knows of isolation.
	c.versions[kmsg.ListOffsets] = max(c.versions[kmsg.ListOffsets], 2)
	return c
}

// startTxnTask runs a task once the topics exist, and counts it until it ends.
func (w *Workload) startTxnTask(c *client, count *int, task func(*client)) {
	*count++
	c.start(func(c *client) {
		c.await(func() bool { return w.txn.created })
		task(c)
		*count--
		w.wakeAll()
	})
}

// runTxnAdmin creates the topics and, in a lossy run, keeps doing so.
func runTxnAdmin(c *client) {
	w := c.w
	for ; !w.txn.created || w.config.Lossy && w.phase < catchingUp; c.sleep(around(c.rng, restorePause)) {
		for _, topic := range w.txn.topics {
			c.goal = "create topic " + topic.Name
			replicas := w.config.ReplicationFactor
			if w.config.MixedReplication {
				replicas = between(c.rng, 1, replicas)
			}
			c.createTopic(topic.Name, topic.Partitions, replicas)
		}
		c.goal, w.txn.created = "", true
		w.wakeAll()
	}
}

// compactionConfigs draws when a topic is compacted. The greatest lag makes sure that it is in the end.
func (w *Workload) compactionConfigs(topic checker.SparseTopic, set func(name, value string)) {
	policy := "compact"
	if topic.Age > 0 {
		policy = "compact,delete"
	}
	set("cleanup.policy", policy)
	set("delete.retention.ms", strconv.FormatInt(topic.TombstoneLife.Milliseconds(), 10))
	set("min.cleanable.dirty.ratio", pick(w.rng, "0", "0.1", "0.5"))
	set("segment.ms", pick(w.rng, "500", "600000"))
	set("min.compaction.lag.ms", pick(w.rng, "0", "0", "1000"))
	set("max.compaction.lag.ms", pick(w.rng, "2000", "5000"))
}

// TxnPartitions lists the partitions of their topics, which may not exist yet.
func (w *Workload) TxnPartitions() []checker.Partition { return w.txn.all }

// TxnCoordinators lists the Kafka addresses that the producers take for their coordinators'.
func (w *Workload) TxnCoordinators() (addresses []string) {
	for _, t := range w.txn.transactors {
		if t.coordinator.address != "" && t.id.holder == t {
			addresses = append(addresses, t.coordinator.address)
		}
	}
	return addresses
}

func (x *txnState) noteOutage() {
	for _, t := range x.transactors {
		if t.transaction != nil {
			x.count(openAtOutage)
		}
	}
}
