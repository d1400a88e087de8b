package main

import (
	"cmp"
	"context"

	"tercet/e2e/cluster"
)

const sendQueues = 8

func (b *bench) rocketMQContest(size int) contest {
	usual := workload{key: "rate", name: "1 KiB", valueBytes: valueBytes, partitions: sendQueues}
	usual.synced, usual.defaults = speedGoal(1.75, 5), speedGoal(1.25, 3)
	paced := pacedWorkload(sendQueues, latencyGoal(1))
	if size > 1 {
		usual.defaults, paced.defaults = speedGoal(3, 5), latencyGoal(0)
	}
	c := contest{
		protocol: "RocketMQ", size: size, drive: b.driveRocketMQ, duration: cmp.Or(b.sendDuration, b.duration),
		workloads: []workload{usual, paced},
	}
	if b.withRocketMQ {
		c.withPeers = b.withRocketMQPeers
	}
	return c
}

// withRocketMQPeers needs a broker for each column. Three nodes are a DLedger group, which ignores SYNC_FLUSH.
// All are held between their turns, since even an idle one keeps the processor busy.
func (b *bench) withRocketMQPeers(ctx context.Context, size int, use func([]*peer) error) error {
	asPeer := func(s server, syncedName, defaultsName string) *peer {
		return &peer{
			server: s, syncedName: syncedName, defaultsName: defaultsName,
			floor: jvmWarmup[size], pauses: true, recover: s.awaitMaster,
		}
	}
	return b.withRocketMQCluster(ctx, size, false, func(unsynced server) error {
		if size > 1 {
			return use([]*peer{asPeer(unsynced, "", "RocketMQ "+cluster.RocketMQVersion+", DLedger (no fsync)")})
		}
		return b.withRocketMQCluster(ctx, size, true, func(synced server) error {
			return use([]*peer{asPeer(synced, rocketMQName(true), ""), asPeer(unsynced, "", rocketMQName(false))})
		})
	})
}

func (b *bench) driveRocketMQ(ctx context.Context, at venue, w workload, watch *stopwatch, use func(session) error) error {
	topic := newName("sends")
	if err := at.createTopic(ctx, topic, w.partitions); err != nil {
		return err
	}
	reader := at.newAudit(topic, w.partitions, false)
	reader.watch = watch
	send := func(ctx context.Context) error {
		return at.withSenders(topic, watch, func(clients *senders) error {
			failed := 0
			check := func(all sent, err error) error {
				if failed = len(all.failed); err == nil && !at.answersOnly {
					_, err = reader.claim(ctx, all)
				}
				return err
			}
			if err := check(clients.prime(ctx)); err != nil {
				return err
			}
			return use(session{
				flow: func(more func() bool) error { return check(clients.send(ctx, b.senders, more)) },
				step: 1, failed: func() int { return failed },
			})
		})
	}
	if at.answersOnly {
		return send(ctx)
	}
	return reader.readDuring(ctx, send)
}
