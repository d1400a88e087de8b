package presence

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"tercet/storage/codec"
)

// One node asks another:
//
//	question  life | version
//	answer    life | version | whole | count | (name | owner | present | value)...
//
// A whole answer replaces all that the asker had from that node.

const (
	// A question that nothing answers is held for holdTime.
	holdTime   = 2 * time.Second
	askTimeout = holdTime + 8*time.Second

	maxJournalEntries = 4096
)

// A publication is this node's own entries. Its version counts their changes, of which journal has the last.
type publication struct {
	life, version uint64
	keys          map[key]struct{}
	bytes         int
	journal       []key
	// held has at most one question of each peer's. All ask about the current version, unless waking is set.
	held   []heldQuestion
	waking bool
}

type heldQuestion struct {
	node    int32
	version uint64
	until   time.Duration
	reply   func([]byte)
}

// A source is a peer, and how far this node has followed it.
type source struct {
	node          int32
	life, version uint64
	keys          map[key]struct{}
	asking        bool
}

func (t *Table) publish(k key, value []byte, growth int) {
	own := &t.own
	if !t.put(t.options.Self, own.keys, k, value) {
		return
	}
	if len(own.journal) == maxJournalEntries {
		own.journal = slices.Delete(own.journal, 0, maxJournalEntries/2)
	}
	own.bytes, own.version, own.journal = own.bytes+growth, own.version+1, append(own.journal, k)
	if !own.waking && len(own.held) > 0 {
		own.waking = true
		t.options.Loop.Later(func() {
			own.waking = false
			t.answerHeld(func(q heldQuestion) bool { return q.version != own.version })
		})
	}
}

// Answer serves a peer's question, at once or when there is news.
func (t *Table) Answer(from int32, question []byte, reply func(answer []byte)) {
	r, own := codec.NewReader(question), &t.own
	life, version := r.Uint(), r.Uint()
	t.answerHeld(func(q heldQuestion) bool { return q.node == from })
	if life != own.life || version != own.version {
		reply(t.changesSince(version, life != own.life))
		return
	}
	own.held = append(own.held, heldQuestion{node: from, version: version, until: t.options.Loop.Uptime() + holdTime, reply: reply})
}

func (t *Table) answerHeld(isDue func(heldQuestion) bool) {
	t.own.held = slices.DeleteFunc(t.own.held, func(q heldQuestion) bool {
		if !isDue(q) {
			return false
		}
		q.reply(t.changesSince(q.version, false))
		return true
	})
}

func (t *Table) changesSince(version uint64, whole bool) []byte {
	own := &t.own
	var keys []key
	if whole = whole || own.version-version > uint64(len(own.journal)); whole {
		keys = slices.SortedFunc(maps.Keys(own.keys), compareKeys)
	} else {
		keys = slices.Compact(slices.SortedFunc(slices.Values(own.journal[uint64(len(own.journal))-(own.version-version):]), compareKeys))
	}
	var w codec.Writer
	w.Uint(own.life)
	w.Uint(own.version)
	w.Bool(whole)
	w.Count(len(keys))
	for _, k := range keys {
		value := t.value(t.options.Self, k)
		w.Text(k.name)
		w.Uint(k.owner)
		w.Bool(value != nil)
		w.Bytes(value)
	}
	return w.Buf
}

// Tick forgets the nodes that have gone, and asks those that have come. Call it several times a second.
func (t *Table) Tick() {
	now := t.options.Loop.Uptime()
	t.answerHeld(func(q heldQuestion) bool { return now >= q.until })
	for _, node := range t.options.Peers() {
		if !slices.ContainsFunc(t.sources, func(s *source) bool { return s.node == node }) {
			t.sources = append(t.sources, &source{node: node, keys: map[key]struct{}{}})
		}
	}
	for _, s := range t.sources {
		if t.options.Alive(s.node) {
			t.ask(s)
		} else if s.life != 0 {
			s.life = 0
			t.keepOnly(s, nil)
		}
	}
}

func (t *Table) ask(s *source) {
	if s.asking {
		return
	}
	s.asking = true
	var w codec.Writer
	w.Uint(s.life)
	w.Uint(s.version)
	asked := s.life
	t.options.Ask(s.node, w.Buf, askTimeout, func(answer []byte, err error) {
		// The changes mean nothing if what they follow has been forgotten meanwhile.
		if s.asking = false; err == nil && asked == s.life && t.learn(s, answer) == nil {
			t.ask(s)
		}
	})
}

func (t *Table) learn(s *source, answer []byte) error {
	r := codec.NewReader(answer)
	life, version, whole := r.Uint(), r.Uint(), r.Bool()
	listed := map[key]bool{}
	for count := r.Count(); count > 0; count-- {
		k, present, value := key{name: r.Text(), owner: r.Uint()}, r.Bool(), bytes.Clone(r.Bytes())
		if r.Err() != nil {
			break
		}
		if !present {
			value = nil
		}
		listed[k] = true
		t.put(s.node, s.keys, k, value)
	}
	if err := r.Finish(); err != nil {
		return err
	}
	if s.life, s.version = life, version; whole {
		t.keepOnly(s, listed)
	}
	return nil
}

func (t *Table) keepOnly(s *source, kept map[key]bool) {
	for _, k := range slices.SortedFunc(maps.Keys(s.keys), compareKeys) {
		if !kept[k] {
			t.put(s.node, s.keys, k, nil)
		}
	}
}
