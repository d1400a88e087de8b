package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// closingEpoch ends a share session.
const closingEpoch = -1

// The types of acknowledgement.
const acceptType, releaseType, rejectType, renewType = 1, 2, 3, 4

var (
	shareSessionErrors = []*kerr.Error{kerr.ShareSessionNotFound, kerr.InvalidShareSessionEpoch}
	// ackRefusals prove that an acknowledgement had no effect.
	ackRefusals = slices.Concat(notServed, shareSessionErrors, []*kerr.Error{kerr.InvalidRecordState})
	ackErrors   = slices.Concat(ackRefusals, []*kerr.Error{kerr.RequestTimedOut})
)

// A shareSession is a sharer's dealings with one node.
type shareSession struct {
	address string
	// epoch is that of the next request.
	epoch int32
	// held is what has yet to be acknowledged.
	held []*checker.Loan
}

// poll acknowledges what the partition's leader gave last, in a request of its own or in the next fetch.
func (s *sharer) poll(partition checker.Partition) bool {
	address := s.leader(partition)
	if address == "" {
		s.refresh()
		return s.leader(partition) != ""
	}
	session := s.sessions[address]
	if session == nil {
		session = &shareSession{address: address}
		s.sessions[address] = session
	}
	if len(session.held) > 0 && session.epoch > 0 && chance(s.rng, 40) {
		return s.acknowledge(session)
	}
	if !s.fetch(session, partition) {
		s.forgetLeader(partition)
		return false
	}
	if len(session.held) > 0 && chance(s.rng, 3) {
		s.sleep(around(s.rng, millis(s.w.txn.LockMillis)))
	}
	return true
}

// A ruling is the acknowledgements of one partition in one request.
type ruling struct {
	partition checker.Partition
	loans     []*checker.Loan
	types     []int8
	effort    *checker.Effort
}

// rule decides about all that the session holds. A few records are forgotten, so that their locks must run out.
func (s *sharer) rule(session *shareSession, mayRenew bool) (rulings []*ruling) {
	slices.SortStableFunc(session.held, func(a, b *checker.Loan) int {
		return cmp.Or(cmp.Compare(a.Partition.Index, b.Partition.Index), cmp.Compare(a.Offset, b.Offset))
	})
	held := session.held
	session.held = nil
	for i, loan := range held {
		superseded := i+1 < len(held) && held[i+1].Partition == loan.Partition && held[i+1].Offset == loan.Offset
		if superseded || loan.Deliveries == 1 && chance(s.rng, 3) {
			continue
		}
		if len(rulings) == 0 || rulings[len(rulings)-1].partition != loan.Partition {
			rulings = append(rulings, &ruling{partition: loan.Partition, effort: &checker.Effort{Span: checker.Span{Start: s.now()}}})
		}
		r, kind := rulings[len(rulings)-1], pick[int8](s.rng, acceptType, acceptType, acceptType, rejectType)
		switch {
		case mayRenew && chance(s.rng, 5):
			kind, session.held = renewType, append(session.held, loan)
		case chance(s.rng, 10):
			kind, loan.Release = releaseType, r.effort
		default:
			loan.Finish = r.effort
		}
		r.loans, r.types = append(r.loans, loan), append(r.types, kind)
	}
	return rulings
}

// batches has one for each run of offsets.
func (r *ruling) batches() (batches []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch) {
	for i, loan := range r.loans {
		if i == 0 || loan.Offset != r.loans[i-1].Offset+1 {
			batches = append(batches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: loan.Offset})
		}
		last := &batches[len(batches)-1]
		last.LastOffset, last.AcknowledgeTypes = loan.Offset, append(last.AcknowledgeTypes, r.types[i])
	}
	return batches
}

// conclude records the outcomes, given the session's error code and those of the partitions by index.
func (s *sharer) conclude(k *call, session *shareSession, rulings []*ruling, sessionCode int16, codes map[int32]int16) bool {
	if session.epoch++; k.err != nil || !k.accepted(sessionCode, shareSessionErrors) {
		session.epoch = 0
	}
	for _, r := range rulings {
		code, answered := codes[r.partition.Index]
		switch code, r.effort.End = cmp.Or(sessionCode, code), k.End; {
		case !k.written || among(code, ackRefusals):
			r.effort.Outcome = checker.Refused
			s.w.txn.count(shareAcksRefused)
		case k.err != nil:
		case !answered:
			s.fault("%s says nothing of the acknowledgements for %s", k, r.partition)
		case k.accepted(code, ackErrors):
			r.effort.Outcome = checker.Acked
			for _, loan := range r.loans {
				if loan.Finish != nil {
					s.w.txn.count(shareFinishes)
				}
			}
		}
		for _, b := range r.batches() {
			s.note("acknowledged %s from %d as %v, with code %d and error %v", r.partition, b.FirstOffset, b.AcknowledgeTypes, code, k.err)
		}
	}
	return session.epoch > 0
}

func (s *sharer) acknowledge(session *shareSession) bool {
	rulings := s.rule(session, s.versions[kmsg.ShareAcknowledge] >= 2 && session.epoch != closingEpoch)
	topic := kmsg.ShareAcknowledgeRequestTopic{TopicID: s.topicID(inputTopic)}
	for _, r := range rulings {
		p := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: r.partition.Index}
		for _, b := range r.batches() {
			p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(b))
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	k := s.ask(endpoint{address: session.address}, &kmsg.ShareAcknowledgeRequest{
		GroupID: new(shareGroup), MemberID: new(s.id), ShareSessionEpoch: session.epoch, IsRenewAck: len(session.held) > 0,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{topic},
	}, 0)
	response, codes := &kmsg.ShareAcknowledgeResponse{}, map[int32]int16{}
	if k.err == nil {
		response = k.response.(*kmsg.ShareAcknowledgeResponse)
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			codes[p.Partition] = p.ErrorCode
		}
	}
	return s.conclude(k, session, rulings, response.ErrorCode, codes)
}

// fetch adds the partition to the session, and takes out those that the client believes to be elsewhere.
func (s *sharer) fetch(session *shareSession, partition checker.Partition) bool {
	var rulings []*ruling
	if session.epoch > 0 {
		rulings = s.rule(session, false)
	}
	topic := kmsg.ShareFetchRequestTopic{TopicID: s.topicID(inputTopic)}
	forgotten := kmsg.ShareFetchRequestForgottenTopicsData{TopicID: topic.TopicID}
	for _, input := range s.w.txn.inputs {
		p := kmsg.ShareFetchRequestTopicPartition{Partition: input.Index}
		if i := slices.IndexFunc(rulings, func(r *ruling) bool { return r.partition == input }); i >= 0 {
			p.AcknowledgementBatches = rulings[i].batches()
		}
		if input == partition || p.AcknowledgementBatches != nil {
			topic.Partitions = append(topic.Partitions, p)
		}
		if s.leader(input) != session.address {
			forgotten.Partitions = append(forgotten.Partitions, input.Index)
		}
	}
	wait := pick(s.rng, 200*time.Millisecond, 500*time.Millisecond)
	request := &kmsg.ShareFetchRequest{
		GroupID: new(shareGroup), MemberID: new(s.id), ShareSessionEpoch: session.epoch, MaxWaitMillis: int32(wait.Milliseconds()),
		MaxBytes: pick[int32](s.rng, 500, 1<<20, 1<<20), MaxRecords: pick[int32](s.rng, 3, 20, 100),
		Topics: []kmsg.ShareFetchRequestTopic{topic}, ForgottenTopicsData: []kmsg.ShareFetchRequestForgottenTopicsData{forgotten},
	}
	k := s.ask(endpoint{address: session.address}, request, wait)
	response, codes := &kmsg.ShareFetchResponse{}, map[int32]int16{}
	if k.err == nil {
		response = k.response.(*kmsg.ShareFetchResponse)
	}
	served, before := true, len(session.held)
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			codes[p.Partition] = p.AcknowledgeErrorCode
			if !k.accepted(p.ErrorCode, fetchErrors) {
				s.forgetLeader(checker.Partition{Topic: inputTopic, Index: p.Partition})
				if served = false; t.TopicID != topic.TopicID {
					session.epoch = closingEpoch // The topic has been made again, so the next epoch opens a new session.
				}
			} else if err := s.borrow(k, session, p); err != nil {
				s.fault("%s for partition %d: %v", k, p.Partition, err)
			}
		}
	}
	if given := len(session.held) - before; given > int(request.MaxRecords) {
		s.fault("%s gave %d records, when at most %d were wanted", k, given, request.MaxRecords)
	}
	return s.conclude(k, session, rulings, response.ErrorCode, codes) && served
}

// borrow demands that the records are just those that are said to be acquired.
func (s *sharer) borrow(k *call, session *shareSession, answer kmsg.ShareFetchResponseTopicPartition) error {
	var records []checker.Record
	if err := eachBatch(answer.Records, func(batch *kmsg.RecordBatch) (err error) {
		records, err = s.w.appendRecords(records, batch)
		return err
	}); err != nil {
		return err
	}
	partition := checker.Partition{Topic: inputTopic, Index: answer.Partition}
	for _, acquired := range answer.AcquiredRecords {
		s.note("is lent %s from %d to %d by %s, in delivery %d",
			partition, acquired.FirstOffset, acquired.LastOffset, session.address, acquired.DeliveryCount)
		for offset := acquired.FirstOffset; offset <= acquired.LastOffset; offset++ {
			if len(records) == 0 || records[0].Offset != offset {
				return fmt.Errorf("offset %d is acquired, but is not the next record", offset)
			}
			loan := &checker.Loan{Span: k.Span, Client: s.name, Partition: partition, Record: records[0], Deliveries: int(acquired.DeliveryCount)}
			if records, session.held = records[1:], append(session.held, loan); loan.Deliveries > 1 {
				s.w.txn.count(shareRedeliveries)
			}
			s.history.RecordLoan(loan)
		}
	}
	if len(records) > 0 {
		return fmt.Errorf("offset %d is there, but is not acquired", records[0].Offset)
	}
	return nil
}
