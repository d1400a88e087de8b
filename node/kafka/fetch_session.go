package kafka

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A node keeps up to maxSessions, of maxSessionBytes together. A consumer that gets none sends whole requests.
	maxSessions     = 1000
	maxSessionBytes = 16 << 20
	// sessionPartitionBytes is about what a partition takes, besides its topic's name.
	sessionPartitionBytes = 256
	// Only a session that has been idle this long makes way for another, so a crowd cannot churn the cache.
	sessionIdleTime = 2 * time.Minute

	// A request with either of these epochs lists all that it wants, and ends any session that it names.
	openingEpoch = 0
	closingEpoch = -1
)

var (
	errNoSession    = &refusal{kerr.FetchSessionIDNotFound, "no such fetch session"}
	errSessionEpoch = &refusal{kerr.InvalidFetchSessionEpoch, "the fetch is out of turn"}
	errSessionIDs   = &refusal{kerr.FetchSessionTopicIDError, "a session names topics either by id or by name"}
)

// A fetchSession remembers what a consumer wants, and what it has been told, so that requests and replies list
// only what has changed. Losing one costs its consumer one whole request.
type fetchSession struct {
	id, nextEpoch int32
	user          string
	byID          bool
	partitions    []*sessionPartition
	byKey         map[partitionKey]*sessionPartition
	sessionRest

	bytes  int
	usedAt time.Duration
	place  *list.Element
}

type partitionKey struct {
	ref   topicRef
	index int32
}

func (k partitionKey) bytes() int { return sessionPartitionBytes + len(k.ref.name) }

type sessionPartition struct {
	ref topicRef
	// wanted is replaced, never changed, since a fetch under way may hold it.
	wanted *kmsg.FetchRequestTopicPartition
	// told is what the last reply said. It is the zero value before the first, and after an error.
	told toldBounds
	// rank orders a reply as the partitions were first asked for.
	rank int
	// cancelWatch is set while it rests.
	cancelWatch func()
}

type toldBounds struct {
	valid              bool
	start, stable, end int64
}

// A sessionCache holds a node's sessions. Its zero value is empty.
type sessionCache struct {
	byID map[int32]*fetchSession
	// byUse starts with the session that has been idle longest.
	byUse list.List
	bytes int
}

// resolve brings a request's session up to date, and returns it. It is nil if the request stands alone. To
// another user, a session does not exist.
func (c *sessionCache) resolve(request *kmsg.FetchRequest, user string, now time.Duration, random *rand.Rand) (*fetchSession, error) {
	session := c.byID[request.SessionID]
	if session != nil && session.user != user {
		session = nil
	}
	switch {
	case request.Version < fetchSessions:
		return nil, nil
	case request.SessionEpoch == closingEpoch:
		c.end(session)
		return nil, nil
	case request.SessionEpoch == openingEpoch:
		c.end(session)
		return c.open(request, user, now, random), nil
	case session == nil:
		return nil, errNoSession
	case request.SessionEpoch != session.nextEpoch:
		return nil, errSessionEpoch
	case session.byID != (request.Version >= fetchTopicIDs):
		return nil, errSessionIDs
	}
	c.remove(session)
	session.update(request)
	if !c.makeRoom(session.bytes, now) {
		session.end()
		return nil, errNoSession
	}
	c.add(session, now)
	return session, nil
}

func (c *sessionCache) open(request *kmsg.FetchRequest, user string, now time.Duration, random *rand.Rand) *fetchSession {
	bytes := 0
	for _, topic := range request.Topics {
		bytes += len(topic.Partitions) * partitionKey{ref: topicRef{name: topic.Topic}}.bytes()
	}
	if bytes == 0 || !c.makeRoom(bytes, now) {
		return nil
	}
	session := &fetchSession{user: user, byID: request.Version >= fetchTopicIDs, byKey: map[partitionKey]*sessionPartition{}}
	// At random, so that a restarted node does not take an old session for a new one.
	for session.id == 0 || c.byID[session.id] != nil {
		session.id = random.Int32()
	}
	request.ForgottenTopics = nil
	session.update(request)
	c.add(session, now)
	return session
}

// makeRoom reports whether one more session of that size fits, after any evictions.
func (c *sessionCache) makeRoom(bytes int, now time.Duration) bool {
	for len(c.byID) == maxSessions || c.bytes+bytes > maxSessionBytes {
		if bytes > maxSessionBytes {
			return false
		}
		oldest := c.byUse.Front().Value.(*fetchSession)
		if now-oldest.usedAt < sessionIdleTime {
			return false
		}
		c.end(oldest)
	}
	return true
}

func (c *sessionCache) add(s *fetchSession, now time.Duration) {
	if c.byID == nil {
		c.byID = map[int32]*fetchSession{}
	}
	c.byID[s.id], s.place, s.usedAt = s, c.byUse.PushBack(s), now
	c.bytes += s.bytes
}

func (c *sessionCache) remove(s *fetchSession) {
	if s != nil {
		delete(c.byID, s.id)
		c.byUse.Remove(s.place)
		c.bytes -= s.bytes
	}
}

func (c *sessionCache) end(s *fetchSession) {
	if c.remove(s); s != nil {
		s.end()
	}
}

// update takes the request's partitions, and then drops those that it forgets, as Kafka does.
func (s *fetchSession) update(request *kmsg.FetchRequest) {
	s.nextEpoch, s.taken = s.nextEpoch%math.MaxInt32+1, 0
	s.wakeFetch()
	for _, topic := range request.Topics {
		ref := topicRef{name: topic.Topic, id: topic.TopicID, byID: s.byID}
		for _, wanted := range topic.Partitions {
			key := partitionKey{ref, wanted.Partition}
			p := s.byKey[key]
			if p == nil {
				p = &sessionPartition{ref: ref, rank: s.ranks}
				s.awake, s.ranks = append(s.awake, p), s.ranks+1
				s.byKey[key], s.partitions, s.bytes = p, append(s.partitions, p), s.bytes+key.bytes()
			}
			wanted.UnknownTags = kmsg.Tags{} // They point into the frame.
			p.wanted = &wanted
			s.rouse(p)
		}
	}
	for _, topic := range request.ForgottenTopics {
		for _, index := range topic.Partitions {
			if key := (partitionKey{topicRef{name: topic.Topic, id: topic.TopicID, byID: s.byID}, index}); s.byKey[key] != nil {
				s.rouse(s.byKey[key])
				s.byKey[key].wanted, s.bytes = nil, s.bytes-key.bytes()
				delete(s.byKey, key)
			}
		}
	}
	if len(s.byKey) < len(s.partitions) {
		forgotten := func(p *sessionPartition) bool { return p.wanted == nil }
		s.partitions, s.awake = slices.DeleteFunc(s.partitions, forgotten), slices.DeleteFunc(s.awake, forgotten)
		s.shrink()
	}
}

// shrink gives back the room of forgotten partitions, which a map and a slice would keep.
func (s *fetchSession) shrink() {
	if cap(s.partitions) <= 4*len(s.partitions) {
		return
	}
	s.partitions, s.awake = append([]*sessionPartition(nil), s.partitions...), append([]*sessionPartition(nil), s.awake...)
	s.byKey = make(map[partitionKey]*sessionPartition, len(s.partitions))
	for _, p := range s.partitions {
		s.byKey[partitionKey{p.ref, p.wanted.Partition}] = p
	}
}
