package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolatedVariable marks a process that [Isolate] has started.
const isolatedVariable = "E2E_ISOLATED"

// Isolate makes cmd start in a network namespace of its own, where it must first call [EnterIsolation].
// RocketMQ needs one: its replication port listens on every interface, whatever its settings say.
func Isolate(cmd *exec.Cmd) {
	cmd.Env = append(cmd.Environ(), isolatedVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() != 0 { // others may make one only inside a user namespace
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
}

// EnterIsolation reports whether [Isolate] started this process, and if so brings its loopback up.
func EnterIsolation() (isolated bool, err error) {
	if os.Getenv(isolatedVariable) == "" {
		return false, nil
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true, err
	}
	defer func() { err = errors.Join(err, unix.Close(socket)) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return true, err
	}
	request.SetUint16(unix.IFF_UP)
	return true, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func checkOnlyLoopback() error {
	interfaces, err := net.Interfaces()
	for _, candidate := range interfaces {
		if candidate.Flags&net.FlagUp != 0 && candidate.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("RocketMQ would listen on %s: it needs a network namespace", candidate.Name)
		}
	}
	return err
}
