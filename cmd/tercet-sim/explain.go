package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"tercet/sim"
	"tercet/sim/scenario"
)

// maxRecordedFailures bounds the files that one bug can cause. Later failures are only printed.
const maxRecordedFailures = 20

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func replayCommand(argument string, seed uint64) string {
	words := []string{os.Args[0], "run"}
	if argument != scenario.Mix().Name {
		words = append(words, argument)
	}
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return fmt.Sprintf("%s --seed %d", strings.Join(words, " "), seed)
}

// explain prints the verdict and, to keep files, runs the seed again with recording on.
func (j *job) explain(w io.Writer, dir string, keepFiles bool) error {
	report := sim.Report{
		Title:  fmt.Sprintf("%s, seed %d", j.scenario.Name, j.seed),
		Replay: replayCommand(j.scenario.Argument(), j.seed),
		Plan:   j.plan,
	}
	_, err := fmt.Fprintf(w, "\n%s\n%sReplay:   %s\n", report.Title, j.result.Verdict(), report.Replay)
	if err != nil || !keepFiles {
		return err
	}
	report.Result = sim.Record(j.plan, j.seed)
	base := filepath.Join(dir, fmt.Sprintf("%s-%d", j.scenario.Name, j.seed))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := writeFile(base+".txt", report.WriteTrace); err != nil {
		return err
	}
	if err := writeFile(base+".html", report.WriteTimeline); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "Trace:    %s.txt\nTimeline: %s.html\n\n", base, base); err != nil {
		return err
	}
	if report.Result.Hash != j.result.Hash {
		return fmt.Errorf("%s gave trace=%016x the second time: something in it is not deterministic",
			report.Title, report.Result.Hash)
	}
	return nil
}

// shrink writes a smaller scenario that breaks the same promise.
func (j *job) shrink(w io.Writer, dir string) error {
	if _, err := fmt.Fprintf(w, "Shrinking, in at most %d runs (--shrink=false skips this)\n", sim.MaxShrinkRuns); err != nil {
		return err
	}
	small, err := sim.Shrink(j.plan, j.seed)
	if err != nil {
		_, err = fmt.Fprintf(w, "Not shrunk: %v\n\n", err)
		return err
	}
	path := filepath.Join(dir, fmt.Sprintf("%s-%d.toml", j.scenario.Name, j.seed))
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(path, small.File, 0o644)); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "Shrunk:   from %d faults in %v to %d in %v\nReplay:   %s --shrink=false\n\n",
		len(j.plan.Faults), j.plan.Duration, len(small.Plan.Faults), small.Plan.Duration, replayCommand(path, small.Seed))
	return err
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
