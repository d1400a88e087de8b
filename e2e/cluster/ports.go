package cluster

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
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

// reserved holds the ports given out so far, since a probe finds those of a killed node free.
var reserved = struct {
	sync.Mutex
	ports map[int]bool
}{ports: map[int]bool{}}

func address(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// FreeAddress returns a loopback address that no node will take.
func FreeAddress() (string, error) {
	offset, err := reserveOffset()
	return address(httpPort + offset), err
}

func reserveOffset() (int, error) {
	reserved.Lock()
	defer reserved.Unlock()
	for range 100 {
		offset := minOffset + rand.IntN(maxOffset-minOffset)
		taken := func(base int) bool { return reserved.ports[base+offset] || !canListen(base+offset) }
		if slices.ContainsFunc(basePorts, taken) {
			continue
		}
		for _, base := range basePorts {
			reserved.ports[base+offset] = true
		}
		return offset, nil
	}
	return 0, errors.New("found no port offset with all its ports free")
}

func canListen(port int) bool {
	listener, err := net.Listen("tcp", address(port))
	return err == nil && listener.Close() == nil
}
