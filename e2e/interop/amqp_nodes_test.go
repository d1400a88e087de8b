package interop

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAMQPFlags(t *testing.T) {
	t.Parallel()
	subtest(t, "off", func(t *testing.T) {
		r := newTercetRig(t, 1, "--amqp=false")
		if _, err := net.Dial("tcp", r.cluster.Nodes[0].AMQPAddress()); !errors.Is(err, syscall.ECONNREFUSED) {
			r.Fatalf("connecting to the node's AMQP port gave: %v", err)
		}
	})
	subtest(t, "no-new-topics", func(t *testing.T) {
		r := newTercetRig(t, 1, "--auto-create-topics=false")
		l := r.connect(r.cluster.Nodes[0].AMQPAddress()).confirming()
		same(r, "whether a message to a missing topic is returned", l.returned(topicsExchange, "missing", text("")) != nil, true)
		ignore(l.QueueDeclare("q", true, false, false, false, amqp.Table{"x-topic": "missing"}))
		l.closedWith(amqp.NotFound, "missing")
	})
	subtest(t, "ack-timeout-and-any-vhost", func(t *testing.T) {
		r := newTercetRig(t, 1, "--amqp-ack-timeout", "1s")
		address := r.cluster.Nodes[0].AMQPAddress()
		s := r.newScene("flags", address, address)
		s.awaitAckTimeout(s.queue("q", nil), nil, time.Second)
		r.connectWith(address, amqp.Config{Vhost: "unlisted"})
	})
}

// TestAMQPReplicas counts the nodes whose disks take a queue's messages.
func TestAMQPReplicas(t *testing.T) {
	t.Parallel()
	const queueBytes = 12 * mib
	r := newTercetRig(t, 3, "--segment-size", "1MiB")
	l := r.connect(r.cluster.Nodes[0].AMQPAddress()).confirming()
	diskBytes := func() (all []int64) {
		for _, node := range r.cluster.Nodes {
			used, err := node.DiskBytes()
			r.must(err)
			all = append(all, used)
		}
		return all
	}
	for _, c := range []struct {
		replicas int
		args     amqp.Table
	}{{1, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1}}, {3, nil}} {
		queue, before := l.declare(fmt.Sprint("on-", c.replicas), c.args), diskBytes()
		for range queueBytes / publishBytes {
			l.publish("", queue, amqp.Publishing{Body: make([]byte, publishBytes)})
		}
		r.await(func() error {
			grown, after := 0, diskBytes()
			for i := range after {
				if after[i]-before[i] > queueBytes/2 {
					grown++
				}
			}
			if grown != c.replicas {
				return fmt.Errorf("%s took the nodes' disks from %v bytes to %v", queue, before, after)
			}
			return nil
		})
	}
}

// publishUntilBlocked sends in the background, since a blocked connection is not read. What it returns waits for the
// connection to be unblocked, and gives the confirmation of each publish.
func (l *line) publishUntilBlocked(queue string, limitBytes int) (unblocked func() []*amqp.DeferredConfirmation) {
	l.rig.Helper()
	notices := l.conn.NotifyBlocked(make(chan amqp.Blocking, 1024))
	halt, sent := make(chan struct{}), make(chan []*amqp.DeferredConfirmation, 1)
	go func() {
		var confirmations []*amqp.DeferredConfirmation
		defer func() { sent <- confirmations }()
		for range limitBytes / publishBytes {
			select {
			case <-halt:
				return
			default:
			}
			confirmation, err := l.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: make([]byte, publishBytes)})
			if err != nil {
				return // the notices end with the connection
			}
			confirmations = append(confirmations, confirmation)
		}
	}()
	notice := receive(l.rig, "connection.blocked", notices)
	close(halt)
	if !notice.Active || notice.Reason == "" {
		l.rig.Fatalf("the first notice is %+v", notice)
	}
	return func() []*amqp.DeferredConfirmation {
		l.rig.Helper()
		same(l.rig, "blocked, in the next notice", receive(l.rig, "connection.unblocked", notices).Active, false)
		return receive(l.rig, "the end of the publishes", sent)
	}
}

func TestAMQPBlockedByDisk(t *testing.T) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunInNamespace(t)
		return
	}
	r, node := newSmallDiskRig(t)
	s := r.newScene("disk", node.AMQPAddress(), node.AMQPAddress())
	kept, filler := s.queue("kept", nil), s.queue("filler", nil)
	s.near.send(kept, "before")
	bystander := s.far.conn.NotifyBlocked(make(chan amqp.Blocking, 16))
	unblocked := s.near.publishUntilBlocked(filler, 2*smallDiskBytes)

	s.must(s.far.consume(kept, manualAck, nil).expect("before")[0].Ack(false))
	_, err := s.far.QueueDelete(filler, false, false, false)
	s.must(err)
	for _, confirmation := range unblocked() {
		s.near.accepted(confirmation) // either answer will do for a deleted queue
	}
	s.near.send(kept, "after")
	same(r, "the notices to a connection that only consumes", len(bystander), 0)
}

// While the other nodes are stopped, nothing that the first has accepted can leave its memory.
func TestAMQPBlockedByMemory(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 3, "--memory", "256MiB").settleLeaders()
	signalOthers := func(signal syscall.Signal) {
		for _, node := range r.cluster.Nodes[1:] {
			r.must(node.Process.Signal(signal))
		}
	}
	l := r.connect(r.cluster.Nodes[0].AMQPAddress()).confirming()
	queue := l.declare("q", nil)
	l.send(queue, "first")
	signalOthers(syscall.SIGSTOP)
	unblocked := l.publishUntilBlocked(queue, 256*mib)
	signalOthers(syscall.SIGCONT)
	confirmations := unblocked()
	for _, confirmation := range confirmations {
		same(r, "the ack", l.accepted(confirmation), true)
	}
	l.awaitReady(queue, 1+len(confirmations))
}
