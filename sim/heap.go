package sim

import "runtime"

// heapPerCore is how far the heap may grow between collections. A run keeps little and allocates
// much, so at the default pace the collector would take a large share of the time.
const heapPerCore = 96 << 20

// ballast paces the collector and, untouched, takes no memory. Unlike a memory limit, it cannot
// make a run that needs a large heap thrash.
var ballast []byte

// TuneHeap suits the process to running simulations on all cores. It changes no run.
func TuneHeap() {
	ballast = make([]byte, heapPerCore*runtime.GOMAXPROCS(0))
	preferHugePages(2 * len(ballast))
}
