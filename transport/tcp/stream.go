package tcp

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"iter"
	"net"
	"sync"
	"time"
)

const (
	// maxHandshakeBytes is what the other end may send in a handshake. It has room for a dozen certificates.
	maxHandshakeBytes = 32 << 10
	// recordBytes is the most that one TLS record carries.
	recordBytes = 16 << 10
)

var errHandshakeTooLarge = fmt.Errorf("its TLS handshake is larger than %d bytes", maxHandshakeBytes)

// A stream is a socket that is ready for its protocol.
type stream struct {
	socket *net.TCPConn
	// secure is nil for plaintext. Otherwise its handshake is done, and it runs on a [wire].
	secure *tls.Conn
	// certifiedName is from a client's certificate.
	certifiedName string
	// isPeer says that the other end has proved itself to be of the cluster.
	isPeer bool
}

func (s stream) netConn() net.Conn {
	if s.secure != nil {
		return s.secure
	}
	return s.socket
}

// A wire is a socket as TLS sees it.
type wire struct {
	net.Conn
	// handshakeBytes counts what is read while shaking is set.
	shaking        bool
	handshakeBytes int
	// owner, if set, replaces the write deadline. TLS cannot go on after a timeout, so a slow reader is waited for here.
	owner *conn
}

// handshake runs the exchange under a deadline and the limit of size.
func (w *wire) handshake(deadline time.Time, exchange func() error) error {
	w.shaking = true
	_ = w.SetDeadline(deadline)
	err := exchange()
	_ = w.SetDeadline(time.Time{})
	w.shaking = false
	return err
}

func (w *wire) Read(p []byte) (int, error) {
	if !w.shaking {
		return w.Conn.Read(p)
	}
	if w.handshakeBytes == maxHandshakeBytes {
		return 0, errHandshakeTooLarge
	}
	got, err := w.Conn.Read(p[:min(len(p), maxHandshakeBytes-w.handshakeBytes)])
	w.handshakeBytes += got
	return got, err
}

func (w *wire) Write(p []byte) (total int, err error) {
	if w.owner == nil {
		return w.Conn.Write(p)
	}
	err = w.owner.persist(w.Conn, func() (int64, error) {
		written, err := w.Conn.Write(p[total:])
		total += written
		return int64(written), err
	})
	return total, err
}

var recordWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, recordBytes) }}

// writeRecords gathers small parts into full records, and passes the bulk of a large one on without a copy.
func writeRecords(to io.Writer, parts iter.Seq[[]byte]) error {
	w := recordWriters.Get().(*bufio.Writer)
	defer recordWriters.Put(w)
	defer w.Reset(nil)
	w.Reset(to)
	for part := range parts {
		_, _ = w.Write(part) // Flush repeats the error.
	}
	return w.Flush()
}
