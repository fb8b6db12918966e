package gridredis_test

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"

	"github.com/wdgrid/grid/internal/lifecycle"
)

// cable is one store's way to Redis. To the other stores, its failure is that
// store's death.
type cable struct {
	url string
	// cut closes the connections, as the death of a process does.
	cut func()
	// frozen keeps them open and carries nothing, as the death of a machine does.
	frozen atomic.Bool
	// freezeAt freezes the cable in place of carrying this operation of the script.
	freezeAt atomic.Pointer[string]
}

func (r *redisServer) cable() *cable {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	tasks := lifecycle.NewGroup()
	c := &cable{url: "redis://" + socket.Addr().String(), cut: func() {
		_ = socket.Close()
		tasks.Stop()
	}}
	r.t.Cleanup(c.cut)
	tasks.Go(func(ctx context.Context) {
		for {
			near, err := socket.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = near.Close() })
			if far, err := net.Dial("unix", r.addr); err == nil {
				context.AfterFunc(ctx, func() { _ = far.Close() })
				tasks.Go(func(context.Context) { c.carry(near, far) })
				tasks.Go(func(context.Context) { c.carry(far, near) })
			}
		}
	})
	return c
}

func (c *cable) carry(from, to net.Conn) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if operation := c.freezeAt.Load(); operation != nil && bytes.Contains(buffer[:n], []byte("\r\n"+*operation+"\r\n")) {
			c.frozen.Store(true)
		}
		if !c.frozen.Load() {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
