package cluster

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	host      = "127.0.0.1"
	kafkaPort = 9092
	httpPort  = 15672
	peerPort  = 7400

	remotingPort = 10911
	namingPort   = 9876
	amqpPort     = 5672

	// Offsets keep every port above the default ones and below Linux's ephemeral range, where an
	// outgoing connection could take the port of a node that is down.
	minOffset = 9000
	maxOffset = 17000
)

// basePorts are all that --port-offset moves.
var basePorts = []int{kafkaPort, httpPort, peerPort, remotingPort, namingPort, amqpPort}

// claims holds, by offset, an abstract socket named after each port that was given out. A probe finds the ports of
// a node that is down free, and other test processes choose ports too.
var claims sync.Map

func address(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// FreeAddress returns a loopback address that no node will take.
func FreeAddress() (string, error) {
	offset, err := reserveOffset()
	return address(httpPort + offset), err
}

func reserveOffset() (int, error) {
	var err error
	for range 100 {
		offset := minOffset + rand.IntN(maxOffset-minOffset)
		if err = claim(offset); err == nil {
			return offset, nil
		}
	}
	return 0, fmt.Errorf("found no port offset with all its ports free: %w", err)
}

// claim takes all of an offset's ports, or none.
func claim(offset int) error {
	var held []io.Closer
	for _, base := range basePorts {
		socket, err := net.ListenPacket("unixgram", fmt.Sprint("@tercet-test-port-", base+offset))
		if err == nil {
			held, err = append(held, socket), probe(base+offset)
		}
		if err != nil {
			closeAll(held)
			return err
		}
	}
	claims.Store(offset, held)
	return nil
}

func releaseOffset(offset int) {
	if held, found := claims.LoadAndDelete(offset); found {
		closeAll(held.([]io.Closer))
	}
}

func closeAll(sockets []io.Closer) {
	for _, socket := range sockets {
		_ = socket.Close() // nothing was written
	}
}

func probe(port int) error {
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
