//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/dashboard"
	"github.com/wdgrid/grid/addons/metrics"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/protocol"
)

// soak runs sessions with mixed endings through a hub and a node in this process,
// and shows what the process holds before, during and after.
func (l *lab) soak(ctx context.Context) error {
	hub, err := gridserver.StartHub(ctx, gridserver.Config{Addons: []gridserver.Addon{dashboard.New(dashboard.Config{}), metrics.New(metrics.Config{})}})
	if err != nil {
		return err
	}
	defer hub.Close()
	d := fake.New()
	node, err := gridserver.StartNode(ctx, gridserver.Config{Hubs: []string{hub.URL()}, Node: grid.NodeConfig{Slots: []grid.SlotConfig{d.Slots(4*clients, nil)}}})
	if err != nil {
		return err
	}
	defer node.Close()

	fmt.Println("\nAfter sessions with mixed endings:")
	// Every bounded history is full by the end of the first batch.
	first, done := min(l.sessions, 50_000), 0
	for _, batch := range []int{0, first, l.sessions - first} {
		c := &client{url: hub.URL()}
		err := inParallel(batch, func(i int) error { return endSomehow(ctx, c, d, hub.Parts(), i) })
		if c.transport.Close(); err != nil {
			return err
		}
		// Until the idle connections and the router's routes have expired.
		lifecycle.Sleep(ctx, min(time.Duration(batch+1)*time.Second, 65*time.Second))
		runtime.GC()
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		open, _ := os.ReadDir("/proc/self/fd")
		done += batch
		fmt.Printf("  %9d: %d goroutines, %d descriptors, %.1f MiB of live heap, %d drivers\n",
			done, runtime.NumGoroutine(), len(open), float64(memory.HeapAlloc)/(1<<20), d.Running())
	}
	return nil
}

func endSomehow(ctx context.Context, c *client, d *fake.Driver, parts grid.Parts, i int) error {
	request := w3c(`{}`)
	switch i % 20 {
	case 0:
		request = w3c(`{"wdgrid:options":{"idleTimeout":0.01}}`)
	case 1:
		// The client hangs up at some point of the start. If that loses the reply,
		// the idle limit is what ends the session.
		brief, cancel := context.WithTimeout(ctx, time.Duration(i%100)*100*time.Microsecond)
		defer cancel()
		_, _ = c.open(brief, w3c(`{"wdgrid:options":{"idleTimeout":0.05}}`))
		return nil
	case 2:
		if _, err := c.open(ctx, w3c(`{"goog:chromeOptions":{"binary":"refused"}}`)); !errors.Is(err, protocol.ErrInvalidArgument) {
			return fmt.Errorf("an unsafe request gave %w", err)
		}
		return nil
	}
	s, err := c.open(ctx, request)
	if err != nil || i%20 == 0 {
		return err
	}
	switch id, _, _ := protocol.SplitSessionPath(s.path); i % 20 {
	case 3:
		d.Crash(id)
		return nil
	case 4:
		return parts.StopSession(ctx, id)
	}
	return errors.Join(c.do(ctx, http.MethodGet, s.path+"/title", "", io.Discard), c.quit(ctx, s))
}
