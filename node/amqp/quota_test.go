package amqp_test

import (
	"strings"
	"testing"
	"time"

	wire "tercet/node/amqp091"
	"tercet/node/auth"
)

const (
	// With their overhead, ten messages of this size are a second's worth.
	rate      = 100_000
	rateTenth = rate/10 - 20
)

// startLimited returns a channel of a user with the quota, whose connection has heartbeats of one second.
func startLimited(t *testing.T, quota auth.QuotaChange) (root, ann *channel) {
	t.Helper()
	root, quota.User = startGuarded(t, 1).declare("q"), "ann"
	root.addTenant("ann").conn.Close()
	root.changeAccess(auth.Change{Quotas: []auth.QuotaChange{quota}})
	beating := tuning
	beating.Heartbeat = 1
	ann = root.openBy(plain("ann", password), beating)
	var beat func()
	beat = func() {
		ann.conn.Send([]byte(wire.Heartbeat))
		root.world.Host("client").Process().After(time.Second/2, beat)
	}
	beat()
	return root, ann
}

func TestAQuotaSlowsAPublisherAndNoOneElse(t *testing.T) {
	root, ann := startLimited(t, auth.QuotaChange{BytesIn: new(int64(rate))})
	bodies := numbered(110, rateTenth)
	ann.confirming().takes("eleven seconds' worth", 9500*time.Millisecond, 10500*time.Millisecond, func() {
		ann.publish("q", bodies...)
		root.takes("another's publishes", 0, time.Second, func() { root.declare("other").publish("other", bodies...); root.ready("other") })
		wantEqual(t, "the confirms", ann.outcomes(1, 110), strings.Repeat("+", 110))
	})
	wantEqual(t, "what was stored", root.drain("q"), bodies)
}

func TestALongPauseTripsNoHeartbeatAndEndsWithItsQuota(t *testing.T) {
	root, ann := startLimited(t, auth.QuotaChange{BytesIn: new(int64(rate))})
	ann.confirming().publish("q", strings.Repeat("x", 100*rate), "a")
	wantEqual(t, "the first confirm", ann.outcomes(1, 1), "+")
	ann.wantSilence(2 * auth.MaxThrottle)
	wantAtMost(t, "the seconds with no heartbeat from the server", 60-ann.heartbeats, 0)
	root.changeAccess(auth.Change{Quotas: []auth.QuotaChange{{User: "ann", BytesIn: new(int64)}}})
	ann.takes("the second", 0, time.Second, func() { wantEqual(t, "its confirm", ann.outcomes(2, 2), "+") })
}

func TestConnectingAgainGainsNothingAndClosingLosesNothing(t *testing.T) {
	root, _ := startLimited(t, auth.QuotaChange{BytesIn: new(int64(rate))})
	root.takes("a connection for each message", 3500*time.Millisecond, 5*time.Second, func() {
		for _, body := range numbered(6, rate) {
			ch := root.openAs("ann")
			ch.publish("q", body)
			ask[*wire.ConnectionCloseOK](ch.channel(0), &wire.ConnectionClose{})
		}
	})
	ch := root.openAs("ann")
	ch.publish("q", "a", "b")
	ch.conn.Close()
	root.eventually("all are stored", func() bool { return root.ready("q") == 8 })
}

func TestAUsersPublishersShareItsQuota(t *testing.T) {
	root, ann := startLimited(t, auth.QuotaChange{BytesIn: new(int64(rate))})
	root.declare("other")
	second := root.openAs("ann")
	ann.publish("q", numbered(200, rateTenth)...)
	second.publish("other", numbered(200, rateTenth)...)
	root.pass(9 * time.Second)
	if first, second := root.ready("q"), root.ready("other"); first+second > 105 || min(first, second) < 40 {
		t.Fatalf("they stored %d and %d messages of the 100 that the quota allows", first, second)
	}
}

func TestAQuotaSlowsEachKindOfReader(t *testing.T) {
	bodies := numbered(110, rateTenth)
	for name, read := range map[string]func(*channel){
		"consumer": func(ch *channel) { ch.consume("q", 0).wantDeliveries(bodies...) },
		"stream":   func(ch *channel) { ch.consume("stream", 1000, "x-stream-offset", "first").wantDeliveries(bodies...) },
		"get":      func(ch *channel) { wantEqual(ch.t, "the messages", ch.drain("q"), bodies) },
	} {
		t.Run(name, func(t *testing.T) {
			root, ann := startLimited(t, auth.QuotaChange{BytesOut: new(int64(rate))})
			root.declare("stream", "x-queue-type", "stream").publish("stream", bodies...)
			root.publish("q", bodies...)
			root.ready("q")
			ann.takes("eleven seconds' worth", 9500*time.Millisecond, 10500*time.Millisecond, func() { read(ann) })
		})
	}
}

// Its messages are settled before they are sent, so it runs ahead by those that are on their way.
func TestAQuotaSlowsANoAckConsumer(t *testing.T) {
	root, ann := startLimited(t, auth.QuotaChange{BytesOut: new(int64(rate))})
	bodies := numbered(500, rateTenth)
	root.publish("q", bodies...)
	ask[*wire.BasicConsumeOK](ann, &wire.BasicConsume{Queue: "q", NoAck: true})
	ann.takes("fifty seconds' worth", 35*time.Second, 50*time.Second, func() { ann.wantDeliveries(bodies...) })
}

func TestAUserHasOnlySoManyConnections(t *testing.T) {
	root, ann := startLimited(t, auth.QuotaChange{Connections: new(int64(1))})
	root.dial().greet().wantRefused(plain("ann", password), wire.NotAllowed, "too many connections")
	ask[*wire.ConnectionCloseOK](ann.channel(0), &wire.ConnectionClose{})
	root.openAs("ann").declare("q")
}
