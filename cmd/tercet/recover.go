package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/admin"
	"tercet/node/doctor"
	"tercet/node/exchange"
	"tercet/node/shard"
)

const (
	recoverTimeout      = time.Minute
	recoverPollInterval = 250 * time.Millisecond
)

const lossWarning = `Recovery goes on from what the live nodes hold. It cannot be undone.
  - Whatever only the absent nodes hold is lost, including acknowledged messages,
    committed offsets and changes to topics.
  - The offsets of lost messages may be given to new ones.
  - The absent nodes discard what was lost when they return.
If they can be started again, do that instead. If they are only cut off, stop them first.
`

func newRecoverCommand() *cobra.Command {
	r := &recoverer{timeout: recoverTimeout}
	command := &cobra.Command{
		Use:     "recover",
		Short:   "Go on without nodes that are gone, losing what only they hold",
		Example: "  tercet cluster recover --server http://10.0.0.1:15672",
		Long: "Restart the shards that have lost their majority, from the nodes that are left. It shows what is\n" +
			"affected and asks first. It also promotes the survivor of a two-node pair.\n\n" + lossWarning,
		Args: noArguments,
	}
	newAPICommand(command, func(c *apiClient, _ []string) error {
		r.apiClient = c
		if isTerminal(command.InOrStdin()) {
			r.terminal = command.InOrStdin()
		}
		return r.run()
	})
	command.Flags().BoolVar(&r.yes, "yes", false, "accept the loss without being asked")
	return command
}

// A recoverer is one run of `tercet cluster recover`.
type recoverer struct {
	*apiClient
	yes     bool
	timeout time.Duration
	// terminal is nil if there is nobody to ask.
	terminal io.Reader
}

// recoverOutcome divides the outages that were shown. Its JSON form is the command's output.
type recoverOutcome struct {
	Outages       []admin.Outage `json:"outages"`
	Recovered     []shard.ID     `json:"recovered"`
	Leaderless    []shard.ID     `json:"leaderless"`
	Unrecoverable []shard.ID     `json:"unrecoverable"`
}

func (r *recoverer) run() error {
	outages, err := r.outages(nil)
	if err != nil {
		return err
	}
	outcome := &recoverOutcome{outages, []shard.ID{}, []shard.ID{}, []shard.ID{}}
	for _, o := range outages {
		if len(o.Live) == 0 {
			outcome.Unrecoverable = append(outcome.Unrecoverable, shard.ID(o.Shard))
		} else {
			outcome.Leaderless = append(outcome.Leaderless, shard.ID(o.Shard))
		}
	}
	text := r.out
	if r.json {
		text = r.prompts
	}
	fmt.Fprint(text, describeOutages(outages))
	if len(outcome.Leaderless) > 0 {
		fmt.Fprint(text, "\n", lossWarning)
		if err = r.confirm(); err == nil {
			err = r.await(outcome)
		}
	}
	if len(outcome.Recovered) > 0 {
		fmt.Fprintf(text, "Recovered: %s.\n", doctor.Named("shard", outcome.Recovered))
	}
	if err == nil && len(outcome.Unrecoverable) > 0 {
		err = fmt.Errorf("no live node holds %s; start one of the absent nodes", doctor.Named("shard", outcome.Unrecoverable))
	}
	if r.json {
		err = errors.Join(err, printJSON(r.out, outcome))
	}
	return err
}

func (r *recoverer) confirm() error {
	if r.yes {
		return nil
	}
	if r.terminal != nil {
		fmt.Fprint(r.prompts, "\nType yes to recover: ")
		answer, err := bufio.NewReader(r.terminal).ReadString('\n')
		if err == nil && strings.EqualFold(strings.TrimSpace(answer), "yes") {
			return nil
		} else if err != nil {
			fmt.Fprintln(r.prompts)
		}
	}
	return errors.New("nothing was changed; to accept the loss, answer yes at a terminal or add --yes")
}

// await repeats the consent, which expires, for those of the shards shown that still have no leader.
func (r *recoverer) await(outcome *recoverOutcome) error {
	for deadline := time.Now().Add(r.timeout); ; time.Sleep(recoverPollInterval) {
		outages, err := r.outages(outcome.Leaderless)
		if err == nil {
			outcome.Leaderless = slices.DeleteFunc(outcome.Leaderless, func(id shard.ID) bool {
				led := !slices.ContainsFunc(outages, func(o admin.Outage) bool { return shard.ID(o.Shard) == id })
				if led {
					outcome.Recovered = append(outcome.Recovered, id)
				}
				return led
			})
			slices.Sort(outcome.Recovered)
		}
		switch {
		case len(outcome.Leaderless) == 0:
			return nil
		case time.Now().Before(deadline):
		case err != nil:
			return err
		default:
			return fmt.Errorf("after %v there is still no leader for %s; read the live nodes' logs, and run this again",
				r.timeout, doctor.Named("shard", outcome.Leaderless))
		}
	}
}

// outages lists them, after consenting for the shards if there are any.
func (r *recoverer) outages(consent []shard.ID) ([]admin.Outage, error) {
	method, body := http.MethodGet, any(nil)
	if len(consent) > 0 {
		method, body = http.MethodPost, admin.Consent{Shards: consent}
	}
	var answer admin.Recovery
	if err := r.call(method, admin.RecoveryPath, body, &answer); err != nil {
		return nil, err
	}
	if answer.Outages == nil {
		return nil, fmt.Errorf("%s gave no list of outages; give --server the HTTP address of a Tercet node", r.server)
	}
	return answer.Outages, nil
}

func describeOutages(outages []admin.Outage) string {
	if len(outages) == 0 {
		return "Nothing to recover: no shard is waiting for absent nodes.\n"
	}
	var absent []int32
	var live, dead []admin.Outage
	for _, o := range outages {
		if absent = append(absent, o.Absent...); len(o.Live) > 0 {
			live = append(live, o)
		} else {
			dead = append(dead, o)
		}
	}
	slices.Sort(absent)
	return "Absent: " + doctor.Named("node", slices.Compact(absent)) + ".\n" +
		describeShards("Without a leader", live) + describeShards("Unrecoverable, with no live node", dead)
}

func describeShards(title string, outages []admin.Outage) string {
	if len(outages) == 0 {
		return ""
	}
	var text strings.Builder
	var shards, homes []uint32
	var queues []exchange.Name
	topics := map[string][]int32{}
	for _, o := range outages {
		if shards = append(shards, o.Shard); o.Groups {
			homes = append(homes, o.Shard)
		}
		if o.Metadata {
			text.WriteString("  metadata: the topics and their configs, queues and bindings\n")
		}
		queues = append(queues, o.Queues...)
		for _, t := range o.Topics {
			topics[t.Topic] = append(topics[t.Topic], t.Partitions...)
		}
	}
	if len(homes) > 0 {
		fmt.Fprintf(&text, "  consumer groups and their offsets: those in %s\n", doctor.Named("shard", homes))
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		slices.Sort(topics[topic])
		fmt.Fprintf(&text, "  topic %q: %s\n", topic, doctor.Named("partition", topics[topic]))
	}
	slices.SortFunc(queues, exchange.Name.Compare)
	for _, q := range slices.Compact(queues) {
		fmt.Fprintf(&text, "  queue %q in vhost %q\n", q.Name, q.Vhost)
	}
	return fmt.Sprintf("%s: %s.\n%s", title, doctor.Named("shard", shards), &text)
}
