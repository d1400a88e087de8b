package checker

import (
	"slices"
	"time"
)

// The promises about an operator's replays.
const (
	DeadLettersKept = "a dead letter stays in its store until its origin has it"
	ReplayedArrive  = "a dead letter that is reported as replayed has reached its origin, and left its store"
	OnlyToOrigin    = "a replay reaches nobody but the origin"
	ReplayedOnce    = "a replay repeats a message only after a step of unknown outcome, or beside another"
)

// A Doomed is a message that was sent so that it would die at its origin, and enter the store.
type Doomed struct {
	ID            uint64
	Store, Origin string
	// Class is what filters choose by. It is not zero.
	Class int
}

// A Listed is a dead letter that a list has shown.
type Listed struct {
	Span
	ID     uint64
	Offset int64
}

// A ReplayStep is one request to replay.
type ReplayStep struct {
	Span
	Store string
	// Class is zero for all.
	Class int
	// Offsets has those reported as replayed. Unless the outcome is [Acked], others may have been sent too.
	Offsets []int64
	Outcome Outcome
}

type replayHistory struct {
	doomed []Doomed
	listed map[uint64][]Listed
	steps  []*ReplayStep
	// resting has where each message that has died lies in the end, once for each copy. It is nil until that is known.
	resting map[uint64][]string
}

// RecordDoomed is called before the message is sent.
func (h *History) RecordDoomed(d Doomed) { h.replays.doomed = append(h.replays.doomed, d) }

// RecordListed records one line of a list.
func (h *History) RecordListed(l Listed) {
	if h.replays.listed == nil {
		h.replays.listed = map[uint64][]Listed{}
	}
	h.replays.listed[l.ID] = append(h.replays.listed[l.ID], l)
}

// RecordReplayStep is called before the request is made. The caller fills in the rest if it is answered.
func (h *History) RecordReplayStep(store string, class int, start time.Duration) *ReplayStep {
	step := &ReplayStep{Span: Span{start, never}, Store: store, Class: class}
	h.replays.steps = append(h.replays.steps, step)
	return step
}

// RecordResting takes the final contents of the stores, and then of every other queue and topic concerned.
func (h *History) RecordResting(places map[uint64][]string) { h.replays.resting = places }

func checkReplays(h *History, v *verdict) {
	r := &h.replays
	if r.resting == nil {
		return // the run has stalled, which is reported
	}
	for _, d := range r.doomed {
		copies, stored := 0, false
		for _, place := range r.resting[d.ID] {
			switch place {
			case d.Origin:
				copies++
			case d.Store:
				stored = true
			default:
				v.broken(OnlyToOrigin, "message %d died in %s, and came to %s", d.ID, d.Origin, place)
			}
		}
		if seen := r.listed[d.ID]; len(seen) > 0 {
			if copies == 0 && !stored {
				v.broken(DeadLettersKept, "message %d was listed in %s %s, and is neither there nor in %s", d.ID, d.Store, seen[0].Span, d.Origin)
			}
			r.checkReports(d, seen, copies, v)
		}
	}
}

func (r *replayHistory) checkReports(d Doomed, seen []Listed, copies int, v *verdict) {
	reports := func(step *ReplayStep) bool {
		return step.Store == d.Store && slices.Contains(step.Offsets, seen[0].Offset)
	}
	gone := never
	for _, step := range r.steps {
		if reports(step) {
			gone = min(gone, step.End)
		}
	}
	causes := 0
	for _, step := range r.steps {
		switch chooses := step.Store == d.Store && (step.Class == 0 || step.Class == d.Class); {
		case reports(step) && !chooses:
			v.broken(OnlyToOrigin, "message %d was replayed %s, though the filter left it out", d.ID, step.Span)
		case reports(step) && step.Start > gone:
			v.broken(ReplayedOnce, "message %d was replayed by %s, and again %s", d.ID, seconds(gone), step.Span)
		case reports(step), chooses && step.Outcome == Unknown && step.Start <= gone:
			causes++
		}
	}
	switch last := seen[len(seen)-1]; {
	case gone != never && copies == 0:
		v.broken(ReplayedArrive, "message %d was reported at %s, and is not in %s", d.ID, seconds(gone), d.Origin)
	case last.Start > gone:
		v.broken(ReplayedArrive, "message %d was reported at %s, and still listed in %s %s", d.ID, seconds(gone), d.Store, last.Span)
	case copies > causes:
		v.broken(ReplayedOnce, "%s has %d copies of message %d, which only %d steps could have sent", d.Origin, copies, d.ID, causes)
	}
}
