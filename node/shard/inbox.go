package shard

import (
	"slices"

	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// An inbox is the receiving end of one channel. It is replicated state.
//
// Commands below next have been applied, each once. results holds the results of the last
// len(results) of them: those that the sender may still ask for.
type inbox struct {
	boot    uint64
	next    uint64
	results [][]byte
	unsaved bool
}

// A receipt carries the results of one envelope back to its sender.
type receipt struct {
	target  ID
	sender  sender
	boot    uint64
	replyTo int32 // not sent
	first   uint64
	results [][]byte
}

func (r *Replica) inbox(from sender) *inbox {
	in := r.inboxes.get(from)
	if in == nil {
		in = &inbox{unsaved: true}
		r.inboxes.set(from, in)
	}
	return in
}

// accept calls apply with the position of each command that is new. It returns nil for an
// envelope from an earlier life of its sender, or one that has overtaken another.
func (in *inbox) accept(e *envelope, apply func(i int) []byte) *receipt {
	if e.boot > in.boot {
		*in = inbox{boot: e.boot, unsaved: true}
	}
	if e.boot == in.boot && e.acknowledged > in.next {
		// Only a reform loses commands whose results the sender has.
		*in = inbox{boot: e.boot, next: e.acknowledged, unsaved: true}
	}
	if e.boot < in.boot || e.first > in.next {
		return nil
	}
	in.unsaved = true
	if oldest := in.oldest(); e.acknowledged > oldest {
		in.results = slices.Delete(in.results, 0, int(min(e.acknowledged, in.next)-oldest))
	}

	results := make([][]byte, len(e.commands))
	for i := range e.commands {
		number := e.first + uint64(i)
		if number < in.next && failpoint.Bug("apply-repeated-commands") {
			apply(i)
		}
		if number == in.next {
			in.results = append(in.results, apply(i))
			in.next++
		}
		if oldest := in.oldest(); number >= oldest {
			results[i] = in.results[number-oldest]
		}
	}
	return &receipt{
		target: e.target, sender: e.sender, boot: e.boot, replyTo: e.replyTo, first: e.first, results: results,
	}
}

func (in *inbox) oldest() uint64 { return in.next - uint64(len(in.results)) }

func (in *inbox) encode(w *codec.Writer) {
	w.Uint(in.boot)
	w.Uint(in.next)
	encodeResults(w, in.results)
}

func decodeInbox(r *codec.Reader) *inbox {
	return &inbox{boot: r.Uint(), next: r.Uint(), results: decodeResults(r)}
}

func (a *receipt) encode(w *codec.Writer) {
	w.Uint(uint64(a.target))
	w.Uint(uint64(a.sender))
	w.Uint(a.boot)
	w.Uint(a.first)
	encodeResults(w, a.results)
}

func decodeReceipt(r *codec.Reader) *receipt {
	return &receipt{
		target: ID(r.Uint()), sender: sender(r.Uint()), boot: r.Uint(), first: r.Uint(),
		results: decodeResults(r),
	}
}

func encodeResults(w *codec.Writer, results [][]byte) {
	w.Count(len(results))
	for _, result := range results {
		w.Bytes(result)
	}
}

func decodeResults(r *codec.Reader) [][]byte {
	results := make([][]byte, min(r.Count(), maxPendingCommands))
	for i := range results {
		results[i] = slices.Clone(r.Bytes())
	}
	return results
}
