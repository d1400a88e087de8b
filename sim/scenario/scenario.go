package scenario

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tercet/sim/workload"
	"tercet/spelling"
)

const maxFileBytes = 64 << 10

// A Scenario turns seeds into plans.
type Scenario struct {
	// Name is the file's name without its extension, or that of a mix.
	Name string
	// Path is empty for a mix.
	Path string

	// These are the shares of a mix's seeds that have those clients.
	rocketPercent, amqpPercent, txnPercent int
	// membership has nodes join and leave in every seed.
	membership bool

	source []byte
	lines  keyLines
	fixed  Plan // only what the file says
}

// Mix is the scenario in which the seed draws everything.
func Mix() *Scenario {
	return &Scenario{Name: "mix", rocketPercent: 50, amqpPercent: 25, txnPercent: 25}
}

// RocketMix is [Mix] with RocketMQ clients in every seed, and AMQP clients in none.
func RocketMix() *Scenario { return &Scenario{Name: "rocketmq-mix", rocketPercent: 100} }

// AMQPMix is [Mix] with AMQP clients in every seed, and all three protocols in some.
func AMQPMix() *Scenario { return &Scenario{Name: "amqp-mix", rocketPercent: 12, amqpPercent: 100} }

// TxnMix is [Mix] with transactional clients in every seed, and RocketMQ clients in some.
func TxnMix() *Scenario { return &Scenario{Name: "txn-mix", rocketPercent: 12, txnPercent: 100} }

// MembershipMix is [Mix] with nodes that join, leave and move in every seed.
func MembershipMix() *Scenario {
	return &Scenario{Name: "membership-mix", rocketPercent: 25, amqpPercent: 25, txnPercent: 15, membership: true}
}

// Mixes lists the scenarios that have no file.
func Mixes() []*Scenario {
	return []*Scenario{Mix(), RocketMix(), AMQPMix(), TxnMix(), MembershipMix()}
}

// Argument is how a command line names the scenario.
func (s *Scenario) Argument() string { return cmp.Or(s.Path, s.Name) }

// Load reads a scenario file. A mistake in it is reported as "path:line: key: what is wrong".
func Load(path string) (*Scenario, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(source) > maxFileBytes {
		return nil, fmt.Errorf("%s: a scenario file may have at most %d bytes", path, maxFileBytes)
	}
	return Parse(path, source)
}

// Parse is [Load] for a file that has been read.
func Parse(path string, source []byte) (*Scenario, error) {
	source, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := &Scenario{Name: strings.TrimSuffix(filepath.Base(path), ".toml"), Path: path, source: source}
	if err := toml.NewDecoder(bytes.NewReader(source)).DisallowUnknownFields().Decode(&s.fixed); err != nil {
		return nil, s.explain(err)
	}
	s.lines = findKeyLines(source)
	if _, err := s.Plan(0); err != nil {
		return nil, err
	}
	return s, nil
}

// Plan draws the seed's plan, and lays the file's keys over it. It fails if the two conflict.
func (s *Scenario) Plan(seed uint64) (Plan, error) {
	rng := rand.New(rand.NewPCG(seed, 0x7465726365740002))
	plan := drawPlan(rng, s.nodes(rng))
	// With sources of their own, the keys of RocketMQ, AMQP and transactions change no other that a seed draws.
	rocketRng := rand.New(rand.NewPCG(seed, 0x7465726365740005))
	plan.Workload.RocketMQ = workload.DrawRocket(rocketRng)
	amqpRng := rand.New(rand.NewPCG(seed, 0x7465726365740006))
	plan.Workload.AMQP = workload.DrawAMQP(amqpRng)
	txnRng := rand.New(rand.NewPCG(seed, 0x7465726365740007))
	plan.Workload.Txn = workload.DrawTxn(txnRng)
	plan.Settings.CompactionBytes = drawCompactionBytes(txnRng, cmp.Or(s.fixed.Workload.Txn.Keys, plan.Workload.Txn.Keys))
	if s.Path == "" {
		plan.Description = "Every kind of fault and client, as the seed draws them."
		plan.Faults = drawFaults(rng, plan.Nodes)
		if percent(rng, 12) {
			plan.Settings.Flush = AsyncFlush
		}
		for i, fault := range plan.Faults {
			if plan.Nodes == 1 && plan.Damages(fault.Kind) {
				plan.Faults[i].Kind = Crash
			}
		}
		plan.prepareFor(plan.Faults)
		if percent(rocketRng, s.rocketPercent) {
			plan.addRocketMQ(rocketRng)
		}
		if percent(amqpRng, s.amqpPercent) {
			plan.addAMQP(amqpRng, s.amqpPercent == 100)
		}
		if percent(txnRng, s.txnPercent) {
			plan.addTxn(txnRng, s.txnPercent == 100)
		}
		if s.membership {
			plan.addMembership(rand.New(rand.NewPCG(seed, 0x7465726365740009)))
		}
		return plan, nil
	}
	if s.fixed.Workload.Txn.Enabled {
		plan.addTxn(txnRng, true)
	}
	plan.Settings.Flush = cmp.Or(s.fixed.Settings.Flush, SyncFlush)
	plan.prepareFor(s.fixed.Faults)
	plan.FaultsMustFire = true
	if err := toml.Unmarshal(s.source, &plan); err != nil {
		return Plan{}, s.explain(err)
	}
	if found := plan.firstMistake(); found != nil {
		line, key := s.lines.locate(found.key)
		return Plan{}, s.errorAt(line, key, found.problem)
	}
	return plan, nil
}

// nodes is the file's cluster size, or one that is large enough for what the file asks.
func (s *Scenario) nodes(rng *rand.Rand) int {
	if s.fixed.Nodes > 0 {
		return s.fixed.Nodes
	}
	atLeast := min(s.fixed.Workload.ReplicationFactor, maxNodes)
	if s.membership || slices.ContainsFunc(s.fixed.Faults, Fault.NeedsPeers) {
		atLeast = max(atLeast, 3)
	}
	return drawNodes(rng, atLeast)
}

func (s *Scenario) errorAt(line int, key, problem string) error {
	return fmt.Errorf("%s:%d: %s: %s", s.Path, line, key, problem)
}

// explain rewords an error of the TOML library.
func (s *Scenario) explain(err error) error {
	var decode *toml.DecodeError
	if !errors.As(err, &decode) {
		return fmt.Errorf("%s: %w", s.Path, err)
	}
	line, _ := decode.Position()
	problem := strings.TrimPrefix(decode.Error(), "toml: ")
	var unknown *toml.StrictMissingError
	if errors.As(err, &unknown) {
		problem = fmt.Sprintf("unknown key; the nearest is %s, and docs/simulation.md lists them all", nearestKey(decode.Key()))
	}
	key := strings.Join(decode.Key(), ".")
	if key == "" {
		// The library names no key in a line that it cannot parse.
		text := strings.Split(string(s.source), "\n")[line-1]
		key, _, _ = strings.Cut(text, "=")
		problem = cmp.Or(spelling.Lookalike(text), problem)
	}
	return s.errorAt(line, strings.TrimSpace(key), problem)
}
