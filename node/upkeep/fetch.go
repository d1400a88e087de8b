package upkeep

import (
	"errors"
	"slices"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/probe"
)

// maxFetchBytes is the most that a peer is asked for at once, unless one batch is larger.
const maxFetchBytes = 4 << 20

// One replica asks another for batches:
//
//	question  shard | epoch | partition | from | to | max bytes | the plan's Purged, unless that is 0
//	answer    an encoded bundle, or: zero | the first offset after from that it may have, or askLater
//
// Whatever a replica has applied in the same epoch is committed, so any of them will do.

// askLater is the answer of a replica that has the batches, but must first compact them.
const askLater = -1

// A refusal says that no peer gave the first offset that was asked for.
type refusal struct {
	// resume is the first offset that one of them may have.
	resume int64
	// absent lists the nodes that are down. interrupted is set if one that is up gave no answer.
	absent      []int32
	interrupted bool
}

// fetch asks the shard's other replicas in turn. done gets a bundle that holds the first offset, or else
// a refusal.
func (k *Keeper) fetch(h held, request partition.Request, done func(partition.Bundle, *refusal)) {
	var w codec.Writer
	w.Uint(uint64(h.replica.ID()))
	w.Uint(h.replica.Epoch())
	w.Uint(uint64(h.ID()))
	w.Int(request.From)
	w.Int(request.To)
	w.Count(min(request.MaxBytes, maxFetchBytes, 4*k.Host.ReplicationBytes))
	if purged := h.Plan().Purged; purged > 0 {
		w.Int(purged)
	}

	nodes := slices.DeleteFunc(slices.Clone(h.replica.Seats()), func(node int32) bool { return node == k.Host.Self().Node() })
	k.Loop.Rand().Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	refused := &refusal{resume: request.To}
	var askNext func()
	askNext = func() {
		for len(nodes) > 0 && !k.Mesh.Alive(nodes[0]) {
			refused.absent, nodes = append(refused.absent, nodes[0]), nodes[1:]
		}
		if len(nodes) == 0 {
			done(partition.Bundle{}, refused)
			return
		}
		node := nodes[0]
		nodes = nodes[1:]
		k.Host.Ask(node, w.Buf, func(answer []byte, answered bool) {
			if r := codec.NewReader(answer); r.Byte() == 0 {
				resume := r.Int()
				if resume > request.From {
					refused.resume = min(refused.resume, resume)
				}
				refused.interrupted = refused.interrupted || !answered || resume == askLater
				askNext()
				return
			}
			var bundle partition.Bundle
			var err error
			k.offload(func() { bundle, err = partition.DecodeBundle(answer) }, func() {
				if span := bundle.Span(); err == nil && bundle.ID == h.ID() && span.From <= request.From && request.From < span.To {
					done(bundle, nil)
					return
				}
				k.Logger.Warn("a peer sent messages that cannot be used", "peer", node, "cause", err)
				askNext()
			})
		})
	}
	askNext()
}

// Answer serves another node's fetch, from this node's own disk.
func (k *Keeper) Answer(question []byte, reply func([]byte)) {
	r := codec.NewReader(question)
	replica, epoch, id := k.Host.Replica(shard.ID(r.Uint())), r.Uint(), controller.PartitionID(r.Uint())
	request := partition.Request{
		Span: partition.Span{From: r.Int(), To: r.Int()}, MaxBytes: int(min(r.Uint(), maxFetchBytes)), AtLeastOne: true,
	}
	var purged int64
	if r.Len() > 0 {
		purged = r.Int()
	}
	refuse := func(resume int64) {
		w := codec.Writer{Buf: []byte{0}}
		w.Int(resume)
		reply(w.Buf)
	}
	h, found := find(replica, id)
	if r.Finish() != nil || !found || replica.Epoch() != epoch || request.From >= h.End() {
		refuse(request.To)
		return
	}
	misleads := h.MayMislead(purged)
	k.Reader.Read(h.Partition, request, func(bundle partition.Bundle, err error) {
		missing := k.noteReadError(h, err)
		switch {
		case missing != nil:
			refuse(missing.To)
		case err != nil:
			refuse(h.Start())
		case misleads(bundle):
			refuse(askLater)
		default:
			var w codec.Writer
			k.offload(func() { bundle.Encode(&w) }, func() { reply(w.Buf) })
		}
	})
}

// Read is [partition.Reader.Read], which takes what this node lacks from a peer.
func (k *Keeper) Read(r *shard.Replica, p *partition.Partition, request partition.Request, done func([]partition.Stored, error)) {
	h := held{replica: r, Partition: p}
	k.Reader.Read(p, request, func(bundle partition.Bundle, err error) {
		missing := k.noteReadError(h, err)
		if missing == nil {
			done(bundle.Batches(), err)
			return
		}
		request.From = max(request.From, missing.From) // past any gap before it
		k.fetch(h, request, func(bundle partition.Bundle, refused *refusal) {
			switch {
			case p.Dropped():
				done(nil, partition.ErrAbsent)
			case refused != nil:
				done(nil, err)
			case bundle.Bytes() > request.MaxBytes && !request.AtLeastOne:
				done(nil, nil)
			default:
				k.Probe.Mark(probe.ReadFromPeer)
				done(bundle.Batches(), nil)
			}
		})
	})
}

// NoteError is told how any other read of a partition ended.
func (k *Keeper) NoteError(r *shard.Replica, p *partition.Partition, err error) {
	_ = k.noteReadError(held{replica: r, Partition: p}, err)
}

// noteReadError plans the repair of what a read found missing, and returns that.
func (k *Keeper) noteReadError(h held, err error) *partition.Missing {
	missing, isMissing := errors.AsType[*partition.Missing](err)
	switch {
	case isMissing && !k.closed:
		k.lack(h, missing.Span, missing.Cause)
	case err != nil:
		k.noteFailure(err)
	}
	return missing
}
