package api

// NamesPath and a name give a [Named].
const NamesPath = Root + "/names"

// Named lists the group and the queues that have one name.
type Named struct {
	Found []Ref `json:"found"`
}

// DefaultPatience is that of a [WhyQuery] that gives none.
const DefaultPatience = 15

// A WhyQuery has the query parameters of a [Why].
type WhyQuery struct {
	// Patience is how many seconds a message may wait before that needs a cause.
	Patience float64 `json:"patience"`
}

// A Why says what holds a group or a queue up. With no cause and no doubt, it keeps up.
type Why struct {
	Ref
	Flow
	// Causes has the gravest first.
	Causes []Cause `json:"causes"`
	// Doubt says why the causes may not be all: part of it is hidden, or a message has waited too long and none was found.
	Doubt string `json:"doubt,omitempty"`
}

// A Cause is one reason, in a sentence that has the evidence, and what to do about it.
type Cause struct {
	Code    CauseCode `json:"code"`
	Summary string    `json:"summary"`
	Advice  string    `json:"advice"`
	// CatchUpSeconds is set for slow consumers that will catch up at their present rates.
	CatchUpSeconds float64 `json:"catch_up_seconds,omitempty"`
}

// A CauseCode is for scripts.
type CauseCode string

// The causes, gravest first.
const (
	LostQuorum      CauseCode = "lost-quorum"
	NoConsumer      CauseCode = "no-consumer"
	RebalanceLoop   CauseCode = "rebalance-loop"
	OpenTransaction CauseCode = "open-transaction"
	FailingMessage  CauseCode = "failing-message"
	PrefetchFull    CauseCode = "prefetch-full"
	SlowConsumers   CauseCode = "slow-consumers"
	IdleConsumers   CauseCode = "idle-consumers"
)
