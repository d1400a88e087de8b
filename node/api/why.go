package api

// A Why says what holds a group or a queue up. With no cause, it keeps up.
type Why struct {
	Ref
	Flow
	// Causes has the gravest first.
	Causes []Cause `json:"causes"`
}

// A Cause is one reason, in a sentence that has the evidence, and what to do about it.
type Cause struct {
	Code    CauseCode `json:"code"`
	Summary string    `json:"summary"`
	Advice  string    `json:"advice"`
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
