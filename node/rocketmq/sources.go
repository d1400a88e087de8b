package rocketmq

import (
	"slices"

	"tercet/node/auth"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// Retry and dead-letter topics, and that of abandoned half messages, hold copies of other topics' messages. A copy
// names its source in a property, and is handed only to those who may read that topic too.

// maxSources bounds those of one read or one batch.
const maxSources = 64

// sourcesOf names the other topics that a record of this one came through.
func sourcesOf(topic string, record batch.Record) (sources []string) {
	// The last of a name is the one that clients keep, and that this package has added or checked.
	follow := func(property string) {
		for _, h := range slices.Backward(record.Headers) {
			if h.Key == property {
				topic, sources = string(h.Value), append(sources, string(h.Value))
				return
			}
		}
	}
	if _, owned := auth.GroupOwning(topic); owned {
		follow(remoting.PropertyRetryTopic)
	}
	if topic == remoting.AbandonedTopic {
		follow(remoting.PropertyRealTopic)
	}
	return sources
}

func (r *request) checkSources(sources []string) error {
	for _, source := range sources {
		if err := r.checkTopic(auth.Read, source); err != nil {
			return err
		}
	}
	return nil
}

// A sourceLog notes, off the loop, where the copies of each source begin. The loop then decides how far to go.
type sourceLog struct {
	names   []string
	offsets []int64
}

// note returns whether there is room for more.
func (l *sourceLog) note(topic string, offset int64, record batch.Record) bool {
	for _, source := range sourcesOf(topic, record) {
		if !slices.Contains(l.names, source) {
			l.names, l.offsets = append(l.names, source), append(l.offsets, offset)
		}
	}
	return len(l.names) < maxSources
}

// stopAtDenied ends a read before the first copy that its consumer may not have, and refuses a pull that has come to
// it. To pass over it would lose it for the whole group.
func (p *pulling) stopAtDenied(l *sourceLog, found *readAhead, scanned *scanResult) error {
	at := slices.IndexFunc(l.names, func(name string) bool { return !p.session.Allows(auth.Read, auth.SiftedTopic(name)) })
	if at < 0 {
		return nil
	}
	if scanned.next = l.offsets[at]; scanned.next == p.offset {
		return refuse(remoting.NoPermission, "offset %d holds a copy from another topic: %v", p.offset, p.checkTopic(auth.Read, l.names[at]))
	}
	kept, _ := slices.BinarySearch(found.offsets, scanned.next)
	clear(found.messages[kept:])
	found.offsets, found.messages = found.offsets[:kept], found.messages[:kept]
	return nil
}
