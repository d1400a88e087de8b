// Package sim runs a cluster of real nodes and wire-level clients in a simulated world, injects
// a plan's faults, and checks that the cluster kept its promises. A plan and a seed always give
// the same run.
package sim

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"tercet/checker"
	"tercet/sim/scenario"
	"tercet/sim/workload"
	"tercet/sim/world"
	"tercet/transport"
	"tercet/transport/probe"
)

// The promises that the simulator checks itself. Package checker has the others.
const (
	KeepsRunning    = "no node panics, gives up or loops for ever"
	ReplicasCatchUp = "every replica catches up after healing, and keeps its state through a power loss"
	NoSelfHarm      = "a node whose disk is sound loses nothing, and finds no damage"
	VotesLast       = "a vote outlives a crash"
	EnoughWork      = "a run does enough work to show something"
	FaultsFire      = "a scenario's faults happen"
)

const (
	// patience is how long each phase after healing may take.
	patience = 2 * time.Minute
	// eventsPerSecond bounds a run's events, at some twenty times what a busy one needs.
	eventsPerSecond = 40_000
)

// A Result is the outcome of one run.
type Result struct {
	// Violations is empty if the run passed.
	Violations []checker.Violation
	// Hash identifies the run: see [world.World.Hash].
	Hash              uint64
	Acked, Operations int
	Simulated         time.Duration
	// Faults counts the faults that fired.
	Faults map[scenario.Kind]int
	// Marks counts the rare paths that the nodes took.
	Marks map[probe.Mark]int
	// Feats is [workload.Workload.Tallies].
	Feats map[string]workload.Tally
	World world.Stats
	// Recording is nil unless [Record] made the result.
	Recording *Recording
}

// Run simulates the plan as fast as it can.
func Run(plan scenario.Plan, seed uint64) Result { return simulate(plan, seed, nil) }

// Record simulates the same run as [Run], and keeps an account of it.
func Record(plan scenario.Plan, seed uint64) Result { return simulate(plan, seed, &Recording{}) }

type run struct {
	plan      scenario.Plan
	world     *world.World
	rand      *rand.Rand // for the faults
	recording *Recording // nil unless recording
	history   *checker.History
	switches  *switchboard

	desk    *operatorsDesk // nil unless the workload has an operator
	members []*member
	roll
	nameServers []*nameServer
	clients     *world.Process
	clientHosts []*world.Host
	workload    *workload.Workload
	examiner    *examiner // nil unless the plan expects checkups

	injectors []*injector
	repairs   []*repair // of the faults that are still in force
	healed    bool
	// reformers have reformed a shard since every node was last seen whole.
	reformers []*member
	// firstCut is when nodes were first divided.
	firstCut time.Duration

	violations []checker.Violation
}

func simulate(plan scenario.Plan, seed uint64, recording *Recording) (result Result) {
	r := &run{
		plan:      plan,
		world:     world.New(seed),
		rand:      rand.New(rand.NewPCG(seed, 0x7465726365740003)),
		recording: recording,
		firstCut:  math.MaxInt64,
		switches:  newSwitchboard(seed, plan.Settings.SwitchPercent),
		history:   &checker.History{},
	}
	defer func() {
		// The world catches what simulated code throws; this names the seed that broke a checker.
		if cause := recover(); cause != nil {
			r.broken(KeepsRunning, "panic in the simulator: %v\n%s", cause, debug.Stack())
		}
		result.Violations = append(result.Violations, r.violations...)
		result.Hash, result.Simulated, result.World = r.world.Hash(), r.world.Now(), r.world.Stats
		result.Faults, result.Marks, result.Recording = r.countFaults(), r.switches.marks, recording
		if r.workload != nil {
			result.Feats = r.workload.Tallies()
		}
	}()
	defer r.close()

	r.tune()
	r.world.After(0, r.start)
	if err := r.play(); err != nil {
		r.stopClients()
		r.broken(KeepsRunning, "at %s: %v", seconds(r.world.Now()), err)
		return Result{Acked: r.acked()}
	}
	r.desk.close()
	report := checker.Check(r.history)
	return Result{Violations: report.Violations, Acked: report.Acked, Operations: report.Operations}
}

func (r *run) tune() {
	conditions := r.plan.World
	span := max(r.plan.Duration.Duration, r.plan.MinDuration.Duration, time.Minute)
	rate := r.plan.Workload.MessagesPerSecond
	if r.hasRocketMQ() {
		rate += r.plan.Workload.RocketMQ.MessagesPerSecond
	}
	if r.hasAMQP() {
		rate += r.plan.Workload.AMQP.MessagesPerSecond
	}
	if txn := r.plan.Workload.Txn; txn.Enabled {
		rate += (txn.Producers + txn.Processors + txn.Sharers + 1) * 5000 / txn.PauseMillis
	}
	r.world.Tuning = world.Tuning{
		Latency:     conditions.Latency.Duration,
		SpikeChance: conditions.SpikePercent / 100,
		SpikeDelay:  conditions.SpikeDelay.Duration,
		SplitChance: conditions.SplitPercent / 100,
		SocketBytes: conditions.SocketBytes,
		BusyChance:  conditions.BusyPercent / 100,
		DiskLatency: conditions.DiskLatency.Duration,
		MaxEvents:   int(span/time.Second) * (eventsPerSecond + 200*rate) * (1 + (r.plan.Nodes+r.plan.SpareNodes)/8),
	}
}

func (r *run) start() {
	env := workload.Env{History: r.history, Network: r.clientNetwork, FetchBytes: r.fetchBytes()}
	env.TrueClocks = r.plan.World.ClockSkew.Duration == 0 &&
		!slices.ContainsFunc(r.plan.Faults, func(f scenario.Fault) bool { return f.Kind == scenario.ClockJump })
	env.Purges = r.switches.chances[probe.PurgeEarly] > 0
	env.Copying = func() bool {
		return slices.ContainsFunc(r.members, func(m *member) bool { return m.node != nil && m.node.Status().MissingOffsets > 0 })
	}
	r.layOutNodes()
	if r.hasRocketMQ() {
		env.RocketMQ = r.startRocketMQ()
	}
	if r.plan.Workload.Access {
		env.Access = r.startAccess()
	}
	env.Replay = r.replayEnv()
	env.SetNodes(r.addresses())
	if r.recording != nil {
		env.Note = func(client, text string) { r.note(client, noteEvent, text) }
	}
	r.clients = r.world.Host("clients").Start()
	env.Loop = r.clients
	r.clients.Do(func() { r.workload = workload.Start(env, r.plan.Workload) })
	if r.plan.Workload.Operator {
		r.startOperator()
	}
	for _, fault := range r.plan.Faults {
		r.injectors = append(r.injectors, startInjector(r, fault))
	}
	if r.plan.Expect.Checkups {
		r.examiner = &examiner{run: r, awakeAt: map[int32]time.Duration{}}
		r.world.After(examineInterval, r.examiner.tick)
	}
}

// fetchBytes is what a stream carries in a fifth of a second, at one socket buffer for each delay.
func (r *run) fetchBytes() int32 {
	trips := 200 * time.Millisecond / max(r.plan.World.Latency.Duration, time.Microsecond)
	return int32(min(int64(max(trips, 1))*int64(r.plan.World.SocketBytes), 1<<20))
}

func (r *run) clientNetwork(client string) transport.Network {
	host := r.world.Host(client)
	r.clientHosts = appendUnique(r.clientHosts, host)
	return r.clients.NetworkOn(host)
}

// play goes through the phases of a run. It returns an error only if the world has stopped.
func (r *run) play() error {
	if err := r.world.RunFor(r.plan.Duration.Duration); err != nil {
		return err
	}
	r.phase("healing every fault", r.heal)

	left := max(0, r.plan.MinDuration.Duration-r.world.Now())
	worked, err := r.await(left+patience, func() bool {
		return r.world.Now() >= r.plan.MinDuration.Duration && r.acked() >= r.plan.MinAcked && r.workload.Worked()
	})
	if err != nil {
		return err
	}
	if !worked && r.acked() < r.plan.MinAcked {
		r.broken(EnoughWork, "only %d of %d messages were acknowledged by %s, long after healing",
			r.acked(), r.plan.MinAcked, seconds(r.world.Now()))
	}
	if r.checkFaultsFired(); r.examiner != nil {
		r.examiner.finish()
	}
	// The last reads ask every node, so the list of them must be final.
	if slices.ContainsFunc(r.plan.Faults, func(f scenario.Fault) bool { return f.Kind.ChangesNodes() }) {
		if settled, err := r.settle("after the last change of nodes", func() (string, error) { return r.unsettled(), nil }); !settled {
			r.stopClients()
			return err
		}
	}

	drained := false
	r.phase("draining", func() { r.clients.Do(func() { r.workload.Finish(func() { drained = true }) }) })
	for left, allowed := patience, time.Duration(0); left > 0 && !drained; {
		if _, err := r.await(left, func() bool { return drained }); err != nil {
			return err
		}
		extra := min(r.workload.HeldUp(), rebuildPatience)
		left, allowed = extra-allowed, extra
	}
	r.stopClients()
	r.checkFeats()
	if !drained {
		r.broken(checker.Liveness, "the clients had not drained every partition and queue after %v", patience)
		return nil
	}
	if r.desk != nil {
		if err := r.desk.conclude(); err != nil {
			return err
		}
	}
	return r.audit()
}

// phase runs fn as the world's next event, so that the world catches its panics.
func (r *run) phase(name string, fn func()) {
	r.note(runLane, faultEvent, name)
	r.world.After(0, fn)
}

func (r *run) await(limit time.Duration, condition func() bool) (met bool, err error) {
	if err = r.world.RunUntil(condition, limit); errors.Is(err, world.ErrDeadline) {
		return false, nil
	}
	return err == nil, err
}

func (r *run) acked() int {
	if r.workload == nil {
		return 0
	}
	return r.workload.Acked()
}

func (r *run) stopClients() {
	if r.workload != nil {
		r.workload.Stop()
		r.clients.Crash()
	}
}

func (r *run) close() {
	r.world.Close()
	for _, m := range r.everyone {
		if err := m.index.release(); err != nil {
			r.broken(KeepsRunning, "%s: %v", m.host.Name(), err)
		}
	}
}

func (r *run) broken(promise, format string, args ...any) {
	r.violations = append(r.violations, checker.Violation{Promise: promise, Detail: fmt.Sprintf(format, args...)})
}

// upTo draws a duration in [0, limit].
func (r *run) upTo(limit time.Duration) time.Duration {
	return time.Duration(r.rand.Int64N(int64(limit) + 1))
}

func seconds(at time.Duration) string { return fmt.Sprintf("%.6fs", at.Seconds()) }
