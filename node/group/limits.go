package group

import (
	"errors"
	"fmt"
	"time"
)

// Limits on one request or one group.
const (
	// MaxNameBytes bounds a group's name, an instance id, a protocol type and a protocol's name.
	MaxNameBytes = 512
	// MaxOffsetMetadataBytes bounds the text that is kept with one offset.
	MaxOffsetMetadataBytes = 4096
	// MaxCommitBytes bounds one commit, as encoded.
	MaxCommitBytes = 4 << 20
	// MaxMembers bounds the members of one group.
	MaxMembers = 2000
	// MaxProtocols bounds the protocols that one member offers.
	MaxProtocols = 16
	// MaxMemberBytes bounds the names and protocol metadata of all of a group's members together.
	MaxMemberBytes = 4 << 20
	// MaxAssignmentBytes bounds the assignments of all of a group's members together.
	MaxAssignmentBytes = 4 << 20
	// MaxPatterns bounds the different subscriptions of one group that have a pattern.
	MaxPatterns = 16
	// MaxPatternBytes bounds a pattern as it is written, and MaxPatternTerms as it is compiled.
	MaxPatternBytes = 2048
	MaxPatternTerms = 4096
	// MaxSessionTimeout is the longest session that a member may ask for.
	MaxSessionTimeout = 30 * time.Minute
)

// Limits on one shard. Apply enforces them, so replicas that disagreed on them would diverge.
const (
	MaxGroups     = 10_000
	MaxOffsets    = 250_000
	MaxStateBytes = 64 << 20
)

// Answers after which a client should find the coordinator and try again.
var (
	// ErrNotCoordinator is definite: the request changed no replicated state.
	ErrNotCoordinator = errors.New("this node no longer coordinates the group")
	// ErrUnavailable is indefinite: a commit or a deletion may have been applied, or may be later.
	ErrUnavailable = errors.New("the group's replicas did not answer")
)

// Refusals. Each is definite.
var (
	ErrInvalidGroup         = errors.New("invalid group name")
	ErrInvalidRequest       = errors.New("invalid group request")
	ErrInvalidSession       = errors.New("session timeout out of range")
	ErrInconsistentProtocol = errors.New("the member shares no protocol with the group")
	ErrMemberIDRequired     = errors.New("join again with the member id that was given")
	ErrUnknownMember        = errors.New("the group has no such member")
	ErrFenced               = errors.New("a newer member has the same instance id")
	ErrIllegalGeneration    = errors.New("the group is in another generation")
	ErrFencedEpoch          = errors.New("the member has another epoch: give up all partitions and join again")
	ErrStaleEpoch           = errors.New("the member has another epoch: try again with that")
	ErrInstanceInUse        = errors.New("a member that has not left has the same instance id")
	ErrUnknownAssignor      = errors.New("no such assignor: use uniform or range")
	ErrInvalidPattern       = errors.New("invalid regular expression")
	ErrNotUpgraded          = errors.New("this needs feature level 4: upgrade every node first")
	ErrRebalancing          = errors.New("the group is rebalancing")
	ErrNotFound             = errors.New("no such group")
	ErrNotEmpty             = errors.New("the group still has members")
	ErrMetadataTooLarge     = fmt.Errorf("offset metadata is over %d bytes", MaxOffsetMetadataBytes)
	ErrLimit                = errors.New("group limit reached")
)

// A group's members all use one protocol.
var (
	errHasClassicMembers = fmt.Errorf("%w: members with group.protocol=classic are using it", ErrInconsistentProtocol)
	errHasConsumers      = fmt.Errorf("%w: members with group.protocol=consumer are using it", ErrInconsistentProtocol)
)

// CheckName refuses a name that no group can have. The empty name can hold offsets, but no members.
func CheckName(name string) error {
	if len(name) > MaxNameBytes {
		return fmt.Errorf("%w: %d bytes, over the limit of %d", ErrInvalidGroup, len(name), MaxNameBytes)
	}
	return nil
}
