package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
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

// percentile is the lowest sample that at least so many in a hundred do not exceed.
func (s samples) percentile(percent int) float64 {
	return slices.Sorted(slices.Values(s))[max((len(s)*percent+99)/100-1, 0)]
}

// String gives the median and, in brackets, the spread.
func (s samples) String() string {
	return fmt.Sprintf("%.0f (%.0f-%.0f)", s.median(), slices.Min(s), slices.Max(s))
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

func printTable(title string, header []string, rows [][]string) {
	fmt.Printf("\n### %s\n\n", title)
	for _, row := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
	fmt.Println()
}
