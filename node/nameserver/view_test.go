package nameserver

import (
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/node/broker"
	"tercet/node/remoting"
	"tercet/sim/world"
	"tercet/transport/fuzzseed"
)

func exampleRegistration() *registration {
	return &registration{
		Settings: Settings{Cluster: "c", Alias: true}, clusterID: "id", node: 1, address: "a:1", serving: true, interval: time.Second,
		extent: allTopics, after: broker.Version{Epoch: 1, Index: 2}, version: broker.Version{Epoch: 1, Index: 300},
		topics: []topicChange{{"t", Queues{Read: 4, Write: 2, Perm: 6}}, {name: "gone"}},
	}
}

func newServer(t *testing.T) *Server {
	w := world.New(1)
	t.Cleanup(w.Close)
	return New(w.Host("names").Start(), slog.New(slog.DiscardHandler))
}

// A name server of one release takes the heartbeats of another's nodes.
func TestARegistrationHasItsExactBytes(t *testing.T) {
	const want = "\x01\x02id\x01c\x01\x00\x02\x03a:1\x01\xd0\x0f\x02\x01\x02\x01\xac\x02\x02\x01t\x08\x04\x0c\x04gone\x00\x00\x00"
	if got := exampleRegistration().encode(); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, err := decodeRegistration([]byte(want)); err != nil || !reflect.DeepEqual(got, exampleRegistration()) {
		t.Errorf("got %+v, %v", got, err)
	}
	for cut := range len(want) {
		if _, err := decodeRegistration([]byte(want[:cut])); err == nil {
			t.Errorf("its first %d bytes were accepted", cut)
		}
	}
}

func TestRegistrationLimitsAtTheirEdges(t *testing.T) {
	for name, change := range map[string]func(g *registration, beyond int){
		"the shortest interval": func(g *registration, beyond int) { g.interval = time.Duration(100-beyond) * time.Millisecond },
		"the longest interval":  func(g *registration, beyond int) { g.interval = time.Duration(600_000+beyond) * time.Millisecond },
		"its texts":             func(g *registration, beyond int) { g.address = strings.Repeat("a", 1021+beyond) },
		"a topic's name":        func(g *registration, beyond int) { g.topics[0].name = strings.Repeat("t", 249+beyond) },
		"topics":                func(g *registration, beyond int) { g.topics = make([]topicChange, 100_000+beyond) },
	} {
		for beyond := range 2 {
			g := exampleRegistration()
			change(g, beyond)
			if _, err := decodeRegistration(g.encode()); (err != nil) != (beyond == 1) {
				t.Errorf("%s, %d beyond the limit: got %v", name, beyond, err)
			}
		}
	}
	s := newServer(t)
	for id := range int32(1025) {
		g := exampleRegistration()
		g.node = id
		if _, err := s.register(g, nil); (err != nil) != (id == 1024) {
			t.Fatalf("broker %d: got %v", id, err)
		}
	}
}

// Brokers at different versions send their changes in any order, each after the version that it last heard of.
func TestAViewIsAlwaysTheTopicsOfItsVersion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// history[i] is the topics at version i, and changed[i] the one that differs from those before.
		history, changed := []map[string]Queues{{}}, []string{""}
		for range 8 {
			name, topics := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "topic"), maps.Clone(history[len(history)-1])
			if topics[name] = (Queues{Read: rapid.Int32Range(0, 2).Draw(t, "queues")}); topics[name].Read == 0 {
				delete(topics, name)
			}
			history, changed = append(history, topics), append(changed, name)
		}
		var v view
		for range 12 {
			to := rapid.Uint64Range(1, 8).Draw(t, "to")
			from, before := rapid.Uint64Range(0, to-1).Draw(t, "from"), v.version.Index
			g := &registration{extent: rapid.ByteRange(0, 2).Draw(t, "extent"), after: broker.Version{Index: from}, version: broker.Version{Index: to}}
			for _, name := range [][]string{noTopics: nil, theChange: changed[from+1 : to+1], allTopics: slices.Sorted(maps.Keys(history[to]))}[g.extent] {
				g.topics = append(g.topics, topicChange{name, history[to][name]})
			}
			want := before
			if g.extent == allTopics || g.extent == theChange && before > 0 && from <= before {
				want = max(before, to)
			}
			if v.learnTopics(g); v.version.Index != want || !maps.Equal(v.topics, history[want]) {
				t.Fatalf("got %v at version %d, want %v at %d", v.topics, v.version.Index, history[want], want)
			}
		}
	})
}

func FuzzRegistration(f *testing.F) {
	change := exampleRegistration()
	change.extent, change.node, change.after, change.version.Index = theChange, 2, change.version, 301
	fuzzseed.Add(f, exampleRegistration().encode(), change.encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		var g *registration
		var err error
		if spent := fuzzseed.Allocated(func() { g, err = decodeRegistration(input) }); spent > 1<<20+100*len(input) {
			t.Fatalf("%d bytes took %d to decode", len(input), spent)
		}
		if err != nil {
			return
		}
		if again, err := decodeRegistration(g.encode()); err != nil || !reflect.DeepEqual(again, g) {
			t.Fatalf("%+v came back as %+v, %v", g, again, err)
		}
		s := newServer(t)
		for _, heartbeat := range []*registration{exampleRegistration(), g} {
			_, _ = s.register(heartbeat, nil) // it may be another cluster's
		}
		for _, code := range []remoting.Code{remoting.GetRoute, remoting.GetClusterInfo, remoting.ListTopics} {
			response := (&connection{server: s}).respond(remoting.NewRequest(code, remoting.Fields{"topic": "t"}, nil))
			if (response.Code == remoting.Success) != (len(response.Body) > 0) {
				t.Fatalf("request %d got %+v", code, response)
			}
		}
	})
}
