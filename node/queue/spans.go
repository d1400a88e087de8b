package queue

import (
	"slices"
	"sort"

	"tercet/node/partition"
	"tercet/storage/codec"
)

// A Span is the offsets in [From, To).
type Span = partition.Span

// One is the span of one offset.
func One(offset int64) Span { return Span{From: offset, To: offset + 1} }

// Spans is a set of offsets. Its spans rise, are not empty, and do not touch.
type Spans []Span

// after finds the first span that ends after the offset.
func (s Spans) after(offset int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To > offset })
}

// Has reports whether the offset is in the set.
func (s Spans) Has(offset int64) bool {
	at := s.after(offset)
	return at < len(s) && s[at].From <= offset
}

// Count is the number of offsets.
func (s Spans) Count() (count int64) {
	for _, span := range s {
		count += span.To - span.From
	}
	return count
}

// Within returns the part of the set that lies in the bounds.
func (s Spans) Within(bounds Span) (part Spans) {
	for at := s.after(bounds.From); at < len(s) && max(s[at].From, bounds.From) < bounds.To; at++ {
		part = append(part, Span{From: max(s[at].From, bounds.From), To: min(s[at].To, bounds.To)})
	}
	return part
}

// Add puts offsets in the set.
func (s *Spans) Add(span Span) {
	if span.From >= span.To {
		return
	}
	list := *s
	first := list.after(span.From - 1)
	last := first
	for ; last < len(list) && list[last].From <= span.To; last++ {
		span = Span{From: min(span.From, list[last].From), To: max(span.To, list[last].To)}
	}
	*s = slices.Replace(list, first, last, span)
}

// Remove takes offsets out of it.
func (s *Spans) Remove(span Span) {
	list := *s
	first := list.after(span.From)
	last := first
	for last < len(list) && list[last].From < span.To {
		last++
	}
	if first == last || span.From >= span.To {
		return
	}
	kept := make(Spans, 0, 2)
	if list[first].From < span.From {
		kept = append(kept, Span{From: list[first].From, To: span.From})
	}
	if span.To < list[last-1].To {
		kept = append(kept, Span{From: span.To, To: list[last-1].To})
	}
	if first == 0 && len(kept) == 0 {
		*s = list[last:] // sets are mostly used up from the front
	} else {
		*s = slices.Replace(list, first, last, kept...)
	}
}

// encode writes a count, and then the gap before each span and its length.
func (s Spans) encode(w *codec.Writer) {
	w.Count(len(s))
	end := int64(0)
	for _, span := range s {
		w.Uint(uint64(span.From - end))
		w.Uint(uint64(span.To - span.From))
		end = span.To
	}
}

// decodeSpans gives a valid set whatever the bytes are.
func decodeSpans(r *codec.Reader) (s Spans) {
	end := int64(0)
	for range r.Count() {
		from := end + int64(r.Uint())
		if to := from + int64(r.Uint()); end <= from && from < to {
			s.Add(Span{From: from, To: to})
			end = to
		}
	}
	return s
}

// A Tally says how often one message has come back.
type Tally struct{ Offset, Returns int64 }

// Tallies rise by offset.
type Tallies []Tally

func (t Tallies) from(offset int64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].Offset >= offset })
}

// Of is zero for a message that has no tally.
func (t Tallies) Of(offset int64) int64 {
	if at := t.from(offset); at < len(t) && t[at].Offset == offset {
		return t[at].Returns
	}
	return 0
}

// Within returns those in the span. The caller must not change them.
func (t Tallies) Within(span Span) Tallies {
	return t[t.from(span.From):t.from(max(span.From, span.To))]
}

// Set adds a tally, or replaces one.
func (t *Tallies) Set(tally Tally) {
	*t = slices.Replace(*t, t.from(tally.Offset), t.from(tally.Offset+1), tally)
}

// Remove forgets those in the span.
func (t *Tallies) Remove(span Span) {
	if first, last := t.from(span.From), t.from(span.To); first == 0 {
		*t = (*t)[last:]
	} else if first < last {
		*t = slices.Delete(*t, first, last)
	}
}

func (t Tallies) encode(w *codec.Writer) {
	w.Count(len(t))
	for _, tally := range t {
		w.Int(tally.Offset)
		w.Int(tally.Returns)
	}
}

func decodeTallies(r *codec.Reader) (t Tallies) {
	for range r.Count() {
		if tally := (Tally{Offset: r.Int(), Returns: r.Int()}); tally.Offset >= 0 && tally.Offset+1 > 0 {
			t.Set(tally)
		}
	}
	return t
}
