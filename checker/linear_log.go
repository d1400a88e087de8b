package checker

import (
	"cmp"
	"fmt"
	"slices"
)

// checkLinearizable checks a partition's appends and end reads against a counter.
func (l *log) checkLinearizable(v *verdict) {
	operations := l.appends()
	for _, r := range l.endReads {
		operations = append(operations,
			operation{Span: r.Span, kind: read, from: r.Offset, to: r.Offset, client: r.Client})
	}
	slices.SortStableFunc(operations, func(a, b operation) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.kind, b.kind))
	})
	if failure := linearize(l.bridgeUnread(operations), describeLogOperation); failure != "" {
		v.broken(LinearLog, "%s: %s", l.partition, failure)
	}
}

// appends returns one operation for each copy of a send that was acknowledged or read. A send of unknown
// outcome that nobody read is left out. A copy has taken effect by the time that anyone hears of it.
func (l *log) appends() []operation {
	var operations []operation
	for _, send := range l.sends {
		first := len(operations)
		add := func(offset int64, span Span) {
			for i := first; i < len(operations); i++ {
				if op := &operations[i]; op.from == offset {
					op.End = max(op.Start, min(op.End, span.End))
					return
				}
			}
			span.Start = min(span.Start, span.End) // checkContents reports a copy that came too early
			operations = append(operations, operation{
				Span: span, kind: appendAt, from: offset, to: offset + int64(len(send.Messages)),
				client: send.Client,
			})
		}
		for _, attempt := range send.attempts {
			if attempt.Outcome == Acked && send.Idempotent {
				add(attempt.Offset, Span{send.earliest(), attempt.End})
			} else if attempt.Outcome == Acked {
				add(attempt.Offset, attempt.Span)
			} else if copies := l.copies[send]; attempt.stored() && len(copies) > 0 {
				add(copies[0].Offset, attempt.Span)
			}
		}
		for _, s := range l.copies[send] {
			add(s.Offset, Span{send.earliest(), s.poll.End})
		}
	}
	return operations
}

// bridgeUnread adds, to operations sorted by offset, an append for each stretch that the final read did
// not cover. Sends of unknown outcome may have filled it.
func (l *log) bridgeUnread(operations []operation) []operation {
	bridged := make([]operation, 0, len(operations))
	var end int64
	for _, op := range operations {
		if op.from > end && (l.drain == nil || end >= l.drain.End || op.from <= l.drain.First) {
			bridged = append(bridged, operation{
				Span: Span{0, op.End}, kind: appendAt, from: end, to: op.from, client: op.client, implied: true,
			})
		}
		bridged = append(bridged, op)
		end = max(end, op.to)
	}
	return bridged
}

func describeLogOperation(op operation) string {
	if op.kind == read {
		return fmt.Sprintf("%s read the end as %d %s", op.client, op.from, op.Span)
	}
	if op.implied {
		return fmt.Sprintf("%s saw the log reach %d at %s", op.client, op.to, seconds(op.End))
	}
	return fmt.Sprintf("%s appended offsets %d to %d %s", op.client, op.from, op.to-1, op.Span)
}
