//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/protocol"
)

// Each node has this many sessions of a browser that is then full, this many
// requests that wait for it, and one free slot of another.
const sessionsPerNode, queuedPerNode = 10, 2

// nodesPerHelper keeps each helper process within its limit of open files.
const nodesPerHelper = 1000

// runNodes runs real nodes on fake drivers, each with a port of its own.
func runNodes(count int, hub string) error {
	for range count {
		d := fake.New()
		_, err := gridserver.StartNode(context.Background(), gridserver.Config{Hubs: []string{hub}, Node: grid.NodeConfig{IdleTimeout: -1, Slots: []grid.SlotConfig{
			d.Slots(sessionsPerNode, protocol.Capabilities{"browserName": "firefox"}), d.Slots(1, protocol.Capabilities{"browserName": "chrome"}),
		}}})
		if err != nil {
			return err
		}
	}
	select {}
}

// scale fills one hub process, first with few nodes and then with many.
func (l *lab) scale(ctx context.Context) error {
	for _, nodes := range []int{10, l.nodes} {
		if err := l.fillHub(ctx, nodes); err != nil {
			return err
		}
	}
	return nil
}

// counts is what a hub holds.
type counts struct{ NodeCount, SessionCount, SessionQueueSize int }

func (l *lab) fillHub(ctx context.Context, nodes int) error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hub, helpers := &group{dir: l.dir}, &group{dir: l.dir}
	defer hub.stop()
	defer helpers.stop()
	c := &client{url: l.ours(hub, "hub", freePort(), "--session-request-timeout", "-1")}
	for left := nodes; left > 0; left -= nodesPerHelper {
		helpers.helper("nodes", strconv.Itoa(min(left, nodesPerHelper)), c.url)
	}
	if err := hub.waitReady(ctx, c.url); err != nil {
		return err
	}
	firefox, held := w3c(`{"browserName":"firefox"}`), counts{NodeCount: nodes, SessionCount: nodes * sessionsPerNode}
	if err := inParallel(held.SessionCount, func(int) error { _, err := c.open(ctx, firefox); return err }); err != nil {
		return err
	}
	// An address of their own, as the nodes have taken most of the usual one's ports.
	waiting := &client{url: c.url}
	waiting.transport.Dial = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext
	// A request is a connection, and the hub's limit of open files may not allow for all.
	queueUp := func(connectionsPerNode int) error {
		const spare = 1000
		for room := int(files.Max) - spare - nodes*connectionsPerNode; held.SessionQueueSize < min(nodes*queuedPerNode, room); held.SessionQueueSize++ {
			go func() { _, _ = waiting.open(ctx, firefox) }()
		}
		fmt.Printf("\nOne hub with %d nodes, %d sessions and %d queued requests:\n", nodes, held.SessionCount, held.SessionQueueSize)
		return c.await(ctx, held)
	}
	if err := queueUp(3); err != nil {
		return err
	}
	// At full size, one whole round of health checks.
	quiet := max(5*time.Second, time.Duration(nodes)*time.Minute/5000)
	if err := l.measureHub(ctx, hub, c, quiet); err != nil {
		return err
	}
	if held.SessionQueueSize < nodes*queuedPerNode {
		// The hub's own connections to the nodes close when they have been idle.
		lifecycle.Sleep(ctx, 35*time.Second)
		if err := queueUp(2); err != nil {
			return err
		}
		lifecycle.Sleep(ctx, 15*time.Second)
	}
	fmt.Printf("  peak resident memory: %s MiB\n", round(hub.memory("VmHWM")))
	// Nothing may have been lost on the way.
	return c.await(ctx, held)
}

func (l *lab) measureHub(ctx context.Context, g *group, c *client, quiet time.Duration) error {
	before, stop := g.cpu(), g.profile("scale heartbeats")
	lifecycle.Sleep(ctx, quiet)
	stop()
	idle := float64(g.cpu()-before) / float64(quiet)
	fmt.Printf("  heartbeats and checks: %.1f%% of a core\n", 100*idle)
	fmt.Printf("  resident memory: %s MiB\n", round(g.memory("VmRSS")))

	cycle, _ := sessions(ctx, c, session{})
	cost, err := median(l.runs, func() (float64, error) {
		before := g.cpu()
		done, took, err := repeat(ctx, l.duration, slices.Repeat([]func() error{cycle}, 8))
		return (micros(g.cpu()-before) - idle*micros(took)) / done, err
	})
	if err != nil {
		return err
	}
	fmt.Printf("  hub CPU per session placed and ended, beyond that: %s µs\n", round(cost))

	for _, read := range [][3]string{{}, {"GET", "/status"}, {"POST", "/graphql", kedaQuery}, {"GET", "/ui/api/sessions"}, {"GET", "/metrics"}} {
		var waits, reads []time.Duration
		steps := []func() error{timed(&waits, cycle)}
		label := "with no reader"
		if read[0] != "" {
			steps = append(steps, timed(&reads, func() error { return c.do(ctx, read[0], read[1], read[2], io.Discard) }))
		}
		if _, _, err := repeat(ctx, 2*l.duration, steps); err != nil {
			return err
		}
		if slices.Sort(reads); reads != nil {
			label = fmt.Sprintf("while %s (%s ms each) is read without pause", read[1], round(millis(reads[len(reads)/2])))
		}
		slices.Sort(waits)
		// A stall holds up one session, however long it lasts, so only the worst shows it.
		fmt.Printf("  a session's start and end take %s ms (median), %s ms (p99), %s ms (worst of %d), %s\n",
			round(millis(waits[len(waits)/2])), round(millis(waits[len(waits)*99/100])), round(millis(waits[len(waits)-1])), len(waits), label)
	}
	return nil
}

func timed(times *[]time.Duration, step func() error) func() error {
	return func() error {
		defer func(began time.Time) { *times = append(*times, time.Since(began)) }(time.Now())
		return step()
	}
}

// await returns once the hub holds all that it should.
func (c *client) await(ctx context.Context, want counts) error {
	var got struct{ Data struct{ Grid counts } }
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for ctx.Err() == nil {
		var reply bytes.Buffer
		err := c.do(ctx, http.MethodPost, "/graphql", `{"query":`+strconv.Quote("{ grid { nodeCount sessionCount sessionQueueSize } }")+`}`, &reply)
		if err == nil && json.Unmarshal(reply.Bytes(), &got) == nil && got.Data.Grid == want {
			return nil
		}
		lifecycle.Sleep(ctx, time.Second)
	}
	return fmt.Errorf("the hub holds %+v, and should hold %+v", got.Data.Grid, want)
}

// inParallel calls each for every number below count, some at a time.
func inParallel(count int, each func(i int) error) error {
	var (
		next    atomic.Int64
		workers errgroup.Group
	)
	for range clients {
		workers.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				if err := each(i); err != nil {
					next.Store(int64(count))
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}
