package api

// DeadLettersPath lists the queues and topics that collect dead letters, by a [Page], as [DeadLetterStores].
// DeadLettersPath/messages takes a [DeadLetterFilter] as parameters, and answers with [DeadLetters].
// DeadLettersPath/replay takes the same by POST, replays up to its limit, and answers with a [Replayed].
const DeadLettersPath = Root + "/dead-letters"

// DeadLetterStores is a page of them.
type DeadLetterStores struct {
	Stores []DeadLetterStore `json:"stores"`
	Total  int               `json:"total"`
}

// A DeadLetterStore is a queue that a dead-letter exchange leads to, or a RocketMQ group's dead-letter topic.
type DeadLetterStore struct {
	Ref
	// Messages counts those that have not been replayed.
	Messages int64 `json:"messages"`
	// Unavailable counts the partitions that could not be asked, which that leaves out.
	Unavailable int `json:"unavailable"`
}

// A DeadLetterFilter names a store, and chooses among its messages. An empty field matches all.
type DeadLetterFilter struct {
	Ref
	// Origin is the name of a queue, or of the topic that a RocketMQ group read.
	Origin string `json:"origin,omitempty"`
	Reason string `json:"reason,omitempty"`
	Key    string `json:"key,omitempty"`
	// Contains is looked for in the body.
	Contains string `json:"contains,omitempty"`
	// Since and Until bound when it was stored there.
	Since int64 `json:"since,omitempty"`
	Until int64 `json:"until,omitempty"`
	// Offset, with Partition, chooses one message.
	Partition int32  `json:"partition,omitempty"`
	Offset    *int64 `json:"offset,omitempty"`
	// Cursor goes on from an earlier answer.
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
	// MaxBody cuts each body in a list to so many bytes, unless it is 0.
	MaxBody int `json:"max_body,omitempty"`
	// DryRun has a replay count what it would send, and change nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// DeadLetters is a page of them.
type DeadLetters struct {
	DeadLetters []DeadLetter `json:"dead_letters"`
	Cursor      string       `json:"cursor"`
	More        bool         `json:"more"`
}

// A DeadLetter is a message, with where and why it died.
type DeadLetter struct {
	Message Message `json:"message"`
	// Origin is where a replay sends it. It is nil if the message does not say.
	Origin *Ref `json:"origin"`
	// Topic is the one that it was first sent to, if its origin is a group.
	Topic  string `json:"topic,omitempty"`
	Reason string `json:"reason"`
	Deaths int64  `json:"deaths"`
}

// Replayed is the outcome of one step of a replay.
type Replayed struct {
	Replayed int `json:"replayed"`
	// Places says where those lay in the store.
	Places []Place `json:"places"`
	// Skipped has a line for each message that matched, and stays where it is.
	Skipped []string `json:"skipped"`
	Cursor  string   `json:"cursor"`
	More    bool     `json:"more"`
}
