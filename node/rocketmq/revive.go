package rocketmq

import (
	"slices"
	"strconv"

	"tercet/node/controller"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// These serve operators, who look at copies and send dead letters back. All may be called off the loop.

// A Copy is what a record in a group's retry or dead-letter topic says of itself.
type Copy struct {
	// Sources is empty if it names none. Its reader needs the right to read them all.
	Sources []string
	// Failures counts the times that it was sent back.
	Failures int64
}

// DescribeCopy reads a record of that topic.
func DescribeCopy(topic string, record batch.Record) Copy {
	return Copy{Sources: sourcesOf(topic, record), Failures: int64(originOf(record).retries)}
}

// UniqueKey is the id that a message's producer gave it, if any.
func UniqueKey(content batch.Content) string {
	return string(content.Header(remoting.PropertyUniqueKey))
}

// Revive makes a dead letter a message for its group's retry topic, with all of its retries before it.
func Revive(content batch.Content) batch.Content {
	record := content.Record()
	from := originOf(record)
	from.retries = 0
	record.Headers = slices.Insert(slices.DeleteFunc(record.Headers, func(h batch.Header) bool { return h.Key == originHeader }), 0, from.header())
	return record.Content()
}

// OffsetIn returns the offset that a broker's message id names, if that lies in the partition.
func OffsetIn(p controller.PartitionID, id string) (offset int64, names bool) {
	const withIPv4, withIPv6, locatorDigits = 32, 56, 16
	if len(id) != withIPv4 && len(id) != withIPv6 {
		return 0, false
	}
	locator, err := strconv.ParseInt(id[len(id)-locatorDigits:], 16, 64)
	return locator % (1 << offsetBits), err == nil && locator>>offsetBits == numberOf(p)
}
