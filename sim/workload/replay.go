package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/api"
	"tercet/node/remoting"
)

// The feats of the replayers.
const (
	ReplayedToQueue Feat = "replayed-to-queue"
	ReplayedToGroup Feat = "replayed-to-group"
	StepsAbandoned  Feat = "replay-steps-abandoned"
	StepsFailed     Feat = "replay-steps-failed"
	ReplayedTwice   Feat = "replayed-twice"
)

var replayFeats = []Feat{ReplayedToQueue, ReplayedToGroup, StepsAbandoned, StepsFailed, ReplayedTwice}

const (
	replayersPerStore = 2
	abandonPercent    = 5
	operatorPatience  = 6 * time.Second
)

// An OperatorCall puts a question to the node with that id. It may never be answered.
type OperatorCall[Q, A any] func(node int32, question Q, done func(A, error))

// A Browsing is a question about a topic or a queue.
type Browsing struct {
	api.Ref
	api.Browse
}

// ReplayEnv is what the replayers take from the world.
type ReplayEnv struct {
	List   OperatorCall[api.DeadLetterFilter, api.DeadLetters]
	Replay OperatorCall[api.DeadLetterFilter, api.Replayed]
	Browse OperatorCall[Browsing, api.Messages]
}

type replayState struct {
	tally   Tally
	origins []string
	// active counts the replayers that have yet to end.
	active int
}

func queueRef(name string) api.Ref { return api.Ref{Kind: api.KindQueue, Vhost: "/", Name: name} }

var doomedStores = []api.Ref{queueRef(doomedStore), {Kind: api.KindTopic, Name: remoting.DeadPrefix + doomedGroup}}

func (w *Workload) startReplay() {
	w.replay.tally = Tally{}
	w.newClient("doomer-amqp").start(doomByAMQP)
	w.newClient("doomer-rocketmq").start(doomByRocketMQ)
	for _, store := range doomedStores {
		for i := range replayersPerStore {
			w.replay.active++
			w.newClient(fmt.Sprintf("replayer-%s-%d", store.Kind, i+1)).start(func(c *client) { c.keepReplaying(store) })
		}
	}
	w.writers++
	w.newClient("replay-auditor").start(auditReplays)
}

type operatorQuestion struct{ node int32 }

func (q operatorQuestion) String() string {
	return fmt.Sprintf("an operator's question to node %d", q.node)
}

// consult asks any node, and parks the task until that answers or the patience is over.
func consult[Q, A any](c *client, call OperatorCall[Q, A], question Q, patience time.Duration) (A, error) {
	var answer A
	node, answered, err := pick(c.rng, c.w.env.IDs...), false, errNoAnswer
	call(node, question, func(a A, failure error) {
		answer, err, answered = a, failure, true
		c.wake()
	})
	if c.awaitFor(patience, func() bool { return answered }); err != nil {
		c.obstacle = obstacle{c.now(), operatorQuestion{node}, err}
		c.note("node %d: %v", node, err)
	}
	return answer, err
}

func (c *client) doomedID(m api.Message) (id uint64) {
	if _, err := fmt.Sscanf(string(m.Body.Data()), doomedForm, &id, new(int)); err != nil {
		c.fault("offset %d has the body %q", m.Offset, m.Body.Data())
	}
	return id
}

// listStore gives the ids of all its dead letters. A store that has yet to be made has none.
func (c *client) listStore(store api.Ref) (ids []uint64, ok bool) {
	f := api.DeadLetterFilter{Ref: store, Limit: between(c.rng, 5, 200)}
	for more := true; more; {
		began := c.now()
		page, err := consult(c, c.w.env.Replay.List, f, operatorPatience)
		if err != nil {
			return nil, errors.Is(err, api.ErrNotFound)
		}
		for _, letter := range page.DeadLetters {
			ids = append(ids, c.doomedID(letter.Message))
			c.history.RecordListed(checker.Listed{Span: checker.Span{Start: began, End: c.now()}, ID: ids[len(ids)-1], Offset: letter.Message.Offset})
		}
		f.Cursor, more = page.Cursor, page.More
	}
	return ids, true
}

// keepReplaying runs the command again and again, mostly with a filter, and in the end until nothing is left.
func (c *client) keepReplaying(store api.Ref) {
	for ; c.w.phase == running; c.sleep(around(c.rng, 500*time.Millisecond)) {
		if ids, _ := c.listStore(store); len(ids) > 0 {
			c.replay(store, c.rng.IntN(doomedClasses+1))
		}
	}
	c.goal = "replay all that is left in " + store.Name
	for pace := (backoff{}); ; c.sleep(pace.next(c.rng)) {
		if ids, ok := c.listStore(store); ok && len(ids) == 0 {
			break
		}
		c.replay(store, 0)
	}
	c.w.replay.active--
	c.w.wakeAll()
}

// replay ends at the first failure. While faults go on it may be interrupted, in a step or between two.
func (c *client) replay(store api.Ref, class int) {
	f, tally := api.DeadLetterFilter{Ref: store, Limit: between(c.rng, 1, 8)}, c.w.replay.tally
	if class > 0 {
		f.Contains = fmt.Sprintf("class-%d", class)
	}
	interrupted := func() bool { return c.w.phase == running && chance(c.rng, abandonPercent) }
	for more := true; more && !interrupted(); {
		step, patience, failure := c.history.RecordReplayStep(store.Name, class, c.now()), operatorPatience, StepsFailed
		if interrupted() {
			patience, failure = around(c.rng, time.Millisecond), StepsAbandoned
		}
		answer, err := consult(c, c.w.env.Replay.Replay, f, patience)
		if err != nil {
			tally[failure]++
			return
		}
		for _, place := range answer.Places {
			step.Offsets = append(step.Offsets, place.Offset)
		}
		if step.End = c.now(); len(answer.Skipped) == 0 {
			step.Outcome = checker.Acked
		}
		if c.note("replays %v of %s, and skips %q", step.Offsets, store.Name, answer.Skipped); store.Kind == api.KindQueue {
			tally[ReplayedToQueue] += answer.Replayed
		} else {
			tally[ReplayedToGroup] += answer.Replayed
		}
		f.Cursor, more = answer.Cursor, answer.More
	}
}

// auditReplays reads the stores before the origins, so a step that is still under way cannot hide a message.
func auditReplays(c *client) {
	w, resting := c.w, map[uint64][]string{}
	c.await(func() bool { return w.phase > running && w.replay.active == 0 })
	c.goal = "read where the dead letters have come to rest"
	for _, store := range doomedStores {
		ids, ok := c.listStore(store)
		for pace := (backoff{}); !ok; ids, ok = c.listStore(store) {
			c.sleep(pace.next(c.rng))
		}
		for _, id := range ids {
			resting[id] = append(resting[id], store.Name)
		}
	}
	places := []api.Ref{queueRef(bystanderQueue), {Kind: api.KindTopic, Name: remoting.RetryPrefix + doomedGroup}}
	for _, origin := range w.replay.origins {
		places = append(places, queueRef(origin))
	}
	for _, place := range places {
		for _, m := range c.browseAll(place) {
			if id := c.doomedID(m); place.Kind == api.KindTopic || slices.ContainsFunc(m.Headers, func(h api.Header) bool { return h.Name == "x-death" }) {
				if slices.Contains(resting[id], place.Name) {
					w.replay.tally[ReplayedTwice]++
				}
				resting[id] = append(resting[id], place.Name)
			}
		}
	}
	c.history.RecordResting(resting)
	w.writerEnded()
}

func (c *client) browseAll(ref api.Ref) (all []api.Message) {
	b := Browsing{ref, api.Browse{Limit: between(c.rng, 5, 200)}}
	for pace := (backoff{}); ; {
		page, err := consult(c, c.w.env.Replay.Browse, b, operatorPatience)
		if err != nil && !errors.Is(err, api.ErrNotFound) {
			c.sleep(pace.next(c.rng))
			continue
		}
		if all, b.Cursor = append(all, page.Messages...), page.Cursor; !page.More {
			return all
		}
	}
}
