package sim

import (
	"log/slog"
	"strings"
	"time"

	"tercet/sim/scenario"
)

const (
	// runLane holds the phases of the run.
	runLane = "run"
	// maxRecorded bounds a recording. A longer one keeps its beginning, and all of its faults.
	maxRecorded = 200_000
)

// The kinds of event.
const (
	faultEvent = "fault"
	logEvent   = "log"
	noteEvent  = "note"
)

// A Recording is the account of a run: faults, the nodes' logs and the clients' notes.
type Recording struct {
	// Events are in order of time.
	Events []Event
	// Omitted counts the events that did not fit.
	Omitted int
}

// An Event is one line of a recording.
type Event struct {
	// Span is zero unless it is a fault that lasts.
	At, Span time.Duration
	// Lane is the node or client that it happened to.
	Lane, Kind, Text string
}

func (r *run) record(event Event) {
	switch {
	case r.recording == nil:
	case len(r.recording.Events) < maxRecorded || event.Kind == faultEvent:
		event.At = r.world.Now()
		r.recording.Events = append(r.recording.Events, event)
	default:
		r.recording.Omitted++
	}
}

func (r *run) note(lane, kind, text string) { r.record(Event{Lane: lane, Kind: kind, Text: text}) }

func (r *run) noteFault(lane string, fault scenario.Fault, detail string, span time.Duration) {
	if r.recording == nil {
		return
	}
	words := []string{string(fault.Kind), "(" + string(fault.Target) + ")", detail}
	if fault.When != "" {
		words = append(words, "when "+string(fault.When))
	}
	if span = min(span, r.plan.Duration.Duration-r.world.Now()); span > 0 {
		words = append(words, "for "+span.Round(time.Millisecond).String())
	}
	text := strings.Join(strings.Fields(strings.Join(words, " ")), " ")
	r.record(Event{Span: span, Lane: lane, Kind: faultEvent, Text: text})
}

// logger returns a node's logger, which formats nothing unless the run is being recorded.
func (r *run) logger(lane string) *slog.Logger {
	if r.recording == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(laneWriter{r, lane}, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{} // real time means nothing here
			}
			return attr
		},
	}))
}

type laneWriter struct {
	run  *run
	lane string
}

func (w laneWriter) Write(line []byte) (int, error) {
	w.run.note(w.lane, logEvent, strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}
