// Package spelling reads what people type into settings and scenario files: sizes, durations, and names that are
// nearly right.
package spelling

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)[\pZ\t]*([a-z]*)$`)
	// A bare letter is binary, as in Java, Docker and systemd.
	sizeUnits = map[string]float64{
		"": 1, "b": 1, "byte": 1, "bytes": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

// Size reads a positive number of bytes, such as "4GiB", "4G" or "1.5 GB". A comma is refused, since it could be
// either a decimal point or a mark of thousands.
func Size(text string) (bytes int, ok bool) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, false
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	if size := number * sizeUnits[match[2]]; size >= 1 && size < math.MaxInt/2 {
		return int(size), true
	}
	return 0, false
}

const day = 24 * time.Hour

var (
	termPattern   = regexp.MustCompile(`^(\d+(?:\.\d+)?)[\pZ\t]*(\pL+)[\pZ\t]*`)
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// Duration reads what [time.ParseDuration] does, and also "7d", "90 s" and "1 hour 30 minutes". It refuses a number
// without a unit, and "M", which is a month to some and a minute to others.
func Duration(text string) (total time.Duration, ok bool) {
	text = strings.TrimSpace(text)
	if parsed, err := time.ParseDuration(text); err == nil {
		return parsed, true
	}
	for {
		term := termPattern.FindStringSubmatch(text)
		if term == nil || term[2] == "M" {
			return 0, false
		}
		number, _ := strconv.ParseFloat(term[1], 64)
		unit := durationUnits[strings.ToLower(term[2])]
		length := math.Round(number * float64(unit))
		if unit == 0 || float64(total)+length >= math.MaxInt64/2 {
			return 0, false
		}
		if total, text = total+time.Duration(length), text[len(term[0]):]; text == "" {
			return total, true
		}
	}
}
