package loadtest

import "sync"

// A verdict is what a delivery turns out to be.
type verdict int

const (
	inOrder verdict = iota
	// overtaken is a first delivery that comes after a later message of its producer.
	overtaken
	repeated
	// foreign is a message that was never sent to this partition.
	foreign
)

// A ledger knows which messages of one partition have arrived. Its memory follows the window, not the length of the run.
type ledger struct {
	// unread has an entry for each message that has been sent and not received, so a sender waits when it is full.
	unread chan struct{}

	mu sync.Mutex
	// sent and next are by producer: how many it has sent, and one more than the highest sequence that has arrived.
	sent, next []int64
	// skipped has those below next that have not arrived. Each still holds its entry in unread.
	skipped map[[2]int64]bool
}

func newLedger(producers, window int) *ledger {
	return &ledger{
		unread: make(chan struct{}, window),
		sent:   make([]int64, producers), next: make([]int64, producers), skipped: map[[2]int64]bool{},
	}
}

// number gives a sequence to a message for which the producer has put an entry into unread.
func (l *ledger) number(producer int) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[producer]++
	return l.sent[producer] - 1
}

func (l *ledger) enter(producer int, sequence int64) verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	if producer >= len(l.sent) || sequence < 0 || sequence >= l.sent[producer] {
		return foreign
	}
	if sequence < l.next[producer] {
		key := [2]int64{int64(producer), sequence}
		if !l.skipped[key] {
			return repeated
		}
		delete(l.skipped, key)
		<-l.unread
		return overtaken
	}
	for passed := l.next[producer]; passed < sequence; passed++ {
		l.skipped[[2]int64{int64(producer), passed}] = true
	}
	l.next[producer] = sequence + 1
	<-l.unread
	return inOrder
}
