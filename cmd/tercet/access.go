package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"tercet/node/auth"
)

const (
	maxQueuedAuditRecords = 8192
	auditDrainTimeout     = 2 * time.Second
)

var accessOptions = []option{
	fileOption("audit-log", "append logins, refusals and administrative changes to this `FILE`, as JSON lines",
		func(s *settings) *string { return &s.auditLog }),
	{name: "http-hosts", separator: ",", usage: "the `LIST` of other names by which browsers reach a node that needs no login, as HOST,HOST",
		set: func(s *settings, text string) error {
			s.httpHosts = strings.Split(strings.ReplaceAll(text, " ", ""), ",")
			return require(!slices.ContainsFunc(s.httpHosts, func(host string) bool { return !isReachableHost(host) }), "give host names, without ports")
		}},
}

func (s *settings) authConfig() auth.Config {
	switch {
	case s.secret == nil:
		return auth.Config{}
	case s.allowAnonymous:
		return auth.Config{Mode: auth.Optional, Secret: s.secret}
	}
	return auth.Config{Mode: auth.Required, Secret: s.secret}
}

// An auditFile is written by a goroutine of its own, so that a slow disk never holds up the loop. It is opened anew for
// each batch, so it can be rotated by renaming. A record that it cannot take goes to the node's log.
type auditFile struct {
	path     string
	fallback *slog.Logger
	records  chan string
	// queued counts the records that are not yet written.
	queued sync.WaitGroup
}

// openAuditLog returns the logger, which is nil without --audit-log, and a function that waits for its records to be written.
func openAuditLog(path string, fallback *slog.Logger) (_ *slog.Logger, drain func(), _ error) {
	if path == "" {
		return nil, func() {}, nil
	}
	f := &auditFile{path: path, fallback: fallback, records: make(chan string, maxQueuedAuditRecords)}
	if err := f.append(""); err != nil {
		return nil, nil, fmt.Errorf("--audit-log: %w", err)
	}
	go f.run()
	return slog.New(slog.NewJSONHandler(f, nil)), f.drain, nil
}

func (f *auditFile) Write(record []byte) (int, error) {
	f.queued.Add(1)
	select {
	case f.records <- string(record):
	default:
		f.fallback.Error("the audit log is behind", "record", string(record))
		f.queued.Done()
	}
	return len(record), nil
}

func (f *auditFile) run() {
	for first := range f.records {
		batch, count := []byte(first), 1+len(f.records)
		for range count - 1 {
			batch = append(batch, <-f.records...)
		}
		if err := f.append(string(batch)); err != nil {
			f.fallback.Error("cannot write the audit log", "error", err, "records", string(batch))
		}
		f.queued.Add(-count)
	}
}

func (f *auditFile) append(text string) error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.WriteString(text); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

// drain is called once the loop has stopped.
func (f *auditFile) drain() {
	drained := make(chan struct{})
	go func() { f.queued.Wait(); close(drained) }()
	select {
	case <-drained:
	case <-time.After(auditDrainTimeout):
	}
}
