package loadtest

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Report is what a run has measured and found.
type Report struct {
	// Complete is false if the run was broken off, which leaves it open whether anything was lost.
	Complete bool `json:"complete"`
	// The latency of Sent is how late the producers were for a fixed rate. Received counts each message once.
	Sent         Stage  `json:"sent"`
	Acknowledged Stage  `json:"acknowledged"`
	Received     Stage  `json:"received"`
	Faults       Faults `json:"faults"`
	// Redelivered counts the repeats that were marked as such, which AMQP allows.
	Redelivered int64 `json:"redelivered"`
}

// A Stage is about the messages that have come so far. Only Messages includes the warm-up.
type Stage struct {
	Messages          int64   `json:"messages"`
	Seconds           float64 `json:"seconds"`
	MessagesPerSecond float64 `json:"messages_per_second"`
	MiBPerSecond      float64 `json:"mib_per_second"`
	Latency           Latency `json:"latency_ms"`
}

// A Latency is in milliseconds, from when a message was due to be sent.
type Latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

// Faults counts messages. A corrupt one has wrong bytes, or was not sent to the partition that it came from.
type Faults struct {
	Lost       int64 `json:"lost"`
	Duplicated int64 `json:"duplicated"`
	Reordered  int64 `json:"reordered"`
	Corrupt    int64 `json:"corrupt"`
}

// String names those that there are, and is empty for none.
func (f Faults) String() string {
	var parts []string
	for _, kind := range []struct {
		count int64
		name  string
	}{{f.Lost, "lost"}, {f.Duplicated, "duplicated"}, {f.Reordered, "out of order"}, {f.Corrupt, "corrupt"}} {
		if kind.count > 0 {
			parts = append(parts, fmt.Sprint(kind.count, " ", kind.name))
		}
	}
	return strings.Join(parts, ", ")
}

// longestLatency is where the histogram ends. Longer ones count as this.
const longestLatency = 48 * time.Hour

// A tally gathers one stage. Its times are from the start of the run.
type tally struct {
	warmup time.Duration

	mu           sync.Mutex
	messages     int64
	last         time.Duration
	microseconds *hdrhistogram.Histogram
}

func newTally(warmup time.Duration) *tally {
	return &tally{warmup: warmup, microseconds: hdrhistogram.New(1, longestLatency.Microseconds(), 3)}
}

func (t *tally) add(due, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.messages++
	if t.last = max(t.last, now); now >= t.warmup {
		_ = t.microseconds.RecordValue(min(max(now-due, 0), longestLatency).Microseconds()) // it is in range
	}
}

func (t *tally) count() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.messages
}

// stage takes its rates from the end of the warm-up to its last message, or to the end of the sending if that is later.
func (t *tally) stage(size int, sendingEnded time.Duration) Stage {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Stage{Messages: t.messages, Seconds: max(max(t.last, sendingEnded)-t.warmup, 0).Seconds()}
	if s.Seconds > 0 {
		s.MessagesPerSecond = float64(t.microseconds.TotalCount()) / s.Seconds
		s.MiBPerSecond = s.MessagesPerSecond * float64(size) / (1 << 20)
	}
	at := func(percentile float64) float64 { return float64(t.microseconds.ValueAtPercentile(percentile)) / 1000 }
	s.Latency = Latency{P50: at(50), P99: at(99), P999: at(99.9), Max: at(100)}
	return s
}
