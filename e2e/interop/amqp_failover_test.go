package interop

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"tercet/e2e/cluster"
)

const (
	// Queues are dealt out to this many shards in turn, so as many queues have one in each.
	shardsInClass = 15

	failoverLimit = time.Second

	// A survivor's consumer has the first of these messages from before the kill, and the victim's has the second.
	keptBody, orphanBody = "kept", "orphan"
	// Consumers reject a message whose body ends with this.
	doomedSuffix = "7"
)

// A relay is one queue's traffic across a kill. Its maps are guarded by rig.mu.
type relay struct {
	*rig
	queue     string
	in        inbox
	cancels   chan string
	kept      amqp.Delivery
	started   map[string]time.Time // of each publish, by body
	confirmed map[string]bool
	delivered map[string]time.Time
	dead      map[string]bool
}

// TestAMQPKillEachNode kills the leader of some of the queues each time, and all of them in the end. It is timed, so
// it runs alone.
func TestAMQPKillEachNode(t *testing.T) {
	r := newTercetRig(t, 3)
	for i, victim := range r.cluster.Nodes {
		r.outlive(victim, r.cluster.Nodes[(i+1)%3], r.cluster.Nodes[(i+2)%3])
		r.startNodes()
		r.must(r.cluster.AwaitWhole(r.Context()))
	}
}

// outlive kills a node under traffic. Publishers use it and the near node, and consumers the far one.
func (r *rig) outlive(victim, near, far *cluster.Node) {
	s := r.newScene(fmt.Sprint("victim-", victim.ID), near.AMQPAddress(), far.AMQPAddress())
	doomed := r.connect(victim.AMQPAddress())
	dead := s.queue("dead", nil)
	relays := map[string]*relay{}
	for i := range shardsInClass {
		queue := s.queue(fmt.Sprint(i), amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
		s.near.send(queue, orphanBody, keptBody)
		doomed.get(queue)
		relays[queue] = s.startRelay(queue)
	}
	go collectDead(r, s.far.consume(dead, manualAck, nil), relays)
	transient, err := doomed.QueueDeclare("", false, false, true, false, nil)
	r.must(err)
	r.settleLeaders() // so the victim leads a third of the queues, and the kill meets no hand-over

	ctx, halt := context.WithCancel(r.Context())
	defer halt()
	var publishers sync.WaitGroup
	for _, relay := range relays {
		steady, cut := s.near.sibling().confirming(), doomed.sibling().confirming()
		publishers.Go(func() { relay.report(relay.publish(ctx, steady, "near")) })
		publishers.Go(func() { _ = relay.publish(ctx, cut, "victim") }) // it ends with its node
	}
	r.awaitRelays(relays, time.Now().Add(300*time.Millisecond))
	killed := time.Now()
	victim.Kill()
	pause := r.awaitRelays(relays, time.Now()).Sub(killed).Round(time.Millisecond)
	r.Logf("every queue had delivered a new message %v after node %d was killed", pause, victim.ID)
	if pause > failoverLimit {
		r.Errorf("consumers must go on within %v", failoverLimit)
	}
	halt()
	publishers.Wait()

	for _, relay := range relays {
		relay.verify(s.near)
	}
	s.near.awaitGone(transient.Name)
}

func (s *scene) startRelay(queue string) *relay {
	s.Helper()
	in := s.far.sibling().prefetch(100).consume(queue, manualAck, nil)
	y := &relay{
		rig: s.rig, queue: queue, in: in, cancels: in.NotifyCancel(make(chan string, 1)), kept: in.expect(keptBody)[0],
		started: map[string]time.Time{}, confirmed: map[string]bool{orphanBody: true},
		delivered: map[string]time.Time{keptBody: time.Now()}, dead: map[string]bool{},
	}
	go func() {
		for delivery := range in.deliveries {
			y.report(y.take(delivery))
		}
	}()
	return y
}

func (y *relay) report(err error) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if err != nil && y.failure == nil {
		y.failure = fmt.Errorf("%s: %w", y.queue, err)
	}
}

// publish sends one message at a time. A nack is allowed, since an outcome can be lost with a leader.
func (y *relay) publish(ctx context.Context, l *line, prefix string) error {
	for i, ticks := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; i++ {
		body, started := fmt.Sprint(prefix, "-", i), time.Now()
		y.mu.Lock()
		y.started[body] = started
		y.mu.Unlock()
		confirmation, err := l.PublishWithDeferredConfirm("", y.queue, false, false, text(body))
		if err != nil {
			return err
		}
		if confirmation.Wait() {
			y.mu.Lock()
			y.confirmed[body] = true
			y.mu.Unlock()
		}
		<-ticks
	}
	return nil
}

// take settles a delivery. The consumer's node lives, so it loses no lease and is given nothing twice.
func (y *relay) take(delivery amqp.Delivery) (err error) {
	body := string(delivery.Body)
	if strings.HasSuffix(body, doomedSuffix) {
		err = delivery.Reject(false)
	} else {
		err = delivery.Ack(false)
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	if _, repeated := y.delivered[body]; repeated {
		return fmt.Errorf("%s came twice", body)
	}
	if body == orphanBody && !delivery.Redelivered {
		return errors.New("the message that the dead node held is not marked as redelivered")
	}
	y.delivered[body] = time.Now()
	return err
}

func collectDead(r *rig, in inbox, relays map[string]*relay) {
	for delivery := range in.deliveries {
		queue, _ := delivery.Headers["x-first-death-queue"].(string)
		r.mu.Lock()
		if relay := relays[queue]; relay != nil {
			relay.dead[string(delivery.Body)] = true
		}
		r.mu.Unlock()
	}
}

// awaitRelays waits until each queue has delivered a message whose publish started after a time. It returns when the
// last of them did.
func (r *rig) awaitRelays(relays map[string]*relay, since time.Time) (last time.Time) {
	r.Helper()
	r.await(func() error {
		for _, y := range relays {
			var first time.Time
			for body, at := range y.delivered {
				if y.started[body].After(since) && (first.IsZero() || at.Before(first)) {
					first = at
				}
			}
			if first.IsZero() {
				return fmt.Errorf("%s has delivered nothing new; its channel is closed: %v", y.queue, y.in.IsClosed())
			}
			if first.After(last) {
				last = first
			}
		}
		return nil
	})
	return last
}

func (y *relay) verify(other *line) {
	y.Helper()
	y.await(func() error {
		for body := range y.confirmed {
			if y.delivered[body].IsZero() {
				return fmt.Errorf("%s has not delivered %s, which was confirmed", y.queue, body)
			}
		}
		for body := range y.delivered {
			if strings.HasSuffix(body, doomedSuffix) && !y.dead[body] {
				return fmt.Errorf("%s has not dead-lettered %s", y.queue, body)
			}
		}
		return nil
	})
	y.must(y.kept.Ack(false))
	_, err := y.in.inspect(y.queue) // a refused ack would have closed the channel by now
	y.must(err)
	same(y.rig, "the cancels of "+y.queue, len(y.cancels), 0)

	// Closing the channel would put an unacknowledged message ahead of this one. Only a nacked one may still be there.
	y.in.cancel()
	y.must(y.in.Close())
	other.send(y.queue, "last")
	for in := other.consume(y.queue, noAck, nil); ; {
		body := string(in.next().Body)
		if body == "last" {
			return
		}
		y.mu.Lock()
		settled := y.confirmed[body] || body == keptBody
		y.mu.Unlock()
		if settled {
			y.Fatalf("%s still has %s, which was settled", y.queue, body)
		}
	}
}

// TestAMQPKillAllNodes shows what outlasts the whole cluster.
func TestAMQPKillAllNodes(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3} {
		subtest(t, fmt.Sprint(nodes, "-nodes"), func(t *testing.T) {
			r := newTercetRig(t, nodes)
			addresses := r.cluster.AMQPAddresses()
			s := r.newScene("kept", addresses[0], addresses[nodes-1])
			exchange := s.exchange("x", "topic", nil)
			queue, timed := s.boundQueue("q", exchange, "a.*", nil), s.queue("timed", nil)
			delayed := s.exchange("delayed", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
			s.near.bind(timed, delayed, "", nil)
			transient, err := s.near.QueueDeclare(s.name("transient"), false, false, false, false, nil)
			s.must(err)
			exclusive, err := s.near.QueueDeclare("", true, false, true, false, nil)
			s.must(err)
			s.near.send(queue, "acked", "held", "ready")
			settler := s.far.sibling()
			s.must(settler.get(queue).Ack(false))
			s.must(settler.Close())
			s.far.get(queue)
			start := time.Now()
			s.near.publish(delayed, "", headed("late", amqp.Table{"x-delay": int32(2000)}))

			r.cluster.Kill()
			r.startNodes()
			s = r.newScene("kept", addresses[0], addresses[nodes-1])
			s.near.publish(exchange, "a.b", text("new"))
			in := s.far.consume(queue, manualAck, nil)
			in.expectAgain("held")
			in.expect("ready", "new")
			s.far.consume(timed, noAck, nil).expect("late")
			s.notBefore(start, 2*time.Second)
			s.far.awaitGone(transient.Name)
			s.far.awaitGone(exclusive.Name)
		})
	}
}
