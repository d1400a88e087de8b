package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tercet/node/auth"
	"tercet/node/exchange"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// formatVersion is the byte before the JSON of every command and stored value.
const formatVersion = 1

// ProducerBlock is how many producer ids one command reserves.
const ProducerBlock = 1000

var errMalformed = errors.New("the controller cannot read the command")

// A Command is one change, so exactly one field is set. Its JSON form is stored.
type Command struct {
	Create *Creation `json:"create,omitempty"`
	Grow   *Growth   `json:"grow,omitempty"`
	Delete *TopicID  `json:"delete,omitempty"`
	Note   *Note     `json:"note,omitempty"`
	// Topology needs [peer.LevelAMQP].
	Topology *Topology `json:"topology,omitempty"`
	// Configure needs [peer.LevelTransactions].
	Configure *Reconfiguration `json:"configure,omitempty"`
	// Access needs [peer.LevelMembership].
	Access *auth.Change `json:"access,omitempty"`
	// Staffing needs [peer.LevelMembership].
	Staffing *Staffing `json:"staffing,omitempty"`
	// ReserveProducers asks for [ProducerBlock] ids that nobody else will get.
	ReserveProducers bool `json:"reserve_producers,omitempty"`
}

// A Creation makes a topic. The proposer draws the id, and settles a [Default] partition count.
type Creation struct {
	TopicSpec
	ID TopicID `json:"id"`
}

// A Growth adds partitions until a topic has Total.
type Growth struct {
	Name       string    `json:"name"`
	Total      int32     `json:"total"`
	Assignment [][]int32 `json:"assignment,omitempty"`
}

// Encode returns what [Machine.Apply] takes.
func (c Command) Encode() []byte { return encode(c) }

// A Result is the outcome of a command.
type Result struct {
	// Index is that of the entry that held the command.
	Index uint64
	// FirstProducer starts the reserved block.
	FirstProducer int64
	Err           error
}

// refusals numbers the errors in results, from 1. Results are replicated state, so they hold no
// wording, and this list only grows.
var refusals = []error{
	errMalformed, ErrTopicExists, ErrUnknownTopic, ErrInvalidName, ErrInvalidPartitions,
	ErrInvalidReplication, ErrInvalidAssignment, ErrLimit, shard.ErrOverloaded,
	ErrQueueExists, ErrUnknownQueue, exchange.ErrExists, exchange.ErrUnknown, exchange.ErrInUse, exchange.ErrFull,
	ErrStaleArrival, ErrConfigChanged,
	auth.ErrUserExists, auth.ErrUnknownUser, auth.ErrNoCredential, auth.ErrFull,
	ErrUnknownNode, ErrRemoved, ErrTooFewNodes, ErrOvertaken,
}

func (r Result) encode() []byte {
	var w codec.Writer
	w.Byte(byte(1 + slices.IndexFunc(refusals, func(known error) bool { return errors.Is(r.Err, known) })))
	w.Uint(r.Index)
	w.Int(r.FirstProducer)
	return w.Buf
}

// DecodeResult reads what [Machine.Apply] returned.
func DecodeResult(encoded []byte) Result {
	r := codec.NewReader(encoded)
	code := int(r.Byte())
	result := Result{Index: r.Uint(), FirstProducer: r.Int()}
	switch {
	case r.Finish() != nil || code > len(refusals):
		result.Err = fmt.Errorf("the controller's answer: %w", codec.ErrMalformed)
	case code > 0:
		result.Err = refusals[code-1]
	}
	return result
}

func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("controller: encoding a %T: %v", value, err))
	}
	return append([]byte{formatVersion}, encoded...)
}

func decode(encoded []byte, value any) error {
	r := codec.NewReader(encoded)
	if r.Version(formatVersion); r.Err() != nil {
		return r.Err()
	}
	return json.Unmarshal(encoded[1:], value)
}
