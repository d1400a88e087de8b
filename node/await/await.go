// Package await joins operations that run side by side on the loop, and that each end in a callback. Any of them may
// finish before the next has started.
package await

// A Countdown waits for operations. Call Add before starting each, Done as each finishes, and Then once they have all
// been started.
type Countdown struct {
	pending int
	next    func()
}

// Add counts one more operation.
func (c *Countdown) Add() { c.pending++ }

// Done counts one as finished.
func (c *Countdown) Done() {
	c.pending--
	if next := c.next; c.pending == 0 && next != nil {
		c.next = nil
		next()
	}
}

// Then calls next when all have finished, which may be at once.
func (c *Countdown) Then(next func()) {
	if c.pending == 0 {
		next()
		return
	}
	c.next = next
}

// Each starts count jobs at once, and calls done when all have finished.
func Each(count int, job func(i int, finished func()), done func()) {
	jobs := Countdown{pending: count}
	finished := jobs.Done
	for i := range count {
		job(i, finished)
	}
	jobs.Then(done)
}
