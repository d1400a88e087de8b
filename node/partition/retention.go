package partition

import (
	"tercet/node/controller"
	"tercet/storage/codec"
)

// A partition may overrun its limits by a sixteenth, or this long, so that it is trimmed in steps.
const (
	slackDivisor   = 16
	maxSlackMillis = 5 * 60 * 1000
)

// A Trim deletes the records before an offset. Its command is:
//
//	verb | version | partition id | offset | first time | first position
type Trim struct {
	// Offset is -1 for all that there are.
	Offset int64
	// These are storedAt and the end position of the first batch that stays, or zero.
	firstTime, firstPosition int64
}

// Command returns what [Machine.Apply] takes. The result is the partition's new start.
func (t Trim) Command(id controller.PartitionID) []byte {
	w := newCommand(verbTrim, id)
	w.Int(t.Offset)
	w.Int(t.firstTime)
	w.Int(t.firstPosition)
	return w.Buf
}

func (p *Partition) trim(r *codec.Reader) (start int64, err error) {
	t := Trim{Offset: r.Int(), firstTime: r.Int(), firstPosition: r.Int()}
	if t.Offset == -1 {
		t.Offset = p.end
	}
	switch {
	case r.Finish() != nil:
		return 0, codec.ErrMalformed
	case t.Offset < 0 || t.Offset > p.end:
		return 0, ErrOffsetOutOfRange
	}
	p.start = max(p.start, t.Offset)
	p.firstTime, p.firstPosition = max(p.firstTime, t.firstTime), max(p.firstPosition, t.firstPosition)
	return p.start, nil
}

// expired reports whether a batch with this time and end position may go. As in Kafka, what stays is
// never less than the limit on bytes.
func (p *Partition) expired(storedAt, endPosition int64, limits controller.Retention, nowMillis int64) bool {
	return limits.Millis >= 0 && nowMillis-storedAt > limits.Millis ||
		limits.Bytes >= 0 && p.written-endPosition >= limits.Bytes
}

// MayExpire reports, without reading anything, whether [Reader.FindExpiry] is worth calling.
func (p *Partition) MayExpire(limits controller.Retention, nowMillis int64) bool {
	slackMillis, slackBytes := min(limits.Millis/slackDivisor, maxSlackMillis), limits.Bytes/slackDivisor
	return p.start < p.end && p.expired(p.firstTime+slackMillis, p.firstPosition+slackBytes, limits, nowMillis)
}

// FindExpiry returns the trim that brings a partition within its limits. Offsets that this node lacks go
// once a later batch has expired.
func (r *Reader) FindExpiry(p *Partition, limits controller.Retention, nowMillis int64, done func(Trim, error)) {
	v, frozen, t := p.view(r.Store.Index), Partition{written: p.written}, Trim{Offset: p.start}
	var err error
	// Compaction leaves fewer bytes than positions say, so they are counted back from the end.
	recount := p.plan != Plan{}
	r.Loop.Offload(func() {
		position := frozen.written
		if recount && limits.Bytes >= 0 {
			if err = v.walk(v.start, func(e extent) bool { position -= int64(e.size()); return true }); err != nil {
				return
			}
		}
		err = v.walk(v.start, func(e extent) bool {
			if position += int64(e.size()); !recount {
				position = e.endPosition()
			} else if limits.Bytes < 0 {
				position = 0
			}
			if !frozen.expired(e.storedAt, position, limits, nowMillis) {
				if e.base <= t.Offset {
					t.firstTime, t.firstPosition = e.storedAt, position
				}
				return false
			}
			t.Offset = e.end()
			return true
		})
	}, func() { done(t, err) })
}
