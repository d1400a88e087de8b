package operator

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/partition"
	"tercet/node/rocketmq"
)

// retriesExhausted is the one reason that RocketMQ has.
const retriesExhausted = "retries"

var deathReasons = []string{"rejected", "expired", "maxlen", "delivery_limit", retriesExhausted}

// A death is where and why a message died.
type death struct {
	// origin is nil if the message does not say.
	origin *api.Ref
	reason string
	count  int64
	// sources has the topics that a RocketMQ message came through.
	sources []string
}

// deathOf may be called off the loop.
func (sh shelf) deathOf(m *sighting) death {
	if sh.Kind == api.KindQueue {
		d := amqp.Describe(m.content).Death
		if d == nil {
			return death{}
		}
		return death{origin: &api.Ref{Kind: api.KindQueue, Vhost: sh.Vhost, Name: d.Queue}, reason: d.Reason, count: d.Count}
	}
	copied := rocketmq.DescribeCopy(sh.Name, m.content.Record())
	if len(copied.Sources) == 0 {
		return death{}
	}
	group, _ := auth.GroupOwning(sh.Name)
	return death{origin: &api.Ref{Kind: api.KindGroup, Name: group}, reason: retriesExhausted, count: copied.Failures, sources: copied.Sources}
}

// hasKey takes any one of RocketMQ's keys too, which are parted by spaces.
func (m *sighting) hasKey(key string) bool {
	own := string(amqp.Describe(m.content).Key)
	return own == key || rocketmq.UniqueKey(m.content) != "" && slices.Contains(strings.Fields(own), key)
}

func (m *sighting) passes(f *api.DeadLetterFilter) bool {
	return (f.Origin == "" || m.origin != nil && m.origin.Name == f.Origin || slices.Contains(m.sources, f.Origin)) &&
		(f.Reason == "" || m.reason == f.Reason) && (f.Key == "" || m.hasKey(f.Key)) &&
		m.storedAt >= f.Since && (f.Until == 0 || m.storedAt <= f.Until) && bytes.Contains(m.content.Value(), []byte(f.Contains))
}

func checkFilter(f api.DeadLetterFilter) error {
	switch {
	case f.Limit < 1 || f.Limit > api.MaxLimit:
		return fmt.Errorf("%w: give a limit from 1 to %d", api.ErrInvalid, api.MaxLimit)
	case f.Reason != "" && !slices.Contains(deathReasons, f.Reason):
		return fmt.Errorf("%w: the reasons are %s", api.ErrInvalid, strings.Join(deathReasons, ", "))
	case f.Offset != nil && (*f.Offset < 0 || *f.Offset >= fromEnd), f.Since < 0, f.Until < 0, f.MaxBody < 0:
		return fmt.Errorf("%w: give an offset, times and a max_body from 0", api.ErrInvalid)
	case f.Offset == nil && f.Partition != 0:
		return fmt.Errorf("%w: a partition goes with an offset", api.ErrInvalid)
	}
	return nil
}

// openStore finds a store that the user may read. Each copy in a topic needs a right of its own.
func (o *Operator) openStore(s *auth.Session, f api.DeadLetterFilter, done func(shelf, error)) {
	finish := func(sh shelf, err error) {
		if err = cmp.Or(err, checkFilter(f)); err == nil && sh.Kind == api.KindQueue && !isStore(sh.queue) {
			err = fmt.Errorf("%w: %v is a stream or reads a topic, so it can only be browsed", api.ErrConflict, sh)
		}
		// That can walk every queue, so only the first page asks. A cursor is valid for no other shelf.
		if err == nil && sh.Kind == api.KindQueue && f.Cursor == "" && o.isOnlyAnOrigin(sh.queue) {
			err = fmt.Errorf("%w: %v collects no dead letters, but sends its own to another queue; list the stores to find it", api.ErrConflict, sh)
		}
		done(sh, err)
	}
	switch {
	case f.Kind != api.KindTopic:
		o.openShelf(s, f.Ref, finish)
	case !strings.HasPrefix(f.Name, auth.DeadPrefix):
		done(shelf{}, fmt.Errorf("%w: the name of a dead-letter topic is %sGROUP", api.ErrInvalid, auth.DeadPrefix))
	default:
		if err := s.Check(auth.Read, auth.SiftedTopic(f.Name)); err != nil {
			done(shelf{}, err)
			return
		}
		o.findShelf(f.Ref, finish)
	}
}

// sweepStore finds a page of dead letters. Its cursor ends where the store did at the first page, so that one which
// dies again is not met again.
func (o *Operator) sweepStore(s *auth.Session, sh shelf, f api.DeadLetterFilter, done func(*sweep, error)) {
	w := o.newSweep(o.unreplayed(sh), f.Limit, f.MaxBody)
	w.match = func(m *sighting) bool {
		m.death = sh.deathOf(m)
		return m.passes(&f)
	}
	w.admit = func(m *sighting) bool {
		return !slices.ContainsFunc(m.sources, func(topic string) bool { return !s.Allows(auth.Read, auth.SiftedTopic(topic)) })
	}
	var only *int32
	if f.Offset != nil {
		only = &f.Partition
	}
	if err := w.resume(only, f.Cursor); err != nil {
		done(nil, err)
		return
	}
	if f.Offset != nil && f.Cursor == "" {
		w.tracks[0].unread = partition.Span{From: *f.Offset, To: *f.Offset + 1}
	}
	w.run(func() { done(w, w.failure()) })
}

// DeadLetters gives those of a store's messages that pass the filter, oldest first, and have not been replayed.
func (o *Operator) DeadLetters(s *auth.Session, f api.DeadLetterFilter, done func(api.DeadLetters, error)) {
	o.openStore(s, f, func(sh shelf, err error) {
		if err != nil {
			done(api.DeadLetters{}, err)
			return
		}
		o.sweepStore(s, sh, f, func(w *sweep, err error) {
			if err != nil {
				done(api.DeadLetters{}, err)
				return
			}
			page := api.DeadLetters{DeadLetters: make([]api.DeadLetter, len(w.found))}
			page.Cursor, page.More = w.cursor(true)
			o.Loop.Offload(func() {
				for i, m := range w.found {
					if page.DeadLetters[i] = (api.DeadLetter{Message: m.present(), Origin: m.origin, Reason: m.reason, Deaths: m.count}); m.sources != nil {
						page.DeadLetters[i].Topic = m.sources[0]
					}
				}
			}, func() { o.afterQuota(s, auth.Out, w.bytes, func() { done(page, nil) }) })
		})
	})
}
