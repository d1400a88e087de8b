package upkeep

import (
	"slices"

	"tercet/node/partition"
)

// spans is a set of offsets, as spans that are in order, not empty, and do not touch. Its methods
// return new sets.
type spans []partition.Span

func (s spans) with(added partition.Span) spans {
	if added.From >= added.To {
		return s
	}
	var before, after spans
	for _, span := range s {
		switch {
		case span.To < added.From:
			before = append(before, span)
		case span.From > added.To:
			after = append(after, span)
		default:
			added = partition.Span{From: min(added.From, span.From), To: max(added.To, span.To)}
		}
	}
	return slices.Concat(before, spans{added}, after)
}

// without takes spans that are in order.
func (s spans) without(removed ...partition.Span) (left spans) {
	for _, span := range s {
		for len(removed) > 0 && removed[0].From < span.To && span.From < span.To {
			cut := removed[0]
			if cut.From > span.From {
				left = append(left, partition.Span{From: span.From, To: cut.From})
			}
			if span.From = max(span.From, cut.To); cut.To <= span.To {
				removed = removed[1:]
			}
		}
		if span.From < span.To {
			left = append(left, span)
		}
	}
	return left
}

func (s spans) count() (offsets int64) {
	for _, span := range s {
		offsets += span.To - span.From
	}
	return offsets
}

func (s spans) within(bounds partition.Span) (left spans) {
	for _, span := range s {
		if span = (partition.Span{From: max(span.From, bounds.From), To: min(span.To, bounds.To)}); span.From < span.To {
			left = append(left, span)
		}
	}
	return left
}
