package main

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAKafkaConsumerRefusesWhatWasNotProduced(t *testing.T) {
	source := newShapedLoad("topic", 10, 100)
	record := func(producer, number, valueNumber uint32) *kgo.Record {
		key := binary.BigEndian.AppendUint64(nil, uint64(producer)<<32|uint64(number))
		return &kgo.Record{Partition: 3, Key: key, Value: source.valueOf(producer, valueNumber)}
	}
	for want, last := range map[string]*kgo.Record{
		"<nil>":                          record(1, 13, 13),
		"3 of producer 1 stands where":   record(1, 3, 3),
		"23 of producer 1 stands where":  record(1, 23, 23),
		"4 of producer 2 stands where 3": record(2, 4, 4),
		"another value":                  record(1, 13, 3),
		"never sent":                     record(loadProducers, 3, 3),
	} {
		l := newShapedLoad("topic", 10, 100)
		if err := l.verify(record(1, 3, 3)); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(l.verify(last)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARateIsHeldToThePeerOrToTheDisk(t *testing.T) {
	for _, test := range []struct {
		ours, diskMiB float64
		want          string
	}{
		{2048, 100, "2.00 (target 2: met)"},
		{1900, 6, "1.86 (target 2: **missed**)"},
		{820, 3, "0.80 (target 2 is beyond the disk, so 80% of its rate, 819: met)"},
		{810, 3, "0.79 (target 2 is beyond the disk, so 80% of its rate, 819: **missed**)"},
	} {
		var b bench
		rival := &entrant{perSecond: samples{1024}}
		h := heat{
			workload: workload{valueBytes: 1024, synced: speedGoal(2, 1)}, diskMiB: samples{test.diskMiB},
			entrants: []*entrant{{perSecond: samples{test.ours}}, rival},
		}
		got := b.verdict(contest{size: 3}, h, rateGauge, rival)
		if got != test.want || len(b.missed) != strings.Count(got, "missed") {
			t.Errorf("got %q and the misses %q, want %q", got, b.missed, test.want)
		}
	}
}

func TestAWarmUpLastsWhileCPUFalls(t *testing.T) {
	for _, cpuMicros := range []samples{{30}, {30, 20}, {30, 20, 12, 10, 9, 8}} {
		if hasSettled(cpuMicros) {
			t.Errorf("%v has settled", cpuMicros)
		}
	}
	if cpuMicros := (samples{30, 20, 12, 10, 8, 8.2, 8.1, 7.9}); !hasSettled(cpuMicros) {
		t.Errorf("%v has not settled", cpuMicros)
	}
}

func TestLatencyCountsFromWhenAMessageWasDue(t *testing.T) {
	const count = 20
	var watch stopwatch
	latencies, err := watch.offer(count*pacedInterval, func(more func() bool) error {
		held := uint64(0)
		for more() {
			held++
		}
		for id := range held {
			watch.sending(id, watch.due())
			watch.received(id)
		}
		return nil
	})
	if err != nil || len(latencies) != count {
		t.Fatalf("got %v and %v", latencies, err)
	}
	if least := milliseconds(time.Duration(count-1) * pacedInterval); latencies[0] < least || slices.Min(latencies) < 0 {
		t.Errorf("got %v, though the first was held for %v ms", latencies, least)
	}
}
