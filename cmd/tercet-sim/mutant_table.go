package main

// A mutant is a bug that failpoint.Bug plants, and the scenario that should catch it.
type mutant struct {
	name, scenario, description string
}

var mutants = []mutant{
	{"acknowledge-before-fsync", "all-lose-power", "a write is acknowledged before it is synced"},
	{"apply-repeated-commands", "mix", "a command that was sent again is applied again"},
	{"checkpoint-before-sync", "all-lose-power", "a checkpoint is committed before the log that it covers is synced"},
	{"clean-before-checkpoint", "crash-forgets-stream", "the cleaner deletes a segment before the moves out of it are durable"},
	{"clean-unapplied-entries", "crash-forgets-stream", "the cleaner deletes a segment that holds unapplied entries"},
	{"confirm-after-first-queue", "partition-loses-confirmed", "a publish is confirmed when the first of its queues has it"},
	{"confirm-before-commit", "partition-loses-confirmed", "a publish is confirmed before a majority has it"},
	{"deliver-before-settling", "no-ack-across-power-loss", "a no-ack message is sent before its settlement is in the log"},
	{"exceed-prefetch", "slow-consumer", "a consumer is given one message more than its prefetch"},
	{"forget-async-crash", "one-power-loss-plus-pause", "a node that crashed with async flush trusts its log"},
	{"forget-held-messages", "timer-across-failover", "a checkpoint leaves out the pending timers"},
	{"forget-locks", "lock-across-failover", "a new coordinator drops its group's queue locks"},
	{"forget-producer-state", "retry-duplicates", "a checkpoint leaves out the producers' sequence numbers"},
	{"forget-redelivered", "leader-dies-with-unacked", "a new leader does not mark what the last one may have delivered"},
	{"forget-revoking", "handover-across-failover", "a new coordinator takes partitions that are being revoked for free"},
	{"grant-before-release", "handover-across-failover", "a consumer is given a partition that another has not given up"},
	{"grant-before-reports", "leader-dies-with-unacked", "a new leader hands messages out before the nodes have said what they hold"},
	{"keep-diverged-messages", "unclean-election", "a replica keeps its own messages through a reform that replaced them"},
	{"keep-lost-leases", "two-holders", "a leader never takes back what a lost node held"},
	{"keep-older-routes", "stale-route", "a name server ignores changes to the topics after its first view"},
	{"keep-silent-broker", "nameservers-disagree", "a name server never drops a broker"},
	{"last-decision-stands", "late-commit", "a rollback only marks a half message, so a later commit delivers it"},
	{"offset-error-in-election", "backlog-drain", "a read of a group's offset fails while the group has no coordinator"},
	{"offset-moved-from-follower", "consumer-ahead-of-follower", "a lagging follower tells a consumer that its offset is out of range"},
	{"read-without-quorum", "split-brain", "a leader answers reads without confirming that it still leads"},
	{"reform-from-any-log", "async-all-crash", "a shard reforms from a log that is not the most complete"},
	{"reform-without-everyone", "split-brain", "a shard reforms without every replica, and without consent"},
	{"rejoin-under-old-id", "minority-bit-flip", "a node that lost data votes under its old id"},
	{"release-timer-early", "timer-across-failover", "timers are released up to a second before they are due"},
	{"release-timer-twice", "timer-across-failover", "a new leader's release leaves the timer pending"},
	{"serve-before-applying", "new-leader-answers-early", "a new leader serves before it has applied earlier terms' entries"},
	{"serve-unverified-bytes", "minority-bit-flip", "batches are read from disk without checking their checksums"},
	{"settle-before-dead-letter", "dead-letter-across-failover", "a dying message is settled first, and its dead letter sent afterwards"},
	{"skip-directory-sync", "all-lose-power", "a new segment's directory entry is not synced"},
	{"trust-page-cache", "failed-fsync", "recovery believes pages that a failed sync left in the cache"},
	{"trust-torn-tail", "all-lose-power", "recovery accepts a record whose body fails its checksum"},
	{"vote-not-synced", "crash-while-voting", "a vote is granted before it is synced"},
}
