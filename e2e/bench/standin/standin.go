// Package standin has the servers by which the benchmark finds a machine's limits. Three only answer the producers
// of a protocol, and keep nothing. The fourth is a bare loop, which does the least that a durable broker must.
package standin

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// BatchBytes is what the bare loop takes at a time.
	BatchBytes = 1 << 20

	maxFrameBytes = 128 << 20
)

// Serve takes the arguments that [tercet/e2e/cluster.StandIn] gives, and returns only if it fails.
func Serve(args []string) error {
	if len(args) != 5 {
		return errors.New("a stand-in needs a directory and four addresses")
	}
	bare := func(conn net.Conn) error { return bareLoop(conn, args[0]) }
	failed := make(chan error)
	for i, serve := range []func(net.Conn) error{answerAMQP, answerRocketMQ, bare, new(kafka).answer} {
		listener, err := net.Listen("tcp", args[1+i])
		if err != nil {
			return err
		}
		go func() { failed <- accept(listener, serve) }()
	}
	return <-failed
}

func accept(listener net.Listener, serve func(net.Conn) error) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			if err := errors.Join(serve(conn), conn.Close()); err != nil && !errors.Is(err, io.EOF) {
				log.Print(err)
			}
		}()
	}
}

// bareLoop reads a batch, checksums it, appends it to a file, syncs that, and sends the batch on.
func bareLoop(conn net.Conn, dir string) (err error) {
	file, err := os.CreateTemp(dir, "log")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	batch, table := make([]byte, BatchBytes), crc32.MakeTable(crc32.Castagnoli)
	for sum := uint32(0); ; {
		if _, err := io.ReadFull(conn, batch); err != nil {
			return fmt.Errorf("at checksum %x: %w", sum, err)
		}
		sum = crc32.Update(sum, table, batch)
		if _, err := file.Write(batch); err != nil {
			return err
		}
		if err := unix.Fdatasync(int(file.Fd())); err != nil {
			return err
		}
		if _, err := conn.Write(batch); err != nil {
			return err
		}
	}
}

// answerFrames has reply append its answer to each frame, and writes the answers out whenever no whole frame waits.
func answerFrames(
	conn net.Conn, prefixBytes int, sizeOf func(prefix []byte) (int, error), reply func(out, frame []byte) ([]byte, error),
) error {
	var frame, out []byte
	reader := bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		if len(out) > 0 {
			if _, err := conn.Write(out); err != nil {
				return 0, err
			}
			out = out[:0]
		}
		return conn.Read(p)
	}), 64<<10)
	for {
		prefix, err := reader.Peek(prefixBytes)
		if err != nil {
			return err
		}
		size, err := sizeOf(prefix)
		if err != nil || size > maxFrameBytes {
			return errors.Join(err, fmt.Errorf("refusing a frame of %d bytes", size))
		}
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(reader, frame); err != nil {
			return err
		}
		if out, err = reply(out, frame); err != nil {
			return err
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
