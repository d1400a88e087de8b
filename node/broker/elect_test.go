package broker

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestAnElectionHandsAShardBackAtOnce(t *testing.T) {
	brokers := startCluster(t, 3)
	preferred, asker := brokers[0], brokers[2]
	home := asker.Shards()[0].ID
	leader := func() int32 { return asker.host.Leader(home).Node }
	wantOutcome := func(want error) {
		t.Helper()
		_, err := call(asker, func(done func(int, error)) {
			asker.ElectPreferred(home, time.Minute, func(err error) { done(0, err) })
		})
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	asker.until("the preferred node leads", func() bool { return leader() == 1 })
	wantOutcome(ErrPreferredLeads)

	preferred.machine.Process().Crash()
	asker.until("a stand-in leads", func() bool { return leader() > 1 })
	wantOutcome(ErrPreferredUnfit)

	startAll(preferred)
	asker.until("the preferred node is in sync", func() bool { return slices.Contains(asker.host.Leader(home).InSync, 1) })
	began := asker.loop.Uptime()
	wantOutcome(nil)
	if took := asker.loop.Uptime() - began; leader() != 1 || took > time.Second {
		t.Fatalf("node %d leads after %v", leader(), took)
	}
}
