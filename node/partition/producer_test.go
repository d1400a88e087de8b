package partition

import (
	"errors"
	"math"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
)

func (r *replica) wantAppend(id controller.PartitionID, b []byte, wantOffset int64, wantErr error) {
	r.t.Helper()
	if offset, err := r.append(id, b); offset != wantOffset || !errors.Is(err, wantErr) {
		r.t.Fatalf("got offset %d, %v; want %d, %v", offset, err, wantOffset, wantErr)
	}
}

// A producerModel keeps all that was written in the producer's latest epoch.
type producerModel struct {
	epoch   int16
	next    int32
	history []sentBatch
}

func TestAppendsFollowTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newReplica(t, 1, 2)
		var ends [3]int64
		var models [3][2]producerModel
		for range rapid.IntRange(1, 120).Draw(t, "steps") {
			id := controller.PartitionID(rapid.IntRange(1, 2).Draw(t, "partition"))
			who := rapid.Int64Range(0, 1).Draw(t, "producer")
			model, end := &models[id][who], &ends[id]
			epoch, sequence, count := model.epoch, model.next, rapid.Int32Range(1, 3).Draw(t, "count")
			switch rapid.SampledFrom([]rune("nnnnnnnrrrsep!")).Draw(t, "step") {
			case 'r':
				if back := rapid.IntRange(1, 7).Draw(t, "back"); back <= len(model.history) {
					old := model.history[len(model.history)-back]
					sequence, count = old.sequence, old.count
				}
			case 's':
				sequence = max(sequence+rapid.Int32Range(-4, 2).Draw(t, "skip"), 0)
			case 'e':
				epoch = max(epoch+rapid.Int16Range(-1, 1).Draw(t, "bump"), 0)
				sequence = rapid.SampledFrom([]int32{0, sequence}).Draw(t, "sequence")
			case 'p':
				r.wantAppend(id, timed(1), *end, nil)
				*end++
			case '!':
				r.restart()
			}
			offset, err := model.offer(epoch, sentBatch{sequence: sequence, count: count, offset: *end})
			r.wantAppend(id, sent(who, epoch, sequence, int(count)), offset, err)
			if err == nil && offset == *end {
				*end += int64(count)
			}
			if got := r.Partition(id).End(); got != *end {
				t.Fatalf("the partition ends at %d, want %d", got, *end)
			}
		}
	})
}

func (m *producerModel) offer(epoch int16, b sentBatch) (int64, error) {
	if m.history == nil && b.sequence != 0 {
		return 0, ErrUnknownProducer
	}
	if epoch < m.epoch {
		return 0, ErrStaleProducerEpoch
	}
	state := *m
	if epoch > m.epoch {
		state = producerModel{epoch: epoch}
	}
	for _, old := range state.history[max(len(state.history)-5, 0):] {
		if old.sequence == b.sequence && old.count == b.count {
			return old.offset, nil
		}
	}
	if b.sequence != state.next {
		return 0, ErrOutOfSequence
	}
	*m = producerModel{epoch: epoch, next: b.sequence + b.count, history: append(state.history, b)}
	return b.offset, nil
}

func TestOnlyTheLastFiveBatchesAreRecognised(t *testing.T) {
	r := newReplica(t, 1)
	for i := range int32(6) {
		r.mustAppend(1, sent(7, 0, i, 1))
	}
	r.wantAppend(1, sent(7, 0, 1, 1), 1, nil)
	r.wantAppend(1, sent(7, 0, 0, 1), 0, ErrOutOfSequence)
}

func TestSequencesWrapToZero(t *testing.T) {
	for _, test := range []struct{ count, next int32 }{{1, math.MaxInt32}, {2, 0}, {5, 3}} {
		r := newReplica(t, 1)
		r.addProducer(r.Partition(1), 7, &producer{batches: []sentBatch{{sequence: math.MaxInt32 - 2, count: 1}}})
		last := sent(7, 0, math.MaxInt32-1, int(test.count))
		r.wantAppend(1, last, 0, nil)
		r.restart()
		r.wantAppend(1, sent(7, 0, test.next^1, 9), 0, ErrOutOfSequence)
		r.wantAppend(1, sent(7, 0, test.next, 1), int64(test.count), nil)
		r.wantAppend(1, last, 0, nil)
	}
}

func TestTheIdlestQuarterOfProducersIsForgotten(t *testing.T) {
	r := newReplica(t, 1, 2)
	r.maxProducers = 8
	for id := range int64(8) {
		r.mustAppend(controller.PartitionID(1+id%2), sent(id, 0, 0, 1))
	}
	r.mustAppend(1, sent(0, 0, 1, 1))
	r.restart()
	r.mustAppend(1, sent(8, 0, 0, 1)) // 1 and 2 have been idle longest
	r.restart()
	for id := range int64(9) {
		known := r.Partition(controller.PartitionID(1 + id%2)).producers[id] != nil
		if known == (id == 1 || id == 2) {
			t.Errorf("producer %d: known is %v", id, known)
		}
	}

	// One that was forgotten is like one that is new: neither may skip its first batch.
	r.wantAppend(1, sent(9, 0, 40, 1), 0, ErrUnknownProducer)
	r.wantAppend(1, sent(2, 0, 1, 1), 0, ErrUnknownProducer)
	r.wantAppend(1, sent(2, 1, 0, 1), 6, nil)
	r.wantAppend(1, sent(0, 0, 40, 1), 0, ErrOutOfSequence)
}
