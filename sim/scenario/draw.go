package scenario

import (
	"math/rand/v2"
	"slices"
	"time"

	"tercet/sim/workload"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func percent(rng *rand.Rand, share int) bool { return rng.IntN(100) < share }

func millis(rng *rand.Rand, choices ...float64) Duration {
	return Duration{time.Duration(pick(rng, choices...) * float64(time.Millisecond))}
}

// drawNodes favours three nodes, which find most bugs for their cost.
func drawNodes(rng *rand.Rand, atLeast int) int {
	for {
		if nodes := pick(rng, 1, 3, 3, 3, 3, 3, 5); nodes >= min(atLeast, 5) {
			return max(nodes, atLeast)
		}
	}
}

// drawPlan draws all but the faults. Tiny sizes make rare paths common: segments roll, readers
// and followers fall off the tail, and checkpoints race with everything.
func drawPlan(rng *rand.Rand, nodes int) Plan {
	plan := Plan{
		Nodes:       nodes,
		Duration:    Duration{50 * time.Second},
		MinDuration: Duration{time.Minute},
		MinAcked:    1000,
		Index:       MemoryIndex,
		Settings: Settings{
			ShardsPerClass:        pick(rng, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4),
			DefaultPartitions:     pick(rng, 1, 2, 3),
			SegmentBytes:          pick(rng, 16<<10, 64<<10, 256<<10, 1<<20, 128<<20),
			TailBytes:             pick(rng, 1<<10, 16<<10, 256<<10, 128<<20),
			PendingBytes:          pick(rng, 64<<10, 1<<20, 256<<20),
			ReplyBytes:            pick(rng, 16<<10, 256<<10, 128<<20, 128<<20),
			CheckpointBytes:       pick(rng, 8<<10, 64<<10, 1<<20, 64<<20),
			CheckpointInterval:    millis(rng, 500, 2000, 10_000, 60_000),
			ReplicationBytes:      pick(rng, 256, 4<<10, 64<<10, 1<<20),
			InitialRebalanceDelay: millis(rng, 0, 300, 1000),
			MinSessionTimeout:     millis(rng, 100),
			KeptEntries:           pick(rng, 1, 8, 64, 4096),
			Flush:                 SyncFlush,
			CleanInterval:         millis(rng, 1000, 5000, 5000, 20_000),
			ScrubInterval:         Duration{24 * time.Hour},
			RebuildAfter:          Duration{10 * time.Minute},
			RepairRate:            pick(rng, 256<<10, 256<<20),
			SwitchPercent:         pick(rng, 0.0, 25, 50),
		},
		World: World{
			Latency:      millis(rng, 0.1, 0.3, 1, 5, 15),
			SpikePercent: pick(rng, 0, 0, 0.05, 0.5),
			SpikeDelay:   millis(rng, 20, 200, 1000),
			SplitPercent: pick(rng, 0.0, 1, 1, 10),
			SocketBytes:  pick(rng, 4<<10, 64<<10, 1<<20),
			BusyPercent:  pick(rng, 0.0, 10, 50),
			DiskLatency:  millis(rng, 0.1, 1, 4, 15),
			ClockSkew:    millis(rng, 0, 50, 5000, 600_000),
		},
		Workload: workload.Draw(rng, nodes),
	}
	// With a few messages for each round trip, readers could not drain in time however well the nodes served them.
	plan.Settings.ReplyBytes = max(plan.Settings.ReplyBytes, 8*plan.Workload.MaxMessageBytes)
	if percent(rng, 5) {
		plan.Index = PebbleIndex
	}
	if percent(rng, 1) {
		plan.Settings.ShardsPerClass = 12
	}
	return plan
}

// drawFaults turns on a random subset of the kinds. Leaving most of them off lets the others
// strike often without keeping the cluster down, and reaches states that a steady mix hides.
func drawFaults(rng *rand.Rand, nodes int) []Fault {
	var faults []Fault
	for _, i := range rng.Perm(len(harmless))[:1+rng.IntN(6)] {
		faults = append(faults, drawFault(rng, harmless[i], nodes))
	}
	if nodes > 1 && percent(rng, 60) {
		for _, i := range rng.Perm(len(damaging))[:1+rng.IntN(3)] {
			faults = append(faults, drawFault(rng, damaging[i], nodes))
		}
	}
	if percent(rng, 40) {
		faults = append(faults, drawFault(rng, pick(rng, Crash, PowerLoss, PowerLoss), nodes))
	}
	// Some runs strike while the cluster is still forming.
	start := millis(rng, 0, 3000, 3000)
	for i := range faults {
		faults[i].At = start
		faults[i].Every = millis(rng, 1000, 2500, 5000)
		faults[i].Every.Duration *= time.Duration(len(faults))
	}
	return faults
}

func drawFault(rng *rand.Rand, kind Kind, nodes int) Fault {
	if nodes == 1 && kind.DividesNodes() {
		kind = Clog
	}
	fault := Fault{
		Kind:   kind,
		Target: pick(rng, Leader, Leader, Leader, Follower, LeaderSide, Controller, Any, Minority, Majority, All),
		Random: true,
		For:    millis(rng, 50, 500, 1500, 1500, 3000, 6000),
		When:   pick(rng, "", "", Syncing, Applied),
	}
	switch {
	case nodes == 1:
		fault.Target = All
	case kind.DividesNodes():
		fault.SplitClients = percent(rng, 50)
		if fault.Target == All {
			fault.Target = Leader
		}
	}
	switch kind {
	case PowerLoss:
		fault.When = pick(rng, "", Syncing, Syncing, Applied)
	case SlowDisk:
		fault.Latency = millis(rng, 30, 300, 3000)
	case ClockJump:
		fault.For = millis(rng, 100, 10_000, 3_600_000)
	case StalledDisk, FullDisk:
		fault.For = millis(rng, 1500, 3000, 6000)
	}
	if kind == Reset || kind.Instant() && percent(rng, 50) {
		fault.For = Duration{}
	}
	return fault
}

// addRocketMQ turns that workload on in a mix. It takes over some of Kafka's work, so that a seed costs little more.
func (p *Plan) addRocketMQ(rng *rand.Rand) {
	w := &p.Workload
	w.RocketMQ.Enabled = true
	w.MessagesPerSecond, w.Topics, w.Scratch = w.MessagesPerSecond/2, min(w.Topics, 2), w.Scratch && percent(rng, 50)
	w.MaxBatchMessages *= 3
	w.IdempotentProducers, w.PlainProducers = 1, min(w.PlainProducers, pick(rng, 0, 1))
	w.Consumers, w.Groups = pick(rng, 0, 1), min(w.Groups, pick(rng, 0, 0, 0, 1))
	w.OffsetReaders, w.ProbeIntervalMillis, w.FailoverProbes = 1, 2*w.ProbeIntervalMillis, min(w.FailoverProbes, 10)
	if w.RocketMQ.NameServers == 0 {
		return
	}
	for _, i := range rng.Perm(len(nameServerKinds))[:1+rng.IntN(2)] {
		fault := Fault{
			Kind: nameServerKinds[i], Target: pick(rng, NameServer, NameServer, NameServers), Random: true,
			Every: millis(rng, 5000, 15_000), For: millis(rng, 500, 3000, 6000),
		}
		if fault.SplitClients = fault.Kind.DividesNodes() && percent(rng, 50); fault.Kind == Reset {
			fault.For = Duration{}
		}
		p.Faults = append(p.Faults, fault)
	}
}

// addAMQP turns that workload on in a mix. If it is to be the main one, Kafka's clients only trickle.
func (p *Plan) addAMQP(rng *rand.Rand, main bool) {
	w := &p.Workload
	w.AMQP.Enabled, w.AMQP.Topic = true, w.AMQP.Topic || w.RocketMQ.Enabled
	w.IdempotentProducers, w.PlainProducers, w.Topics, w.Scratch = 1, 0, min(w.Topics, 2), false
	w.MessagesPerSecond, w.Consumers, w.Groups, w.OffsetReaders = min(w.MessagesPerSecond, 15), min(w.Consumers, 1), 0, 1
	if main {
		w.MessagesPerSecond, w.Topics, w.OffsetReaders, p.MinAcked = 2, 1, 0, 500
		if !w.AMQP.Topic {
			w.Consumers = 0
		}
	}
	for i, fault := range p.Faults {
		if fault.Target == Leader && percent(rng, 80) {
			p.Faults[i].Target = QueueLeader
		}
	}
}

// A node's map for compaction takes bytesPerKey, and ampleCompactionBytes hold all the keys that a seed draws.
const bytesPerKey, ampleCompactionBytes = 64, 4 << 10

// drawCompactionBytes often leaves room for only half or three quarters of the keys, so that a round takes many
// passes. With less, compaction would fall ever further behind the writers.
func drawCompactionBytes(rng *rand.Rand, keys int) int {
	return pick(rng, bytesPerKey*((keys+1)/2), bytesPerKey*((3*keys+3)/4), ampleCompactionBytes, 1<<20)
}

// addTxn turns on the clients of transactions and compaction. If they are to be the main ones, Kafka's others
// only trickle, and transactions mostly span shards.
func (p *Plan) addTxn(rng *rand.Rand, main bool) {
	w := &p.Workload
	w.Txn.Enabled = true
	if p.Settings.CompactionBytes < ampleCompactionBytes {
		p.Settings.RepairRate = 256 << 20 // every pass reads the partition again, at this rate
	}
	if !main {
		return
	}
	w.IdempotentProducers, w.PlainProducers, w.Topics, w.Scratch = 1, 0, 1, false
	w.MessagesPerSecond, w.Consumers, w.Groups, w.OffsetReaders, p.MinAcked = 2, 0, 0, 0, 500
	p.Settings.ShardsPerClass = max(p.Settings.ShardsPerClass, pick(rng, 1, 2, 2, 3))
	for i, fault := range p.Faults {
		if fault.Target == Leader {
			p.Faults[i].Target = pick(rng, TxnLeader, TxnCoordinator)
		}
	}
}

// prepareFor makes the drawn keys fit the faults: damage needs other copies, and a scrubber to find it.
func (p *Plan) prepareFor(faults []Fault) {
	if slices.ContainsFunc(faults, func(f Fault) bool { return f.damages(*p) }) {
		p.Workload.MixedReplication = false
		p.Settings.ScrubInterval = Duration{3 * time.Second}
	}
}
