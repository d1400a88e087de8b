package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

// Limits on a request's size, after its 4-byte length. Decoding can take 90 times a frame's
// size, so only Produce, whose decoder is bounded, may be large.
const (
	smallFrameBytes   = 64 << 10
	defaultFrameBytes = 1 << 20
	// produceFrameBytes is Kafka's own limit, up to which franz-go and sarama fill one request.
	produceFrameBytes = 100 << 20
	loginFrameBytes   = auth.MaxFrameBeforeLogin
)

// An api is one kind of request that the server answers.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	maxFrameBytes          int
	// pipelined calls start without waiting for the replies to earlier pipelined calls.
	pipelined bool
	// beforeLogin calls are served to anybody.
	beforeLogin bool
	newRequest  func() kmsg.Request
	handle      func(*Server, *call)
}

// servedAPIs is everything that ApiVersions advertises.
//
// The minimums are lower than Kafka 4's where that costs nothing, because some clients look only
// at the maximum. librdkafka before 2.11.1 compresses only if Produce starts at version 0.
func servedAPIs() []api {
	return append([]api{
		serve(0, 4, (*Server).apiVersions).limitedTo(smallFrameBytes).forLogin(),
		serve(0, 1, (*Server).saslHandshake).limitedTo(loginFrameBytes).forLogin(),
		serve(0, 2, (*Server).saslAuthenticate).limitedTo(loginFrameBytes).forLogin(),
		serve(0, 13, (*Server).metadata),
		serve(0, 2, (*Server).describeCluster).limitedTo(smallFrameBytes),

		serve(0, 7, (*Server).createTopics),
		serve(0, 3, (*Server).createPartitions),
		serve(0, 6, (*Server).deleteTopics),
		serve(0, 2, (*Server).deleteRecords),

		serve(0, 13, (*Server).produce).limitedTo(produceFrameBytes).withPipelining(),
		serve(4, 18, (*Server).fetch),
		serve(1, 11, (*Server).listOffsets),
		serve(2, 4, (*Server).offsetForLeaderEpoch),
	}, slices.Concat(groupAPIs(), adminAPIs(), transactionAPIs(), shareAPIs())...)
}

// serve makes a row of the table from a range of versions and a handler, whose request type
// gives the key. The handler must answer its call exactly once, now or later.
func serve[R any, P interface {
	*R
	kmsg.Request
}](minVersion, maxVersion int16, handler func(*Server, *call, P)) api {
	return api{
		key:           kmsg.Key(P(new(R)).Key()),
		minVersion:    minVersion,
		maxVersion:    maxVersion,
		maxFrameBytes: defaultFrameBytes,
		newRequest:    func() kmsg.Request { return P(new(R)) },
		handle:        func(s *Server, c *call) { handler(s, c, c.request.(P)) },
	}
}

func (a api) limitedTo(frameBytes int) api {
	a.maxFrameBytes = frameBytes
	return a
}

func (a api) withPipelining() api {
	a.pipelined = true
	return a
}

func (a api) forLogin() api {
	a.beforeLogin = true
	return a
}

// An apiTable is sorted by key. It is immutable, so decoders share it with the loop.
type apiTable []api

func newAPITable(apis []api) apiTable {
	slices.SortFunc(apis, func(a, b api) int { return cmp.Compare(a.key, b.key) })
	return apis
}

// find returns nil for a key that is not served.
func (t apiTable) find(key kmsg.Key) *api {
	for i := range t {
		if t[i].key == key {
			return &t[i]
		}
	}
	return nil
}
