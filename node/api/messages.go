package api

import (
	"bytes"
	"unicode/utf8"
)

// Messages are below a topic or a queue: TopicsPath/{name}/messages and QueuesPath/{vhost}/{name}/messages. A GET
// takes a [Browse] as parameters, answers with [Messages], and consumes nothing. A POST takes a [Produce], and
// answers with a [Produced].

// TracePath takes a [TraceQuestion] as parameters, and answers with a [Trace].
const TracePath = Root + "/trace"

// A Browse chooses messages. Those of a queue are the ones that are not done, oldest first.
type Browse struct {
	// Partition is all of them if nil.
	Partition *int32 `json:"partition"`
	// Offset and Time say where to begin, and Last begins Limit messages before the end. The default is the start.
	Offset *int64 `json:"offset"`
	Time   *int64 `json:"time"`
	Last   bool   `json:"last"`
	// Cursor goes on from an earlier answer.
	Cursor string `json:"cursor"`
	Limit  int    `json:"limit"`
	// MaxBody cuts each body to so many bytes, unless it is 0.
	MaxBody int `json:"max_body"`
}

// Messages is a page of them.
type Messages struct {
	Messages []Message `json:"messages"`
	// Cursor is where the next page begins. More is set if that has messages already.
	Cursor string `json:"cursor"`
	More   bool   `json:"more"`
	// Incomplete names a partition that could not be read. The cursor keeps its place.
	Incomplete string `json:"incomplete,omitempty"`
}

// A Message is one, whichever protocol wrote it.
type Message struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	// Time is the message's own, and StoredAt is when the cluster took it.
	Time     int64    `json:"time"`
	StoredAt int64    `json:"stored_at"`
	ID       string   `json:"id,omitempty"`
	Key      *Bytes   `json:"key"`
	Headers  []Header `json:"headers"`
	Body     *Bytes   `json:"body"`
	// Size is the whole body's, even if that was cut.
	Size int `json:"size"`
}

// Bytes are Text if they are UTF-8, and otherwise Base64.
type Bytes struct {
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
}

// maxText keeps an answer small, since JSON spells some characters with six bytes.
const maxText = 4 << 20

// BytesOf copies data, which may be nil. Over 4 MiB it is always Base64.
func BytesOf(data []byte) *Bytes {
	switch {
	case data == nil:
		return nil
	case len(data) <= maxText && utf8.Valid(data):
		return &Bytes{Text: string(data)}
	}
	return &Bytes{Base64: bytes.Clone(data)}
}

// Data undoes [BytesOf].
func (b *Bytes) Data() []byte {
	switch {
	case b == nil:
		return nil
	case len(b.Base64) > 0:
		return b.Base64
	}
	return []byte(b.Text)
}

// A Header is a Kafka header, a RocketMQ property, or an AMQP header or property.
type Header struct {
	Name  string `json:"name"`
	Value *Bytes `json:"value"`
}

// A Produce is messages to write, in order.
type Produce struct {
	Messages []NewMessage `json:"messages"`
}

// MaxProduceBytes bounds the JSON of a [Produce], which has at most [MaxLimit] messages.
const MaxProduceBytes = 24 << 20

// Produced counts the messages that a majority has stored. For a topic, it has the place of each.
type Produced struct {
	Messages int     `json:"messages"`
	Places   []Place `json:"places"`
}

// A Place is where a message lies.
type Place struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// A NewMessage with no partition goes where Kafka's clients would put its key.
type NewMessage struct {
	Partition *int32   `json:"partition,omitempty"`
	Key       *Bytes   `json:"key,omitempty"`
	Headers   []Header `json:"headers,omitempty"`
	Body      *Bytes   `json:"body"`
}

// A TraceQuestion names a topic or a queue, and one of a key, an id or an offset.
type TraceQuestion struct {
	Ref
	Key       string `json:"key"`
	ID        string `json:"id"`
	Partition int32  `json:"partition"`
	Offset    *int64 `json:"offset"`
}

// A Trace has the messages that match, newest first.
type Trace struct {
	Found []Traced `json:"found"`
	// Incomplete says what was not searched.
	Incomplete string `json:"incomplete,omitempty"`
}

// A Traced is a message, and what each of its readers has done with it.
type Traced struct {
	// Message has only its place, if a queue has deleted it.
	Message Message `json:"message"`
	// In is where it lies: what was asked about, or a queue's dead-letter queue.
	In    Ref    `json:"in"`
	Fates []Fate `json:"fates"`
}

// The states of a [Fate].
const (
	Waiting      = "waiting"
	Held         = "held"
	Done         = "done"
	DeadLettered = "dead-lettered"
)

// A Fate is a message's state in one group or queue.
type Fate struct {
	Ref
	// State is "waiting", "held", "done" or "dead-lettered".
	State string `json:"state"`
	// Detail says who holds it, or where it went and why.
	Detail string `json:"detail,omitempty"`
}
