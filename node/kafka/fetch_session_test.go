package kafka

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type testCache struct {
	sessionCache
	t      *testing.T
	now    time.Duration
	random *rand.Rand
}

func newTestCache(t *testing.T) *testCache {
	return &testCache{t: t, random: rand.New(rand.NewPCG(1, 2))}
}

// fetch asks for a topic's first partitions in a session, or in a new one if that is nil.
func (c *testCache) fetch(s *fetchSession, topic byte, partitions int) (*fetchSession, error) {
	request := &kmsg.FetchRequest{Version: 13, Topics: []kmsg.FetchRequestTopic{{TopicID: [16]byte{topic}}}}
	for i := range partitions {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: int32(i)})
	}
	if s != nil {
		request.SessionID, request.SessionEpoch = s.id, s.nextEpoch
	}
	return c.resolve(request, "", c.now, c.random)
}

func (c *testCache) wantOpened(partitions int, want bool) *fetchSession {
	c.t.Helper()
	s, err := c.fetch(nil, 0, partitions)
	if err != nil || (s != nil) != want {
		c.t.Fatalf("a session of %d partitions: opened is %t, with %v", partitions, s != nil, err)
	}
	return s
}

func (c *testCache) wantResumed(s *fetchSession, added int, want error) {
	c.t.Helper()
	if _, err := c.fetch(s, 1, added); !errors.Is(err, want) {
		c.t.Fatalf("got %v, want %v", err, want)
	}
}

func TestOnlyIdleSessionsAreEvicted(t *testing.T) {
	c := newTestCache(t)
	busy, idle := c.wantOpened(1, true), c.wantOpened(1, true)
	for range maxSessions - 2 {
		c.wantOpened(1, true)
	}
	c.now = sessionIdleTime - 1
	c.wantOpened(1, false)
	c.wantResumed(busy, 0, nil)
	c.now++
	c.wantOpened(1, true)
	c.wantResumed(idle, 0, errNoSession)
	c.wantResumed(busy, 0, nil)
	if len(c.byID) != maxSessions || c.byUse.Len() != maxSessions {
		t.Fatalf("%d sessions, and %d in order of use", len(c.byID), c.byUse.Len())
	}
}

func TestSessionsShareABudget(t *testing.T) {
	const room = maxSessionBytes / sessionPartitionBytes
	c := newTestCache(t)
	c.wantOpened(room+1, false)
	large, small := c.wantOpened(room-2, true), c.wantOpened(1, true)
	c.wantOpened(2, false)
	c.wantResumed(small, 1, nil)
	c.wantResumed(small, 2, errNoSession)
	c.wantOpened(2, true)

	forgotten := kmsg.FetchRequestForgottenTopic{}
	for i := range int32(room - 3) {
		forgotten.Partitions = append(forgotten.Partitions, i)
	}
	_, err := c.resolve(&kmsg.FetchRequest{
		Version: 13, SessionID: large.id, SessionEpoch: 1, ForgottenTopics: []kmsg.FetchRequestForgottenTopic{forgotten},
	}, "", c.now, c.random)
	if err != nil || c.bytes != 3*sessionPartitionBytes || cap(large.partitions) > 4 || len(large.byKey) != 1 {
		t.Fatalf("%d bytes are counted, and there is room for %d partitions; %v", c.bytes, cap(large.partitions), err)
	}
}

func TestWhatIsNewsInASession(t *testing.T) {
	c := newTestCache(t)
	s := c.wantOpened(1, true)
	s.nextEpoch = math.MaxInt32 - 1
	for i, step := range []struct {
		start, stable, end int64
		overtaken, want    bool
	}{
		{0, 0, 0, false, true}, {0, 0, 0, false, false}, {0, 0, 5, false, true}, {0, 5, 5, false, true},
		{1, 5, 5, true, true}, {1, 5, 5, false, true}, {1, 5, 5, false, false},
	} {
		epoch := s.nextEpoch
		c.wantResumed(s, 0, nil)
		answers := s.toFetch()
		answers[0].start, answers[0].stable, answers[0].end = step.start, step.stable, step.end
		if step.overtaken {
			c.wantResumed(s, 0, nil)
		}
		if listed := len(s.news(epoch, answers)) == 1; listed != step.want {
			t.Fatalf("step %d: listed is %t", i, listed)
		}
	}
}
