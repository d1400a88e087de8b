package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/node/group"
	"tercet/node/shard"
)

// groupAPIs are the table's rows for consumer groups and their offsets.
func groupAPIs() []api {
	return []api{
		serve(0, 6, (*Server).findCoordinator),
		serve(0, 9, (*Server).joinGroup),
		serve(0, 5, (*Server).syncGroup),
		serve(0, 4, (*Server).heartbeat).limitedTo(smallFrameBytes),
		serve(0, 5, (*Server).leaveGroup),
		serve(0, 10, (*Server).offsetCommit),
		serve(0, 10, (*Server).offsetFetch),
		serve(0, 6, (*Server).describeGroups),
		serve(0, 5, (*Server).listGroups).limitedTo(smallFrameBytes),
		serve(0, 2, (*Server).deleteGroups),
		serve(0, 0, (*Server).offsetDelete),
		serve(0, 1, (*Server).consumerGroupHeartbeat),
		serve(0, 1, (*Server).consumerGroupDescribe),
	}
}

var groupErrorCodes = errorTable{
	{shard.ErrNotLeader, kerr.NotCoordinator},
	{group.ErrNotCoordinator, kerr.NotCoordinator},
	{group.ErrInvalidGroup, kerr.InvalidGroupID},
	{group.ErrInvalidRequest, kerr.InvalidRequest},
	{group.ErrInvalidSession, kerr.InvalidSessionTimeout},
	{group.ErrInconsistentProtocol, kerr.InconsistentGroupProtocol},
	{group.ErrMemberIDRequired, kerr.MemberIDRequired},
	{group.ErrUnknownMember, kerr.UnknownMemberID},
	{group.ErrFenced, kerr.FencedInstanceID},
	{group.ErrIllegalGeneration, kerr.IllegalGeneration},
	{group.ErrFencedEpoch, kerr.FencedMemberEpoch},
	{group.ErrStaleEpoch, kerr.StaleMemberEpoch},
	{group.ErrInstanceInUse, kerr.UnreleasedInstanceID},
	{group.ErrUnknownAssignor, kerr.UnsupportedAssignor},
	{group.ErrInvalidPattern, kerr.InvalidRegularExpression},
	{group.ErrNotUpgraded, kerr.UnsupportedVersion},
	{group.ErrRebalancing, kerr.RebalanceInProgress},
	{group.ErrNotFound, kerr.GroupIDNotFound},
	{group.ErrNotEmpty, kerr.NonEmptyGroup},
	{group.ErrMetadataTooLarge, kerr.OffsetMetadataTooLarge},
	{group.ErrLimit, kerr.GroupMaxSizeReached},
}

// groupErrorCode is errorCode for the requests to a coordinator, to which clients expect other
// codes. Whatever is not listed, timeouts included, promises nothing and is retried.
func groupErrorCode(err error) int16 { return groupErrorCodes.code(err, kerr.CoordinatorNotAvailable) }

func groupCaller(name, memberID string, instanceID *string, generation int32) group.Caller {
	return group.Caller{Group: name, MemberID: memberID, InstanceID: emptyIfNull(instanceID), Generation: generation}
}

func emptyIfNull(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// A seenSet finds the repeats in a request. Answering each would let a small request ask for a
// reply of any size.
type seenSet[T comparable] map[T]bool

func (s seenSet[T]) repeats(item T) bool {
	seen := s[item]
	s[item] = true
	return seen
}
