// Package driver defines the line protocol between the interop tests and each client's driver, and holds what
// the two Go drivers share.
//
// A driver is a small program around one unmodified client. It plays the role that its arguments name, reads
// commands from standard input and prints events. Fields are separated by single spaces and contain none.
// At the end of its input it finishes its work and exits with 0. On any error that the client does not handle
// itself, it explains on standard error and exits with another status.
//
// A producer has one idempotent client for each codec, and flushes at the end.
// HEADERS is NAME=VALUE,NAME=VALUE.
//
//	DRIVER produce BROKERS TOPIC
//	> CODEC PARTITION KEY VALUE HEADERS
//	< acked KEY PARTITION OFFSET
//
// A consumer starts at the group's offsets or else the earliest, commits only what it has printed, and
// commits and leaves at the end. STRATEGY is eager or cooperative; or, with the consumer protocol, consumer or pattern.
// The last subscribes by a regular expression. Only franz-go, Java and librdkafka have those two.
// INSTANCE is a static member's id, or "-".
//
//	DRIVER consume BROKERS TOPIC GROUP STRATEGY INSTANCE SESSION_TIMEOUT_MS
//	< assigned PARTITION...
//	< revoked PARTITION...
//	< record PARTITION OFFSET KEY VALUE HEADERS
//
// A reader prints the committed records of a topic of one partition, from its start. A tombstone's VALUE is "-".
//
//	DRIVER read BROKERS TOPIC
//	< record OFFSET TIMESTAMP_MS KEY VALUE
//
// A transactor has transactional producers, each with a NAME, and answers each command in turn. Only franz-go, Java
// and librdkafka have one. Both send and copy begin a transaction if none is open, and wait for their record's offset.
// A producer whose SOURCE is not "-" is in the group ID too: copy sends the next value of that topic to partition 0,
// and adds the group's offset to the transaction.
//
//	DRIVER transact BROKERS TOPIC
//	> NAME init ID TIMEOUT_MS SOURCE
//	> NAME send TOPIC PARTITION VALUE
//	> NAME copy TOPIC
//	> NAME commit
//	> NAME abort
//	> NAME close
//	< done
//	< refused REASON...
//
// An administrator does one thing and exits.
//
//	DRIVER create BROKERS TOPIC PARTITIONS REPLICAS
//	DRIVER grow BROKERS TOPIC PARTITIONS
//	DRIVER delete BROKERS TOPIC
//	DRIVER trim BROKERS TOPIC PARTITION OFFSET    (DeleteRecords; only Java and librdkafka)
package driver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"strconv"
	"strings"
	"time"
)

// Client is one client library, bound to a cluster and a topic.
type Client interface {
	Produce(messages iter.Seq[Message])
	// Consume runs until ctx ends.
	Consume(ctx context.Context, member Member)
	// Read runs until the process ends.
	Read()
	Create(partitions, replicas int) error
	Grow(partitions int) error
	Delete() error
}

// Transactor is a [Client] that has transactions.
type Transactor interface {
	// Transact returns what carries out a command.
	Transact() func(name, verb string, args []string) error
}

// Message is one line of a producer's input.
type Message struct {
	Codec      string
	Partition  int32
	Key, Value string
	Headers    []Header
}

// Header is one of a message's headers.
type Header struct{ Name, Value string }

// Member is a consumer's settings.
type Member struct {
	Group          string
	Cooperative    bool
	ServerAssigns  bool
	ByPattern      bool
	Instance       string // empty unless the member is static
	SessionTimeout time.Duration
}

// Main plays the role that the command line names.
func Main(connect func(brokers []string, topic string) Client) {
	if len(os.Args) < 4 {
		log.Fatal("usage: DRIVER ROLE BROKERS TOPIC [ARGUMENT...]")
	}
	client, args := connect(strings.Split(os.Args[2], ","), os.Args[3]), os.Args[4:]
	switch role := os.Args[1]; role {
	case "produce":
		client.Produce(readMessages)
	case "consume":
		ctx, stop := context.WithCancel(context.Background())
		go func() {
			defer stop()
			Must(io.Copy(io.Discard, os.Stdin))
		}()
		client.Consume(ctx, Member{
			Group:          args[0],
			Cooperative:    args[1] == "cooperative",
			ServerAssigns:  args[1] == "consumer" || args[1] == "pattern",
			ByPattern:      args[1] == "pattern",
			Instance:       strings.TrimPrefix(args[2], "-"),
			SessionTimeout: time.Duration(number(args[3])) * time.Millisecond,
		})
	case "read":
		go client.Read()
		Must(io.Copy(io.Discard, os.Stdin))
	case "transact":
		obey(client.(Transactor).Transact())
	case "create":
		Check(client.Create(number(args[0]), number(args[1])))
	case "grow":
		Check(client.Grow(number(args[0])))
	case "delete":
		Check(client.Delete())
	default:
		log.Fatalf("unknown role %q", role)
	}
}

func readMessages(yield func(Message) bool) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		partition := int32(number(fields[1]))
		message := Message{Codec: fields[0], Partition: partition, Key: fields[2], Value: fields[3]}
		for header := range strings.SplitSeq(fields[4], ",") {
			name, value, _ := strings.Cut(header, "=")
			message.Headers = append(message.Headers, Header{name, value})
		}
		if !yield(message) {
			return
		}
	}
	Check(lines.Err())
}

func obey(do func(name, verb string, args []string) error) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if err := do(fields[0], fields[1], fields[2:]); err != nil {
			Emit("refused", err)
		} else {
			Emit("done")
		}
	}
	Check(lines.Err())
}

// EmitRead prints a reader's event.
func EmitRead(offset int64, timestamp time.Time, key, value []byte) {
	if value == nil {
		value = []byte("-")
	}
	Emit("record", offset, timestamp.UnixMilli(), string(key), string(value))
}

// Emit prints one event. It is safe for concurrent use.
func Emit(fields ...any) { Must(fmt.Println(fields...)) }

// EmitPartitions prints an "assigned" or "revoked" event.
func EmitPartitions(event string, partitions []int32) {
	fields := []any{event}
	for _, partition := range partitions {
		fields = append(fields, partition)
	}
	Emit(fields...)
}

// Check ends the driver if err is not nil.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must returns value, or ends the driver if err is not nil.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

func number(text string) int { return Must(strconv.Atoi(text)) }
