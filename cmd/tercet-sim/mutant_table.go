package main

// A mutant is a bug that failpoint.Bug plants, and the scenario that should catch it.
type mutant struct {
	name, scenario, description string
}

var mutants = []mutant{
	{"acknowledge-before-fsync", "mix", "a write is acknowledged before it is synced"},
	{"apply-repeated-commands", "mix", "a command that was sent again is applied again"},
	{"checkpoint-before-sync", "mix", "a checkpoint is committed before the log that it covers is synced"},
	{"clean-before-checkpoint", "mix", "the cleaner deletes a segment before the moves out of it are durable"},
	{"clean-unapplied-entries", "mix", "the cleaner deletes a segment that holds unapplied entries"},
	{"forget-async-crash", "mix", "a node that crashed with async flush trusts its log"},
	{"forget-producer-state", "mix", "a checkpoint leaves out the producers' sequence numbers"},
	{"keep-diverged-messages", "mix", "a replica keeps its own messages through a reform that replaced them"},
	{"read-without-quorum", "mix", "a leader answers reads without confirming that it still leads"},
	{"reform-from-any-log", "mix", "a shard reforms from a log that is not the most complete"},
	{"reform-without-everyone", "mix", "a shard reforms without every replica, and without consent"},
	{"rejoin-under-old-id", "mix", "a node that lost data votes under its old id"},
	{"serve-before-applying", "mix", "a new leader serves before it has applied earlier terms' entries"},
	{"serve-unverified-bytes", "mix", "batches are read from disk without checking their checksums"},
	{"skip-directory-sync", "mix", "a new segment's directory entry is not synced"},
	{"snapshot-voids-own-entries", "mix", "a snapshot discards entries whose messages the follower has yet to index"},
	{"trust-page-cache", "mix", "recovery believes pages that a failed sync left in the cache"},
	{"trust-torn-tail", "mix", "recovery accepts a record whose body fails its checksum"},
	{"vote-not-synced", "mix", "a vote is granted without being written to the log"},
}
