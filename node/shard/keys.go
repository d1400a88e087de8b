package shard

import "encoding/binary"

// The first byte of each index key. Numbers in keys are big-endian, so that they sort. Space 0
// belongs to package storage.
const (
	spaceGenesis byte = 1 //                         the genesis, as JSON
	spaceReplica byte = 2 // shard                   a replica's Raft state
	spaceState   byte = 3 // shard, kind, key        a machine's replicated state
	spaceEntries byte = 4 // shard, last index       the places of a run of applied entries

	// SpaceBatches and SpaceTimes are the partitions' indexes, by offset and by time.
	SpaceBatches byte = 5
	SpaceTimes   byte = 6
)

// The kinds of record in the commit log.
const (
	recordEntry   uint8 = 1 // a Raft entry, which voids its shard's entries from that index on
	recordVote    uint8 = 2 // the term, with the vote in the index field
	recordCommit  uint8 = 3 // the commit index, which is never synced for its own sake
	recordCreate  uint8 = 4 // a new replica, with its membership as the body
	recordGenesis uint8 = 5 // the genesis, as JSON
)

// formatVersion opens every entry and index value that this package writes.
const formatVersion = 1

func shardKey(space byte, id ID) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 16), space), uint32(id))
}

func statePrefix(id ID, kind Kind) []byte { return append(shardKey(spaceState, id), byte(kind)) }

func entriesKey(id ID, last uint64) []byte {
	return binary.BigEndian.AppendUint64(shardKey(spaceEntries, id), last)
}
