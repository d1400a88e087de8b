package shard

import (
	"fmt"

	"tercet/node/peer"
	"tercet/storage/codec"
)

const (
	minPartBytes = 4 << 10
	partsPerTick = 4
	// A snapshot that has not helped is sent again after this long, and then twice as long.
	minTransferRetryTicks = 20
	maxTransferRetryTicks = 320
)

// A transfer is the snapshot that one follower is being sent.
type transfer struct {
	preparing bool
	encoded   []byte // nil once it is sent
	sent      int
	// index is the snapshot's. The entries after it are kept while the follower needs a snapshot.
	index                 uint64
	retryTick, retryTicks uint64
}

// tickTransfer is called while the follower needs a snapshot.
func (r *Replica) tickTransfer(to peer.ID, t *transfer) {
	h := r.host
	if t.encoded != nil {
		r.sendParts(to, t)
		return
	}
	if t.preparing || h.ticks < t.retryTick {
		return
	}
	t.preparing, t.index = true, r.applied
	office := r.office
	h.checkpoint(func(release func()) {
		var encoded []byte
		var err error
		h.Loop.Offload(func() { encoded, err = readSnapshot(h.Store.Index, r.id) }, func() {
			release()
			switch t.preparing = false; {
			case h.stopped || r.office != office:
			case err != nil:
				h.IndexFailed(fmt.Errorf("reading a snapshot of shard %d: %w", r.id, err))
			default:
				t.encoded, t.sent = encoded, 0
				r.sendParts(to, t)
			}
		})
	})
}

func (r *Replica) sendParts(to peer.ID, t *transfer) {
	h := r.host
	for range partsPerTick {
		frame := h.mesh.Frame(to.Node(), peer.Data)
		if frame == nil {
			return
		}
		end := min(t.sent+max(h.ReplicationBytes, minPartBytes), len(t.encoded))
		part := snapshotPart{
			shard: r.id, to: to, offset: uint64(t.sent), data: t.encoded[t.sent:end],
			snapshotSource: snapshotSource{leader: h.self, term: r.term, index: t.index, size: uint64(len(t.encoded))},
		}
		part.send(frame)
		if t.sent = end; end == len(t.encoded) {
			t.retryTicks = min(max(2*t.retryTicks, minTransferRetryTicks), maxTransferRetryTicks)
			t.encoded, t.retryTick = nil, h.ticks+t.retryTicks
			return
		}
	}
}

// A snapshotSource tells one snapshot's parts from another's.
type snapshotSource struct {
	leader            peer.ID
	term, index, size uint64
}

type snapshotPart struct {
	shard ID
	to    peer.ID
	snapshotSource
	offset uint64
	data   []byte
}

func (p *snapshotPart) send(f *peer.Frame) {
	f.Byte(messageSnapshotPart)
	for _, number := range [...]uint64{
		uint64(p.shard), uint64(p.to), uint64(p.leader), p.term, p.index, p.size, p.offset,
	} {
		f.Uint(number)
	}
	f.Count(len(p.data))
	f.Share(p.data)
}

func decodeSnapshotPart(r *codec.Reader) (*snapshotPart, error) {
	p := &snapshotPart{
		shard: ID(r.Uint()), to: peer.ID(r.Uint()),
		snapshotSource: snapshotSource{leader: peer.ID(r.Uint()), term: r.Uint(), index: r.Uint(), size: r.Uint()},
		offset:         r.Uint(), data: r.Bytes(),
	}
	if p.size > maxSnapshotBytes {
		return nil, fmt.Errorf("a snapshot of %d bytes is over the limit of %d", p.size, maxSnapshotBytes)
	}
	return p, r.Err()
}
