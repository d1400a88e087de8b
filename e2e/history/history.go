// Package history judges what real clients saw against what the log finally holds.
package history

import (
	"fmt"
)

// Record is a record's content. No two records that are sent share a key.
type Record struct {
	Key, Value, Headers string
}

// Entry is a record at a place in a topic.
type Entry struct {
	Partition int32
	Offset    int64
	Record
}

// Send is one record given to a producer. Its offset is the acknowledged one, and means nothing unless Acked.
type Send struct {
	Producer string
	Acked    bool
	Entry
}

// Delivery is one record given to a member of a group.
type Delivery struct {
	// Tenure numbers one member's unbroken ownership of the partition.
	Tenure int
	Entry
}

type place struct {
	partition int32
	offset    int64
}

func (e Entry) place() place { return place{e.Partition, e.Offset} }

func (e Entry) String() string {
	return fmt.Sprintf("%s at offset %d of partition %d", e.Key, e.Offset, e.Partition)
}

// CheckLog checks that the log holds each acknowledged record at its acknowledged offset, only what was sent,
// nothing twice, and each producer's records in the order in which they were sent. Sends are in that order,
// and the log is each partition read from offset 0 to its end.
func CheckLog(sends []Send, log []Entry) error {
	sendIndex := map[string]int{}
	for i, send := range sends {
		sendIndex[send.Key] = i
	}
	type stream struct {
		producer  string
		partition int32
	}
	latest := map[stream]int{}
	nextOffset := map[int32]int64{}
	logged := map[string]Entry{}
	for _, entry := range log {
		if want := nextOffset[entry.Partition]; entry.Offset != want {
			return fmt.Errorf("bad offset: %v stands where offset %d should", entry, want)
		}
		nextOffset[entry.Partition]++
		i, sent := sendIndex[entry.Key]
		if !sent {
			return fmt.Errorf("invented: %v was never sent", entry)
		}
		if first, again := logged[entry.Key]; again {
			return fmt.Errorf("duplicated: %v and %v", first, entry)
		}
		logged[entry.Key] = entry
		send := sends[i]
		if entry.Record != send.Record || entry.Partition != send.Partition {
			return fmt.Errorf("altered: %v is %q, sent to partition %d as %q",
				entry, entry.Record, send.Partition, send.Record)
		}
		from := stream{send.Producer, entry.Partition}
		if i < latest[from] {
			return fmt.Errorf("reordered: %v follows the later %s", entry, sends[latest[from]].Key)
		}
		latest[from] = i
	}
	return checkAcks(sends, logged)
}

func checkAcks(sends []Send, logged map[string]Entry) error {
	acked := 0
	for _, send := range sends {
		if !send.Acked {
			continue
		}
		acked++
		entry, found := logged[send.Key]
		if !found {
			return fmt.Errorf("lost: acknowledged %v is not in the log", send.Entry)
		}
		if entry.Offset != send.Offset {
			return fmt.Errorf("moved: %v was acknowledged at offset %d", entry, send.Offset)
		}
	}
	if acked == 0 {
		return fmt.Errorf("idle: none of %d records was acknowledged", len(sends))
	}
	return nil
}

// CheckGroup checks that a group was given all of the entries and nothing else. A partition's new owner may
// see records again, but within a tenure each offset follows the one before.
func CheckGroup(entries []Entry, deliveries []Delivery) error {
	expected := map[place]Entry{}
	for _, entry := range entries {
		expected[entry.place()] = entry
	}
	seen := map[place]bool{}
	latest := map[int]Entry{}
	for _, delivery := range deliveries {
		if entry, found := expected[delivery.place()]; !found || entry != delivery.Entry {
			return fmt.Errorf("unexpected: the group was given %v: %q", delivery.Entry, delivery.Record)
		}
		if before, found := latest[delivery.Tenure]; found && delivery.Offset != before.Offset+1 {
			return fmt.Errorf("out of order: a member was given %v right after %v", delivery.Entry, before)
		}
		latest[delivery.Tenure] = delivery.Entry
		seen[delivery.place()] = true
	}
	for _, entry := range entries {
		if !seen[entry.place()] {
			return fmt.Errorf("undelivered: the group never saw %v", entry)
		}
	}
	return nil
}
