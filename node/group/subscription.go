package group

import (
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode"

	"tercet/node/controller"
	"tercet/storage/codec"
)

// A Catalog is this node's view of the topics, which may lag.
type Catalog interface {
	Topic(name string) *controller.Topic
	TopicByID(id controller.TopicID) *controller.Topic
	TopicOfPartition(id controller.PartitionID) (*controller.Topic, int32)
	Topics() []*controller.Topic
	// WatchTopics returns a function that names the topics made, changed or deleted since it was last
	// called, if that is known.
	WatchTopics() func() (changed []string, known bool)
}

const (
	// A group matches its patterns in slices of matchingSteps, with a pause after each. A step is one
	// byte of a name against one term of a pattern.
	matchingSteps = 1 << 20
	matchingPause = 20 * time.Millisecond
	// termBytes is what a compiled pattern is charged for each term.
	termBytes = 128
)

// A subscription is shared by the consumers of a group that ask for the same.
type subscription struct {
	key   string
	names []string
	users int

	// pattern is nil if there is none. The topics in untested may be missing from matched, or wrongly in it.
	pattern  *regexp.Regexp
	terms    int
	matched  map[string]struct{}
	untested []string
}

// subscriptionFor returns the group's subscription that the profile asks for, or a new one with no users.
// The group may be nil.
func (g *consumerGroup) subscriptionFor(p consumerProfile) (*subscription, error) {
	var key codec.Writer
	p.writeSubscription(&key)
	if g != nil && g.subscriptions[string(key.Buf)] != nil {
		return g.subscriptions[string(key.Buf)], nil
	}
	s := &subscription{key: string(key.Buf), names: p.topics}
	if p.pattern == "" {
		return s, nil
	}
	var err error
	s.pattern, s.terms, err = compilePattern(p.pattern)
	return s, err
}

// compilePattern makes an expression that matches whole names.
func compilePattern(text string) (_ *regexp.Regexp, terms int, _ error) {
	if len(text) > MaxPatternBytes {
		return nil, 0, fmt.Errorf("%w: it is over %d bytes", ErrInvalidPattern, MaxPatternBytes)
	}
	// Folding the case of a wide range takes milliseconds.
	if strings.Contains(text, `\x{`) || strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return nil, 0, fmt.Errorf(`%w: topic names are ASCII, so use no other character, and no \x{...}`, ErrInvalidPattern)
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", ErrInvalidPattern, err)
	}
	if terms = countTerms(tree); terms > MaxPatternTerms {
		return nil, 0, fmt.Errorf("%w: with its repeats written out it has over %d terms", ErrInvalidPattern, MaxPatternTerms)
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", ErrInvalidPattern, err)
	}
	pattern.Longest() // So a match of the whole name is found, if there is one.
	return pattern, terms, nil
}

func countTerms(tree *syntax.Regexp) int {
	terms := max(1, len(tree.Rune))
	if tree.Op == syntax.OpCharClass {
		terms = 1 + len(tree.Rune)/32
	}
	for _, sub := range tree.Sub {
		terms += countTerms(sub) * max(1, tree.Min, tree.Max)
	}
	return terms
}

func (s *subscription) matches(name string) bool {
	span := s.pattern.FindStringIndex(name)
	return span != nil && span[1]-span[0] == len(name)
}

func (s *subscription) hasName(name string) bool {
	_, found := slices.BinarySearch(s.names, name)
	return found
}

// topics lists the names, some of which may name no topic.
func (s *subscription) topics() []string {
	names := slices.Concat(s.names, slices.Sorted(maps.Keys(s.matched)))
	slices.Sort(names)
	return slices.Compact(names)
}

func (g *consumerGroup) subscribe(s *subscription) {
	if s.users++; s.users > 1 {
		return
	}
	g.subscriptions[s.key] = s
	if s.pattern != nil {
		g.patterns = append(g.patterns, s)
		g.c.memberBytes += s.terms * termBytes
	}
}

func (g *consumerGroup) unsubscribe(s *subscription) {
	if s.users--; s.users > 0 {
		return
	}
	delete(g.subscriptions, s.key)
	g.patterns = slices.DeleteFunc(g.patterns, func(other *subscription) bool { return other == s })
	g.c.memberBytes -= s.terms * termBytes
}

// followTopics notes the changes of topics that bear on the assignment.
func (g *consumerGroup) followTopics() {
	catalog := g.c.config.Catalog
	if g.changes == nil {
		g.changes = catalog.WatchTopics()
	}
	changed, known := g.changes()
	g.stale = g.stale || !known
	if len(changed) > 0 {
		for _, key := range slices.Sorted(maps.Keys(g.subscriptions)) {
			g.stale = g.stale || slices.ContainsFunc(changed, g.subscriptions[key].hasName)
		}
	}
	for _, s := range g.patterns {
		if known && s.matched != nil {
			s.untested = append(s.untested, changed...)
			continue
		}
		s.matched, s.untested, g.stale = map[string]struct{}{}, nil, true
		for _, topic := range catalog.Topics() {
			s.untested = append(s.untested, topic.Name)
		}
	}
	if !g.matching.running() {
		g.matchSome()
	}
}

// matchSome leaves g.matching running if there is more to do.
func (g *consumerGroup) matchSome() {
	steps := 0
	for _, s := range g.patterns {
		for ; len(s.untested) > 0; s.untested = s.untested[1:] {
			if steps > matchingSteps {
				g.matching.set(g.c.loop, matchingPause, g.matchSome)
				return
			}
			name := s.untested[0]
			if steps += len(name) * s.terms; !s.matches(name) {
				continue
			}
			if g.stale, s.matched[name] = true, struct{}{}; g.c.config.Catalog.Topic(name) == nil {
				delete(s.matched, name)
			}
		}
		s.untested = nil
	}
}

// subscribedTopics returns the names that any consumer asks for, unless patterns are still being matched.
func (g *consumerGroup) subscribedTopics() (names []string, known bool) {
	g.followTopics()
	for _, key := range slices.Sorted(maps.Keys(g.subscriptions)) {
		names = append(names, g.subscriptions[key].topics()...)
	}
	return names, !g.matching.running()
}

// pools sorts the subscribed topics by who reads them. A member's number is its place in members.
func (g *consumerGroup) pools(members []*consumer) []pool {
	type viewed struct {
		*subscription
		viewer Viewer
	}
	var subscriptions []viewed
	users := map[viewed][]int{}
	for i, m := range members {
		s := viewed{m.subscription, g.viewerOf(m)}
		if users[s] == nil {
			subscriptions = append(subscriptions, s)
		}
		users[s] = append(users[s], i)
	}
	readers := map[string][]int{}
	for i, s := range subscriptions {
		for _, name := range visible(s.viewer, s.topics()) {
			readers[name] = append(readers[name], i)
		}
	}
	var pools []pool
	places := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		topic := g.c.config.Catalog.Topic(name)
		if topic == nil {
			continue
		}
		var key codec.Writer
		for _, i := range readers[name] {
			key.Count(i)
		}
		place, found := places[string(key.Buf)]
		if !found {
			place, places[string(key.Buf)] = len(pools), len(pools)
			var p pool
			for _, i := range readers[name] {
				p.members = append(p.members, users[subscriptions[i]]...)
			}
			slices.Sort(p.members)
			pools = append(pools, p)
		}
		pools[place].topics = append(pools[place].topics, topic)
	}
	return pools
}
