package broker

import (
	"slices"
	"time"

	"tercet/node/peer"
	"tercet/storage/codec"
)

const searchInterval = time.Second

// livePeer draws one, or returns zero.
func (b *Broker) livePeer() int32 {
	live := slices.DeleteFunc(b.options.Mesh.Peers(), func(node int32) bool { return !b.Alive(node) })
	if len(live) == 0 {
		return 0
	}
	return live[b.loop.Rand().IntN(len(live))]
}

// tickSearch asks a peer where the nodes are that this one does not hear. Two that have both changed their address
// cannot wait for the controller to tell them, since it may need both.
func (b *Broker) tickSearch() {
	now := b.loop.Uptime()
	if now < b.roster.searchAt || !b.Supports(peer.LevelMembership) {
		return
	}
	b.roster.searchAt = now + searchInterval
	unheard := slices.DeleteFunc(b.members(), b.Alive)
	if len(unheard) == 0 {
		return
	}
	through := b.livePeer()
	if through == 0 {
		return
	}
	var question codec.Writer
	for _, node := range unheard {
		question.Int(int64(node))
	}
	b.Call(through, procLocate, question.Buf, searchInterval, func(answer []byte, _ error) {
		r := codec.NewReader(answer)
		for _, node := range unheard {
			if address := r.Text(); address != "" && !b.closed {
				b.options.Mesh.Suggest(node, address)
			}
		}
	})
}

// serveLocate gives an address for each node, which is empty unless this one hears it.
func (b *Broker) serveLocate(_ int32, args []byte, reply func([]byte, error)) {
	var w codec.Writer
	for r, left := codec.NewReader(args), peer.MaxNodes; r.Len() > 0 && left > 0; left-- {
		profile, alive := b.options.Mesh.ProfileOf(int32(r.Int()))
		if !alive {
			profile.PeerAddress = ""
		}
		w.Text(profile.PeerAddress)
	}
	reply(w.Buf, nil)
}
