package batch

import "sync"

const (
	// maxDecompressions bounds the memory that all connections together can spend on decompressing.
	maxDecompressions = 4
	// maxKeptBytes is the largest output buffer that is worth keeping for the next batch.
	maxKeptBytes = 4 << 20
)

// These are used only off the loop, and affect no result. The garbage collector empties the
// pool, so an idle node holds no decompressor.
var (
	decompressors  = sync.Pool{New: func() any { return new(decompressor) }}
	decompressions = make(chan struct{}, maxDecompressions)
)

func takeDecompressor() *decompressor {
	decompressions <- struct{}{}
	return decompressors.Get().(*decompressor)
}

func (d *decompressor) release() {
	if cap(d.output) <= maxKeptBytes {
		d.input.Reset(nil)
		decompressors.Put(d)
	}
	<-decompressions
}
