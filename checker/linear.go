package checker

import (
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"
)

// An operation is a read or a write of a value that never repeats: a log's end, or the tag of a commit.
// Both start at 0.
type operation struct {
	Span
	kind operationKind
	// from is the value that a read saw, or that an append found.
	from int64
	// to is the value that an append or overwrite left.
	to     int64
	client string
	// implied marks an append that is known only because the client saw the log reach its end.
	implied bool
}

type operationKind uint8

const (
	read operationKind = iota
	appendAt
	overwrite
)

// A search may take baseSteps plus stepsPerOperation for each operation. Bounding steps, not time, gives
// the same verdict on every machine.
const (
	baseSteps         = 100_000
	stepsPerOperation = 200
)

// A register is the model's state. Since no value returns, a write cannot come before the last read of
// the value that it replaces. Counting those reads spares the search nearly all of its backtracking.
type register struct {
	value     int64
	readsLeft int
}

// linearize searches for an order of the operations that respects both real time and the values. It
// returns "" if there is one, and otherwise an explanation, which is best if the operations are given in
// the order that their values suggest.
func linearize(operations []operation, describe func(operation) string) string {
	history := make([]porcupine.Operation, len(operations))
	reads := map[int64]int{}
	for i := range operations {
		op := &operations[i]
		history[i] = porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(op.End)}
		if op.kind == read {
			reads[op.from]++
		}
	}
	limit := baseSteps + stepsPerOperation*len(operations)
	steps := 0
	model := porcupine.Model{
		Init: func() any { return register{0, reads[0]} },
		Step: func(state, input, _ any) (bool, any) {
			now, op := state.(register), input.(*operation)
			// Past the limit every step fails, which unwinds the search.
			if steps++; steps > limit || op.kind != overwrite && op.from != now.value {
				return false, state
			}
			if op.kind == read {
				return true, register{now.value, now.readsLeft - 1}
			}
			return now.readsLeft == 0, register{op.to, reads[op.to]}
		},
	}
	if porcupine.CheckOperations(model, history) {
		return ""
	}
	if steps > limit {
		return fmt.Sprintf("the search gave up after %d steps over %d operations", limit, len(operations))
	}
	steps = 0
	_, info := porcupine.CheckOperationsVerbose(model, history, 0)
	return explain(operations, info.PartialLinearizations()[0], describe)
}

// explain describes the point at which the longest partial order got stuck.
func explain(operations []operation, partials [][]int, describe func(operation) string) string {
	var longest []int
	for _, partial := range partials {
		if len(partial) > len(longest) || len(partial) == len(longest) && slices.Compare(partial, longest) < 0 {
			longest = partial
		}
	}
	placed := make([]bool, len(operations))
	for _, i := range longest {
		placed[i] = true
	}
	next := slices.Index(placed, false)
	overdue := next
	for i, op := range operations {
		if !placed[i] && op.End < operations[overdue].End {
			overdue = i
		}
	}
	text := "no order fits these: "
	if len(longest) > 0 {
		text += describe(operations[longest[len(longest)-1]]) + "; "
	}
	if next != overdue {
		text += describe(operations[next]) + "; "
	}
	return text + describe(operations[overdue])
}
