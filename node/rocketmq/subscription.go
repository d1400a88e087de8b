package rocketmq

import (
	"cmp"
	"slices"

	"tercet/node/remoting"
	"tercet/node/rocketmq/filter"
)

const tagKind = "TAG"

// A subscription is what one consumer wants of one topic.
type subscription struct {
	Topic      string `json:"topic"`
	Kind       string `json:"expressionType"`
	Expression string `json:"subString"`
	// Version rises with each change.
	Version int64 `json:"subVersion"`

	// filter is nil to take everything. A subscription with an error is refused when it pulls.
	filter *filter.Filter
	err    error
}

func (u *subscription) compile() {
	u.Kind = cmp.Or(u.Kind, tagKind)
	if u.filter, u.err = filter.Compile(u.Kind, u.Expression); u.err != nil {
		u.err = refuse(remoting.BadFilter, "the filter %.100q: %v", u.Expression, u.err)
	}
}

func (u *subscription) selectsAs(other *subscription) bool {
	return u.Kind == other.Kind && u.Expression == other.Expression
}

func (u *subscription) matches(properties remoting.Properties) bool {
	return u.filter.Matches(func(name string) (string, bool) {
		value := properties.Get(name)
		return value, value != ""
	})
}

func subscriptionTo(topic string, subscriptions []subscription) *subscription {
	if at := slices.IndexFunc(subscriptions, func(u subscription) bool { return u.Topic == topic }); at >= 0 {
		return &subscriptions[at]
	}
	return nil
}

// prepareFilterCheck is the whole of that request, but for its right.
func prepareFilterCheck(_ *decoder, r *request) (any, error) {
	var body struct {
		Subscription subscription `json:"subscriptionData"`
	}
	if err := r.decodeBody(&body); err != nil {
		return nil, err
	}
	body.Subscription.compile()
	return &body.Subscription, body.Subscription.err
}

// findSubscription returns the caller's own, since the consumers of a group may differ, or nil if that is not
// known yet. A push consumer gives it only in heartbeats, which may follow its first pulls on a connection by half
// a minute. With guess set, one that the whole group shares will do.
func (p *pulling) findSubscription(guess bool) *subscription {
	if p.prepared != nil {
		return p.prepared.(*subscription)
	}
	topic, version := p.queue.topic.Name, p.args.IntOr("subVersion", 0)
	for _, prefix := range [...]string{clusteringPrefix, broadcastPrefix} {
		if held := p.conn.claims[prefix+p.group.name]; held != nil {
			if own := subscriptionTo(topic, held.subscriptions); own != nil && own.Version >= version {
				return own
			}
		}
	}
	// The Java client checks tags again itself. The Go client says TAG whatever its filter is, and gives no version.
	if version > 0 && cmp.Or(p.Fields["expressionType"], tagKind) == tagKind {
		return &subscription{}
	}
	if !guess && version == 0 {
		return nil
	}
	var shared *subscription
	for _, consumer := range profilesOf(p.conn.server.consumersOf(p.group.name)) {
		switch theirs := subscriptionTo(topic, consumer.Consumer.Subscriptions); {
		case theirs == nil:
		case version > 0 && theirs.Version == version:
			theirs.compile()
			return theirs
		case shared == nil:
			shared = theirs
		case !shared.selectsAs(theirs):
			guess = false
		}
	}
	if !guess || shared == nil {
		return nil
	}
	shared.compile()
	return shared
}
