package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/api"
)

const (
	followPause = 250 * time.Millisecond
	// followPatience is how long a follower waits for a node that does not answer, as through a restart.
	followPatience = time.Minute
)

// A browser is one run of the command.
type browser struct {
	*apiClient
	path                 string
	query                url.Values
	count                int
	follow, raw, verbose bool
}

func newConsumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "consume TOPIC|QUEUE", Short: "Print the messages of a topic or a queue, and leave them there", Args: wantName,
		Long: "Print the committed messages of a topic, or those that a queue is not done with, oldest first.\n" +
			"It joins no group and acknowledges nothing. A body that is not printable text is quoted.",
		Example: `  tercet consume orders --count 10
  tercet consume orders --from end --follow --verbose
  tercet consume orders --from 15m --json
  tercet consume jobs --queue --last 5`,
	}
	b, refTo, flags := &browser{query: url.Values{}}, addQueueSwitch(command), command.Flags()
	from := flags.String("from", "start", "begin at `WHERE`: start, end, a time such as 2030-01-31T12:00:00Z, or an age such as 15m")
	offset := flags.Int64("offset", 0, "begin at this `OFFSET` in each partition")
	last := flags.Int("last", 0, "begin `COUNT` messages before the end, as far as they fit in 4 MiB")
	partition := flags.Int32("partition", 0, "read only this `PARTITION`")
	flags.IntVarP(&b.count, "count", "n", 0, "stop after `COUNT` messages")
	flags.BoolVarP(&b.follow, "follow", "f", false, "wait for more at the end")
	flags.BoolVarP(&b.verbose, "verbose", "v", false, "print each message's place, time, key and headers too")
	flags.BoolVar(&b.raw, "raw", false, "write the bodies as they are, with nothing between them")
	command.MarkFlagsMutuallyExclusive("from", "offset", "last")
	command = newAPICommand(command, func(c *apiClient, arguments []string) error {
		b.apiClient, b.path = c, pathOf(refTo(arguments[0]))+"/messages"
		if flags.Changed("partition") {
			b.query.Set("partition", fmt.Sprint(*partition))
		}
		switch {
		case flags.Changed("count") && b.count < 1:
			return errors.New("--count: give at least 1")
		case flags.Changed("last") && (*last < 1 || *last > api.MaxLimit):
			return fmt.Errorf("--last: give 1 to %d", api.MaxLimit)
		case flags.Changed("last") || *from == "end":
			b.query.Set("last", "true")
			return adviseQueueSwitch(refTo(arguments[0]), b.run(*last))
		case flags.Changed("offset"):
			b.query.Set("offset", fmt.Sprint(*offset))
		case *from != "start":
			millis, err := parseWhen(*from)
			if err != nil {
				return fmt.Errorf("--from: %w, or start or end", err)
			}
			b.query.Set("time", fmt.Sprint(millis))
		}
		return adviseQueueSwitch(refTo(arguments[0]), b.run(b.pageSize(0)))
	})
	command.MarkFlagsMutuallyExclusive("json", "verbose", "raw")
	return command
}

// parseWhen reads a time or an age, and gives Unix milliseconds.
func parseWhen(text string) (int64, error) {
	if at, err := parseSeekTime(text, time.Now()); err == nil {
		return max(at.UnixMilli(), 1), nil
	}
	return 0, fmt.Errorf("cannot use %q: give a time such as 2030-01-31T12:00:00Z or an age such as 15m", text)
}

func (b *browser) pageSize(printed int) int {
	if b.count == 0 {
		return api.MaxLimit
	}
	return min(b.count-printed, api.MaxLimit)
}

func (b *browser) run(limit int) error {
	out, printed, answeredAt, warned := bufio.NewWriter(b.out), 0, time.Time{}, ""
	for ; b.count == 0 || printed < b.count; limit = b.pageSize(printed) {
		var page api.Messages
		b.query.Set("limit", strconv.Itoa(limit))
		err := b.call(http.MethodGet, b.path+"?"+b.query.Encode(), nil, &page)
		if err == nil {
			answeredAt = time.Now()
			b.query.Set("cursor", page.Cursor)
		} else if page.Incomplete = err.Error(); !b.follow || !mayPass(err) || time.Since(answeredAt) > followPatience {
			return err
		}
		for _, m := range page.Messages[:min(len(page.Messages), b.pageSize(printed))] {
			b.write(out, m)
			printed++
		}
		if err := out.Flush(); err != nil {
			return err
		}
		switch {
		case page.More:
		case !b.follow && page.Incomplete != "":
			return errors.New(printable(page.Incomplete))
		case !b.follow || b.count > 0 && printed == b.count:
			return nil
		default:
			if page.Incomplete != warned && page.Incomplete != "" {
				fmt.Fprintln(b.prompts, "tercet: waiting:", printable(page.Incomplete))
			}
			warned = page.Incomplete
			time.Sleep(followPause)
		}
	}
	return nil
}

// mayPass reports whether the node could not be reached, or could not serve just now.
func mayPass(err error) bool {
	_, unreached := errors.AsType[*url.Error](err)
	return unreached || hasStatus(err, http.StatusServiceUnavailable)
}

// write leaves errors to the flush.
func (b *browser) write(out *bufio.Writer, m api.Message) {
	body := m.Body.Data()
	if len(body) < m.Size {
		fmt.Fprintf(b.prompts, "tercet: warning: the body at offset %d of partition %d is cut from %d bytes\n", m.Offset, m.Partition, m.Size)
	}
	switch {
	case b.json:
		_ = printJSONLine(out, m)
	case b.raw:
		_, _ = out.Write(body)
	case b.verbose:
		fmt.Fprintln(out, describeMessage(m))
	default:
		fmt.Fprintln(out, printable(string(body)))
	}
}

func formatStoredAt(millis int64) string {
	return time.UnixMilli(millis).Format("2006-01-02T15:04:05.000Z07:00")
}

func describeBytes(b *api.Bytes) string {
	if b == nil {
		return "(null)"
	}
	return printable(string(b.Data()))
}

func describeMessage(m api.Message) string {
	var text strings.Builder
	fmt.Fprintf(&text, "partition %d, offset %d, stored %s\n", m.Partition, m.Offset, formatStoredAt(m.StoredAt))
	if m.ID != "" {
		fmt.Fprintf(&text, "  Id:     %s\n", printable(m.ID))
	}
	if m.Key != nil {
		fmt.Fprintf(&text, "  Key:    %s\n", describeBytes(m.Key))
	}
	for _, h := range m.Headers {
		fmt.Fprintf(&text, "  Header: %s=%s\n", printable(h.Name), describeBytes(h.Value))
	}
	fmt.Fprintf(&text, "  Body:   %s", describeBytes(m.Body))
	if len(m.Body.Data()) < m.Size {
		fmt.Fprintf(&text, "... (%d bytes)", m.Size)
	}
	return text.String() + "\n"
}
