package workload

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// versionCaps holds, by API key, the newest version that a client speaks.
type versionCaps map[kmsg.Key]int16

// A requestKind is a request that the clients send.
type requestKind struct {
	key kmsg.Key
	// oldest is the first version that they can use.
	oldest int16
	// byID is the first version that names topics by id alone, if there is one.
	byID int16
	// static is the first version that carries a static member's name, if there is one.
	static int16
}

// metadataWithIDs is the first version of Metadata that gives topic ids.
const metadataWithIDs = 10

var apis = []requestKind{
	{key: kmsg.ApiVersions},
	{key: kmsg.Metadata, oldest: 1},
	{key: kmsg.Produce, oldest: 3, byID: 13},
	{key: kmsg.Fetch, oldest: 4, byID: 13},
	{key: kmsg.ListOffsets, oldest: 1},
	{key: kmsg.OffsetForLeaderEpoch, oldest: 2},
	{key: kmsg.InitProducerID},
	{key: kmsg.CreateTopics, oldest: 2},
	{key: kmsg.DeleteTopics, oldest: 1},
	{key: kmsg.CreatePartitions},
	{key: kmsg.DeleteRecords},
	{key: kmsg.FindCoordinator},
	{key: kmsg.JoinGroup, static: 5},
	{key: kmsg.SyncGroup, static: 3},
	{key: kmsg.Heartbeat, static: 3},
	{key: kmsg.LeaveGroup, static: 3},
	{key: kmsg.OffsetCommit, oldest: 2, byID: 10, static: 7},
	{key: kmsg.OffsetFetch, oldest: 1, byID: 10},
}

func newestVersionCaps() versionCaps {
	caps := make(versionCaps, len(apis))
	for _, api := range apis {
		caps[api.key] = api.key.Request().MaxVersion()
	}
	return caps
}

// drawVersionCaps gives a third of clients the newest versions, and the rest any for each request.
func drawVersionCaps(rng *rand.Rand) versionCaps {
	caps := newestVersionCaps()
	if chance(rng, 33) {
		return caps
	}
	for _, api := range apis {
		caps[api.key] = int16(between(rng, int(api.oldest), int(caps[api.key])))
	}
	for _, api := range apis {
		if api.byID > 0 && caps[kmsg.Metadata] < metadataWithIDs {
			caps[api.key] = min(caps[api.key], api.byID-1)
		}
	}
	return caps
}

// allowStatic raises the caps to what a static member needs.
func (caps versionCaps) allowStatic() {
	for _, api := range apis {
		caps[api.key] = max(caps[api.key], api.static)
	}
}

// choose returns the newest version within both the cap and the node's range, or the node's oldest.
func (caps versionCaps) choose(key int16, offered []kmsg.ApiVersionsResponseApiKey) (int16, bool) {
	for _, offer := range offered {
		if offer.ApiKey == key {
			return max(offer.MinVersion, min(offer.MaxVersion, caps[kmsg.Key(key)])), true
		}
	}
	return 0, false
}
