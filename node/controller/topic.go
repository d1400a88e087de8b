package controller

import (
	"errors"
	"fmt"
	"strings"

	"tercet/node/shard"
)

// The limits on topics.
const (
	MaxNameBytes          = 249
	MaxTopics             = 100_000
	MaxPartitionsPerTopic = 10_000
	MaxPartitions         = 200_000
)

// The reasons for which a change is refused. Each is definite: nothing changed.
var (
	ErrTopicExists        = errors.New("the topic already exists")
	ErrUnknownTopic       = errors.New("no such topic")
	ErrInvalidName        = errors.New("invalid topic name")
	ErrInvalidPartitions  = errors.New("invalid number of partitions")
	ErrInvalidReplication = errors.New("invalid replication factor")
	ErrInvalidAssignment  = errors.New("invalid replica assignment")
	ErrInvalidConfig      = errors.New("invalid topic config")
	ErrLimit              = errors.New("the cluster is at a limit")
)

// TopicID tells a topic from an earlier one of the same name.
type TopicID = [16]byte

// A Topic is never changed: a change makes a new one. Its JSON form is stored.
type Topic struct {
	Name              string      `json:"name"`
	ID                TopicID     `json:"id"`
	Partitions        []Partition `json:"partitions"`
	ReplicationFactor int         `json:"replication_factor"`
	Config            TopicConfig `json:"config,omitempty"`
	// Notes holds each [Note] about it.
	Notes map[string]string `json:"notes,omitempty"`
}

// A Partition stays in one shard for life.
type Partition struct {
	ID    PartitionID `json:"id"`
	Shard shard.ID    `json:"shard"`
}

// Default, as a partition count or a replication factor, leaves the choice to the cluster.
const Default = -1

// A TopicSpec is a request for a topic.
type TopicSpec struct {
	Name              string `json:"name"`
	Partitions        int32  `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	// Assignment, if given, lists the nodes of each partition, and overrides both numbers.
	Assignment [][]int32   `json:"assignment,omitempty"`
	Config     TopicConfig `json:"config,omitempty"`
	// Salvaged marks a topic that some release has stored, whose name and configs are taken as they are.
	Salvaged bool `json:"-"`
}

// CheckTopicName admits the names of every protocol.
func CheckTopicName(name string) error { return checkName(name, "._-%|", "'.', '_', '-', '%' and '|'") }

// CheckKafkaName admits those that Kafka does.
func CheckKafkaName(name string) error { return checkName(name, "._-", "'.', '_' and '-'") }

func checkName(name, marks, marksInWords string) error {
	forbidden := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(marks, c)
	}
	switch {
	case name == "" || len(name) > MaxNameBytes:
		return fmt.Errorf("%w: it has %d bytes, and must have 1 to %d", ErrInvalidName, len(name), MaxNameBytes)
	case name == "." || name == "..":
		return fmt.Errorf("%w: it cannot be %q", ErrInvalidName, name)
	case strings.ContainsFunc(name, forbidden):
		return fmt.Errorf("%w: %q may hold only ASCII letters, digits, %s", ErrInvalidName, name, marksInWords)
	}
	return nil
}
