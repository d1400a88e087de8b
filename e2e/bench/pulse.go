package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"tercet/e2e/cluster"
)

// A pulse is a producer that writes steadily to every partition, and a consumer of them all. Both are programs of
// package driver. A record's key is the offset that it should get.
type pulse struct {
	processes []*cluster.Process

	mu               sync.Mutex
	rounds           int64 // of one record to each partition
	acks, deliveries progress
	failure          error
}

// progress is how far each partition has come, and the longest that any has stood still.
type progress struct {
	next    [rollingPartitions]int64
	last    [rollingPartitions]time.Time
	longest time.Duration
}

func (g *progress) note(partition uint, offset, key int64) error {
	switch {
	case partition >= rollingPartitions || offset != key || offset > g.next[partition]:
		return errors.New("a record is lost or out of place")
	case offset < g.next[partition]:
		return nil // a consumer that rejoins its group goes back to its last commit
	case offset > 0:
		g.longest = max(g.longest, time.Since(g.last[partition]))
	}
	g.next[partition], g.last[partition] = offset+1, time.Now()
	return nil
}

func (p *pulse) start(c *cluster.Cluster, driver []string) error {
	if _, err := p.launch(c, driver, "consume", "group", "eager", "-", "45000"); err != nil {
		return err
	}
	input, err := p.launch(c, driver, "produce")
	if err == nil {
		go p.send(input)
	}
	return err
}

func (p *pulse) stop() {
	for _, process := range p.processes {
		process.Kill()
	}
}

func (p *pulse) launch(c *cluster.Cluster, driver []string, role string, args ...string) (io.Writer, error) {
	cmd := exec.Command(driver[0], slices.Concat(driver[1:], []string{role, strings.Join(c.Brokers(), ","), rollingTopic}, args)...)
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	events, output := io.Pipe()
	cmd.Stdout = output
	logPath := filepath.Join(c.Dir(), role+".log")
	process, err := cluster.StartProcess(cmd, logPath)
	if err != nil {
		return nil, err
	}
	p.processes = append(p.processes, process)
	go func() {
		ended := process.Wait()
		_ = output.CloseWithError(errors.Join(errors.New("a client ended"), ended, errors.New(cluster.Tail(logPath, 20))))
	}()
	go func() {
		err := p.listen(events)
		_ = events.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.failure = cmp.Or(p.failure, err)
	}()
	return input, nil
}

func (p *pulse) send(input io.Writer) {
	for range time.Tick(rollingInterval) {
		p.mu.Lock()
		round := p.rounds
		p.rounds++
		p.mu.Unlock()
		var lines []byte
		for partition := range rollingPartitions {
			lines = fmt.Appendln(lines, "none", partition, round, "x", "a=b")
		}
		if _, err := input.Write(lines); err != nil {
			return // the producer has ended, which listen reports
		}
	}
}

func (p *pulse) listen(events io.Reader) error {
	lines := bufio.NewScanner(events)
	for lines.Scan() {
		if err := p.take(lines.Text()); err != nil {
			return fmt.Errorf("a client printed %q: %w", lines.Text(), err)
		}
	}
	return lines.Err()
}

func (p *pulse) take(line string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var key, offset int64
	var partition uint
	switch event, fields, _ := strings.Cut(line, " "); event {
	case "acked":
		_, err := fmt.Sscan(fields, &key, &partition, &offset)
		return cmp.Or(err, p.acks.note(partition, offset, key))
	case "record":
		_, err := fmt.Sscan(fields, &partition, &offset, &key)
		return cmp.Or(err, p.deliveries.note(partition, offset, key))
	}
	return nil
}

// longestPauses waits until every partition has acknowledged and delivered [steadyWrites] new records. It returns the
// longest times, since the last call, between two acknowledgements and between two deliveries of one partition.
func (p *pulse) longestPauses(ctx context.Context) (ack, delivery time.Duration, failure error) {
	p.mu.Lock()
	goal := p.rounds + steadyWrites
	p.mu.Unlock()
	err := cluster.Retry(ctx, rollingInterval, func(context.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if failure = p.failure; failure == nil && min(slices.Min(p.acks.next[:]), slices.Min(p.deliveries.next[:])) < goal {
			return fmt.Errorf("of %d records, the partitions have acknowledged %v and delivered %v", goal, p.acks.next, p.deliveries.next)
		}
		ack, delivery, p.acks.longest, p.deliveries.longest = p.acks.longest, p.deliveries.longest, 0, 0
		return nil
	})
	return ack, delivery, errors.Join(failure, err)
}
