//go:build !unix

package forward

import "net"

func quietCheck(net.Conn) func() bool { return nil }
