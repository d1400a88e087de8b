package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/egress"
	"tercet/node/partition"
	"tercet/transport"
)

// maxFetchBytes caps the batches in one reply, as Kafka does. A larger first batch is still sent, alone.
const maxFetchBytes = 55 << 20

// Fetch versions that change what this package does.
const (
	fetchLogStart     = 5
	fetchStorageError = 6
	fetchSessions     = 7
	fetchReadReplica  = 11
	fetchTopicIDs     = 13
	fetchLeaderHints  = 16
)

const readCommitted = 1

// A fetching is one Fetch request under way. It polls until there is enough to send, a partition
// fails or the time is up; then it reads, and replies.
type fetching struct {
	lookup
	loop    transport.Loop
	request *kmsg.FetchRequest
	// session is nil if the request stands alone.
	session *fetchSession
	// partitions are those of the session that do not rest, or else the request's, in order.
	partitions []fetchedPartition

	// timer is set from the first wait on.
	timer   transport.Timer
	expired bool
	// watches holds a cancel function for each partition during a wait, and is otherwise empty.
	watches []func()
}

// A fetchedPartition is what was asked of one partition, and the answer so far.
type fetchedPartition struct {
	ref    *topicRef
	wanted *kmsg.FetchRequestTopicPartition
	rank   int

	errorCode          int16
	start, stable, end int64
	batches            []partition.Stored
	// aborted is only for a reader of committed records.
	aborted partition.Aborts
	// leader is zero, unless it is a hint.
	leader, leaderEpoch int32
}

func unanswered(ref *topicRef, wanted *kmsg.FetchRequestTopicPartition) fetchedPartition {
	return fetchedPartition{ref: ref, wanted: wanted, start: -1, stable: -1, end: -1}
}

func (s *Server) fetch(c *call, request *kmsg.FetchRequest) {
	session, err := s.sessions.resolve(request, c.connection.session.User(), s.loop.Uptime(), s.loop.Rand())
	if err != nil {
		c.reply(&kmsg.FetchResponse{ErrorCode: errorCode(err)})
		return
	}
	f := &fetching{lookup: *s.lookup(c, auth.Read), loop: s.loop, request: request, session: session}
	if session != nil {
		f.partitions = session.toFetch()
	} else {
		f.partitions = listedIn(request)
	}
	for _, p := range f.partitions {
		f.expect(f.topic(*p.ref), p.wanted.Partition)
	}
	f.expired = request.MaxWaitMillis <= 0 || len(f.partitions) == 0 && (session == nil || len(session.partitions) == 0)
	f.refresh(f.poll)
}

func listedIn(request *kmsg.FetchRequest) []fetchedPartition {
	count := 0
	for _, topic := range request.Topics {
		count += len(topic.Partitions)
	}
	partitions := make([]fetchedPartition, 0, count)
	for _, topic := range request.Topics {
		ref := &topicRef{name: topic.Topic, id: topic.TopicID, byID: request.Version >= fetchTopicIDs}
		for i := range topic.Partitions {
			partitions = append(partitions, unanswered(ref, &topic.Partitions[i]))
		}
	}
	return partitions
}

// open returns a partition's log, unless the partition has failed.
func (f *fetching) open(p *fetchedPartition) (broker.Log, bool) {
	if p.errorCode != 0 {
		return broker.Log{}, false
	}
	log, err := f.log(*p.ref, p.wanted.Partition, p.wanted.CurrentLeaderEpoch)
	p.errorCode = f.codeFor(err)
	return log, err == nil
}

// codeFor keeps to the codes that the Java consumer accepts. It throws on any other.
func (f *fetching) codeFor(err error) int16 {
	switch code := errorCode(err); code {
	case 0, kerr.UnknownTopicOrPartition.Code, kerr.UnknownTopicID.Code, kerr.OffsetOutOfRange.Code,
		kerr.FencedLeaderEpoch.Code, kerr.UnknownLeaderEpoch.Code, kerr.TopicAuthorizationFailed.Code:
		return code
	case kerr.KafkaStorageError.Code:
		if f.request.Version >= fetchStorageError {
			return code
		}
	}
	return kerr.NotLeaderForPartition.Code
}

// poll decides whether to wait or to read.
func (f *fetching) poll() {
	f.unwatch()
	if f.call.connection.closed {
		f.stopTimer()
		return
	}
	f.followSession()
	f.expired = f.expired || f.overtaken()
	var doubts *await.Countdown
	failed := false
	lacking := min(int(f.request.MinBytes), maxFetchBytes)
	for i := range f.partitions {
		p := &f.partitions[i]
		log, ok := f.open(p)
		switch {
		case !ok:
			failed = true
		case !inRange(log, p.wanted.FetchOffset):
			if doubts == nil {
				doubts = new(await.Countdown)
			}
			f.confirmOutOfRange(p, doubts)
		case lacking > 0 && p.wanted.FetchOffset < visibleEnd(log, f.request.IsolationLevel):
			lacking -= log.Available(p.wanted.FetchOffset, min(lacking, max(1, int(p.wanted.PartitionMaxBytes))))
		}
	}
	switch {
	case doubts != nil:
		doubts.Then(f.poll)
	case failed || lacking <= 0 || f.expired:
		if c := f.call.connection; c.outlet.Lags() || !c.server.replies.HasRoom() {
			f.loop.After(egress.Retry, f.poll)
			return
		}
		f.stopTimer()
		f.read()
	default:
		f.wait()
	}
}

// visibleEnd is where the log ends for a reader.
func visibleEnd(log broker.Log, isolation int8) int64 {
	if isolation == readCommitted {
		return log.Stable()
	}
	return log.End()
}

func inRange(log broker.Log, offset int64) bool { return log.Start() <= offset && offset <= log.End() }

// confirmOutOfRange makes sure before it says so, because the consumer will reset its position,
// and a deposed leader does not know the newest offsets.
func (f *fetching) confirmOutOfRange(p *fetchedPartition, doubts *await.Countdown) {
	doubts.Add()
	f.confirmedLog(*p.ref, p.wanted.Partition, p.wanted.CurrentLeaderEpoch, func(log broker.Log, err error) {
		if err == nil && !inRange(log, p.wanted.FetchOffset) {
			err = partition.ErrOffsetOutOfRange
		}
		p.errorCode = f.codeFor(err)
		doubts.Done()
	})
}

// wait polls again when any partition changes, the time is up, rights change or the connection closes.
func (f *fetching) wait() {
	wake := func() {
		if len(f.watches) > 0 {
			f.poll()
		}
	}
	if f.timer == nil {
		f.watches = make([]func(), 0, len(f.partitions))
		f.call.onClose, f.call.recheck = wake, func() {
			if f.session != nil {
				f.session.rouseAll()
			}
			wake()
		}
		f.call.hurry = func() {
			f.expired = true
			wake()
		}
		f.timer = f.loop.After(min(time.Duration(f.request.MaxWaitMillis)*time.Millisecond, maxTimeout), f.call.hurry)
	}
	f.watchSession(wake)
	for i := range f.partitions {
		if log, ok := f.open(&f.partitions[i]); ok {
			f.watches = append(f.watches, log.Watch(wake))
		}
	}
}

func (f *fetching) unwatch() {
	for _, cancel := range f.watches {
		cancel()
	}
	f.watches = f.watches[:0]
}

func (f *fetching) stopTimer() {
	if f.timer != nil {
		f.timer.Stop()
	}
}

func (f *fetching) reply(throttleMillis int32) {
	var sessionID int32
	if f.session != nil {
		sessionID, f.partitions = f.session.id, f.session.news(f.request.SessionEpoch, f.partitions)
	}
	var hints leaderHints
	for i := range f.partitions {
		if p := &f.partitions[i]; p.errorCode == kerr.NotLeaderForPartition.Code && f.request.Version >= fetchLeaderHints {
			hints.want(*p.ref, p.wanted.Partition, func(node, epoch int32) { p.leader, p.leaderEpoch = node, epoch })
		}
	}
	f.hint(hints, func(leaders []kmsg.MetadataResponseBroker) {
		f.call.answer(encodeFetchReply(f.call.correlationID, sessionID, throttleMillis, f.request, f.partitions, leaders...))
	})
}
