package tcp

import (
	"io"
	"sync/atomic"
)

// A network lends at most maxAheadBuffers buffers of aheadBytes.
const (
	aheadBytes      = 128 << 10
	maxAheadBuffers = 32
)

// aheadBuffers are shared, so that a flood of small frames takes few system calls and an idle connection little memory.
type aheadBuffers struct {
	free chan []byte
	made atomic.Int64
}

// take returns nil if all are lent.
func (b *aheadBuffers) take() []byte {
	select {
	case buffer := <-b.free:
		return buffer
	default:
	}
	if b.made.Add(1) > maxAheadBuffers {
		return nil
	}
	return make([]byte, aheadBytes)
}

// A readAhead reads through a borrowed buffer for as long as the sender outruns the reader's own.
type readAhead struct {
	source  io.Reader
	buffers *aheadBuffers
	// beforeRead is called before each read of the source, which may block.
	beforeRead func()

	// behind is set if the last read of the source filled its buffer. Otherwise the next may block for long.
	behind           bool
	borrowed, unread []byte
	// err came with the unread bytes.
	err error
}

func (a *readAhead) Read(p []byte) (int, error) {
	if len(a.unread) == 0 && a.err == nil {
		a.beforeRead()
		if !a.behind || len(p) >= aheadBytes {
			a.giveBack()
		} else if a.borrowed == nil {
			a.borrowed = a.buffers.take()
		}
		if a.borrowed == nil {
			got, err := a.source.Read(p)
			a.behind = got == len(p) && got <= readBufferBytes
			return got, err
		}
		got, err := a.source.Read(a.borrowed)
		a.unread, a.err, a.behind = a.borrowed[:got], err, got == aheadBytes
	}
	got := copy(p, a.unread)
	if a.unread = a.unread[got:]; len(a.unread) > 0 {
		return got, nil
	}
	err := a.err
	a.err = nil
	return got, err
}

func (a *readAhead) giveBack() {
	if a.borrowed != nil {
		a.buffers.free <- a.borrowed
		a.borrowed, a.unread = nil, nil
	}
}
