package sim

import (
	"bufio"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"tercet/sim/scenario"
)

// A Report presents a recorded run to a person.
type Report struct {
	Title string
	// Replay is the command that repeats the run.
	Replay string
	Plan   scenario.Plan
	Result Result
}

// Verdict says in plain words which promises were broken, and how.
func (r Result) Verdict() string {
	if len(r.Violations) == 0 {
		return "Every promise was kept.\n"
	}
	var text strings.Builder
	for _, violation := range r.Violations {
		detail := strings.ReplaceAll(strings.TrimSpace(violation.Detail), "\n", "\n    ")
		fmt.Fprintf(&text, "Broken promise: %s.\n    %s\n", violation.Promise, detail)
	}
	return text.String()
}

// WriteTrace writes the verdict, the plan and every event as text.
func (r Report) WriteTrace(w io.Writer) error {
	plan, err := toml.Marshal(r.Plan)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w) // keeps its first error for Flush
	_, _ = fmt.Fprintf(out, "%s\nReplay: %s\n\n%s\n# Plan\n%s\n# Events, in simulated time\n",
		r.Title, r.Replay, r.Result.Verdict(), plan)
	for _, event := range r.Result.Recording.Events {
		_, _ = fmt.Fprintf(out, "%12s  %-14s %-5s  %s\n", seconds(event.At), event.Lane, event.Kind, event.Text)
	}
	if omitted := r.Result.Recording.Omitted; omitted > 0 {
		_, _ = fmt.Fprintf(out, "%d later events were left out.\n", omitted)
	}
	return out.Flush()
}

//go:embed timeline.html
var timelineSource string

type lane struct {
	Name   string
	Events []Event
}

// WriteTimeline writes a page that needs no other file, with a lane for each node and client.
func (r Report) WriteTimeline(w io.Writer) error {
	plan, err := toml.Marshal(r.Plan)
	if err != nil {
		return err
	}
	total := max(r.Result.Simulated, time.Second)
	page, err := template.New("timeline").Funcs(template.FuncMap{
		"seconds": seconds,
		"percent": func(span time.Duration) string { return fmt.Sprintf("%.4f", 100*float64(span)/float64(total)) },
	}).Parse(timelineSource)
	if err != nil {
		return err
	}
	var ticks []time.Duration
	for at := time.Duration(0); at < total; at += (total / 12).Truncate(time.Second) + time.Second {
		ticks = append(ticks, at)
	}
	out := bufio.NewWriter(w)
	data := map[string]any{"Report": r, "Plan": string(plan), "Lanes": r.lanes(), "Ticks": ticks}
	if err := page.Execute(out, data); err != nil {
		return err
	}
	return out.Flush()
}

// lanes sorts the events into the run's lane, the nodes', and then the clients'.
func (r Report) lanes() []lane {
	lanes := []lane{{Name: runLane}}
	for id := range int32(r.Plan.Nodes) {
		lanes = append(lanes, lane{Name: hostName(id + 1)})
	}
	for _, event := range r.Result.Recording.Events {
		at := slices.IndexFunc(lanes, func(l lane) bool { return l.Name == event.Lane })
		if at < 0 {
			at, lanes = len(lanes), append(lanes, lane{Name: event.Lane})
		}
		lanes[at].Events = append(lanes[at].Events, event)
	}
	slices.SortFunc(lanes[1+r.Plan.Nodes:], func(a, b lane) int { return strings.Compare(a.Name, b.Name) })
	return lanes
}
