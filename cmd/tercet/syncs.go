package main

import (
	"sync"
	"time"

	"tercet/storage/disk"
	"tercet/transport/latency"
)

// syncTimes are taken around the call itself, so that a busy loop does not look like a slow disk.
type syncTimes struct {
	mu    sync.Mutex
	times latency.Histogram
}

func (s *syncTimes) snapshot() latency.Histogram {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.times
}

// A timedDir times the syncs of its files.
type timedDir struct {
	disk.Dir
	syncs *syncTimes
}

func (d timedDir) Create(name string) (disk.File, error) { return d.timed(d.Dir.Create(name)) }
func (d timedDir) Open(name string) (disk.File, error)   { return d.timed(d.Dir.Open(name)) }

func (d timedDir) timed(file disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	return timedFile{file, d.syncs}, nil
}

type timedFile struct {
	disk.File
	syncs *syncTimes
}

func (f timedFile) Sync() error {
	began := time.Now()
	err := f.File.Sync()
	took := time.Since(began)
	f.syncs.mu.Lock()
	defer f.syncs.mu.Unlock()
	f.syncs.times.Observe(took)
	return err
}
