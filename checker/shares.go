package checker

import "slices"

// A Loan is one delivery of a record to a member of the share group. The span is that of the fetch, and the
// record's epoch that of the leader that lent it.
type Loan struct {
	Span
	Record
	Client    string
	Partition Partition
	// Deliveries is the count that came with it.
	Deliveries int
	// Finish is the acceptance or rejection, and Release the release. At most one is set.
	Finish, Release *Effort
}

// RecordLoan records a delivery when it arrives. The client fills in what it did about it.
func (h *History) RecordLoan(l *Loan) { h.sparse.loans = append(h.sparse.loans, l) }

// checkShares holds the share group to its promises for one partition.
func (w *sparseWorld) checkShares(l *sparseLog) {
	if !l.Shared {
		return
	}
	earlier := map[*fact][]*Loan{}
	for _, loan := range w.sparse.loans {
		if loan.Partition != l.partition {
			continue
		}
		f := w.facts[loan.ID]
		promise, reason := objection(f, loan.Record, &Scan{Span: loan.Span, Partition: loan.Partition, Committed: true})
		if promise == "" && f.offset >= 0 && f.offset != loan.Offset && !w.inWindow(loan.Span) {
			promise, reason = OffsetsStay, "it is "+f.String()
		}
		if promise != "" {
			w.broken(promise, "%s was lent message %d at %s offset %d at %s, but %s",
				loan.Client, loan.ID, l.partition, loan.Offset, seconds(loan.End), reason)
			continue
		}
		for _, before := range earlier[f] {
			w.checkRepeat(f, before, loan)
		}
		earlier[f] = append(earlier[f], loan)
	}
	if len(w.stalls) > 0 || len(w.windows) > 0 { // A loss may take the group's start, which is then the end.
		return
	}
	for _, f := range l.placed {
		if f.final && !slices.ContainsFunc(earlier[f], func(l *Loan) bool { return l.Finish != nil && l.Finish.Outcome != Refused }) {
			w.broken(SharedAll, "the group had no lag, but nobody had accepted or rejected %s, which was lent %d times", f, len(earlier[f]))
		}
	}
}

func (w *sparseWorld) checkRepeat(f *fact, before, loan *Loan) {
	confirmed := func(e *Effort) bool {
		return e != nil && e.Outcome == Acked && e.End < loan.Start && !w.inWindow(Span{before.Start, loan.End})
	}
	switch {
	case confirmed(before.Finish):
		w.broken(FinishedStays, "%s was lent to %s at %s, but %s had finished with it by %s",
			f, loan.Client, seconds(loan.End), before.Client, seconds(before.Finish.End))
	case confirmed(before.Release) && loan.Epoch == before.Epoch && loan.Deliveries <= before.Deliveries:
		w.broken(ReleasesCounted, "%s came to %s at %s as delivery %d, but %s had released delivery %d by %s",
			f, loan.Client, seconds(loan.End), loan.Deliveries, before.Client, before.Deliveries, seconds(before.Release.End))
	}
}
