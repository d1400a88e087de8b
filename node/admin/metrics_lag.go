package admin

import (
	"cmp"
	"slices"
	"strconv"
	"unicode/utf8"

	"tercet/node/api"
	"tercet/node/operator"
)

// Clients choose these names, so a node gives series only to the worstFlows groups that have waited longest and the
// worstFlows with the largest backlogs, and likewise to queues. A name is cut to maxLabelBytes.
const (
	worstFlows    = 50
	maxLabelBytes = 255
)

var (
	lagMessages   = gauge("lag_messages", "Messages that are not done, of the groups or queues that this node leads.", "kind")
	lagMaxSeconds = gauge("lag_max_seconds", "The age of the oldest of those.", "kind")
	lagging       = gauge("lagging", "How many of those groups or queues have a backlog.", "kind")
)

type flowMetrics struct {
	kind                         api.Kind
	messages, seconds, consumers metric
}

func newFlowMetrics(kind api.Kind, labels ...string) flowMetrics {
	name := string(kind)
	return flowMetrics{
		kind:      kind,
		messages:  gauge(name+"_lag_messages", "Messages that the "+name+" is not done with.", labels...),
		seconds:   gauge(name+"_lag_seconds", "The age of the oldest message that the "+name+" is not done with.", labels...),
		consumers: gauge(name+"_readers", "The "+name+"'s consumers, on all nodes.", labels...),
	}
}

var flowKinds = []flowMetrics{newFlowMetrics(api.KindGroup, "group"), newFlowMetrics(api.KindQueue, "vhost", "queue")}

// emitFlows takes them with the longest wait first.
func (s scrape) emitFlows(all []operator.LedFlow) {
	for _, m := range flowKinds {
		flows := slices.DeleteFunc(slices.Clone(all), func(f operator.LedFlow) bool { return f.Kind != m.kind })
		var messages, longest, count float64
		for _, f := range flows {
			messages, longest, count = messages+float64(f.Lag), max(longest, f.LagSeconds), count+oneIf(f.Lag > 0)
		}
		s.emit(lagMessages, messages, string(m.kind))
		s.emit(lagMaxSeconds, longest, string(m.kind))
		s.emit(lagging, count, string(m.kind))

		oldest := slices.Clone(flows[:min(len(flows), worstFlows)])
		slices.SortStableFunc(flows, func(a, b operator.LedFlow) int { return cmp.Compare(b.Lag, a.Lag) })
		emitted := map[[2]string]bool{} // a series that came twice would fail the whole scrape
		for _, f := range append(oldest, flows[:len(oldest)]...) {
			key := [2]string{labelValue(f.Vhost), labelValue(f.Name)}
			if emitted[key] {
				continue
			}
			emitted[key] = true
			labels := key[:]
			if m.kind == api.KindGroup {
				labels = key[1:]
			}
			s.emit(m.messages, float64(f.Lag), labels...)
			s.emit(m.seconds, f.LagSeconds, labels...)
			s.emit(m.consumers, float64(f.Consumers), labels...)
		}
	}
}

// labelValue quotes a name that is not UTF-8, as a label must be.
func labelValue(name string) string {
	if !utf8.ValidString(name) {
		name = strconv.QuoteToASCII(name)
	}
	for name = name[:min(len(name), maxLabelBytes)]; !utf8.ValidString(name); {
		name = name[:len(name)-1]
	}
	return name
}
