package kafka

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"tercet/node/auth"
	"tercet/node/egress"
	"tercet/transport"
)

// A rig is one connection whose handlers only record their calls. It plays the connection's
// network and its loop, which has room for the one timer that a connection sets.
type rig struct {
	transport.Loop
	now   time.Duration
	alarm time.Duration
	ring  func()

	server  *Server
	handler transport.Handler
	log     bytes.Buffer

	received     int32
	started      []*call
	answerAtOnce bool
	sent         []int32 // Correlation ids.
	held, unsent int
	onDrain      func()
	closed       bool
}

func (r *rig) Uptime() time.Duration { return r.now }
func (r *rig) After(delay time.Duration, fn func()) transport.Timer {
	r.alarm, r.ring = r.now+delay, fn
	return r
}
func (r *rig) Stop() { r.ring = nil }

func (r *rig) Start(_ transport.Decoder, h transport.Handler, _ transport.Window) { r.handler = h }
func (r *rig) Release(size int)                                                   { r.held -= size }
func (r *rig) Widen(int, int)                                                     {}
func (r *rig) Unsent() int                                                        { return r.unsent }
func (r *rig) OnDrain(fn func())                                                  { r.onDrain = fn }
func (r *rig) Close()                                                             { r.closed = true }
func (r *rig) CertifiedName() string                                              { return "" }
func (r *rig) RemoteAddress() string                                              { return "192.0.2.1:5000" }
func (r *rig) Send(parts ...[]byte) {
	r.sent = append(r.sent, int32(binary.BigEndian.Uint32(parts[0][lengthSize:])))
}

func newRig() *rig {
	r := new(rig)
	r.server = NewServer(r, slog.New(slog.NewTextHandler(&r.log, nil)), nil, egress.New(r, 1<<20), Settings{})
	r.server.open(r, auth.NewGate(auth.Options{Loop: r}))
	return r
}

func (r *rig) receive(key kmsg.Key, size int) {
	served := *testAPIs.find(key)
	served.handle = func(_ *Server, c *call) {
		if r.started = append(r.started, c); r.answerAtOnce {
			c.reply(key.Response())
		}
	}
	r.held += size
	r.received++
	r.handler.Receive(&call{api: &served, correlationID: r.received - 1, request: key.Request()}, size)
}

func (r *rig) pass(interval time.Duration) {
	end := r.now + interval
	for r.ring != nil && r.alarm <= end {
		ring := r.ring
		r.now, r.ring = r.alarm, nil
		ring()
	}
	r.now = end
}

func (r *rig) drain() {
	drained := r.onDrain
	if r.unsent, r.onDrain = 0, nil; drained != nil {
		drained()
	}
}

func TestCallsStartAndAreAnsweredInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig()
		var keys []kmsg.Key
		t.Repeat(map[string]func(*rapid.T){
			"receive": func(t *rapid.T) {
				keys = append(keys, rapid.SampledFrom([]kmsg.Key{kmsg.Produce, kmsg.Metadata}).Draw(t, "key"))
				r.receive(keys[len(keys)-1], 10)
			},
			"answer": func(t *rapid.T) {
				waiting := slices.DeleteFunc(slices.Clone(r.started), func(c *call) bool { return c.answered })
				if len(waiting) > 0 {
					c := waiting[rapid.IntRange(0, len(waiting)-1).Draw(t, "which")]
					c.reply(c.api.key.Response())
				}
			},
			"switch handlers": func(*rapid.T) { r.answerAtOnce = !r.answerAtOnce },
			"": func(t *rapid.T) {
				first := 0 // The first call that is unanswered.
				for first < len(r.started) && r.started[first].answered {
					first++
				}
				mayStart := min(first+1, len(keys))
				for mayStart < len(keys) && keys[mayStart-1] == kmsg.Produce && keys[mayStart] == kmsg.Produce {
					mayStart++
				}
				if len(r.sent) != first || !slices.IsSorted(r.sent) || len(r.started) != mayStart ||
					r.held != 10*(len(keys)-first) {
					t.Fatalf("of %v, %d started, %v were sent and %d bytes are held", keys, len(r.started), r.sent, r.held)
				}
			},
		})
	})
}

func TestAProduceCanHoldBackTheNext(t *testing.T) {
	r := newRig()
	r.receive(kmsg.Produce, 10)
	r.started[0].holdBack()
	r.receive(kmsg.Produce, 10)
	if len(r.started) != 1 {
		t.Fatal("the second overtook the first")
	}
	if r.started[0].letPass(); len(r.started) != 2 {
		t.Fatal("the second waits for the reply to the first")
	}
}

func TestNothingStartsWhileRepliesAreUnread(t *testing.T) {
	r := newRig()
	r.answerAtOnce, r.unsent = true, maxUnsentBytes
	r.receive(kmsg.Fetch, 10)
	r.receive(kmsg.Produce, 10)
	if len(r.started) != 0 || r.held != 20 {
		t.Fatalf("%d started, and %d bytes are held", len(r.started), r.held)
	}
	if r.drain(); len(r.sent) != 2 || r.held != 0 {
		t.Fatalf("%d were sent, and %d bytes are held", len(r.sent), r.held)
	}
}

func TestWaitingRequestsAreBounded(t *testing.T) {
	r := newRig()
	for range maxQueuedBytes / defaultFrameBytes {
		r.receive(kmsg.Fetch, defaultFrameBytes)
	}
	r.started[0].answer(nil)
	if r.receive(kmsg.Fetch, defaultFrameBytes); r.closed {
		t.Fatal("closed at the limit")
	}
	if r.receive(kmsg.Fetch, 1); !r.closed || !strings.Contains(r.log.String(), "are waiting") {
		t.Fatalf("closed: %v, log: %s", r.closed, &r.log)
	}
}

func TestClosingCancelsTheRunningCallAndDropsTheRest(t *testing.T) {
	r := newRig()
	r.receive(kmsg.Fetch, 10)
	r.receive(kmsg.Metadata, 10)
	cancelled := false
	r.started[0].onClose = func() { cancelled = true }
	r.handler.Closed(io.EOF)
	r.started[0].reply(kmsg.Fetch.Response())
	if !cancelled || len(r.started) != 1 || len(r.sent) != 0 || r.ring != nil || r.server.Connections() != 0 {
		t.Fatalf("cancelled: %v, started: %d, sent: %v", cancelled, len(r.started), r.sent)
	}
	if r.log.Len() > 0 {
		t.Fatalf("a routine close was logged: %s", &r.log)
	}
}

func TestIdleConnectionsClose(t *testing.T) {
	r := newRig()
	r.pass(idleTimeout - time.Second)
	r.receive(kmsg.Fetch, 10)
	r.pass(3 * idleTimeout)
	r.started[0].answer(nil)
	if r.pass(idleTimeout - time.Second); r.closed {
		t.Fatal("closed early")
	}
	if r.pass(time.Second); !r.closed {
		t.Fatal("still open")
	}
}

func TestAReplyThatCannotBeEncodedCloses(t *testing.T) {
	r := newRig()
	r.receive(kmsg.CreateTopics, 10)
	topics := []kmsg.CreateTopicsResponseTopic{{Topic: strings.Repeat("x", 1<<15)}}
	if r.started[0].reply(&kmsg.CreateTopicsResponse{Topics: topics}); !r.closed || len(r.sent) > 0 {
		t.Fatalf("closed: %v, sent: %v", r.closed, r.sent)
	}
}

func TestOneByOneWithStepsThatFinishNowOrLater(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		waits := rapid.SliceOf(rapid.Bool()).Draw(t, "waits")
		var resume func()
		steps, finishes := 0, 0
		oneByOne(len(waits), func(i int, next func()) {
			if i != steps || resume != nil {
				t.Fatalf("step %d began out of turn", i)
			}
			if steps++; waits[i] {
				resume = next
			} else {
				next()
			}
		}, func() { finishes++ })
		for resume != nil && finishes == 0 {
			next := resume
			resume = nil
			next()
		}
		if steps != len(waits) || finishes != 1 || resume != nil {
			t.Fatalf("%d steps, %d finishes", steps, finishes)
		}
	})
}
