package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/partition"
)

const refusalMemory = 2 * time.Second

// A production is one Produce request under way.
//
// Every value of acks waits for a majority. With acks=0 that only holds the request's place in
// the connection's window, as back-pressure.
type production struct {
	lookup
	request  *produceRequest
	response kmsg.ProduceResponse
	appends  await.Countdown
	hints    leaderHints
	// failure is the first error of any partition.
	failure error
}

func (s *Server) produce(c *call, request *produceRequest) {
	p := &production{lookup: *s.lookup(c, auth.Write), request: request}
	p.response.ThrottleMillis = c.connection.charge(auth.In, c.frameSize)
	transactional := false
	for _, wanted := range request.topics {
		topic := p.topic(wanted.ref)
		for _, sent := range wanted.partitions {
			p.expect(topic, sent.index)
			transactional = transactional || sent.err == nil && sent.batch.Transactional()
		}
	}
	if transactional {
		p.barred = c.check(auth.Write, auth.TransactionalID(request.transactionalID))
	}
	c.holdBack()
	p.refresh(func() {
		p.rewrite(func() {
			p.enlist(func() {
				p.broker.AppendFrom(c.frameSize, p.appendAll)
				p.appends.Then(p.finish)
				c.letPass()
			})
		})
	})
}

func (p *production) appendAll() {
	p.response.Topics = make([]kmsg.ProduceResponseTopic, len(p.request.topics))
	for i, topic := range p.request.topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(topic.partitions))
		p.response.Topics[i] = kmsg.ProduceResponseTopic{
			Topic: topic.ref.name, TopicID: topic.ref.id, Partitions: answers,
		}
		for j, sent := range topic.partitions {
			p.appendOne(&p.request.topics[i].ref, sent, &answers[j])
		}
	}
}

func (p *production) appendOne(ref *topicRef, sent producePartition, answer *kmsg.ProduceResponseTopicPartition) {
	answer.Default()
	answer.Partition, answer.BaseOffset = sent.index, -1
	if sent.err != nil {
		p.refuse(ref, answer, cmp.Or(p.denied(*ref, p.topic(*ref)), sent.err))
		return
	}
	log, err := p.log(*ref, sent.index, noEpoch)
	if err != nil {
		p.refuse(ref, answer, err)
		return
	}
	topic, appendTime := p.topic(*ref), int64(-1)
	if sent.keyless {
		if err := topic.CheckKeyless(); err != nil {
			p.refuse(ref, answer, err)
			return
		}
	}
	if sent.stamped {
		appendTime = sent.batch.MaxTimestamp()
	}
	answer.LogStartOffset = log.Start()
	p.appends.Add()
	count, size := int(sent.batch.Count()), len(sent.batch)
	done := func(baseOffset int64, err error) {
		if p.broker.Meter(broker.Kafka).Published(count, size, err); err != nil {
			p.refuse(ref, answer, err)
		} else {
			answer.BaseOffset, answer.LogAppendTime = baseOffset, appendTime
		}
		p.appends.Done()
	}
	if timeout := requestTimeout(p.request.TimeoutMillis); sent.ticket != nil {
		log.AppendWithin(*sent.ticket, sent.batch, timeout, done)
	} else {
		log.Append(sent.batch, timeout, done)
	}
}

func (p *production) refuse(ref *topicRef, answer *kmsg.ProduceResponseTopicPartition, err error) {
	if p.failure == nil {
		p.failure = err
	}
	// A producer is unknown either because its topic was made anew, or because its first batch was just
	// refused. librdkafka recovers from each only if it gets the code that it expects.
	c := p.call.connection
	if now := c.server.loop.Uptime(); !errors.Is(err, partition.ErrUnknownProducer) {
		c.refusingUntil = now + refusalMemory
	} else if now < c.refusingUntil {
		err = partition.ErrOutOfSequence
	}
	answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
	if answer.ErrorCode == kerr.NotLeaderForPartition.Code && p.request.Version >= produceLeaderHints && p.request.Acks != 0 {
		p.hints.want(*ref, answer.Partition, func(node, epoch int32) {
			answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = node, epoch
		})
	}
}

func (p *production) finish() {
	switch {
	case p.request.Acks != 0:
		p.hint(p.hints, func(leaders []kmsg.MetadataResponseBroker) {
			for _, node := range leaders {
				p.response.Brokers = append(p.response.Brokers, kmsg.ProduceResponseBroker(node))
			}
			p.call.reply(&p.response)
		})
	case p.failure != nil:
		// Closing is the only way to tell this client to look at its metadata again.
		p.call.hangUp(fmt.Errorf("a write with acks=0 failed: %w", p.failure))
	default:
		p.call.answer(nil)
	}
}
