package interop

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tercet/e2e/cluster"
)

const (
	streamQueues   = 4
	streamInterval = 100 * time.Millisecond
	// grace is how long after a kill a send may still start and fail.
	grace = time.Second
)

// stream is one client's steady sends to a topic of its own, which it also consumes in both ways.
type stream struct {
	*agent
	topic string
	due   map[string]time.Time // of each timer, by body
	halt  func()
}

func (s *stream) group(mode string) string { return s.topic + "-" + mode }

func (r *rig) startStream(client rocketClient, poll int, nameServers *cluster.Cluster) *stream {
	r.Helper()
	topic := fmt.Sprintf("%s-poll-%d", strings.ReplaceAll(client.name, ".", "_"), poll)
	r.createRoutedTopic(topic, streamQueues, nameServers.Nodes)
	s := &stream{agent: r.startAgent(client, nameServers.NameServers(), poll), topic: topic, due: map[string]time.Time{}}
	for _, mode := range []string{concurrently, inOrder} {
		s.join(s.group(mode), topic, "*", mode, endless)
	}
	return s
}

// flow starts the sends, once every client is past its start, and waits until every consumer has had some.
func flow(streams []*stream) {
	for _, s := range streams {
		for i := range 20 {
			s.trySend(s.topic, fmt.Sprint("warm", i), nil) // a cold JVM can use up a send's 3 s by itself
		}
	}
	for _, s := range streams {
		ctx, cancel := context.WithCancel(s.rig.Context())
		var sending sync.WaitGroup
		s.halt = func() { cancel(); sending.Wait() }
		sending.Go(func() {
			for i, ticks := 0, time.Tick(streamInterval); ctx.Err() == nil; i++ {
				s.send(s.topic, fmt.Sprint("m", i), nil)
				<-ticks
			}
		})
	}
	start := time.Now()
	for _, s := range streams {
		s.awaitFlowing(start)
	}
}

// awaitFlowing waits until both consumers have had, from each queue, a message whose send started after a time. It
// returns when the last of those came.
func (s *stream) awaitFlowing(since time.Time) (resumed time.Time) {
	s.rig.Helper()
	s.rig.await(func() error {
		for _, mode := range []string{concurrently, inOrder} {
			flowing := map[int32]bool{}
			for _, got := range s.receipts[s.group(mode)] {
				if !flowing[got.queue] && s.outcomes[got.body].started.After(since) {
					flowing[got.queue] = true
					resumed = slices.MaxFunc([]time.Time{resumed, got.at}, time.Time.Compare)
				}
			}
			if len(flowing) < streamQueues {
				return fmt.Errorf("%s has had new messages only from queues %v", s.group(mode), flowing)
			}
		}
		return nil
	})
	return resumed
}

// setTimers has each stream send timers that fall due one by one from a time on, and waits for the acknowledgements.
func setTimers(streams []*stream, from time.Time) {
	for _, s := range streams {
		for i := range 12 {
			body, due := fmt.Sprint("timer", len(s.due)), from.Add(time.Duration(i)*250*time.Millisecond)
			s.due[body] = due.Truncate(time.Millisecond)
			s.send(s.topic, body, url.Values{"TIMER_DELIVER_MS": {fmt.Sprint(due.UnixMilli())}})
		}
	}
	for _, s := range streams {
		s.rig.await(func() error {
			for body := range s.due {
				if s.outcomes[body].started.IsZero() {
					return fmt.Errorf("%s is still sending %s", s.topic, body)
				}
			}
			return nil
		})
	}
}

// verify ends the sends, and checks all that happened. Only a send that started close to a kill may have failed.
func (s *stream) verify(kills []time.Time) {
	r := s.rig
	r.Helper()
	s.halt()
	r.await(func() error {
		if len(s.outcomes) < s.asked {
			return fmt.Errorf("%s has not finished its sends", s.topic)
		}
		return errors.Join(s.unread(concurrently), s.unread(inOrder))
	})
	log := r.readRecords(s.topic)
	copies := map[string]int{}
	for _, record := range log {
		copies[string(record.Value)]++
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var failed, inexcusable []string
	var slowest time.Duration
	for body, sent := range s.outcomes {
		_, isTimer := s.due[body]
		excused := slices.ContainsFunc(kills, func(kill time.Time) bool { return sent.started.Sub(kill).Abs() < grace })
		slowest = max(slowest, sent.ended.Sub(sent.started))
		switch record := log[sent.place]; {
		case sent.failure != "":
			if failed = append(failed, body); !excused {
				inexcusable = append(inexcusable, sent.failure)
			}
		case isTimer && copies[body] != 1:
			r.Errorf("%s holds %s %d times", s.topic, body, copies[body])
		case !isTimer && (record == nil || string(record.Value) != body):
			r.Errorf("%s: %s was acknowledged at %v, which holds %v", s.topic, body, sent.place, record)
		}
	}
	if len(inexcusable) > 0 {
		r.Errorf("%s: %d sends failed well apart from the kills at %v, from\n%s\nto\n%s",
			s.topic, len(inexcusable), unixMillis(kills), slices.Min(inexcusable), slices.Max(inexcusable))
	}
	for _, mode := range []string{concurrently, inOrder} {
		var next [streamQueues]int64
		for _, got := range s.receipts[s.group(mode)] {
			if record := log[got.place]; record == nil || string(record.Value) != got.body {
				r.Fatalf("%s had %s from %v, which holds %v", s.group(mode), got.body, got.place, record)
			}
			if got.at.Before(s.due[got.body]) {
				r.Errorf("%s had %s %v early", s.group(mode), got.body, s.due[got.body].Sub(got.at))
			}
			if mode == inOrder && got.offset > next[got.queue] {
				r.Fatalf("%s had %v before offset %d", s.group(mode), got.place, next[got.queue])
			}
			next[got.queue] = got.offset + 1
		}
	}
	r.Logf("%s: %d sends, %d failed, slowest %v; %d timers; %d records, %d and %d (orderly) deliveries",
		s.topic, s.asked, len(failed), slowest.Round(time.Millisecond),
		len(s.due), len(log), len(s.receipts[s.group(concurrently)]), len(s.receipts[s.group(inOrder)]))
}

func (s *stream) unread(mode string) error {
	read := map[string]bool{}
	for _, got := range s.receipts[s.group(mode)] {
		read[got.body] = true
	}
	for body, sent := range s.outcomes {
		if sent.failure == "" && !read[body] {
			return fmt.Errorf("%s has not had %s, acknowledged at %v", s.group(mode), body, sent.place)
		}
	}
	return nil
}

func unixMillis(times []time.Time) (millis []int64) {
	for _, t := range times {
		millis = append(millis, t.UnixMilli())
	}
	return millis
}

// requireLocked fails if a stranger can take any queue from the orderly consumer.
func (s *stream) requireLocked(through *cluster.Node) {
	s.rig.Helper()
	taken := 0
	s.rig.must(cluster.Retry(s.rig.Context(), 50*time.Millisecond, func(context.Context) error {
		// A refusal means nothing until the group's coordinator is back, which a free queue's lock shows.
		granted, err := grabLocks(through, s.group(inOrder), freeTopic, 1)
		if err != nil || granted == 0 {
			return errors.Join(errors.New("no lock on a free queue"), err)
		}
		taken, err = grabLocks(through, s.group(inOrder), s.topic, streamQueues)
		return err
	}))
	if taken > 0 {
		s.rig.Errorf("a stranger took %d queues from %s", taken, s.group(inOrder))
	}
}

func TestRocketMQKillEachNode(t *testing.T) {
	r := newTercetRig(t, 3)
	r.createRoutedTopic(freeTopic, 1, r.cluster.Nodes)
	streams := []*stream{
		r.startStream(rocketJava4, stockPoll, r.cluster), r.startStream(rocketJava4, quickPoll, r.cluster),
		r.startStream(rocketJava5, stockPoll, r.cluster), r.startStream(rocketJava5, quickPoll, r.cluster),
		r.startStream(rocketGo, stockPoll, r.cluster),
	}
	flow(streams)
	var kills []time.Time
	for i, node := range r.cluster.Nodes {
		first := time.Now().Add(time.Second)
		setTimers(streams, first)
		time.Sleep(time.Until(first)) // so that the kill meets a release
		node.Kill()
		killed := time.Now()
		kills = append(kills, killed)
		for _, s := range streams {
			s.requireLocked(r.cluster.Nodes[(i+1)%3])
		}
		for _, s := range streams {
			r.Logf("%s: all queues flowed %v after node %d was killed",
				s.topic, s.awaitFlowing(killed).Sub(killed).Round(time.Millisecond), node.ID)
			s.awaitFlowing(killed.Add(3 * grace))
		}
		r.startNodes()
		r.must(r.cluster.AwaitWhole(r.Context()))
		r.awaitRoutes(freeTopic, r.cluster.Nodes)
	}
	for _, s := range streams {
		s.verify(kills)
	}
}

// freeTopic has a queue that no consumer locks.
const freeTopic = "free"

// Each standalone name server in turn is the only one left. The clients know no others.
func TestRocketMQLosingNameServers(t *testing.T) {
	nameServers := layOutRig(t, cluster.NameServer{Binary: *binary}, 3)
	r := newTercetRig(t, 3, "--nameservers", nameServers.cluster.NameServers())
	nameServers.startNodes()
	streams := []*stream{
		r.startStream(rocketJava4, quickPoll, nameServers.cluster), r.startStream(rocketJava5, quickPoll, nameServers.cluster),
		r.startStream(rocketGo, stockPoll, nameServers.cluster),
	}
	flow(streams)
	for _, survivor := range nameServers.cluster.Nodes {
		for _, nameServer := range nameServers.cluster.Nodes {
			if nameServer != survivor {
				nameServer.Kill()
			}
		}
		killed, topic := time.Now(), fmt.Sprint("new-", survivor.ID)
		// A new topic and a new consumer need routes that no client has yet.
		r.createRoutedTopic(topic, 1, []*cluster.Node{survivor})
		for _, s := range streams {
			s.join(s.group(topic), topic, "*", concurrently, endless)
		}
		for _, s := range streams {
			// Java 5.3.3 tries one name server for each request, so each dead one can cost it a send to a new topic.
			sent := false
			for try := 0; s.name == rocketJava5.name && try < 2 && !sent; try++ {
				sent = s.trySend(topic, topic, nil).failure == ""
			}
			if !sent {
				s.mustSend(topic, topic, nil)
			}
		}
		for _, s := range streams {
			s.awaitReceipts(s.group(topic), len(streams))
			s.awaitFlowing(killed.Add(2 * time.Second))
		}
		nameServers.startNodes()
		r.awaitRoutes(topic, nameServers.cluster.Nodes)
	}
	for _, s := range streams {
		s.verify(nil)
	}
}
