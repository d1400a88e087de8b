package broker

import (
	"errors"
	"time"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/shard"
)

const accessTimeout = 10 * time.Second

// ErrAccessFixed is definite.
var ErrAccessFixed = errors.New("users, rules and quotas cannot be changed until every node has been upgraded")

// Gate is where front ends open their connections' sessions. It may be used before the broker has started.
func (b *Broker) Gate() *auth.Gate { return b.gate }

func (b *Broker) openGate() {
	b.gate = auth.NewGate(auth.Options{
		Config: b.options.Auth, Loop: b.loop, Logger: b.options.Logger, Audit: b.options.Audit, Refresh: b.Refresh,
		Table: func() *auth.Table {
			if b.metadata == nil {
				return nil
			}
			return b.metadata.Access()
		},
	})
	b.OnChange(b.gate.NoteChange)
}

// Audit is [auth.Session.Audit] for a change that ended with the error. It records one that was made, or may have been.
func Audit(session *auth.Session, err error, what string, details ...any) {
	if errors.Is(err, shard.ErrTimeout) {
		err, details = nil, append(details, "outcome", "unknown")
	}
	if err == nil {
		session.Audit(what, details...)
	}
}

// ChangeAccess changes users, rules and quotas, and answers once this node has applied that. It fails with one of the
// refusals of an [auth.Change], with [ErrAccessFixed], or as any change of the metadata does. The caller first asks
// [auth.Session.CheckManage], and afterwards calls [Audit] with the change as a value.
func (b *Broker) ChangeAccess(change auth.Change, done func(error)) {
	b.CheckAccess(change, func(err error) {
		if err != nil {
			done(err)
			return
		}
		b.submitChange(controller.Command{Access: &change}, accessTimeout, done)
	})
}

// CheckAccess is [Broker.ChangeAccess] for a client that only validates.
func (b *Broker) CheckAccess(change auth.Change, done func(error)) {
	switch err := change.Validate(); {
	case err != nil:
		done(err)
	case !b.Formed():
		done(ErrNoLeader)
	case !b.Supports(peer.LevelMembership):
		done(ErrAccessFixed)
	default:
		b.Refresh(func(err error) {
			if err == nil {
				err = b.metadata.Access().Check(change)
			}
			done(err)
		})
	}
}
