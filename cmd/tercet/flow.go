package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/doctor"
)

const flowHeading = "LAG,WAIT,IN/S,OUT/S"

// flowCells marks a lag that leaves some partitions out.
func flowCells(f api.Flow) []string {
	if f.Unavailable > 0 && f.Lag == 0 {
		return []string{"?", "", "", ""}
	}
	if f.Unavailable > 0 {
		return []string{fmt.Sprintf("%d+?", f.Lag), formatWait(f.LagSeconds), "", ""}
	}
	return []string{fmt.Sprint(f.Lag), formatWait(f.LagSeconds), fmt.Sprintf("%.1f", f.RateIn), fmt.Sprintf("%.1f", f.RateOut)}
}

func formatWait(seconds float64) string {
	return doctor.Waited(time.Duration(seconds * float64(time.Second)))
}

func describeFlow(f api.Flow) string {
	if f.Unavailable > 0 && f.Lag == 0 {
		return "Lag: unknown, since not every shard could be asked.\n"
	}
	text := "Lag: " + doctor.Counted(f.Lag, "message")
	if f.Lag > 0 {
		text += ", of which the oldest has waited " + formatWait(f.LagSeconds)
	}
	if text += fmt.Sprintf(". Each second %.1f come in and %.1f are done.", f.RateIn, f.RateOut); f.Unavailable > 0 {
		text += " These figures leave out what could not be asked."
	}
	return text + "\n"
}

// A lagListing has the flags of a list of groups or queues.
type lagListing struct {
	match string
	top   int
}

func addLagListing(command *cobra.Command) *lagListing {
	l := new(lagListing)
	command.Flags().StringVar(&l.match, "match", "", "only the names that contain `TEXT`, in any case")
	command.Flags().IntVar(&l.top, "top", 0, fmt.Sprintf("only the `COUNT` that have waited longest, up to %d", api.MaxLimit))
	return l
}

// fetchLagging asks once for the top of a list, since its order changes from one call to the next.
func fetchLagging[A, T any](c *apiClient, l *lagListing, path string, query url.Values, items func(A) ([]T, int)) ([]T, error) {
	if query.Set("match", l.match); l.top == 0 {
		return fetchPages(c, path, query, items)
	}
	if l.top < 0 || l.top > api.MaxLimit {
		return nil, fmt.Errorf("--top: give a count from 1 to %d", api.MaxLimit)
	}
	query.Set("sort", "lag")
	query.Set("limit", strconv.Itoa(l.top))
	var answer A
	err := c.call(http.MethodGet, path+"?"+query.Encode(), nil, &answer)
	top, _ := items(answer)
	return top, err
}

// orDash leaves an unknown number, which is negative, to be a table's dash.
func orDash[N int | int64](number N) string {
	if number < 0 {
		return ""
	}
	return fmt.Sprint(number)
}
