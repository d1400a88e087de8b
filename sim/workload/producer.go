package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// maxDepth is how many of a producer's batches a partition remembers.
	maxDepth = 5
	// maxQueued bounds the batches that wait for one partition.
	maxQueued = 8
	// maxBurst is the most batches that a producer makes at once.
	maxBurst = 5
	// zstdProduce is the first version of Produce that may carry zstd.
	zstdProduce = 7
)

// A producer sends batches in bursts, and pipelines them.
type producer struct {
	*client
	idempotent bool
	acks       int16
	// retries is how often a plain producer tries again. An idempotent one never gives up.
	retries int
	// depth is the most requests in flight on a connection, and batches in flight to a partition.
	depth       int
	compression codec

	id    int64
	epoch int16
	lanes []*lane
	// orphaned is set when a lane needs a new producer id, and session counts those.
	orphaned bool
	session  int
	// kept counts the messages made and not given up on.
	kept int
	// changed tells the task that an answer has come.
	changed    bool
	refreshing bool
}

func (w *Workload) startProducers() {
	var producers []*producer
	acknowledged := 0
	for i := range w.config.IdempotentProducers + w.config.PlainProducers {
		p := newProducer(w.newClient(fmt.Sprintf("producer-%d", i+1)))
		if i >= w.config.IdempotentProducers {
			p.idempotent, p.acks, p.retries = false, pick[int16](w.rng, 1, -1), pick(w.rng, 0, 3, 10)
			if w.config.AMQP.Enabled && w.config.AMQP.Topic {
				p.retries = 0 // a queue gives no offsets, so two copies of a message would look like a repeat
			}
			if i > 0 && chance(w.rng, 25) {
				p.acks = 0
			}
		}
		if p.acks != 0 {
			acknowledged++
		}
		producers = append(producers, p)
	}
	for _, p := range producers {
		perMessage := time.Second * time.Duration(acknowledged) / time.Duration(w.config.MessagesPerSecond)
		if p.acks == 0 {
			perMessage *= 4 // these come on top of the rate, which counts acknowledged messages
		}
		p.start(func(*client) { p.run(perMessage) })
	}
}

// newProducer returns an idempotent producer.
func newProducer(c *client) *producer {
	p := &producer{client: c, idempotent: true, acks: -1, depth: pick(c.rng, 1, 2, maxDepth, maxDepth, maxDepth)}
	p.compression = pick(c.rng, codecGzip, codecSnappy, codecLZ4, codecZstd)
	if p.compression == codecZstd {
		c.versions[kmsg.Produce] = max(c.versions[kmsg.Produce], zstdProduce)
	}
	return p
}

func (p *producer) run(perMessage time.Duration) {
	p.awaitPartitions()
	p.goal = "get its messages acknowledged"
	p.note("idempotent=%t acks=%d retries=%d depth=%d", p.idempotent, p.acks, p.retries, p.depth)
	if p.idempotent {
		p.initProducerID()
	}
	for p.w.phase == running {
		if p.orphaned {
			p.restart()
		}
		if p.idempotent && p.idle() && chance(p.rng, 2) {
			p.renew()
		}
		pause := around(p.rng, time.Duration(max(p.burst(), 1))*perMessage)
		if behind := p.now() - p.w.started - time.Duration(p.kept)*perMessage; behind > time.Second {
			pause /= 3 // make up for an outage
		}
		p.work(p.now()+pause, func() bool { return p.w.phase > running })
	}
	p.flush()
	p.w.writerEnded()
}

// flush works until every batch is acknowledged or given up on.
func (p *producer) flush() {
	for !p.idle() {
		p.work(p.now()+time.Minute, p.idle)
	}
}

// work sends and retries until a deadline, or until done holds.
func (p *producer) work(deadline time.Duration, done func() bool) {
	for {
		p.changed = false
		next := min(deadline, p.dispatch())
		if p.now() >= deadline || done() {
			return
		}
		p.awaitFor(next-p.now(), func() bool { return p.changed || done() })
	}
}

func (p *producer) idle() bool {
	return !slices.ContainsFunc(p.lanes, func(l *lane) bool { return len(l.queue) > 0 })
}

// burst queues a few batches, often for one partition, and returns the number of messages in them.
func (p *producer) burst() int {
	before := p.kept
	var chosen *lane
	for range between(p.rng, 1, maxBurst) {
		if chosen == nil || len(chosen.queue) == maxQueued || chance(p.rng, 40) {
			if chosen = p.laneWithRoom(); chosen == nil {
				break
			}
		}
		p.enqueue(chosen)
	}
	return p.kept - before
}

func (p *producer) laneWithRoom() *lane {
	p.addLanes()
	first := p.rng.IntN(len(p.lanes))
	for i := range p.lanes {
		if l := p.lanes[(first+i)%len(p.lanes)]; len(l.queue) < maxQueued {
			return l
		}
	}
	return nil
}

func (p *producer) addLanes() {
	for _, partition := range p.w.partitions[len(p.lanes):] {
		p.lanes = append(p.lanes, &lane{partition: partition})
	}
}

func (p *producer) enqueue(l *lane) {
	from, compression := unstamped, codecNone
	if p.idempotent {
		from = stamp{producer: p.id, epoch: p.epoch, sequence: l.nextSequence}
	}
	if chance(p.rng, p.w.config.CompressedPercent) {
		compression = p.compression
	}
	messages, records := p.w.newBatch(between(p.rng, 1, p.w.config.MaxBatchMessages), from, compression)
	send := &checker.Send{
		Client: p.name, Partition: l.partition, Messages: messages, Bytes: len(records),
		Idempotent: p.idempotent, Session: p.session,
	}
	p.history.RecordSend(send)
	l.queue = append(l.queue, &batch{lane: l, send: send, records: records, sequence: from.sequence})
	l.nextSequence += int32(len(messages))
	p.kept += len(messages)
}

// renew starts the sequences again, under a higher epoch or a new id. Nothing may be queued.
func (p *producer) renew() {
	if chance(p.rng, 50) {
		p.epoch++
	} else {
		p.initProducerID()
	}
	for _, l := range p.lanes {
		l.nextSequence = 0
	}
}

func (p *producer) initProducerID() {
	for pace := (backoff{}); ; p.sleep(pace.next(p.rng)) {
		k := p.ask(p.anyNode(), kmsg.NewPtrInitProducerIDRequest(), 0)
		if k.err != nil {
			p.cluster.informant = ""
			continue
		}
		if response := k.response.(*kmsg.InitProducerIDResponse); k.accepted(response.ErrorCode, coordinatorErrors) {
			p.id, p.epoch = response.ProducerID, response.ProducerEpoch
			p.note("is producer %d, epoch %d", p.id, p.epoch)
			return
		}
	}
}
