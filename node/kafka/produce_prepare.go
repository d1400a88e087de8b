package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/txn"
	"tercet/storage/batch"
)

// These steps come between a Produce request's decoding and its appends. Each calls next at once if it has no work.

var errTwoProducers = &refusal{kerr.InvalidRecord, "the request's transactional batches are of different producers"}

// eachValid visits the batches that have not been refused. It refuses those of partitions that are led elsewhere.
func (p *production) eachValid(wanted func(*controller.Topic, batch.Batch) bool, visit func(*controller.Topic, broker.Log, *producePartition)) {
	for _, t := range p.request.topics {
		topic := p.topic(t.ref)
		for i := range t.partitions {
			if sent := &t.partitions[i]; sent.err == nil && wanted(topic, sent.batch) {
				var log broker.Log
				if log, sent.err = p.log(t.ref, sent.index, noEpoch); sent.err == nil {
					visit(topic, log, sent)
				}
			}
		}
	}
}

// rewrite gives each batch its topic's codec and kind of time.
func (p *production) rewrite(next func()) {
	var jobs []func()
	// Batches can grow, so this bounds what the request comes to hold.
	room := produceFrameBytes
	p.eachValid(func(topic *controller.Topic, b batch.Batch) bool {
		if topic == nil {
			return false
		}
		codec, chosen := topic.Codec()
		return chosen && codec != b.Codec()
	}, func(topic *controller.Topic, _ broker.Log, sent *producePartition) {
		jobs = append(jobs, func() {
			codec, _ := topic.Codec()
			sent.batch, sent.err = sent.batch.Recompressed(codec, batch.MaxDecompressedBytes)
			if size := len(sent.batch); size > min(room, topic.MaxMessageBytes()) {
				sent.batch, sent.err = nil, fmt.Errorf("%w: it has %d bytes with the topic's compression.type", batch.ErrTooLarge, size)
			}
			room -= len(sent.batch)
		})
	})
	p.eachValid(func(topic *controller.Topic, _ batch.Batch) bool { return topic != nil && topic.StampsAppendTime() },
		func(_ *controller.Topic, _ broker.Log, sent *producePartition) {
			now := p.broker.NowMillis()
			jobs = append(jobs, func() {
				if sent.stamped = sent.err == nil; sent.stamped {
					sent.batch = sent.batch.WithAppendTime(now)
				}
			})
		})
	if len(jobs) == 0 {
		next()
		return
	}
	p.call.connection.server.loop.Offload(func() {
		for _, job := range jobs {
			job()
		}
	}, next)
}

// enlist gives each transactional batch its ticket. Only a transaction's first batch for a partition has to ask the
// coordinator for that. From version 12, asking adds the partition to the transaction.
func (p *production) enlist(next func()) {
	var asking []*producePartition
	var parties txn.Parties
	producer := txn.NoProducer
	p.eachValid(func(_ *controller.Topic, b batch.Batch) bool { return b.Transactional() },
		func(topic *controller.Topic, log broker.Log, sent *producePartition) {
			own := txn.Producer{ID: sent.batch.ProducerID(), Epoch: sent.batch.ProducerEpoch()}
			switch open, found := log.OpenOf(own.ID); {
			case found && open.Producer == own && open.Name == p.request.transactionalID:
				sent.ticket = &open.Ticket
			case len(asking) > 0 && own != producer:
				sent.err = errTwoProducers
			default:
				producer, asking = own, append(asking, sent)
				parties.Partitions = append(parties.Partitions, topic.Partitions[sent.index])
			}
		})
	if len(asking) == 0 {
		next()
		return
	}
	p.broker.JoinTransaction(p.request.transactionalID, producer, parties, p.request.Version >= produceJoins, func(ticket txn.Ticket, err error) {
		if err != nil && errorCode(err) == kerr.RequestTimedOut.Code || broker.IsTransient(err) {
			// Whatever became of the question, the batches have not been written.
			err = &refusal{kerr.NotEnoughReplicas, "the transaction's coordinator cannot admit the write yet: " + err.Error()}
		}
		for _, sent := range asking {
			sent.ticket, sent.err = &ticket, err
		}
		next()
	})
}
