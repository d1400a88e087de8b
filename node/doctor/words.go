package doctor

import (
	"fmt"
	"strings"
	"time"
)

// Named writes rising numbers after a noun, as in "shards 0-3, 7".
func Named[N ~int32 | ~uint32](noun string, numbers []N) string {
	if len(numbers) > 1 {
		noun += "s"
	}
	var parts []string
	for len(numbers) > 0 {
		run := 1
		for run < len(numbers) && numbers[run] == numbers[0]+N(run) {
			run++
		}
		part := fmt.Sprint(numbers[0])
		if run > 1 {
			part += fmt.Sprint("-", numbers[run-1])
		}
		parts, numbers = append(parts, part), numbers[run:]
	}
	return noun + " " + strings.Join(parts, ", ")
}

// Counted writes a number before a noun, as in "3 topics".
func Counted[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// agreeing picks the words that agree with a list.
func agreeing[T any](list []T, one, many string) string {
	if len(list) == 1 {
		return one
	}
	return many
}

// Size writes bytes in the largest binary unit that they fill.
func Size(bytes int64) string {
	value, unit := float64(bytes), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if value >= 1024 {
			value, unit = value/1024, larger
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}

// Span writes the length of a duration, as exactly as a person cares for.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = d.Abs(); {
	case d >= 2*day:
		return Counted(int64(d/day), "day")
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(time.Second / 10).String()
	}
	return d.Round(time.Millisecond).String()
}

// Waited writes how long something has waited. Unlike [Span] it keeps the seconds, by which a wait is seen to grow.
func Waited(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
