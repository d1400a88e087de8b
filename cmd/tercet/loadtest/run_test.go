package loadtest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A fakeBroker keeps its partitions in channels. The tests run in synctest's time, so every figure is exact.
type fakeBroker struct {
	partitions []chan Delivery
	// store decides what the nth message of a partition leaves there, and acknowledge what its producer hears.
	store       func(n int, d Delivery) []Delivery
	acknowledge func(n int, m *Message)

	mu     sync.Mutex
	counts map[int]int
}

type fakeClient struct {
	*fakeBroker
	own []int
}

func (f *fakeBroker) Producer(context.Context, int, int) (Producer, error) {
	return fakeClient{f, nil}, nil
}

func (f *fakeBroker) Consumer(_ context.Context, _ int, own []int) (Consumer, error) {
	return fakeClient{f, own}, nil
}

func (fakeClient) Close() {}

func (c fakeClient) Send(_ context.Context, m *Message) {
	c.mu.Lock()
	n, stored := c.counts[m.Partition], []Delivery{{Partition: m.Partition, Body: slices.Clone(m.Body)}}
	if c.counts[m.Partition]++; c.store != nil {
		stored = c.store(n, stored[0])
	}
	for _, d := range stored {
		c.partitions[d.Partition] <- d
	}
	c.mu.Unlock()
	if c.acknowledge != nil {
		c.acknowledge(n, m)
	} else {
		m.Done(nil)
	}
}

func (c fakeClient) Consume(ctx context.Context, deliver func(Delivery)) error {
	var readers sync.WaitGroup
	for _, partition := range c.own {
		readers.Go(func() {
			for d, ok := take(c.partitions[partition], ctx.Done()); ok; d, ok = take(c.partitions[partition], ctx.Done()) {
				deliver(d)
			}
		})
	}
	readers.Wait()
	return ctx.Err()
}

func (f *fakeBroker) run(t *testing.T, plan Plan) (report *Report, err error) {
	synctest.Test(t, func(t *testing.T) {
		f.counts = map[int]int{}
		for range plan.Partitions {
			f.partitions = append(f.partitions, make(chan Delivery, 10_000))
		}
		report, err = Run(t.Context(), plan, f, func(Progress) {})
	})
	return report, err
}

var smallPlan = Plan{Producers: 1, Consumers: 2, Partitions: 2, Size: 100, InFlight: 8, Retention: 1 << 20, Messages: 100}

func TestEachFaultIsFound(t *testing.T) {
	redelivered := func(d Delivery) Delivery { return Delivery{d.Partition, d.Body, true} }
	for name, c := range map[string]struct {
		// change is given two neighbours of the first partition.
		change      func(a, b Delivery) []Delivery
		want        Faults
		redelivered int64
	}{
		"none":                     {change: func(a, b Delivery) []Delivery { return []Delivery{a, b} }},
		"a loss":                   {change: func(_, b Delivery) []Delivery { return []Delivery{b} }, want: Faults{Lost: 1}},
		"a loss of the second":     {change: func(a, _ Delivery) []Delivery { return []Delivery{a} }, want: Faults{Lost: 1}},
		"a duplicate":              {change: func(a, b Delivery) []Delivery { return []Delivery{a, b, b} }, want: Faults{Duplicated: 1}},
		"a duplicate hides a loss": {change: func(a, _ Delivery) []Delivery { return []Delivery{a, a} }, want: Faults{Lost: 1, Duplicated: 1}},
		"a swap":                   {change: func(a, b Delivery) []Delivery { return []Delivery{b, a} }, want: Faults{Reordered: 1}},
		"a late one, twice":        {change: func(a, b Delivery) []Delivery { return []Delivery{b, a, a} }, want: Faults{Reordered: 1, Duplicated: 1}},
		"a marked repeat":          {change: func(a, b Delivery) []Delivery { return []Delivery{a, b, redelivered(a)} }, redelivered: 1},
		"a flipped bit":            {change: func(a, b Delivery) []Delivery { b.Body[99] ^= 1; return []Delivery{a, b} }, want: Faults{Lost: 1, Corrupt: 1}},
		"a short body":             {change: func(a, b Delivery) []Delivery { b.Body = b.Body[:3]; return []Delivery{a, b} }, want: Faults{Lost: 1, Corrupt: 1}},
		"the wrong partition":      {change: func(a, b Delivery) []Delivery { b.Partition = 1; return []Delivery{a, b} }, want: Faults{Lost: 1, Corrupt: 1}},
	} {
		for _, first := range []int{0, 20, 48} { // of 50
			var held Delivery
			report, err := (&fakeBroker{store: func(n int, d Delivery) []Delivery {
				switch {
				case d.Partition == 0 && n == first:
					held = d
					return nil
				case d.Partition == 0 && n == first+1:
					return c.change(held, d)
				}
				return []Delivery{d}
			}}).run(t, smallPlan)
			if err != nil || !report.Complete || report.Faults != c.want || report.Redelivered != c.redelivered || report.Acknowledged.Messages != 100 {
				t.Errorf("%s at %d gave %v and %+v", name, first, err, report)
			}
		}
	}
}

func TestProducersWaitForConsumers(t *testing.T) {
	plan := smallPlan
	plan.Producers, plan.Messages = 3, 1_000_000
	report, err := (&fakeBroker{store: func(int, Delivery) []Delivery { return nil }}).run(t, plan)
	if sent := report.Sent.Messages; err != nil || sent == 0 || sent > int64(2*plan.Window()) || report.Faults.Lost != sent {
		t.Errorf("with a window of %d, got %v and %+v", plan.Window(), err, report)
	}
}

func TestAnUnansweredOrRefusedSendIsAnErrorAndNoLoss(t *testing.T) {
	for want, answer := range map[string]func(*Message){
		"nothing was acknowledged for 30s, with 8 messages waiting": func(*Message) {},
		"producer 1: full": func(m *Message) { m.Done(errors.New("full")) },
	} {
		broker := &fakeBroker{store: func(int, Delivery) []Delivery { return nil }, acknowledge: func(_ int, m *Message) { answer(m) }}
		report, err := broker.run(t, smallPlan)
		if err == nil || !strings.Contains(err.Error(), want) || report.Complete || report.Faults != (Faults{}) {
			t.Errorf("got %v and %+v, want %q", err, report, want)
		}
	}
}

func TestAStallIsChargedForTheMessagesThatItHeldUp(t *testing.T) {
	plan := Plan{Producers: 1, Consumers: 1, Partitions: 1, Size: 1024, InFlight: 1, Retention: 1 << 20, Rate: 100, Warmup: 4 * time.Second, Duration: 10 * time.Second}
	stalls := map[int]time.Duration{0: 3 * time.Second, 500: 2 * time.Second} // the first is in the warm-up
	report, err := (&fakeBroker{acknowledge: func(n int, m *Message) {
		time.Sleep(stalls[n])
		m.Done(nil)
	}}).run(t, plan)
	if err != nil {
		t.Fatal(err)
	}
	// Of 1,000 messages, 200 waited for 2 s, 1.99 s and so on. Timed from their sending, only one would show.
	near := func(got, want float64) bool { return got >= want*0.99 && got <= want*1.01 }
	if s := report.Acknowledged; s.Latency.P50 != 0 || !near(s.Latency.P99, 1900) || !near(s.Latency.Max, 2000) ||
		!near(s.MessagesPerSecond, 100) || !near(s.MiBPerSecond, 100.0/1024) || !near(float64(s.Messages), 1400) {
		t.Errorf("got %+v", s)
	}
}

func TestEveryPartitionIsRead(t *testing.T) {
	for _, shape := range [][3]int{{5, 2, 7}, {1, 5, 2}, {7, 1, 1}} {
		plan := smallPlan
		plan.Producers, plan.Consumers, plan.Partitions = shape[0], shape[1], shape[2]
		broker := &fakeBroker{}
		report, err := broker.run(t, plan)
		if err != nil || report.Received.Messages != 100 || report.Faults != (Faults{}) || len(broker.counts) != plan.Partitions {
			t.Errorf("%v gave %v and %+v", shape, err, report)
		}
	}
}

func FuzzOnlyAWholeBodyIsIntact(f *testing.F) {
	press, sound := newPress(40), make([]byte, 40)
	want := stamp{producer: 255, partition: 999, sequence: 1 << 40, due: time.Hour}
	press.write(sound, want)
	f.Add(uint8(40), uint8(0), uint32(0))
	f.Add(uint8(40), uint8(35), uint32(1))
	f.Add(uint8(2), uint8(0), uint32(0))
	f.Fuzz(func(t *testing.T, size, at uint8, damage uint32) {
		body := append(slices.Clone(sound), make([]byte, 300)...)
		for i := range 4 {
			body[4+int(at)+i] ^= byte(damage >> (8 * i))
		}
		if got, intact := press.read(body[:size]); intact != bytes.Equal(body[:size], sound) || intact && got != want {
			t.Errorf("%x gave %+v and %v", body[:size], got, intact)
		}
	})
}
