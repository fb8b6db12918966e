//go:build unix

package forward

import (
	"errors"
	"net"
	"syscall"
)

func quietCheck(c net.Conn) func() bool {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var (
		one     [1]byte
		readErr error
	)
	// Any byte here makes the connection useless, so it need not be put back.
	read := func(fd uintptr) { _, readErr = syscall.Read(int(fd), one[:]) }
	return func() bool { return raw.Control(read) == nil && errors.Is(readErr, syscall.EAGAIN) }
}
