package batch

import (
	"fmt"
	"math"
)

// MaxRequestBytes is how much a [Validator] decompresses before it refuses compressed batches.
const MaxRequestBytes = 256 << 20

// A Validator checks the batches of one request, and bounds the work that they cause together.
type Validator struct {
	decompressed int
	// Keyless is set if the last valid batch has a record without a key.
	Keyless bool
}

// Validate checks what a producer sent for one partition, down to each record, and returns the
// same bytes as a Batch. It may decompress, so call it off the loop.
//
// Some clients leave the max timestamp unset, which would break look-ups by time, so a wrong one
// is corrected in place. The error is an [ErrCorrupt], an [ErrInvalid] or an [ErrTooLarge].
func (v *Validator) Validate(raw []byte) (Batch, error) {
	b := Batch(raw)
	switch {
	case len(b) == 0:
		return nil, fmt.Errorf("%w: no batch was sent", ErrInvalid)
	case len(b) > magicAt && b[magicAt] != magic:
		return nil, fmt.Errorf("%w: message format %d, but only format 2 (Kafka 0.11 and later) is served",
			ErrInvalid, b[magicAt])
	case len(b) >= HeaderSize && b.statedSize() >= HeaderSize && b.statedSize() < int64(len(b)):
		return nil, fmt.Errorf("%w: more than one batch for a partition", ErrInvalid)
	}
	if err := b.Verify(); err != nil {
		return nil, err
	}
	if problem := b.headerProblem(); problem != "" {
		return nil, fmt.Errorf("%w: %s", ErrInvalid, problem)
	}
	if b.Codec() != None && v.decompressed >= MaxRequestBytes {
		return nil, fmt.Errorf("%w: its request decompresses to more than %d MiB", ErrTooLarge, MaxRequestBytes>>20)
	}
	maxTimestamp := int64(math.MinInt64)
	v.Keyless = false
	err := b.walk(&v.decompressed, func(_ int32, millis int64, content Content) bool {
		maxTimestamp, v.Keyless = max(maxTimestamp, millis), v.Keyless || content.Key() == nil
		return true
	})
	if err != nil {
		return nil, err
	}
	if maxTimestamp != b.MaxTimestamp() {
		b.seal(maxTimestamp)
	}
	return b, nil
}

// headerProblem names the first rule for producers that the header breaks, if any.
func (b Batch) headerProblem() string {
	attributes := b.int16At(attributesAt)
	switch {
	case b.int64At(0) != 0:
		return "the base offset is not 0"
	case attributes&controlBit != 0:
		return "a client may not write a control batch"
	case b.Transactional() && b.ProducerID() == NoProducer.ID:
		return "a transactional batch without a producer id"
	case attributes&(logAppendTimeBit|deleteHorizonBit) != 0:
		return "a client may not set log append time or a delete horizon"
	case b.Count() <= 0:
		return "it has no records"
	case b.int32At(lastOffsetDeltaAt) != b.Count()-1:
		return fmt.Sprintf("%d records, but the last offset delta is %d", b.Count(), b.int32At(lastOffsetDeltaAt))
	case b.ProducerID() < NoProducer.ID:
		return fmt.Sprintf("producer id %d", b.ProducerID())
	case b.ProducerID() != NoProducer.ID && (b.ProducerEpoch() < 0 || b.BaseSequence() < 0):
		return "a producer id with a negative epoch or sequence"
	}
	return ""
}
