package shard

import "encoding/binary"

// The first byte of each index key. Numbers in keys are big-endian, so that they sort. Space 0
// belongs to package storage.
const (
	spaceGenesis byte = 1 //                         the genesis, as JSON
	spaceReplica byte = 2 // shard                   a replica's Raft state
	spaceState   byte = 3 // shard, kind, key        a machine's replicated state

	// SpaceBatches is the partitions' index.
	SpaceBatches byte = 4
	// SpaceCompacted says how far this node has compacted each partition.
	SpaceCompacted byte = 5
)

// The kinds of record in the commit log.
const (
	recordEntry    uint8 = 1 // a Raft entry, which voids its shard's entries from that index on
	recordVote     uint8 = 2 // the term, with the vote in the index field
	recordCommit   uint8 = 3 // the commit index, which is never synced for its own sake
	recordCreate   uint8 = 4 // a new replica, with its membership as the body
	recordGenesis  uint8 = 5 // the genesis, as JSON
	recordChange   uint8 = 6 // a Raft entry that changes the members
	recordSnapshot uint8 = 7 // a part of a snapshot, with its offset as the index and the size as the term
	recordReform   uint8 = 8 // this replica reformed the shard, to the membership in the body
	recordFence    uint8 = 9 // the shard was reformed elsewhere, in the epoch in the index field

	// RecordBatches is a copy of some of a partition's batches. It is never replayed.
	RecordBatches uint8 = 10
)

// formatVersion opens every entry and index value that this package writes.
const formatVersion = 1

func shardKey(space byte, id ID) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 16), space), uint32(id))
}

func statePrefix(id ID, kind Kind) []byte { return append(shardKey(spaceState, id), byte(kind)) }
