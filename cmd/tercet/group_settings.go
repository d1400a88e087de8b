package main

import (
	"time"

	"tercet/node/group"
)

const maxOffsetRetention = 10 * 365 * 24 * time.Hour

type groupSettings struct {
	offsetRetention, consumerSession time.Duration
}

var groupOptions = []option{
	{name: "offset-retention", initial: "168h", usage: "the `DURATION` for which a Kafka group's unused offsets are kept; 0 is for ever",
		set: func(s *settings, text string) error {
			valid := parseDuration(text, 0, maxOffsetRetention, &s.offsetRetention)
			return require(valid && (s.offsetRetention == 0 || s.offsetRetention >= time.Second),
				"give a duration from 1s to 87600h, such as 168h, or 0 to keep offsets for ever")
		}},
	{name: "consumer-session-timeout", initial: "45s",
		usage: "the `DURATION` for which a member with group.protocol=consumer may be silent",
		set: func(s *settings, text string) error {
			return require(parseDuration(text, time.Second, group.MaxSessionTimeout, &s.consumerSession), "give a duration from 1s to 30m")
		}},
}
