package broker

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
)

func TestWatchesMayBeCancelledInAnyOrder(t *testing.T) {
	b := startCluster(t, 1)[0]
	l := b.create("a", nil)[0]
	rapid.Check(t, func(t *rapid.T) {
		var cancels []func()
		var listed, due, woken []int
		cancelOne := func() {
			if len(cancels) > 0 {
				i := rapid.IntRange(0, len(cancels)-1).Draw(t, "cancelled")
				cancels[i]()
				isIt := func(other int) bool { return other == i }
				listed, due = slices.DeleteFunc(listed, isIt), slices.DeleteFunc(due, isIt)
			}
		}
		steps := rapid.SliceOfN(rapid.SampledFrom([]rune("wwwccgt")), 0, 40).Draw(t, "steps")
		for _, step := range append(steps, 'g', 't') {
			switch step {
			case 'w':
				i := len(cancels)
				listed = append(listed, i)
				cancels = append(cancels, l.Watch(func() { woken = append(woken, i) }))
			case 'c':
				cancelOne()
			case 'g': // the partition grows
				b.wakeLater(b.watches[l.shard.replica.ID()], l.partition.ID())
				listed, due = nil, append(due, listed...)
			case 't': // the turn ends
				b.wake()
				if slices.Sort(woken); !slices.Equal(woken, due) {
					t.Fatalf("woke %v, want %v", woken, due)
				}
				woken, due = nil, nil
			}
			if held := len(b.watches[l.shard.replica.ID()][l.partition.ID()]); held != len(listed) || woken != nil {
				t.Fatalf("%d watches are held, want %d; %v woke early", held, len(listed), woken)
			}
		}
	})
}

func TestWhatWakesAWatch(t *testing.T) {
	brokers := startCluster(t, 3)
	b := brokers[0]
	grown, deleted := b.create("grown", nil), b.create("deleted", nil)
	var woken []string
	grown[0].Watch(func() { woken = append(woken, "grown") })
	deleted[0].Watch(func() { woken = append(woken, "deleted") })
	grown[1].Watch(func() { woken = append(woken, "deposed") })
	wantWoken := func(want ...string) {
		t.Helper()
		b.until(fmt.Sprint(want, " have woken"), func() bool { return slices.Equal(woken, want) })
	}

	for range 2 {
		_, err := b.append(grown[0])
		must(t, err)
	}
	wantWoken("grown")

	b.DeleteTopic(deleted[0].topic.ID, time.Minute, func(err error) { must(t, err) })
	wantWoken("grown", "deleted")
	if _, err := b.append(deleted[0]); !errors.Is(err, partition.ErrAbsent) {
		t.Errorf("appending to the deleted topic: %v", err)
	}

	brokers[1].machine.LosePower()
	brokers[2].machine.LosePower()
	wantWoken("grown", "deleted", "deposed")
	if _, err := b.Led(grown[1].topic, 1); !errors.Is(err, shard.ErrNotLeader) {
		t.Errorf("without a majority: %v", err)
	}
}

func TestWritesAreRefusedBelowMinInSync(t *testing.T) {
	brokers := startCluster(t, 3)
	b := brokers[0]
	strict := b.create("strict", controller.TopicConfig{"min.insync.replicas": "3"})[0]
	usual := b.create("usual", nil)[0]
	awaitInSync := func(want ...int32) {
		t.Helper()
		b.until(fmt.Sprint(want, " are in sync"), func() bool {
			return slices.Equal(b.Placement(strict.topic.Partitions[0]).InSync, want)
		})
	}
	wantAppend := func(l Log, wantOffset int64, wantErr error) {
		t.Helper()
		if offset, err := b.append(l); offset != wantOffset || !errors.Is(err, wantErr) {
			t.Fatalf("%s: got offset %d, %v; want %d, %v", l.topic.Name, offset, err, wantOffset, wantErr)
		}
	}
	awaitInSync(1, 2, 3)
	wantAppend(strict, 0, nil)

	brokers[2].machine.LosePower()
	awaitInSync(1, 2)
	wantAppend(strict, 0, ErrNotEnoughReplicas)
	wantAppend(usual, 0, nil)

	startAll(brokers[2])
	awaitInSync(1, 2, 3)
	wantAppend(strict, 1, nil) // the refused write took no offset
}

func TestMaxMessageBytesIsInclusive(t *testing.T) {
	b := startCluster(t, 1)[0]
	for limit, want := range map[int]error{len(oneRecord): nil, len(oneRecord) - 1: ErrTooLarge} {
		l := b.create(fmt.Sprint(limit), controller.TopicConfig{"max.message.bytes": fmt.Sprint(limit)})[0]
		if _, err := b.append(l); !errors.Is(err, want) {
			t.Errorf("with a limit of %d: got %v, want %v", limit, err, want)
		}
	}
}

func TestProducerIDsAreUniqueAcrossNodesAndRestarts(t *testing.T) {
	brokers := startCluster(t, 3)
	seen := map[int64]bool{}
	for _, burst := range []int{1, 2*controller.ProducerBlock + 1, controller.ProducerBlock / 2, 1} {
		want := len(seen) + burst*len(brokers)
		for _, b := range brokers {
			for range burst {
				b.NewProducerID(func(id int64, err error) {
					if err != nil || id < 0 || seen[id] {
						t.Fatalf("got id %d, %v; seen before: %v", id, err, seen[id])
					}
					seen[id] = true
				})
			}
		}
		brokers[0].until("all have ids", func() bool { return len(seen) == want })
		for _, b := range brokers {
			b.machine.LosePower()
		}
		startAll(brokers...)
	}
}

func TestProducerIDsOutlastTheControllerUntilTheBlockEnds(t *testing.T) {
	brokers := startCluster(t, 3)
	b := brokers[0]
	_, err := call(b, b.NewProducerID)
	must(t, err)
	brokers[1].machine.LosePower()
	brokers[2].machine.LosePower()
	for range controller.ProducerBlock - 1 {
		_, err := call(b, b.NewProducerID)
		must(t, err)
	}
	if id, err := call(b, b.NewProducerID); !errors.Is(err, shard.ErrTimeout) {
		t.Fatalf("got id %d, %v", id, err)
	}
	startAll(brokers[1:]...)
	_, err = call(b, b.NewProducerID)
	must(t, err)
}

func TestNodesThatRaceToCreateATopicGetTheSameOne(t *testing.T) {
	brokers := startCluster(t, 3)
	var ids []controller.TopicID
	for _, b := range brokers {
		b.AutoCreateTopic("new", func(topic *controller.Topic, err error) {
			must(t, err)
			ids = append(ids, topic.ID)
		})
	}
	brokers[0].until("all have it", func() bool { return len(ids) == len(brokers) })
	if topic := brokers[0].Topic("new"); len(topic.Partitions) != 2 || len(slices.Compact(ids)) != 1 {
		t.Errorf("got ids %x, and %+v", ids, topic)
	}
}

// Raft reports a leader only if it differs from the last that it reported.
func TestAFollowerThatForgetsAndHearsItsLeaderInOneTurnStillReads(t *testing.T) {
	brokers := startCluster(t, 3)
	leader := brokers[0].host.Leader(shard.ControllerID).Node
	follower := brokers[leader%3]
	process := follower.machine.Process()
	process.Pause()
	process.After(0, func() { follower.host.PeerClosed(leader) })
	must(t, follower.world.RunUntil(func() bool { return process.Uptime() > time.Second }, time.Minute))
	process.Resume()
	follower.pass(time.Second)
	follower.await(func(done func()) {
		follower.Refresh(func(err error) {
			must(t, err)
			done()
		})
	})
}
