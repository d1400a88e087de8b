package checker

import (
	"slices"
	"time"
)

// A HandBack is one try at giving the broker a message that a member failed to handle. The client fills in
// End and Outcome.
type HandBack struct {
	Span
	Client, Group string
	ID            uint64
	// Spent is how many retries the message has had, and Retries the count that its copy is to carry.
	Spent, Retries int
	// Delay is how long the copy must wait.
	Delay   time.Duration
	Outcome Outcome
}

// A DeadLetter is a message that the final read found among a group's dead letters.
type DeadLetter struct {
	Group        string
	ID, Portable uint64
}

// RecordHandBack records a send-back before it is sent.
func (h *History) RecordHandBack(back *HandBack) { h.handBacks = append(h.handBacks, back) }

// RecordDeadLetter records one copy of a dead letter.
func (h *History) RecordDeadLetter(letter DeadLetter) { h.deadLetters = append(h.deadLetters, letter) }

// A groupMessage is one message, as one group retries it.
type groupMessage struct {
	group string
	id    uint64
}

// checkRetries accounts for every copy in a group's retries and dead letters by a send-back of its own.
func checkRetries(h *History, v *verdict) {
	backs := map[groupMessage][]*HandBack{}
	for _, back := range h.handBacks {
		if key := (groupMessage{back.Group, back.ID}); back.Outcome != Refused {
			backs[key] = append(backs[key], back)
		}
	}
	type attempt struct {
		groupMessage
		retries int
	}
	offsets := map[attempt][]int64{}
	for _, pull := range h.pulls {
		for i := 0; pull.Retry && i < len(pull.Deliveries); i++ {
			got := pull.Deliveries[i]
			key := attempt{groupMessage{pull.Group, got.ID}, got.Retries}
			if !h.inWindow(pull.Span) && !slices.Contains(offsets[key], got.Offset) {
				offsets[key] = append(offsets[key], got.Offset)
			}
			if reason := h.retryObjection(pull, got, backs[key.groupMessage], len(offsets[key])); reason != "" {
				v.broken(RetriesCounted, "%s pulled retry %d of message %d at %s offset %d at %s, but %s",
					pull.Client, got.Retries, got.ID, pull.Partition, got.Offset, seconds(pull.End), reason)
			}
		}
	}
	checkDeadLetters(h, backs, v)
}

func (h *History) retryObjection(pull Pull, got Delivery, backs []*HandBack, copies int) string {
	backs = without(backs, func(b *HandBack) bool { return b.Retries != got.Retries || b.Start > pull.End })
	waited := func(b *HandBack) bool {
		return h.mayHaveWaited(b.Delay, takenDuring(b.Span, b.Outcome), pull.End)
	}
	switch {
	case len(backs) == 0:
		return "nobody had asked for that retry"
	case got.Retries > h.subscription(pull.Group).MaxRetries:
		return "its retries were spent"
	case copies > len(backs):
		return "that is more copies than were sent back"
	case !slices.ContainsFunc(backs, waited):
		return "it was sent back " + backs[0].String() + " to wait for " + backs[0].Delay.String()
	}
	return ""
}

func checkDeadLetters(h *History, backs map[groupMessage][]*HandBack, v *verdict) {
	origins, copies := originsOf(h), map[groupMessage]int{}
	for _, letter := range h.deadLetters {
		key, limit := groupMessage{letter.Group, letter.ID}, h.subscription(letter.Group).MaxRetries
		spent := without(backs[key], func(b *HandBack) bool { return b.Spent < limit })
		if copies[key]++; copies[key] > len(spent) {
			v.broken(DeadWhenSpent, "group %s has message %d as a dead letter %d times, and sent it back %d times after retry %d",
				letter.Group, letter.ID, copies[key], len(spent), limit)
		} else if from := origins[letter.ID]; from.send == nil || from.message().Portable != letter.Portable {
			v.broken(NoInvention, "dead letter %d of group %s differs from what was sent", letter.ID, letter.Group)
		}
	}
}
