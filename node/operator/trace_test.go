package operator

import (
	"math/rand/v2"
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/transport"
)

// A hastyLoop has used up a sweep's time whenever it is asked.
type hastyLoop struct {
	transport.Loop
	now time.Duration
}

func (l *hastyLoop) Uptime() time.Duration {
	l.now += sweepTime
	return l.now
}

func (*hastyLoop) Rand() *rand.Rand { return rand.New(rand.NewPCG(1, 1)) }

func TestASearchThatRunsOutOfTimeSaysWhatIsLeft(t *testing.T) {
	trace := &tracing{Operator: &Operator{Options: Options{Loop: &hastyLoop{}}}}
	w := trace.newSweep(topicShelf(&controller.Topic{Name: "orders", Partitions: make([]controller.Partition, 3)}), maxTraced, 0)
	w.addAllBack()
	w.tracks[0].unread = partition.Span{}
	w.tracks[1].unread, w.tracks[1].end = partition.Span{From: 100, To: 900}, 5000
	w.run(func() { trace.noteUnsearched(w) })
	const want = `5s was too short to search topic "orders": not partition 1 below offset 900, nor the older messages of 1 more`
	if got := trace.answer().Incomplete; got != want || trace.messages.reads != 0 {
		t.Errorf("got %q, with %d reads left", got, trace.messages.reads)
	}
}
