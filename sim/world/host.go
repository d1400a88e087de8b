package world

import (
	"math/rand/v2"
	"time"
)

// epoch is the true wall time at which every world begins.
var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A Host is one machine: a name on the network, two clocks, a disk, and at most one process.
type Host struct {
	world   *World
	name    string
	number  int
	process *Process
	disk    *Disk
	off     bool

	// The wall clock read epoch+wallBase at the true time wallSince, and has drifted from there.
	wallBase, wallSince time.Duration
	wallDriftPPM        int64
	monotonicDriftPPM   int64

	links     []*link // outgoing, by the other host's number
	listeners map[string]*listener
	lastPort  int
	orphans   []*conn // open when the power failed; their peers have not been told
}

// Host returns the host with the name, making it on first use. The name is the host part of
// its addresses.
func (w *World) Host(name string) *Host {
	host := w.hostsByName[name]
	if host == nil {
		host = &Host{world: w, name: name, number: len(w.hosts), listeners: map[string]*listener{}}
		w.hosts = append(w.hosts, host)
		w.hostsByName[name] = host
	}
	return host
}

// Name is the host part of the host's addresses.
func (h *Host) Name() string { return h.name }

// Process is the running process, or nil.
func (h *Host) Process() *Process { return h.process }

// Start powers the host on, if need be, and begins a process. None may be running.
func (h *Host) Start() *Process {
	if h.process != nil {
		panic("world: a process is already running on " + h.name)
	}
	w := h.world
	h.powerOn()
	h.process = &Process{
		world:    w,
		host:     h,
		born:     w.now,
		driftPPM: h.monotonicDriftPPM,
		rand:     rand.New(rand.NewPCG(w.rand.Uint64(), w.rand.Uint64())),
	}
	return h.process
}

func (h *Host) powerOn() {
	if !h.off {
		return
	}
	h.off = false
	// A peer learns of the loss when it next sends, or from a keep-alive probe.
	for _, orphan := range h.orphans {
		h.world.After(h.world.upTo(2*time.Second), orphan.out.abort)
	}
	h.orphans = nil
	h.world.releaseHeld()
}

// LosePower ends the process without a word to its peers, and damages what the disk had not
// synced. The host is silent until Start.
func (h *Host) LosePower() {
	h.off = true
	if h.process != nil {
		h.process.end()
	}
	if h.disk != nil {
		h.disk.losePower()
	}
}

// Clock reads the wall clock, which runs whether or not a process does.
func (h *Host) Clock() time.Time { return epoch.Add(h.wall()) }

// JumpClock moves the wall clock forwards or backwards.
func (h *Host) JumpClock(by time.Duration) { h.wallBase += by }

// DriftClocks sets how fast the clocks gain, in parts per million: the wall clock from now on,
// and the monotonic clock from the next Start.
func (h *Host) DriftClocks(wallPPM, monotonicPPM int64) {
	h.wallBase, h.wallSince = h.wall(), h.world.now
	h.wallDriftPPM, h.monotonicDriftPPM = wallPPM, monotonicPPM
}

func (h *Host) wall() time.Duration {
	return h.wallBase + drifted(h.world.now-h.wallSince, h.wallDriftPPM)
}

// drifted is what a clock that gains ppm shows after the true span. It never runs backwards.
func drifted(span time.Duration, ppm int64) time.Duration {
	const million = 1_000_000
	rate := time.Duration(million + ppm)
	return span/million*rate + span%million*rate/million
}
