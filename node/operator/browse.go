package operator

import (
	"cmp"
	"fmt"
	"slices"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/partition"
)

// Browse gives committed messages of a topic, or those that a queue is not done with, and consumes nothing.
func (o *Operator) Browse(s *auth.Session, ref api.Ref, b api.Browse, done func(api.Messages, error)) {
	o.openShelf(s, ref, func(sh shelf, err error) {
		w := o.newSweep(sh, b.Limit, b.MaxBody)
		if err = cmp.Or(err, checkBrowse(b)); err == nil {
			err = w.resume(b.Partition, b.Cursor)
		}
		if err != nil {
			done(api.Messages{}, err)
			return
		}
		w.position(b, func(err error) {
			if err != nil {
				done(api.Messages{}, err)
				return
			}
			w.run(func() { w.answerBrowse(s, done) })
		})
	})
}

func checkBrowse(b api.Browse) error {
	switch {
	case countGiven(b.Offset != nil, b.Time != nil, b.Last) > 1:
		return fmt.Errorf("%w: give only one of offset, time and last", api.ErrInvalid)
	case b.Offset != nil && (*b.Offset < 0 || *b.Offset >= fromEnd), b.Time != nil && *b.Time < 0, b.MaxBody < 0:
		return fmt.Errorf("%w: give an offset, a time and a max_body from 0", api.ErrInvalid)
	case b.Limit < 0 || b.Limit > api.MaxLimit:
		return fmt.Errorf("%w: give a limit from 0 to %d", api.ErrInvalid, api.MaxLimit)
	}
	return nil
}

// position sets where each track begins. A cursor overrides the rest.
func (w *sweep) position(b api.Browse, done func(error)) {
	var failure error
	w.newest = b.Last && b.Cursor == ""
	await.Each(len(w.tracks), func(i int, finished func()) {
		switch t := w.tracks[i]; {
		case t.unread.From == fromEnd:
			w.Broker.Peek(w.shelf.peek(t.index, partition.Span{}, 0), func(peeked broker.Peeked, err error) {
				if t.err = err; err == nil {
					t.unread.From = peeked.End
				}
				finished()
			})
			return
		case b.Cursor != "":
		case b.Last:
			t.window = int64(b.Limit)
		case b.Offset != nil:
			t.unread.From = *b.Offset
		case b.Time != nil:
			w.Broker.FindOffset(w.shelf.partitions[t.index], *b.Time, func(offset int64, err error) {
				if t.unread.From = offset; err != nil {
					failure = fmt.Errorf("partition %d of %v cannot be searched by time: %w", t.index, w.shelf, err)
				}
				finished()
			})
			return
		}
		finished()
	}, func() { done(failure) })
}

func (w *sweep) answerBrowse(s *auth.Session, done func(api.Messages, error)) {
	page := api.Messages{Messages: make([]api.Message, len(w.found))}
	page.Cursor, page.More = w.cursor(false)
	if err := w.failure(); !slices.ContainsFunc(w.tracks, func(t *track) bool { return t.err == nil }) {
		done(page, err)
		return
	} else if err != nil {
		page.Incomplete = err.Error()
	} else if w.newest && len(w.turns) > 0 {
		page.Incomplete = fmt.Sprintf("%v was too short to find the last messages of every partition", sweepTime)
	}
	w.Loop.Offload(func() {
		for i := range w.found {
			page.Messages[i] = w.found[i].present()
		}
	}, func() { w.afterQuota(s, auth.Out, w.bytes, func() { done(page, nil) }) })
}
