package group

import "time"

// maxInvitations bounds the member ids that a coordinator has handed out and not yet seen again.
const maxInvitations = 4096

// An invitation is a member id with which a client may join one group, once.
type invitation struct {
	group, memberID string
}

// invitations forgets the oldest when it is full. That client is told that its id is unknown, and
// asks for another, so abandoned invitations never keep anyone out.
type invitations struct {
	expiry map[invitation]time.Duration
	// order lists every key of expiry, and some that were since removed, oldest first.
	order []invitation
}

func (s *invitations) add(i invitation, expiry time.Duration) {
	if s.expiry == nil {
		s.expiry = map[invitation]time.Duration{}
	}
	if len(s.order) == maxInvitations {
		delete(s.expiry, s.order[0])
		s.order = s.order[1:]
	}
	s.expiry[i] = expiry
	s.order = append(s.order, i)
}

func (s *invitations) valid(i invitation, now time.Duration) bool { return now < s.expiry[i] }

func (s *invitations) remove(i invitation) (found bool) {
	_, found = s.expiry[i]
	delete(s.expiry, i)
	if len(s.expiry) == 0 {
		s.order = nil
	}
	return found
}
