package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/e2e/bench/page"
)

const (
	mib = 1 << 20
	mb  = 1_000_000
)

// samples are repeated measurements of one thing. There is at least one.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) percentile(percent int) float64 { return s.perMille(10 * percent) }

// perMille is the lowest sample that at least so many in a thousand do not exceed.
func (s samples) perMille(share int) float64 {
	return slices.Sorted(slices.Values(s))[max((len(s)*share+999)/1000-1, 0)]
}

// String gives the median and, in brackets, the spread.
func (s samples) String() string {
	return fmt.Sprintf("%.0f (%.0f-%.0f)", s.median(), slices.Min(s), slices.Max(s))
}

// precise is [samples.String] for figures that may be small.
func (s samples) precise() string {
	if len(s) == 1 {
		return figure(s[0])
	}
	return fmt.Sprintf("%s (%s-%s)", figure(s.median()), figure(slices.Min(s)), figure(slices.Max(s)))
}

// figure has three digits, or the whole number if that has more.
func figure(value float64) string {
	switch {
	case value < 10:
		return fmt.Sprintf("%.2f", value)
	case value < 100:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

// results says where tables go, besides standard output.
var results struct {
	// page is empty unless they are to be written.
	page string
	// origin names the command and the machine.
	origin string
	// failure is from writing them, and ends the benchmark after the case.
	failure error
}

// counted is "one node", "three nodes" or "8 nodes".
func counted(count int, noun string) string {
	switch count {
	case 1:
		return "one " + noun
	case 3:
		return "three " + noun + "s"
	}
	return fmt.Sprint(count, " ", noun, "s")
}

func printTable(title string, header []string, rows [][]string) {
	publish(page.Table{Title: title, Header: header, Rows: rows})
}

func publish(table page.Table) {
	fmt.Printf("\n%v\n", table)
	if results.page != "" {
		table.Notes = append(table.Notes, results.origin)
		results.failure = errors.Join(results.failure, table.Write(results.page))
	}
}
