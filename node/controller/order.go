package controller

import "tercet/storage/codec"

// PartitionID names a partition within the cluster. IDs are never reused, so a topic that is
// deleted and made again shares nothing with its namesake.
type PartitionID uint64

// The controller's orders to shards. A machine that takes orders starts its own commands with
// bytes from 16 up.
const (
	// OrderEnsure creates the partitions that do not exist yet.
	OrderEnsure byte = 1
	// OrderDrop deletes the partitions, and whatever refers to them.
	OrderDrop byte = 2
)

// EncodeOrder lays an order out as its verb, a count, and that many partition ids.
func EncodeOrder(verb byte, partitions []PartitionID) []byte {
	var w codec.Writer
	w.Byte(verb)
	w.Count(len(partitions))
	for _, id := range partitions {
		w.Uint(uint64(id))
	}
	return w.Buf
}

// DecodeOrder returns the partitions that an order names.
func DecodeOrder(order []byte) ([]PartitionID, error) {
	r := codec.NewReader(order)
	r.Byte()
	partitions := make([]PartitionID, r.Count())
	for i := range partitions {
		partitions[i] = PartitionID(r.Uint())
	}
	return partitions, r.Finish()
}
