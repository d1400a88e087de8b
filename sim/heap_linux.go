package sim

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// preferHugePages asks for huge pages under the next bytes of the heap. Allocation sweeps through
// all of them between collections, which small pages make a stream of TLB misses. The advice stays
// with the addresses, and the runtime reuses those once the slice is collected.
func preferHugePages(size int) {
	_ = unix.Madvise(make([]byte, size), unix.MADV_HUGEPAGE) // a kernel without them is only slower
	runtime.GC()
}
