package checker

import "time"

var (
	input  = Partition{"input", 0}
	output = Partition{"output", 0}
	tabled = Partition{"table", 0}
)

// sparseTopic declares a topic of one partition. Tombstones stay for 10 s.
func (s *story) sparseTopic(p Partition) *SparseTopic {
	s.RecordSparseTopic(SparseTopic{Name: p.Topic, Partitions: 1, Compacted: p == tabled, TombstoneLife: 10 * time.Second, TrueClocks: true})
	return &s.sparse.topics[len(s.sparse.topics)-1]
}

func (s *story) incarnate(during Span, id string) *Incarnation {
	i := &Incarnation{during, "producer", id}
	s.RecordIncarnation(i)
	return i
}

// begin starts a transaction whose producer took its id at once.
func (s *story) begin() *Transaction {
	t := &Transaction{Number: len(s.sparse.transactions) + 1, Producer: s.incarnate(span(0, 0.5), "id")}
	s.RecordTransaction(t)
	return t
}

// commitAt starts a transaction whose commit takes the second from a time on.
func (s *story) commitAt(at float64, outcome Outcome) *Transaction {
	t := s.begin()
	t.Commit = &Effort{span(at, at+1), outcome}
	return t
}

// write has message n, with the key "k", acknowledged at offset n in the second from time n on.
func (s *story) write(t *Transaction, p Partition, n uint64) *Write {
	w := &Write{
		Effort: Effort{span(float64(n), float64(n+1)), Acked}, Client: "producer", Partition: p, Transaction: t,
		Entries: []Entry{{Message: Message{ID: n, Digest: n}, Key: "k"}}, Offset: int64(n),
	}
	s.RecordWrite(w)
	return w
}

// scan reads the committed messages below an offset, in the second from a time on.
func (s *story) scan(at float64, p Partition, next int64, ids ...uint64) *Scan {
	scan := &Scan{Span: span(at, at+1), Client: "reader", Partition: p, Committed: true, Next: next}
	for _, id := range ids {
		scan.Records = append(scan.Records, Record{Offset: int64(id), ID: id, Digest: id})
	}
	s.RecordScan(scan)
	return scan
}

func (s *story) finalScan(p Partition, ids ...uint64) *Scan {
	scan := s.scan(1000, p, 100, ids...)
	scan.Final, scan.Stable, scan.LogEnd = true, 100, 100
	return scan
}

func onlyIf(condition bool, ids ...uint64) []uint64 { return either(condition, ids, nil) }
