package kafka

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/node/group"
	"tercet/node/peer"
	"tercet/node/share"
)

// The limits on one node's share sessions.
const (
	maxShareSessions   = 10_000
	maxSharePartitions = 500_000
	maxPartitionsEach  = 20_000
)

var (
	errNoShareSession = &refusal{kerr.ShareSessionNotFound, "this node has no share session for the member"}
	errShareEpoch     = &refusal{kerr.InvalidShareSessionEpoch, "the share session expects another epoch"}
	errShareSessions  = &refusal{kerr.ShareSessionLimitReached, fmt.Sprintf(
		"a node keeps %d share sessions, with %d partitions each and %d in all", maxShareSessions, maxPartitionsEach, maxSharePartitions)}
	errShareNames = &refusal{kerr.InvalidRequest, fmt.Sprintf("the group and the member id must each have 1 to %d bytes", group.MaxNameBytes)}
	errNoShares   = &refusal{kerr.UnsupportedVersion, group.ErrNotUpgraded.Error()}
)

// A shareKey has the user, so that nobody can reach another's session, or the records that it holds.
type shareKey struct{ user, group, member string }

// A shareSession lasts until it is closed, or the connection that last opened it is.
type shareSession struct {
	*share.Member
	key        shareKey
	connection *connection
	// epoch is that of the next request.
	epoch      int32
	partitions []group.Partition
}

type shareSessions struct {
	byKey map[shareKey]*shareSession
	// partitions is the sum over them.
	partitions int
}

// shareSessionOf finds or opens a request's session, and moves its epoch on. One that is opened again keeps its records.
func (s *Server) shareSessionOf(c *call, name, member *string, epoch int32) (*shareSession, error) {
	key := shareKey{c.connection.session.User(), emptyIfNull(name), emptyIfNull(member)}
	session := s.shareSessions.byKey[key]
	switch {
	case !s.broker.Supports(peer.LevelTransactions):
		return nil, errNoShares
	case min(len(key.group), len(key.member)) == 0 || max(len(key.group), len(key.member)) > group.MaxNameBytes:
		return nil, errShareNames
	case session == nil && epoch != openingEpoch:
		return nil, errNoShareSession
	case session == nil && len(s.shareSessions.byKey) >= maxShareSessions:
		return nil, errShareSessions
	case session == nil:
		session = &shareSession{Member: s.shares.NewMember(key.group), key: key}
		session.ID, s.shareSessions.byKey[key] = key.member, session
	case epoch != openingEpoch && epoch != closingEpoch && epoch != session.epoch:
		return nil, errShareEpoch
	}
	if epoch == openingEpoch {
		s.detach(session)
		session.connection, c.connection.shareSessions = c.connection, append(c.connection.shareSessions, session)
	}
	session.epoch = max(epoch, 0)%math.MaxInt32 + 1
	return session, nil
}

// detach leaves a session without a connection, a fetch or partitions.
func (s *Server) detach(session *shareSession) {
	if c := session.connection; c != nil {
		c.shareSessions = slices.DeleteFunc(c.shareSessions, func(other *shareSession) bool { return other == session })
	}
	s.shareSessions.partitions -= len(session.partitions)
	session.connection, session.partitions = nil, nil
	session.Abandon()
}

func (s *Server) closeShareSession(session *shareSession) {
	delete(s.shareSessions.byKey, session.key)
	s.detach(session)
	session.Close()
}

// change adds partitions, and then takes some away.
func (all *shareSessions) change(session *shareSession, added, forgotten []group.Partition) error {
	seen := seenSet[group.Partition]{}
	for _, p := range forgotten {
		seen[p] = true
	}
	partitions := slices.DeleteFunc(slices.Concat(session.partitions, added), seen.repeats)
	total := all.partitions + len(partitions) - len(session.partitions)
	if len(partitions) > maxPartitionsEach || total > maxSharePartitions {
		return errShareSessions
	}
	all.partitions, session.partitions = total, partitions
	return nil
}
