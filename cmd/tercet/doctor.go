package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"tercet/node/api"
	"tercet/node/doctor"
)

const (
	// maxDials bounds the connections that are being made at once.
	maxDials     = 64
	findingWidth = 100
	thisMachine  = "this machine"
)

func newDoctorCommand() *cobra.Command {
	var strict bool
	command := newAPICommand(&cobra.Command{
		Use:   "doctor",
		Short: "Check quorums, disks, clocks, certificates and addresses, and say what to do",
		Long: "Check the whole cluster's quorums, disks, clocks and certificates. Each advertised address is tried from the\n" +
			"other nodes and from here, so run this where clients run. The exit code is 1 if anything is failing.",
		Example: "  tercet doctor\n  tercet doctor --server https://broker1:15672 --secret-file secret --strict --json",
		Args:    noArguments,
	}, func(c *apiClient, _ []string) error { return c.checkUp(strict) })
	command.Flags().BoolVar(&strict, "strict", false, "also exit with code 1 if anything is degraded")
	return command
}

func (c *apiClient) checkUp(strict bool) error {
	var checkup api.Checkup
	sent := time.Now()
	if err := c.call(http.MethodGet, api.DoctorPath, nil, &checkup); err != nil {
		return err
	}
	if len(checkup.Findings) == 0 {
		return fmt.Errorf("%s gave no findings; give --server the HTTP address of a Tercet node", c.server)
	}
	own := compareClocks(checkup.Time, sent, time.Now())
	checkup.Findings = doctor.Sort(slices.Concat(checkup.Findings, own, tryAddresses(checkup.Addresses)))
	checkup.Health = checkup.Findings[0].Health
	if err := c.print(checkup, formatFindings(checkup.Findings)); err != nil {
		return err
	}
	if checkup.Health == api.Failing || strict && checkup.Health != api.Healthy {
		return fmt.Errorf("the cluster is %s", printable(string(checkup.Health)))
	}
	return nil
}

// compareClocks finds a whole cluster, or a lone node, whose time is wrong. That was read between sent and received.
func compareClocks(millis int64, sent, received time.Time) []api.Finding {
	theirs := time.UnixMilli(millis)
	if millis == 0 || theirs.After(sent.Add(-doctor.MaxSkew)) && theirs.Before(received.Add(doctor.MaxSkew)) {
		return nil
	}
	return []api.Finding{{
		Check: api.CheckClocks, Health: api.Degraded,
		Summary: fmt.Sprintf("the cluster's clock is %s %s's", doctor.Skew(theirs.Sub(received)), thisMachine),
		Advice:  "Run NTP here and on the nodes. Clients take timestamps, and the due times of timers, from their own clocks.",
	}}
}

// tryAddresses leaves out the peers' ports, which may rightly be closed to all but the nodes.
func tryAddresses(addresses []api.Address) []api.Finding {
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(a api.Address) bool { return a.Service == doctor.Peers })
	if len(addresses) == 0 {
		return nil
	}
	misses := make([]doctor.Miss, len(addresses))
	var dials errgroup.Group
	dials.SetLimit(maxDials)
	for i, a := range addresses {
		dials.Go(func() error {
			if err := reach(a.Address); err != nil {
				misses[i] = doctor.Miss{Address: a, Cause: err.Error()}
			}
			return nil
		})
	}
	_ = dials.Wait() // none fails
	return doctor.FromOutside(thisMachine, len(addresses), slices.DeleteFunc(misses, func(m doctor.Miss) bool { return m.Cause == "" }))
}

func formatFindings(findings []api.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		mark := strings.ToUpper(string(f.Health))
		if f.Health == api.Healthy {
			mark = "ok"
		}
		head := fmt.Sprintf("%-8s  %-12s  ", printable(mark), printable(f.Check))
		text.WriteString(hangAfter(head, printable(f.Summary)))
		if f.Advice != "" {
			text.WriteString(hangAfter(strings.Repeat(" ", len(head))+"-> ", printable(f.Advice)))
		}
	}
	return text.String()
}

// hangAfter folds text into lines that all begin where the head ends.
func hangAfter(head, text string) string {
	var lines strings.Builder
	line := head
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
			line += word
		case len(line)+1+len(word) > findingWidth:
			lines.WriteString(line + "\n")
			line = strings.Repeat(" ", len(head)) + word
		default:
			line += " " + word
		}
	}
	return lines.String() + line + "\n"
}
