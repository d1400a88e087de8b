package offline

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
)

// wholeQueues is what a salvage makes of populateQueues.
var wholeQueues = map[string]string{
	"work": "2*2 4* 6+ 102*2 104 106+", "dead": "57 157 58 158", "capped": "11 111 of size 2", "ranked": "21 121 20 120",
	"stream": "26@1 125@2 126@3", "reader": "30 130", "topic t": "29 30 31 130 131", "brief": "35 135", "new": "145",
	"\ndelaying": "40 due true 140 due true",
	"exchanges":  "delaying", "bindings": "delaying>work amq.topic>delaying amq.direct>new",
}

func wantDescribed(t *testing.T, got, want map[string]string) {
	t.Helper()
	both := maps.Clone(got)
	maps.Copy(both, want)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		a, has := got[key]
		if b, wanted := want[key]; a != b || has != wanted {
			t.Errorf("%q: got %q (%v), want %q (%v)", key, a, has, b, wanted)
		}
	}
}

func replaced(text, by string) harm {
	return func(t *testing.T, dir string) {
		paths, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
		for _, path := range paths {
			edit(t, path, func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(text), []byte(by)) })
		}
	}
}

func TestQueues(t *testing.T) {
	t.Parallel()
	crashed, noIndex := populateQueues(t), gone("index")
	for name, test := range map[string]struct {
		harms []harm
		// problem is what both commands must say, if anything, and note what a salvage must.
		problem, note string
		changes       map[string]string
	}{
		"none":       {note: `queue "transient" in vhost "/" does not outlast a restart, and is left out with its messages: 2`},
		"no index":   {harms: []harm{noIndex}, problem: "index", note: "exclusive queues: 2; transient exchanges: 1; bindings that lose an end: 2"},
		"dead space": {harms: []harm{copyOfMessage(10, 1, flip), copyOfMessage(37, 1, flip), copyOfMessage(57, 1, flip)}},
		"saved": {
			harms:   []harm{copyOfMessage(4, 1, flip)},
			problem: `.log: queue "work" in vhost "/", offset 3: a batch fails`, changes: map[string]string{"work": "2*2 6+ 102*2 104 106+"},
		},
		"settled": {harms: []harm{copyOfMessage(5, 1, flip)}, problem: "offset 4: a batch fails its checksum, but the queue had settled these"},
		"replayed": {
			harms:   []harm{copyOfMessage(later+4, 1, flip)},
			problem: `queue "work" in vhost "/", offset 11`, changes: map[string]string{"work": "2*2 4* 6+ 102*2 106+"},
		},
		"priority": {
			harms:   []harm{copyOfMessage(20, 1, flip)},
			problem: `queue "ranked" in vhost "/", partition 1, offset 0`, changes: map[string]string{"ranked": "21 121 120"},
		},
		"stream": {
			harms: []harm{copyOfMessage(later+25, 1, flip)}, problem: `queue "stream"`, changes: map[string]string{"stream": "26@1 126@3"},
		},
		"delayed": {
			harms: []harm{copyOfMessage(40, 1, flip)}, problem: `for delaying exchange "delaying" in vhost "/"`,
			changes: map[string]string{"\ndelaying": "140 due true"},
		},
		// Later offers to that queue may have been refused, and the shard's later dead letters are sent again.
		"offer": {
			harms: []harm{copyOfMessage(later+10, 1, flip)}, problem: `queue "capped"`, note: `queue "capped" in vhost "/" may have messages again`,
			changes: map[string]string{
				"capped": "11* 111* 112* of size 3", "work": "2*2 4* 6+ 102*2 104* 106+ 108+", "dead": "57* 157* 58",
				"ranked": "21* 121* 20* 120*", "reader": "30* 130*", "brief": "35* 135*", "new": "145*",
			},
		},
		// The settlements that follow name offsets that this node can no longer tell.
		"lost entry": {
			harms:   []harm{copyOfMessage(later+4, 1, wiped)},
			problem: `queue "work" in vhost "/", from offset 11: entries of its shard are lost`, note: `queue "work" in vhost "/" may have`,
			changes: map[string]string{
				"work": "2*2 4* 6+ 102*2 105* 106* 107* 108*", "dead": "57* 157* 58", "capped": "11* 110* 111* 112* of size 4",
				"ranked": "21* 121* 20* 120*", "reader": "30* 130* 131*", "brief": "35* 135*", "new": "145*",
			},
		},
		"lost name": {
			harms: []harm{replaced(`"name":"new"`, `"name":"???"`)}, problem: "fails its checksum", note: "changes to the metadata are lost",
			changes: map[string]string{"new": "-", "topic salvaged-14": "145", "bindings": "delaying>work amq.topic>delaying"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := copyOf(t, crashed, test.harms...)
			check, err := Verify(dir, false)
			must(t, err)
			report, target := salvageQueues(t, dir)
			for _, r := range []*Report{check, report} {
				if (test.problem == "") != (len(r.Problems) == 0) || test.problem != "" && !mentions(r, test.problem) {
					t.Errorf("the problems are %v, want %q", r.Problems, test.problem)
				}
			}
			if test.note != "" && !noted(report, test.note) || test.changes == nil && noted(report, "again") {
				t.Errorf("the notes are %q, want %q", report.Notes, test.note)
			}
			want := maps.Clone(wholeQueues)
			maps.Copy(want, test.changes)
			maps.DeleteFunc(want, func(_, text string) bool { return text == "-" })
			wantDescribed(t, describe(t, target), want)
		})
	}

	t.Run("counts", func(t *testing.T) {
		check, err := Verify(crashed, false)
		must(t, err)
		report, _ := salvageQueues(t, crashed)
		counts := func(r *Report) string {
			return fmt.Sprint(r.Topics, r.Partitions, r.Messages, r.Queues, r.QueuedMessages, r.HeldMessages, r.Exchanges, r.Bindings)
		}
		if got, want := counts(check)+", "+counts(report), "1 1 5 10 24 2 2 5, 1 1 5 8 22 2 1 3"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
	t.Run("served", func(t *testing.T) {
		_, target := salvageQueues(t, crashed)
		h := &holder{writer: run(t, target), t: t}
		got := map[string]string{}
		for _, name := range []string{"work", "capped", "ranked", "reader", "new"} {
			got[name] = drain(h, name)
		}
		must(t, h.stop())
		wantDescribed(t, got, map[string]string{
			"work": "2*2 4*0 102*2 104", "capped": "11 111", "ranked": "20 120 21 121", "reader": "30 130", "new": "145",
		})
	})
	t.Run("lost topology", func(t *testing.T) {
		dir := copyOf(t, crashed, noIndex, replaced(`"name":"dead"`, `"name":"????"`))
		report, target := salvageQueues(t, dir)
		got := describe(t, target)
		// The queues that were made after the loss keep their names, and their messages are in topics.
		if got["work"] != wholeQueues["work"] || got["bindings"] != wholeQueues["bindings"] || !noted(report, `which messages were in queue "capped"`) {
			t.Errorf("got %q, and the notes %q", got, report.Notes)
		}
		var all []string
		for _, text := range got {
			all = append(all, strings.Fields(strings.NewReplacer("*", " ", "+", " ", "@", " ").Replace(text))...)
		}
		for _, number := range strings.Fields("57 157 58 158 11 111 20 120 21 121 26 125 126 30 130 35 135 145") {
			if !slices.Contains(all, number) {
				t.Errorf("message %s is nowhere in %q", number, got)
			}
		}
	})
}

// drain takes a queue's messages as a consumer would.
func drain(h *holder, name string) string {
	var got []string
	for more := true; more; {
		h.do(func(b *broker.Broker, done func(error)) {
			b.Leases().Get(b.Queue(named(name)), true, func(d *lease.Delivery, _ int64, err error) {
				if more = d != nil; more && d.Redelivered {
					got = append(got, fmt.Sprint(numberOf(d.Content.Value()), "*", d.Returns))
				} else if more {
					got = append(got, fmt.Sprint(numberOf(d.Content.Value())))
				}
				done(err)
			})
		})
	}
	return strings.Join(got, " ")
}

func TestADeadLetterIsSalvagedOnceWhereverTheLogEnds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := newStocker(t, dir)
	s.declare(topologyPlan{queues: []controller.QueueSpec{
		durable("work", func(q *controller.QueueSpec) { q.DeadLetter = &controller.DeadLetter{} }), durable("dead", nil),
	}})
	s.checkpoint()
	s.putEach(s.lane("work"), 1)
	s.move(s.lane("work"), 1, queue.Append(s.lane("dead").Partition))
	s.putEach(s.lane("work"), 2, 3, 4) // by the end of these, the letter is known to have arrived
	crashed := s.crash(dir)

	const blockBytes = 4096
	path, first := locate(t, crashed, "m", 1)
	_, last := locate(t, crashed, "m", 4)
	var stages []string
	for end := first/blockBytes + 1; end <= last/blockBytes+1; end++ {
		cut := copyOf(t, crashed, gone("log/SUPERBLOCK"))
		must(t, os.Truncate(filepath.Join(cut, "log", filepath.Base(path)), int64(end*blockBytes)))
		_, target := salvageQueues(t, cut)
		got := describe(t, target)
		stages = append(stages, strings.Trim(got["work"], " 234")+"|"+got["dead"])
	}
	if got, want := slices.Compact(stages), []string{"1|", "1+|", "|51"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLettersReachTopicsAndDelayingExchanges(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := newStocker(t, dir)
	s.declare(topologyPlan{
		exchanges: []*exchange.Exchange{{Name: named("x"), Type: exchange.Direct, Durable: true, Delays: true}},
		queues: []controller.QueueSpec{
			{Name: controller.DelayQueue(named("x"))}, durable("work", func(q *controller.QueueSpec) { q.DeadLetter = &controller.DeadLetter{} }),
		},
	})
	s.putEach(s.lane("work"), 1)
	delayed := queue.Route{Kind: shard.KindPartitions, Head: partition.Hold{DelayMillis: farAhead}.Head(s.lane("\nx").Partition)}
	s.move(s.lane("work"), 1, stuck(delayed), stuck(queue.Append(s.topic.Partitions[0])), stuck(queue.Append(controller.Partition{ID: 77})))
	must(t, s.stop())
	report, target := salvageQueues(t, dir)
	wantDescribed(t, describe(t, target), map[string]string{"work": "", "topic t": "51", "\nx": "51 due true", "exchanges": "x"})
	if !mentions(report, "a dead letter is lost") {
		t.Errorf("the problems are %v", report.Problems)
	}
}

func TestWhatCannotBeCarriedIsReported(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := newStocker(t, dir)
	s.declare(topologyPlan{
		exchanges: []*exchange.Exchange{{Name: named("x"), Type: exchange.Direct, Delays: true}},
		queues: []controller.QueueSpec{
			{Name: controller.DelayQueue(named("x"))}, durable("remote", nil),
			durable("reader", func(q *controller.QueueSpec) { q.Lanes, q.Topic = 0, &s.topic.ID }),
		},
	})
	s.out.hold(s.lane("\nx"), pack(1), partition.Hold{DueMillis: farAhead})
	must(t, s.wait())
	must(t, s.stop())

	// The survey is made to lack the shard and the topic, as that of a damaged node in a large cluster may.
	survey, err := openSurvey(dir, false, filepath.Join(t.TempDir(), "catalog"))
	must(t, err)
	defer survey.close()
	must(t, survey.replay(true))
	survey.topics()
	clear(survey.state.queues)
	w := run(t, t.TempDir())
	_, err = survey.copyQueues(w, nil, nil)
	must(t, errors.Join(err, w.stop()))
	if r := survey.Report; r.Queues != 1 || !mentions(r, `queue "reader" in vhost "/" is lost, since the topic`) ||
		!noted(r, `no replica of some or all of queue "remote"`) ||
		!noted(r, `delaying exchange "x" in vhost "/" does not outlast a restart, and is left out with its messages: 1`) {
		t.Errorf("got %+v", r)
	}
}

func TestADamagedEntrySettlesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := newStocker(t, dir)
	s.declare(topologyPlan{queues: []controller.QueueSpec{durable("work", nil)}})
	work, resume := s.lane("work"), make(chan struct{})
	s.putEach(work, 1, 2)
	// Commands that reach the loop in one turn share an entry.
	s.loop.Post(func() { <-resume })
	s.out.send(queue.Append(work.Partition), pack(3))
	s.out.toQueues(work, s.settlement(work, queue.Done, 1))
	s.out.send(queue.Append(work.Partition), pack(4))
	close(resume)
	must(t, s.wait())
	s.ends[work.ID] += 2
	s.putEach(work, 5, 6)
	s.settle(work, queue.Done, 2, 5)
	report, target := salvageQueues(t, copyOf(t, s.crash(dir), copyOfMessage(3, 1, flip)))
	wantDescribed(t, describe(t, target), map[string]string{"work": "1* 4* 6*", "topic t": ""})
	if !mentions(report, `"work" in vhost "/", offset 2:`) || mentions(report, "entries of its shard") {
		t.Errorf("the problems are %v", report.Problems)
	}
}

func TestManyQueuesWithScatteredSettlements(t *testing.T) {
	t.Parallel()
	const queues, messages = 3000, 4 * itemsPerCommand
	dir := t.TempDir()
	s, plan := newStocker(t, dir), topologyPlan{}
	for i := range queues {
		plan.queues = append(plan.queues, durable(fmt.Sprint(i), nil))
	}
	s.declare(plan)
	left := remainder{end: messages, mark: messages}
	for offset := int64(0); offset < messages; offset += 2 {
		left.kept.Add(queue.One(offset))
		left.returns.Set(queue.Tally{Offset: offset, Returns: 3})
	}
	for range messages / 256 {
		s.out.send(queue.Append(s.lane("0").Partition), pack(slices.Repeat([]int{1, 2}, 128)...))
	}
	s.out.settle(s.lane("0"), left)
	must(t, s.wait())
	must(t, s.stop())
	report, target := salvageQueues(t, dir)
	if got := describe(t, target); report.Queues != queues || len(got) != queues+1 || got["0"]+" " != strings.Repeat("1*3 ", messages/2) {
		t.Errorf("%d queues became %d, of which the first has %.100s", report.Queues, len(got)-1, got["0"])
	}
}
