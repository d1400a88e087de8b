package operator

import (
	"fmt"
	"maps"
	"time"

	"tercet/node/api"
	"tercet/node/controller"
	"tercet/transport"
)

// Two steps that read a store at once would both send the same messages. So each first gets a claim from the leader of
// the store's first partition. A claim is not replicated: it prevents repeats, and nothing is lost without it.

const (
	claimLife    = 3 * time.Second
	claimRenewal = time.Second
	// claimPatience outlasts the claim of a node that has died.
	claimPatience = claimLife + time.Second
	claimRetry    = 50 * time.Millisecond
)

// claimReplay answers whether the asker has the claim.
const claimReplay = procedure[replayClaim, bool](firstMessageProcedure)

type replayClaim struct {
	Store   controller.PartitionID `json:"store"`
	Token   uint64                 `json:"token"`
	Release bool                   `json:"release,omitempty"`
	until   time.Duration
}

func (o *Operator) grantReplay(c replayClaim, reply func(bool, error)) {
	claims, now := o.messages.replays, o.Loop.Uptime()
	maps.DeleteFunc(claims, func(_ controller.PartitionID, old replayClaim) bool { return old.until <= now })
	if old, taken := claims[c.Store]; taken && old.Token != c.Token {
		reply(false, nil)
		return
	}
	if c.until = now + claimLife; c.Release {
		delete(claims, c.Store)
	} else {
		claims[c.Store] = c
	}
	reply(true, nil)
}

// claimStore renews the claim until it is released.
func (o *Operator) claimStore(sh shelf, done func(release func(), err error)) {
	first, deadline := sh.partitions[0], o.Loop.Uptime()+claimPatience
	claim := replayClaim{Store: first.ID, Token: o.Loop.Rand().Uint64()}
	ask := func(answered func(bool, error)) {
		claimReplay.ask(o, o.Broker.Placement(first).Leader, claim, answered)
	}
	var renewal transport.Timer
	var renew, attempt func()
	renew = func() {
		renewal = o.Loop.After(claimRenewal, func() {
			ask(func(bool, error) {})
			renew()
		})
	}
	release := func() {
		renewal.Stop()
		claim.Release = true
		ask(func(bool, error) {})
	}
	attempt = func() {
		ask(func(granted bool, err error) {
			switch {
			case granted:
				renew()
				done(release, nil)
			case o.Loop.Uptime() < deadline:
				o.Loop.After(claimRetry, attempt)
			case err != nil:
				done(nil, fmt.Errorf("the leader of %v does not answer: %w", sh, err))
			default:
				done(nil, fmt.Errorf("%w: another replay of %v is under way", api.ErrConflict, sh))
			}
		})
	}
	attempt()
}
