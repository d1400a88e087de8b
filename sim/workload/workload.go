// Package workload is the simulator's clients. They speak the wire protocols of Kafka, RocketMQ and AMQP over a
// [transport.Network], and write all that they see to a [checker.History]. They share no code with the server
// but the last two's wire formats, and the types of the operators' API.
//
// A Kafka client is one straight-line task: a coroutine that the loop resumes when an answer or a timer is due.
// A RocketMQ client, in the files named rocket, has several, as the real ones have threads. An AMQP client,
// in the files named amqp, is one task, and its connection takes deliveries and confirms as they come.
package workload

import (
	"fmt"
	"math/rand/v2"
	"time"

	"tercet/checker"
	"tercet/transport"
)

// Env is what the clients take from the world.
type Env struct {
	// Loop runs every client. Its clock must be true, and it must never pause.
	Loop transport.Loop
	// Network is called once for each client, during Start, with its name.
	Network func(client string) transport.Network
	// Bootstrap is the Kafka address of every node.
	Bootstrap []string
	// FetchBytes is the most that a client fetches at once. The network must carry that well within a
	// request's timeout and a member's session, or the client could never make progress.
	FetchBytes int32
	// TrueClocks says that no node's wall clock is skewed, drifts or jumps, so that ages can be checked.
	TrueClocks bool
	// Purges says that the nodes may remove aborted messages from a topic that is not compacted.
	Purges bool
	// Copying reports whether some node lacks messages. Tombstones must stay meanwhile.
	Copying  func() bool
	RocketMQ RocketEnv
	Access   AccessEnv
	Replay   ReplayEnv
	// AMQP is that address of every node, and IDs their ids.
	IDs     []int32
	AMQP    []string
	History *checker.History
	// Note, if set, hears what the clients do. Setting it does not change the run.
	Note func(client, text string)
}

// A Workload is a running set of clients. Its methods must be called on the loop.
type Workload struct {
	env     Env
	config  Config
	rng     *rand.Rand
	clients []*client
	codecs  codecs

	phase   phase
	started time.Duration
	done    func()

	topics []string
	// partitions grows as the admin creates them. Clients share it in place of discovering them.
	partitions []checker.Partition
	// writers counts the clients that must end before the final read: the admin, the trimmer and the producers.
	writers int
	groups  []*group
	readers []*offsetReader
	rocket  rocket
	amqp    amqpState
	txn     txnState
	access  accessState
	replay  replayState

	acked int
	// lastMessage, lastCommit and lastConn are the latest of the unique numbers handed out.
	lastMessage, lastCommit, lastConn uint64
}

// A phase is a stage of the run. It only advances.
type phase int

const (
	running    phase = iota
	flushing         // the faults have ended; producers finish what they began
	catchingUp       // every partition has been read to its end; groups must get there too
	finishing        // the groups have got there; only the finisher goes on
	finished
	stopped
)

// Start starts the clients. The config must be valid.
func Start(env Env, config Config) *Workload {
	w := &Workload{env: env, config: config, rng: env.Loop.Rand(), started: env.Loop.Uptime()}
	for i := range config.Topics {
		w.topics = append(w.topics, fmt.Sprintf("topic-%d", i+1))
	}
	if (config.RocketMQ.Enabled || config.AMQP.Enabled && config.AMQP.Topic) && w.trims(w.topics[len(w.topics)-1]) {
		w.topics = append(w.topics, "topic-2")
	}
	w.writers = 1 + config.IdempotentProducers + config.PlainProducers
	w.newClient("admin").start(runAdmin)
	if config.Scratch {
		w.newClient("scratch").start(runScratch)
	}
	if config.limited() {
		env.History.RecordRetention(checker.Retention{
			Topic: w.topics[0], Age: millis(config.RetentionMillis), Bytes: config.RetentionBytes, TrueClocks: env.TrueClocks,
		})
	}
	if w.trims(w.topics[0]) {
		w.writers++
		w.newClient("trimmer").start(runTrimmer)
	}
	if config.Lossy {
		w.newClient("restorer").start(runRestorer)
	}
	w.startProducers()
	for i := range config.Consumers {
		w.newClient(fmt.Sprintf("consumer-%d", i+1)).start(runConsumer)
	}
	for i := range config.Groups {
		w.startGroup(fmt.Sprintf("group-%d", i+1))
	}
	for i := range config.OffsetReaders {
		reader := &offsetReader{client: w.newClient(fmt.Sprintf("offsets-%d", i+1))}
		w.readers = append(w.readers, reader)
		reader.start(func(*client) { reader.run() })
	}
	if config.RocketMQ.Enabled {
		w.startRocket()
	}
	if config.AMQP.Enabled {
		w.startAMQP()
	}
	if config.Txn.Enabled {
		w.startTxn()
	}
	if config.Access {
		w.startAccess()
	}
	if config.Replay {
		w.startReplay()
	}
	w.newClient("finisher").start(runFinisher)
	return w
}

// Topics returns the names of the topics that last the whole run. They may not exist yet.
func (w *Workload) Topics() []string { return w.topics }

// Acked returns the number of messages acknowledged so far.
func (w *Workload) Acked() int { return w.acked }

// Finish is called once every fault is healed and every node is started. It writes to every partition,
// reads each to its end, waits for the groups to catch up, and then calls done.
func (w *Workload) Finish(done func()) {
	w.done = done
	w.env.History.RecordHealed(w.env.Loop.Uptime())
	w.advance(flushing)
}

// Stop ends the clients. If that cuts Finish short, it records what they were waiting for.
func (w *Workload) Stop() {
	unfinished := w.phase > running && w.phase < finished
	w.phase = stopped
	for _, c := range w.clients {
		if unfinished && c.goal != "" {
			w.env.History.RecordStall(checker.Stall{Client: c.name, Goal: c.goal, Obstacle: c.obstacle.String()})
		}
		c.cancel()
	}
}

func (w *Workload) advance(to phase) {
	w.phase = to
	w.wakeAll()
}

// wakeAll lets every client see a change to the shared state.
func (w *Workload) wakeAll() {
	w.env.Loop.After(0, func() {
		for _, c := range w.clients {
			c.wake()
		}
	})
}

func (w *Workload) writerEnded() {
	w.writers--
	w.wakeAll()
}

// Nodes lists the addresses of the cluster's nodes, each list in the same order.
type Nodes struct {
	IDs                               []int32
	Kafka, AMQP, Brokers, NameServers []string
}

// SetNodes takes the nodes from a list that must not change.
func (e *Env) SetNodes(nodes Nodes) {
	e.IDs = nodes.IDs
	e.Bootstrap, e.AMQP, e.RocketMQ.Brokers, e.RocketMQ.Embedded = nodes.Kafka, nodes.AMQP, nodes.Brokers, nodes.NameServers
}

// SetNodes tells the clients that a node has joined or left. It may be called off the loop.
func (w *Workload) SetNodes(nodes Nodes) { w.env.SetNodes(nodes) }
