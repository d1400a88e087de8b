package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
	"tercet/node/txn"
	"tercet/storage/batch"
)

// maxProduceItems bounds the topics, and the partitions, of one Produce request.
const maxProduceItems = 20_000

// Produce versions that change what this package does.
const (
	produceRecordBatches = 3
	produceZstd          = 7
	produceLeaderHints   = 10
	produceJoins         = 12
	produceTopicIDs      = 13
)

var (
	errTooManyItems = fmt.Errorf("more than %d topics or partitions", maxProduceItems)

	errOldProduce = &refusal{kerr.UnsupportedVersion, "Produce needs version 3 or later"}
	errBadAcks    = &refusal{kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1"}
	errEarlyZstd  = &refusal{kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later"}
	errBatchSize  = fmt.Errorf("%w: no topic allows more than %d bytes", batch.ErrTooLarge, controller.MaxBatchBytes)
)

// A produceRequest is a Produce request whose batches have been validated.
//
// It has a decoder of its own because its frames may be large, and kmsg's would let one that is
// made of empty topics or of tags take many times its size.
type produceRequest struct {
	kmsg.ProduceRequest // Its Topics stay empty.
	transactionalID     string
	topics              []produceTopic
	validator           batch.Validator
}

type produceTopic struct {
	ref        topicRef
	partitions []producePartition
}

// A producePartition has either a batch or the reason why it was refused.
type producePartition struct {
	index   int32
	batch   batch.Batch
	err     error
	keyless bool
	// stamped says that the batch has been given the time of its append.
	stamped bool
	// ticket is set for a batch of a transaction, before it is appended.
	ticket *txn.Ticket
}

// ReadFrom decodes the body, off the loop. The batches point into it.
func (p *produceRequest) ReadFrom(body []byte) error {
	r := produceReader{Reader: kbin.Reader{Src: body}, flexible: p.IsFlexible()}
	if p.Version >= produceRecordBatches {
		p.transactionalID = string(r.text())
	}
	p.Acks, p.TimeoutMillis = r.Int16(), r.Int32()
	count := r.count()
	if count > maxProduceItems {
		return errTooManyItems
	}
	p.topics = make([]produceTopic, count)
	partitions := 0
	for i := range p.topics {
		topic := &p.topics[i]
		if p.Version >= produceTopicIDs {
			topic.ref = topicRef{id: r.Uuid(), byID: true}
		} else {
			topic.ref.name = string(r.text())
		}
		count = r.count()
		if partitions += count; partitions > maxProduceItems {
			return errTooManyItems
		}
		topic.partitions = make([]producePartition, count)
		for j := range topic.partitions {
			partition := &topic.partitions[j]
			partition.index = r.Int32()
			partition.batch, partition.err = p.validate(r.records())
			partition.keyless = p.validator.Keyless
			r.tags()
		}
		r.tags()
	}
	r.tags()
	return r.Complete()
}

func (p *produceRequest) validate(records []byte) (batch.Batch, error) {
	switch {
	case p.Version < produceRecordBatches:
		return nil, errOldProduce
	case p.Acks < -1 || p.Acks > 1:
		return nil, errBadAcks
	case len(records) > controller.MaxBatchBytes:
		return nil, errBatchSize
	}
	valid, err := p.validator.Validate(records)
	if err == nil && valid.Codec() == batch.Zstd && p.Version < produceZstd {
		return nil, errEarlyZstd
	}
	return valid, err
}

// A produceReader reads the fields whose encoding differs in flexible versions. Null reads as empty.
type produceReader struct {
	kbin.Reader
	flexible bool
}

func (r *produceReader) count() int {
	if r.flexible {
		return max(0, int(r.CompactArrayLen()))
	}
	return max(0, int(r.ArrayLen()))
}

func (r *produceReader) text() []byte {
	if r.flexible {
		return r.CompactNullableBytes()
	}
	return r.Span(max(0, int(r.Int16())))
}

func (r *produceReader) records() []byte {
	if r.flexible {
		return r.CompactNullableBytes()
	}
	return r.NullableBytes()
}

func (r *produceReader) tags() {
	if r.flexible {
		skipTags(&r.Reader)
	}
}
