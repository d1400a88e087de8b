package broker

import (
	"errors"
	"fmt"
	"time"

	"tercet/node/shard"
	"tercet/storage/codec"
)

// handBackPatience outlasts a hand-over, which Raft abandons after a second.
const handBackPatience = 3 * time.Second

// The outcomes of [Broker.ElectPreferred] that change nothing.
var (
	ErrPreferredLeads = errors.New("the preferred leader already leads")
	ErrPreferredUnfit = errors.New("the preferred leader is down, or not in sync")
)

// ElectPreferred has a shard's leader hand it to its first replica. It succeeds once that one serves.
func (b *Broker) ElectPreferred(id shard.ID, timeout time.Duration, done func(error)) {
	preferred := b.metadata.Shard(id).Nodes()[0]
	if b.host.Leader(id).Node == preferred {
		done(ErrPreferredLeads)
		return
	}
	patience := min(timeout, handBackPatience)
	deadline := b.loop.Uptime() + patience
	var await func()
	await = func() {
		switch {
		case b.host.Leader(id).Node == preferred:
			done(nil)
		case b.loop.Uptime() >= deadline || b.closed:
			done(fmt.Errorf("%w: node %d has not taken over yet", shard.ErrTimeout, preferred))
		default:
			b.loop.After(callRetry, await)
		}
	}
	b.callLeader(id, procHandBack, numbers(int64(id)).Buf, patience, func(r *codec.Reader, err error) {
		switch {
		case errors.Is(err, ErrNoLeader), err == nil && r.Int() == 0:
			done(ErrPreferredUnfit)
		case err != nil:
			done(err)
		default:
			await()
		}
	})
}

// serveHandBack answers 1 if the hand-over has begun or is done, and 0 if it cannot be.
func (b *Broker) serveHandBack(_ int32, args []byte, reply func([]byte, error)) {
	switch led := b.led[shard.ID(codec.NewReader(args).Int())]; {
	case led == nil:
		reply(nil, shard.ErrNotLeader)
	case led.replica.HandBack():
		reply(numbers(1).Buf, nil)
	default:
		reply(numbers(0).Buf, nil)
	}
}
