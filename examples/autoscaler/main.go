// Autoscaler runs a hub that has no nodes until there are requests. It starts nodes
// for the browsers that are asked for, and drains each when it has been idle a while.
//
// Its nodes are servers in this process. Yours would be machines or containers that
// run "wdgrid node", which exits when it has drained.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/driver"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

// A pool is the nodes of one kind.
type pool struct {
	slots    grid.SlotConfig // of each node
	maxNodes int
	nodes    []*node
}

type node struct {
	server   *gridserver.Server
	lastBusy time.Time
}

type scaler struct {
	hub     *gridserver.Server
	pools   []*pool
	maxIdle time.Duration
}

// step brings the pools closer to the demand.
func (s *scaler) step(ctx context.Context) error {
	status, err := s.hub.Distributor().Status(ctx)
	if err != nil {
		return err
	}
	joined := map[protocol.NodeID]protocol.NodeStatus{}
	for _, n := range status.Nodes {
		joined[n.NodeID] = n
	}
	// One call for all, so that a request which two pools could serve counts once.
	var stereotypes []protocol.Capabilities
	for _, p := range s.pools {
		stereotypes = append(stereotypes, p.slots.Stereotype)
	}
	for i, waiting := range s.hub.Distributor().Demand(stereotypes...) {
		if err := s.scale(ctx, s.pools[i], waiting, joined); err != nil {
			return err
		}
	}
	return nil
}

func (s *scaler) scale(ctx context.Context, p *pool, waiting int, joined map[protocol.NodeID]protocol.NodeStatus) error {
	p.nodes = slices.DeleteFunc(p.nodes, (*node).closeIfDrained)
	unmet := waiting
	for _, n := range p.nodes {
		status, ok := joined[n.server.Node().ID()]
		switch {
		case !ok:
			// It is still starting. Not to count it would start another at each step.
			unmet -= p.slots.Count
		case status.Availability != protocol.Up:
		case waiting > 0 || status.SessionCount() > 0 || status.LastSessionCreated > n.lastBusy.UnixMilli():
			n.lastBusy = time.Now()
			unmet -= p.slots.Count - status.SessionCount()
		case time.Since(n.lastBusy) >= s.maxIdle:
			// Unlike a stop, a drain is safe for a session that arrives just now.
			if err := s.hub.Distributor().SetDraining(ctx, status.NodeID, true); err != nil {
				return err
			}
		}
	}
	for ; unmet > 0 && len(p.nodes) < p.maxNodes; unmet -= p.slots.Count {
		server, err := gridserver.StartNode(ctx, gridserver.Config{
			Hubs: []string{s.hub.URL()}, Node: grid.NodeConfig{Slots: []grid.SlotConfig{p.slots}},
		})
		if err != nil {
			return err
		}
		p.nodes = append(p.nodes, &node{server: server, lastBusy: time.Now()})
	}
	return nil
}

func (n *node) closeIfDrained() bool {
	select {
	case <-n.server.Done():
		_ = n.server.Close()
		return true
	default:
		return false
	}
}

func (s *scaler) close() {
	for _, p := range s.pools {
		for _, n := range p.nodes {
			_ = n.server.Close()
		}
	}
	_ = s.hub.Close()
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	browsers, err := driver.Detect(ctx, driver.DetectConfig{Count: 2})
	if err != nil {
		log.Fatal(err)
	}
	s := &scaler{maxIdle: 30 * time.Second}
	for _, slots := range browsers {
		s.pools = append(s.pools, &pool{slots: slots, maxNodes: 3})
	}
	if s.hub, err = gridserver.StartHub(ctx, gridserver.Config{}); err != nil {
		log.Fatal(err)
	}
	defer s.close()
	fmt.Println("The grid is at", s.hub.URL())
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if err := s.step(ctx); err != nil {
				log.Print(err)
			}
		}
	}
}
