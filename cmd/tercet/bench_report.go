package main

import (
	"fmt"

	"tercet/cmd/tercet/loadtest"
	"tercet/node/doctor"
)

// keptUp is the share of --rate below which a run says that it fell short.
const keptUp = 0.95

// A benchReport is what --json prints.
type benchReport struct {
	Protocol string `json:"protocol"`
	// Name is the topic's, or begins those of the queues.
	Name     string `json:"name"`
	Nodes    int    `json:"nodes"`
	Replicas int    `json:"replicas"`
	TLS      bool   `json:"tls"`
	loadtest.Plan
	*loadtest.Report
	OrderChecked bool `json:"order_checked"`
}

func (b *benchmark) describe() string {
	p := b.plan
	return fmt.Sprintf("Measuring %s: %s with %s, %s, %s, messages of %d bytes.", b.name, doctor.Counted(p.Partitions, b.protocol.part),
		doctor.Counted(b.replicas, "replica"), doctor.Counted(p.Producers, "producer"), doctor.Counted(p.Consumers, "consumer"), p.Size)
}

func (b *benchmark) printReport(report *loadtest.Report) error {
	r := benchReport{
		Protocol: b.protocol.service, Name: b.name, Nodes: len(b.cluster.Addresses), Replicas: b.replicas, TLS: b.cluster.TLS != nil,
		Plan: b.plan, Report: report, OrderChecked: !b.plan.SharesPartitions(),
	}
	return b.print(r, r.table()+"\n"+r.findings())
}

func (r benchReport) table() string {
	var rows [][]string
	add := func(name string, s loadtest.Stage) {
		row := []string{name, fmt.Sprintf("%.0f", s.MessagesPerSecond), fmt.Sprintf("%.2f", s.MiBPerSecond)}
		for _, millis := range []float64{s.Latency.P50, s.Latency.P99, s.Latency.P999, s.Latency.Max} {
			row = append(row, map[bool]string{true: fmt.Sprintf("%.2fms", millis)}[s.MessagesPerSecond > 0])
		}
		rows = append(rows, row)
	}
	if r.Rate > 0 {
		add("sent", r.Sent)
	}
	add("acknowledged", r.Acknowledged)
	add("received", r.Received)
	return formatTable("STAGE,MESSAGES/S,MIB/S,P50,P99,P99.9,MAX", rows)
}

func (r benchReport) findings() (text string) {
	switch received := doctor.Counted(r.Received.Messages, "message"); {
	case r.Faults != loadtest.Faults{}:
		text = fmt.Sprintf("Sent %s, and found faults: %s.\n", doctor.Counted(r.Sent.Messages, "message"), r.Faults)
	case !r.Complete:
		text = fmt.Sprintf("Received %s with no fault. The run was cut short, so loss was not checked.\n", received)
	case r.OrderChecked:
		text = fmt.Sprintf("Verified %s: none lost, duplicated, out of order or corrupt.\n", received)
	default:
		text = fmt.Sprintf("Verified %s: none lost, duplicated or corrupt. Consumers that share a queue have no order to check.\n", received)
	}
	if r.Redelivered > 0 {
		text += fmt.Sprintf("Repeats that were marked as redelivered, which AMQP allows: %d.\n", r.Redelivered)
	}
	if short := (keptUp*float64(r.Rate) - r.Sent.MessagesPerSecond) * r.Sent.Seconds; r.Complete && short > 1 {
		text += fmt.Sprintf("The rate of %d a second was not reached, so the latencies grow with the length of the run.\n", r.Rate)
	}
	return text
}
