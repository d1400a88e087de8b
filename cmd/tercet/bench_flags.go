package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"tercet/cmd/tercet/loadtest"
)

const (
	maxBenchClients    = 256
	maxBenchPartitions = 1000
	maxBenchInFlight   = 8192
	maxBenchRate       = 100_000_000
	maxBenchMessages   = 2_000_000_000
	maxBenchTime       = 24 * time.Hour
)

// A benchFlag is read once the command runs. One with no default is read only if it is given.
type benchFlag struct {
	name, usual, usage string
	parse              func(text string) error
}

func countFlag(name, usual, usage string, most int, into *int) benchFlag {
	return benchFlag{name, usual, fmt.Sprintf("%s; at most %d", usage, most), func(text string) error { return parseInteger(text, 1, most, into) }}
}

func timeFlag(name, usual, usage string, least time.Duration, into *time.Duration) benchFlag {
	return benchFlag{name, usual, usage, func(text string) error {
		return require(parseDuration(text, least, maxBenchTime, into), fmt.Sprintf("give a duration from %s to 24h", least))
	}}
}

// addBenchFlags adds those that all protocols share, and returns what reads them.
func addBenchFlags(command *cobra.Command, protocol benchProtocol) (read func(*benchmark) error) {
	plan, replicas, parts := protocol.usual, 0, protocol.part+"s"
	sizes := fmt.Sprintf("from %d bytes to %dMiB", loadtest.MinSize, protocol.maxSizeMiB)
	flags := []benchFlag{
		timeFlag("duration", "10s", "the `DURATION` of the measuring", time.Second, &plan.Duration),
		timeFlag("warmup", "2s", "the `DURATION` of the load before that", 0, &plan.Warmup),
		countFlag("messages", "", "send this `COUNT` in all, in place of a warm-up and a duration", maxBenchMessages, &plan.Messages),
		countFlag("rate", "", "send this `COUNT` a second in all, and not as many as the cluster takes", maxBenchRate, &plan.Rate),
		countFlag("producers", strconv.Itoa(plan.Producers), "the `COUNT` of producers", maxBenchClients, &plan.Producers),
		countFlag("consumers", strconv.Itoa(plan.Consumers), "the `COUNT` of consumers", maxBenchClients, &plan.Consumers),
		countFlag(parts, strconv.Itoa(plan.Partitions), "the `COUNT` of "+parts, maxBenchPartitions, &plan.Partitions),
		{"replicas", "", "the `COUNT` of replicas, if not 3, or all nodes if there are fewer", func(text string) error {
			return parseInteger(text, 1, maxBenchClients, &replicas)
		}},
		{"size", "1KiB", "the `SIZE` of a message, " + sizes, func(text string) (err error) {
			plan.Size, err = parseSize(text)
			return require(err == nil && plan.Size >= loadtest.MinSize && plan.Size <= protocol.maxSizeMiB<<20, "give a size "+sizes)
		}},
		{"retention", "1GiB", "the `SIZE` of the messages that the cluster keeps, for each replica", func(text string) error {
			return parseSizeFrom(text, 1<<20, "1MiB", &plan.Retention)
		}},
	}
	if plan.InFlight > 1 {
		flags = append(flags, countFlag("in-flight", strconv.Itoa(plan.InFlight), "the `COUNT` of a producer's unacknowledged messages", maxBenchInFlight, &plan.InFlight))
	}
	for _, f := range flags {
		command.Flags().String(f.name, f.usual, f.usage)
	}
	return func(b *benchmark) error {
		given := command.Flags().Changed
		for _, f := range flags {
			if text := command.Flags().Lookup(f.name).Value.String(); f.usual != "" || given(f.name) {
				if err := f.parse(text); err != nil {
					return fmt.Errorf("--%s: cannot use %q: %w", f.name, text, err)
				}
			}
		}
		if !given("consumers") {
			plan.Consumers = min(plan.Consumers, plan.Partitions)
		}
		plan.InFlight = min(plan.InFlight, plan.MostInFlight())
		if plan.Messages > 0 {
			plan.Warmup, plan.Duration = 0, 0
		}
		switch {
		case plan.Messages > 0 && (given("duration") || given("warmup")):
			return errors.New("--messages takes the place of --duration and --warmup; give one or the other")
		case plan.SharesPartitions() && !protocol.competes:
			return fmt.Errorf("--consumers: each needs a %s of its own; give at most %d, or more --%s", protocol.part, plan.Partitions, parts)
		case plan.Window() < 1:
			return fmt.Errorf("one message for each %s must fit in half of --retention, and in %d MiB; give fewer --%s, or a smaller --size",
				protocol.part, loadtest.MaxUnreadBytes>>20, parts)
		}
		b.plan, b.replicas = plan, replicas
		return nil
	}
}
