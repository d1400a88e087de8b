package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/doctor"
)

const (
	stepsPerSecond = 5
	maxReplayRate  = 1_000_000
	// maxShownSkips bounds the reasons that a run keeps.
	maxShownSkips = 20
)

// A replayOutcome is what a run has done, or would do.
type replayOutcome struct {
	Replayed int `json:"replayed"`
	Skipped  int `json:"skipped"`
	// Reasons has those of the first that were skipped.
	Reasons []string `json:"reasons"`
	// Finished is false if the run was interrupted, or failed.
	Finished bool `json:"finished"`
	DryRun   bool `json:"dry_run,omitempty"`
}

// A replayRun takes steps, each of which the node finishes by itself.
type replayRun struct {
	*apiClient
	filter api.DeadLetterFilter
	// most bounds the messages that are replayed, unless it is 0. So does rate, each second.
	most, rate int
	replayOutcome
}

func newReplayCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "replay STORE", Short: "Send dead letters back to the queue or the group that gave them up", Args: wantArguments,
		Long: "Send the dead letters of a queue or a %DLQ% topic back to the queue or the group that gave them up, and to nobody else.\n" +
			"Each leaves the store only once its origin has it, so it is safe to interrupt. Run it again to go on.",
		Example: `  tercet dlq replay jobs.dead --dry-run
  tercet dlq replay jobs.dead --reason rejected --since 2h --rate 50
  tercet dlq replay %DLQ%billing --key order-7 --yes`,
	}
	filterFor, confirm, flags := addDeadLetterFilter(command), addConfirmation(command), command.Flags()
	rate := flags.Int("rate", 100, "send at most `COUNT` messages a second")
	most := flags.IntP("count", "n", 0, "stop after `COUNT` messages")
	dryRun := flags.Bool("dry-run", false, "count what would be sent, and change nothing")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		f, err := filterFor(arguments[0])
		switch {
		case err != nil:
			return err
		case *rate < 1 || *rate > maxReplayRate:
			return fmt.Errorf("--rate: give 1 to %d", maxReplayRate)
		case flags.Changed("count") && *most < 1:
			return errors.New("--count: give at least 1")
		}
		plan := &replayRun{apiClient: c, filter: f, most: *most}
		plan.filter.DryRun, plan.DryRun = true, true
		if err := plan.run(command.Context()); err != nil {
			return err
		}
		if plan.DryRun = *dryRun; *dryRun || plan.Replayed == 0 {
			return plan.report(nil)
		}
		if err := confirm(fmt.Sprintf("Replay %s from %q, at %d a second?", doctor.Counted(plan.Replayed, "dead letter"), f.Name, *rate)); err != nil {
			return err
		}
		interrupted, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(interrupted, stop) // a second signal does not wait for the step
		run := &replayRun{apiClient: c, filter: f, most: plan.Replayed, rate: *rate}
		err = run.run(interrupted)
		if run.Finished && run.Replayed == run.most && run.Skipped < plan.Skipped { // it has stopped before those
			run.Skipped, run.Reasons = plan.Skipped, plan.Reasons
		}
		return run.report(err)
	})
}

func (r *replayRun) run(interrupted context.Context) error {
	bar := progress{out: r.prompts}
	defer bar.end()
	for r.Reasons = []string{}; !r.Finished; {
		if interrupted.Err() != nil {
			return errors.New("interrupted")
		}
		began := time.Now()
		sent, err := r.step()
		switch {
		case err != nil:
			return err
		case !r.DryRun:
			bar.show(int64(r.Replayed), int64(r.most), fmt.Sprintf("%d of %d replayed", r.Replayed, r.most))
		case bar.onTerminal():
			bar.show(0, 0, fmt.Sprintf("counting: %d", r.Replayed))
		}
		if r.rate > 0 && !r.Finished {
			select {
			case <-interrupted.Done():
			case <-time.After(time.Duration(sent)*time.Second/time.Duration(r.rate) - time.Since(began)):
			}
		}
	}
	return nil
}

func (r *replayRun) step() (sent int, _ error) {
	if r.filter.Limit = api.MaxLimit; r.rate > 0 {
		r.filter.Limit = min(max(r.rate/stepsPerSecond, 1), api.MaxLimit)
	}
	if r.most > 0 {
		r.filter.Limit = min(r.filter.Limit, r.most-r.Replayed)
	}
	var step api.Replayed
	if err := r.call(http.MethodPost, api.DeadLettersPath+"/replay", r.filter, &step); err != nil {
		return 0, err
	}
	r.Replayed, r.Skipped, r.filter.Cursor = r.Replayed+step.Replayed, r.Skipped+len(step.Skipped), step.Cursor
	r.Reasons = append(r.Reasons, step.Skipped[:min(len(step.Skipped), maxShownSkips-len(r.Reasons))]...)
	r.Finished = !step.More || r.most > 0 && r.Replayed >= r.most
	return step.Replayed, nil
}

// report fails if anything that matched is left.
func (r *replayRun) report(failure error) error {
	text := fmt.Sprintf("Replayed %s.\n", doctor.Counted(r.Replayed, "dead letter"))
	if r.DryRun {
		text = fmt.Sprintf("Would replay %s.\n", doctor.Counted(r.Replayed, "dead letter"))
	}
	if r.Skipped > 0 {
		text += fmt.Sprintf("Skipped %d:\n", r.Skipped)
	}
	for _, reason := range r.Reasons {
		text += "  " + printable(reason) + "\n"
	}
	if r.Skipped > len(r.Reasons) {
		text += fmt.Sprintf("  and %d more\n", r.Skipped-len(r.Reasons))
	}
	switch err := r.print(r.replayOutcome, text); {
	case failure != nil:
		return fmt.Errorf("%w; nothing is lost, and the same command goes on with what is left", failure)
	case r.Skipped > 0 && !r.DryRun:
		return fmt.Errorf("%s could not be replayed, and will stay in %q", doctor.Counted(r.Skipped, "dead letter"), r.filter.Name)
	default:
		return err
	}
}
