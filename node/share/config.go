package share

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/peer"
)

// A config is one that a group can have. Each value that is set is a note of its own, so changes to different
// configs cannot undo each other.
type config struct {
	name, fallback string
	// It takes one of the words, or without any a number from least to most.
	words       []string
	least, most int64
}

var (
	offsetReset   = config{name: "share.auto.offset.reset", fallback: "latest", words: []string{"earliest", "latest"}}
	deliveryLimit = config{name: "share.delivery.count.limit", fallback: "5", least: 1, most: 1000}
	lockMillis    = config{name: "share.record.lock.duration.ms", fallback: "30000", least: 1000, most: 3_600_000}

	// The rest have no effect.
	configs = []config{
		{name: "consumer.heartbeat.interval.ms", fallback: "5000", least: 1, most: math.MaxInt32},
		{name: "consumer.session.timeout.ms", fallback: "45000", least: 1, most: math.MaxInt32},
		offsetReset,
		deliveryLimit,
		{name: "share.heartbeat.interval.ms", fallback: "5000", least: 1, most: math.MaxInt32},
		{name: "share.isolation.level", fallback: "read_committed", words: []string{"read_committed", "read_uncommitted"}},
		{name: "share.partition.max.record.locks", fallback: "2000", least: 1, most: math.MaxInt32},
		lockMillis,
		{name: "share.session.timeout.ms", fallback: "45000", least: 1, most: math.MaxInt32},
	}
)

// notePrefix starts the keys of the notes that hold groups' configs.
const notePrefix = "group/"

func (c config) key(name string) string {
	return notePrefix + url.PathEscape(name) + "/" + c.name
}

func (c config) check(value string) error {
	number, err := strconv.ParseInt(value, 10, 64)
	switch {
	case c.words != nil && !slices.Contains(c.words, value):
		return fmt.Errorf("%w: %s must be %s, not %.100q", controller.ErrInvalidConfig, c.name, strings.Join(c.words, " or "), value)
	case c.words == nil && (err != nil || number < c.least || number > c.most):
		return fmt.Errorf("%w: %s must be a number from %d to %d, not %.100q", controller.ErrInvalidConfig, c.name, c.least, c.most, value)
	}
	return nil
}

func (g *Groups) value(name string, c config) string {
	return cmp.Or(g.broker.Note(c.key(name)), c.fallback)
}

func (g *Groups) number(name string, c config) int64 {
	number, _ := strconv.ParseInt(g.value(name, c), 10, 64) // it was checked when it was set
	return number
}

// Settings lists a group's configs. The group need not exist.
func (g *Groups) Settings(name string) []controller.Setting {
	settings := make([]controller.Setting, len(configs))
	for i, c := range configs {
		settings[i] = controller.Setting{
			Name: c.name, Value: g.value(name, c), Explicit: g.broker.Note(c.key(name)) != "", Type: controller.IntConfig,
		}
		if c.words != nil {
			settings[i].Type = controller.StringConfig
		}
	}
	return settings
}

// Configured lists the groups that have any config set.
func (g *Groups) Configured() (names []string) {
	for _, key := range g.broker.NoteKeys(notePrefix) {
		escaped, _, _ := strings.Cut(key[len(notePrefix):], "/")
		name, _ := url.PathUnescape(escaped) // config.key escaped it
		names = append(names, name)
	}
	return slices.Compact(names)
}

// Configure changes nothing if any edit is refused. After a timeout, any of them may have been made.
func (g *Groups) Configure(name string, change controller.ConfigChange, validateOnly bool, done func(error)) {
	notes, err := notesFor(name, change)
	if !g.broker.Supports(peer.LevelTransactions) {
		err = broker.ErrConfigsFixed
	}
	if err != nil || validateOnly || len(notes) == 0 {
		done(err)
		return
	}
	g.broker.Refresh(func(err error) {
		notes = slices.DeleteFunc(notes, func(n controller.Note) bool { return g.broker.Note(n.Key) == n.Text })
		if err != nil || len(notes) == 0 {
			done(err)
		} else {
			g.setNotes(notes, done)
		}
	})
}

func (g *Groups) setNotes(notes []controller.Note, done func(error)) {
	var err error
	await.Each(len(notes), func(i int, answered func()) {
		g.broker.SetNote(notes[i], changeTimeout, func(failure error) {
			err = cmp.Or(err, failure)
			answered()
		})
	}, func() { done(err) })
}

func notesFor(name string, change controller.ConfigChange) (notes []controller.Note, _ error) {
	if name == "" || len(url.PathEscape(name)) > group.MaxNameBytes {
		return nil, fmt.Errorf("%w: a group with configs has a name of 1 to %d bytes, percent-encoded", controller.ErrInvalidConfig, group.MaxNameBytes)
	}
	for _, edit := range change.Edits {
		if !slices.ContainsFunc(configs, func(c config) bool { return c.name == edit.Name }) {
			return nil, fmt.Errorf("%w: groups have no config %.100q", controller.ErrInvalidConfig, edit.Name)
		}
	}
	for _, c := range configs {
		at := slices.IndexFunc(change.Edits, func(e controller.ConfigEdit) bool { return e.Name == c.name })
		switch note := (controller.Note{Key: c.key(name)}); {
		case at < 0 && !change.Replace:
		case at < 0 || change.Edits[at].Verb == controller.DeleteConfig:
			notes = append(notes, note)
		case change.Edits[at].Verb != controller.SetConfig:
			return nil, fmt.Errorf("%w: %s is not a list", controller.ErrInvalidConfig, c.name)
		default:
			note.Text = strings.TrimSpace(change.Edits[at].Value)
			if err := c.check(note.Text); err != nil {
				return nil, err
			}
			notes = append(notes, note)
		}
	}
	return notes, nil
}
