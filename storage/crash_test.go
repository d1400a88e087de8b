package storage_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/storage/commitlog"
	"tercet/storage/index"
)

var countKey = []byte("records")

// A crashModel is what the log must hold. Each checkpoint stores how many records it covers.
type crashModel struct {
	*rig
	random *rand.Rand

	records       []placed // the last recovery's, and those appended since
	promised      int      // so many were reported durable, by a Sync or a recovery
	checkpointed  int      // so many were covered by a checkpoint that was reported
	boot          uint64
	checkpointing bool
}

// recovered checks what recovery found, and takes it as the truth from here on.
func (m *crashModel) recovered() {
	covered := 0
	must(m.t, m.index.Scan(countKey, nil, func(_, value []byte) bool {
		covered, _ = strconv.Atoi(string(value))
		return false
	}))
	kept := covered + len(m.replayed)
	if covered < m.checkpointed || kept < m.promised || kept > len(m.records) {
		m.t.Fatalf("recovered %d+%d of %d records, but %d were durable and %d checkpointed",
			covered, len(m.replayed), len(m.records), m.promised, m.checkpointed)
	}
	m.wantReplayed(m.records[covered:kept])
	if log := m.store.Log; log.Boot() <= m.boot || log.Identity() != identity {
		m.t.Fatalf("boot %d of %+v follows boot %d", log.Boot(), log.Identity(), m.boot)
	}
	m.records, m.promised, m.boot, m.checkpointing = m.records[:kept], kept, m.store.Log.Boot(), false
}

func (m *crashModel) step() {
	switch choice := m.random.IntN(10); {
	case choice < 4:
		size := []int{0, block - commitlog.RecordOverhead, m.random.IntN(200), m.random.IntN(3 * block)}
		m.records = append(m.records, m.append(size[m.random.IntN(len(size))])...)
	case choice < 7:
		count := len(m.records)
		m.process.Do(func() { m.store.Log.Sync(func() { m.promised = count }) })
	case choice == 7 && !m.checkpointing:
		m.checkpointing = true
		count := len(m.records)
		var batch index.Batch
		batch.Set(countKey, []byte(strconv.Itoa(count)))
		m.process.Do(func() {
			m.store.Checkpoint(&batch, func() { m.checkpointed, m.checkpointing = count, false })
		})
	default:
		m.wait(time.Duration(m.random.Int64N(int64(time.Millisecond) << m.random.IntN(6))))
	}
}

// live runs one life, which ends at a random moment: in recovery, at work or while closing.
func (m *crashModel) live() {
	m.begin()
	if m.random.IntN(3) == 0 {
		m.wait(time.Duration(m.random.Int64N(int64(12 * time.Millisecond))))
	} else {
		m.await(func() bool { return m.store != nil || m.startErr != nil })
	}
	must(m.t, m.startErr)
	if m.store != nil {
		m.recovered()
		for range m.random.IntN(40) {
			m.step()
		}
		if count := len(m.records); m.random.IntN(5) == 0 {
			m.process.Do(func() { m.store.Close(func() { m.promised = count }) })
			m.wait(time.Duration(m.random.Int64N(int64(10 * time.Millisecond))))
		}
	}
	if m.random.IntN(2) == 0 {
		m.process.Crash()
	} else {
		m.host.LosePower()
	}
}

func TestRecoveryKeepsAPrefixWithEverythingReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		m := &crashModel{rig: newRig(t, seed), random: rand.New(rand.NewPCG(seed, 0))}
		m.options.SegmentBytes = rapid.SampledFrom([]int{block, 5 * block, 1 << 20}).Draw(t, "segment")
		m.options.TailBytes = rapid.SampledFrom([]int{0, 1 << 20}).Draw(t, "tail")
		for range 10 * rapid.IntRange(1, 6).Draw(t, "tens of lives") {
			m.live()
		}
		must(t, m.start())
		m.recovered()
		wantStored(t, m.store.Log, m.records)
		must(t, errors.Join(m.fatal...))
	})
}

// Random moments seldom land between the right two calls, twice running. This tries every pair.
func TestRecoverySurvivesACrashAtEachOfItsCalls(t *testing.T) {
	const mostCalls = 32
	for _, fresh := range []bool{true, false} {
		for crashAt := range mostCalls {
			for loseAt := range mostCalls {
				seed := uint64(crashAt*mostCalls + loseAt)
				m := &crashModel{rig: newRig(t, seed)}
				if !fresh {
					must(t, m.start())
					m.records = slices.Concat(m.flush(10), m.append(3*block, 10))
					m.promised = 1
					m.interrupt(2, func() { m.process.Do(func() { m.store.Log.Sync(func() {}) }) })
					m.process.Crash()
				}
				m.interruptRecovery(crashAt)
				m.process.Crash()
				m.interruptRecovery(loseAt)
				m.host.LosePower()
				must(t, m.start())
				m.recovered()
				m.world.Close()
			}
		}
	}
}

// interrupt runs until the log begins its nth disk call after start, or recovery ends.
func (m *crashModel) interrupt(n int, start func()) {
	m.disk.before = func(string, string) error {
		n--
		return nil
	}
	running := m.store
	start()
	m.await(func() bool { return n <= 0 || m.startErr != nil || m.store != nil && m.store != running })
	m.disk.before = nil
	must(m.t, m.startErr)
}

func (m *crashModel) interruptRecovery(n int) {
	if m.interrupt(n, func() { m.begin() }); m.store != nil {
		m.recovered()
	}
}

// Two torn copies take too much luck for the properties above, so this checks the rule itself.
func TestOnlyOneSuperblockCopyIsEverUnsynced(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	r.flush(10)
	var calls []string
	r.disk.before = func(operation, name string) error {
		if name == superblockFile && (operation == "write" || operation == "sync") {
			calls = append(calls, operation)
		}
		return nil
	}
	r.await(func() bool { return len(calls) == 2 })
	r.process.Crash()
	calls = calls[:1] // the sync never finished
	must(t, r.start())
	r.stop()
	if want := slices.Repeat([]string{"write", "sync"}, 5); !slices.Equal(calls, want) {
		t.Errorf("got %v, want %v", calls, want)
	}
}
