package world

import (
	"iter"
	"time"
)

// longestHandOff bounds the time that offloaded work waits for a thread.
const longestHandOff = 60 * time.Microsecond

// A worker is a pooled coroutine that runs one offloaded job at a time. The job parks in each
// disk or index call, so other events, a crash among them, come between those calls.
//
// A parked job holds up only itself, unless it holds a mutex that another job wants: that would
// block the whole simulation, so offloaded work must not hold one across such a call.
type worker struct {
	world *World
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool

	process    *Process
	work, done func() // work is nil once the job has returned
	started    bool
	killed     bool
	// unparkable counts the locks that the job holds inside an index scan.
	unparkable int
}

// killedJob is the panic that unwinds the job of a dead process.
type killedJob struct{}

// Offload implements [transport.Loop].
func (p *Process) Offload(work, done func()) {
	p.mustBeOnLoop()
	job := p.world.idleWorker()
	job.process, job.work, job.done = p, work, done
	p.world.schedule(p.world.upTo(longestHandOff), job)
}

func (w *World) idleWorker() *worker {
	if last := len(w.idle) - 1; last >= 0 {
		job := w.idle[last]
		w.idle = w.idle[:last]
		return job
	}
	job := &worker{world: w}
	next, stop := iter.Pull(job.serve)
	job.next = next
	job.stop = func() {
		job.killed, w.job = true, job
		stop()
		w.job = nil
	}
	w.workers = append(w.workers, job)
	return job
}

func (j *worker) serve(yield func(struct{}) bool) {
	j.yield = yield
	for {
		j.runJob()
		j.work = nil
		if !yield(struct{}{}) {
			return
		}
	}
}

func (j *worker) runJob() {
	defer func() {
		// Recovered here, because a panic that reached the scheduler would lose the job's frames.
		if cause := recover(); cause != nil && !j.killed {
			j.world.failWithPanic(cause)
		}
	}()
	j.work()
}

// run starts or resumes the job.
func (j *worker) run() {
	w, p := j.world, j.process
	if p.paused && !p.dead {
		p.frozen = append(p.frozen, j)
		return
	}
	j.killed = p.dead
	if j.started || !j.killed {
		j.started, w.job = true, j
		j.next()
		w.job = nil
		if j.work != nil {
			return
		}
	}
	done := j.done
	j.process, j.work, j.done, j.started, j.unparkable = nil, nil, nil, false, 0
	w.idle = append(w.idle, j)
	p.deliver(call(done))
}

// block makes the calling job wait. It never returns to a job whose process has ended, deferred
// calls included, so such a job does no more I/O. Outside simulated code it takes no time.
func (w *World) block(span time.Duration) {
	j := w.job
	if j == nil {
		if w.turn != nil {
			panic("a blocking call was made on the loop")
		}
		return
	}
	if !j.killed && j.unparkable == 0 {
		w.schedule(span, j)
		j.yield(struct{}{})
	}
	if j.killed {
		panic(killedJob{})
	}
}
