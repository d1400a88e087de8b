package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"tercet/storage/disk"
)

// lockDataDir makes the directory if need be, and keeps other processes out of it.
func lockDataDir(dir string) (io.Closer, error) {
	lock, err := disk.Lock(dir)
	switch {
	case errors.Is(err, disk.ErrLocked):
		return nil, fmt.Errorf("the data directory %q is in use by another process; "+
			"stop that one, or choose another --data-dir", dir)
	case err != nil:
		return nil, fmt.Errorf("cannot use the data directory %q: %w; choose another --data-dir", dir, err)
	}
	return lock, nil
}

// listen opens a port, or says what to do about it. Mover is the flag that changes the port.
func listen(purpose, address, mover string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the %s address %s is already in use; stop what is using it, or change %s",
			purpose, address, mover)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("cannot listen on %s; give --host an address of this machine", address)
	case err != nil:
		return nil, fmt.Errorf("cannot open the %s port: %w; change --host or %s", purpose, err, mover)
	}
	return listener, nil
}

// checkPorts finds a taken port at once. The node itself listens only after its recovery.
func checkPorts(s *settings) error {
	peerMover := "--port-offset"
	if s.cluster != nil {
		peerMover = "this node's port in --cluster"
	}
	for _, port := range append(s.clientPorts(), port{"peer", s.peerAddress(), peerMover}) {
		if err := port.check(); err != nil {
			return err
		}
	}
	return nil
}

func (p port) check() error {
	listener, err := listen(p.purpose, p.address, p.mover)
	if err != nil {
		return err
	}
	return listener.Close()
}

// connectionLimit lowers the limit so that clients leave the process half of its file
// descriptors: a node that cannot open its next log segment has to stop.
func connectionLimit(wanted int) int {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return wanted
	}
	return int(min(uint64(wanted), files.Cur/2))
}
