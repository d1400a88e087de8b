package checker

import "time"

// The promises about what an operator is told.
const (
	AnsweredOnce = "an operator's question is answered exactly once"
	LagIsSane    = "lag is never negative, and has an age only if there is any"
	LagIsTrue    = "after healing, every node reports the true lag"
)

// A Question is one that an operator put to a node. The asker fills in what comes of it.
type Question struct {
	At      time.Duration
	Node    int32
	What    string
	Answers int
	// Orphaned says that the node's process ended, and owes no answer.
	Orphaned bool
	Lags     []Lag
}

// A Lag is what an answer said of one group, queue or partition.
type Lag struct {
	Reader   string
	Messages int64
	Seconds  float64
	// Final marks one that was asked for after the drain. Its reader has then read all of its topics, or else none of Unread.
	Final  bool
	Unread string
}

// RecordQuestion is called before it is put.
func (h *History) RecordQuestion(at time.Duration, node int32, what string) *Question {
	q := &Question{At: at, Node: node, What: what}
	h.questions = append(h.questions, q)
	return q
}

func checkLags(h *History, v *verdict) {
	stored := map[string]int64{}
	for _, d := range h.drains {
		stored[d.Partition.Topic] += d.End - d.First
	}
	for _, q := range h.questions {
		if q.Answers > 1 || q.Answers == 0 && !q.Orphaned {
			v.broken(AnsweredOnce, "node %d gave %d answers to %s, asked at %s", q.Node, q.Answers, q.What, seconds(q.At))
		}
		for _, lag := range q.Lags {
			switch {
			case lag.Messages < 0 || lag.Seconds < 0 || lag.Messages == 0 && lag.Seconds > 0:
				v.broken(LagIsSane, "at %s, node %d gave %s a lag of %d messages and %g s", seconds(q.At), q.Node, lag.Reader, lag.Messages, lag.Seconds)
			case lag.Final && lag.Messages != stored[lag.Unread]:
				v.broken(LagIsTrue, "at %s, node %d gave %s a lag of %d, not %d", seconds(q.At), q.Node, lag.Reader, lag.Messages, stored[lag.Unread])
			}
		}
	}
}
