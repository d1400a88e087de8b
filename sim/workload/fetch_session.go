package workload

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The versions of Fetch that added sessions, and topic ids.
const (
	fetchWithSessions = 7
	fetchWithIDs      = 13
)

// fetchSessions holds a reader's session with each node, by address. It is nil for a reader that uses none.
type fetchSessions map[string]*fetchSession

// A fetchSession is what a node has been asked for, and has said.
type fetchSession struct {
	id, epoch int32
	entries   []sessionEntry
}

type sessionEntry struct {
	sessionKey
	asked kmsg.FetchRequestTopicPartition
	// told is nil until the node has answered for the partition.
	told *kmsg.FetchResponseTopicPartition
}

// A sessionKey has a topic's name or its id, whichever the version sends.
type sessionKey struct {
	topic string
	id    [16]byte
	index int32
}

func drawFetchSessions(c *client) fetchSessions {
	if c.versions[kmsg.Fetch] >= fetchWithSessions && chance(c.rng, 60) {
		return fetchSessions{}
	}
	return nil
}

// askInSession sends only what has changed since the last request to that node. It fills the partitions that the
// answer leaves out with what the node said before, so the caller sees a whole answer to its whole request.
func (f *fetcher) askInSession(leader endpoint, request *kmsg.FetchRequest) *call {
	if f.sessions == nil {
		return f.ask(leader, request, f.maxWait)
	}
	session := f.sessions[leader.address]
	if session == nil {
		session = new(fetchSession)
		f.sessions[leader.address] = session
	}
	sent := *request
	session.narrow(&sent, f.versions[kmsg.Fetch] >= fetchWithIDs)
	k := f.ask(leader, &sent, f.maxWait)
	response, _ := k.response.(*kmsg.FetchResponse)
	switch {
	case k.err != nil:
		*session = fetchSession{id: session.id} // the next request ends it, and opens another
	case response.ErrorCode == kerr.FetchSessionIDNotFound.Code && sent.SessionEpoch > 0:
		*session = fetchSession{}
		return f.askInSession(leader, request)
	case response.ErrorCode != 0 || response.SessionID == 0 && sent.SessionEpoch == 0:
		*session = fetchSession{}
	default:
		if sent.SessionEpoch > 0 && response.SessionID != session.id {
			f.fault("%s in session %d was answered in session %d", k, session.id, response.SessionID)
		}
		session.id, session.epoch = response.SessionID, session.epoch+1
		f.widen(k, session, response)
	}
	return k
}

func (s *fetchSession) find(key sessionKey) *sessionEntry {
	if at := slices.IndexFunc(s.entries, func(e sessionEntry) bool { return e.sessionKey == key }); at >= 0 {
		return &s.entries[at]
	}
	return nil
}

// narrow makes the request's partitions the session's, and leaves in the request only the difference.
func (s *fetchSession) narrow(request *kmsg.FetchRequest, byID bool) {
	before, topics := *s, request.Topics
	s.entries, request.Topics, request.SessionID, request.SessionEpoch = nil, nil, s.id, s.epoch
	for _, topic := range topics {
		changed := kmsg.FetchRequestTopic{Topic: topic.Topic}
		if byID {
			changed = kmsg.FetchRequestTopic{TopicID: topic.TopicID}
		}
		for _, asked := range topic.Partitions {
			entry := sessionEntry{sessionKey: sessionKey{changed.Topic, changed.TopicID, asked.Partition}, asked: asked}
			old := before.find(entry.sessionKey)
			if old != nil {
				entry.told = old.told
			}
			if old == nil || old.asked.FetchOffset != asked.FetchOffset || old.asked.CurrentLeaderEpoch != asked.CurrentLeaderEpoch ||
				old.asked.PartitionMaxBytes != asked.PartitionMaxBytes {
				changed.Partitions = append(changed.Partitions, asked)
			}
			s.entries = append(s.entries, entry)
		}
		if len(changed.Partitions) > 0 {
			request.Topics = append(request.Topics, changed)
		}
	}
	for _, old := range before.entries {
		if s.find(old.sessionKey) == nil {
			request.ForgottenTopics = append(request.ForgottenTopics,
				kmsg.FetchRequestForgottenTopic{Topic: old.topic, TopicID: old.id, Partitions: []int32{old.index}})
		}
	}
}

// widen notes what an answer lists, and adds the rest of the session's partitions to it.
func (f *fetcher) widen(k *call, s *fetchSession, response *kmsg.FetchResponse) {
	listed := map[sessionKey]bool{}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			key := sessionKey{topic.Topic, topic.TopicID, answer.Partition}
			entry := s.find(key)
			if entry == nil {
				continue // the caller reports it
			}
			if old := entry.told; old != nil && old.ErrorCode == 0 && answer.ErrorCode == 0 && len(answer.RecordBatches) == 0 &&
				old.HighWatermark == answer.HighWatermark && old.LastStableOffset == answer.LastStableOffset &&
				old.LogStartOffset == answer.LogStartOffset {
				f.fault("%s lists %s, of which it has no news", k, f.named(key.topic, key.id, key.index))
			}
			answer.RecordBatches, answer.AbortedTransactions = []byte{}, nil
			listed[key], entry.told = true, &answer
		}
	}
	for _, entry := range s.entries {
		switch {
		case listed[entry.sessionKey]:
		case entry.told == nil || entry.told.ErrorCode != 0:
			f.fault("%s leaves out %s, which is new to the session or had failed", k, f.named(entry.topic, entry.id, entry.index))
		default:
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{
				Topic: entry.topic, TopicID: entry.id, Partitions: []kmsg.FetchResponseTopicPartition{*entry.told},
			})
		}
	}
}
