package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tercet/node/api"
	"tercet/node/operator"
)

func scrapeOf(t *testing.T, status Status, lines ...string) string {
	t.Helper()
	node := fakeNode(nil)
	node.Status = func() Status { return status }
	return expect(t, newHandler(node, time.Minute), "GET", "/metrics", 200, lines...)
}

func TestOnlyTheWorstGroupsAndQueuesGetSeries(t *testing.T) {
	var status Status
	for i := range 5000 { // the longer the wait, the smaller the backlog
		flow := api.Flow{Lag: int64(i), LagSeconds: float64(5000 - i)}
		status.Flows = append(status.Flows,
			operator.LedFlow{Ref: api.Ref{Kind: api.KindGroup, Name: fmt.Sprint("g", i)}, Flow: flow, Consumers: 2},
			operator.LedFlow{Ref: api.Ref{Kind: api.KindQueue, Vhost: "/", Name: fmt.Sprint("q", i)}, Flow: flow})
	}
	body := scrapeOf(t, status, `tercet_group_lag_seconds{group="g0"} 5000`, `tercet_group_readers{group="g0"} 2`,
		`tercet_queue_lag_messages{queue="q4999",vhost="/"} 4999`, `tercet_lag_messages{kind="queue"} 1.24975e+07`,
		`tercet_lag_max_seconds{kind="group"} 5000`, `tercet_lagging{kind="group"} 4999`)
	for _, name := range []string{"tercet_group_lag_seconds{", "tercet_queue_lag_messages{"} {
		if series := strings.Count(body, name); series != 2*worstFlows {
			t.Errorf("%s has %d series", name, series)
		}
	}
}

func TestNoNameBreaksAScrape(t *testing.T) {
	var status Status
	long := strings.Repeat("é", 200)
	for _, name := range []string{"\xff", `"\xff"`, "a\n\"b", long + "1", long + "2"} {
		status.Flows = append(status.Flows, operator.LedFlow{Ref: api.Ref{Kind: api.KindGroup, Name: name}, Flow: api.Flow{Lag: 1}})
	}
	scrapeOf(t, status, `tercet_group_lag_messages{group="\"\\xff\""} 1`, `tercet_group_lag_messages{group="a\n\"b"} 1`,
		`tercet_group_lag_messages{group="`+long[:254]+`"} 1`, `tercet_lag_messages{kind="group"} 5`)
}

func TestHistogramsAreCumulative(t *testing.T) {
	var status Status
	for _, d := range []time.Duration{time.Millisecond, 499 * time.Millisecond, time.Minute} {
		status.SyncTimes.Observe(d)
	}
	scrapeOf(t, status, `tercet_fsync_seconds_bucket{le="0.0005"} 0`, `tercet_fsync_seconds_bucket{le="0.001"} 1`,
		`tercet_fsync_seconds_bucket{le="10"} 2`, `tercet_fsync_seconds_bucket{le="+Inf"} 3`, "tercet_fsync_seconds_sum 60.5")
}
