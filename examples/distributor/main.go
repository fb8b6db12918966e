// Distributor runs a hub around a distributor of its own. It sends each project's
// sessions to the same node for as long as that has room, so that the node's caches
// stay warm. A client names its project in the capability "acme:project".
//
// The tracking of nodes, and the loop that serves the queue, come from the library.
// Any of their methods can be replaced by defining it on the type.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"os/signal"
	"slices"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/gridhttp"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

// sticky is a grid.Distributor.
type sticky struct {
	*grid.NodeTracker
	*grid.Dispatcher
}

func startSticky(ctx context.Context, parts grid.Parts) (*sticky, error) {
	tracker, err := grid.NewNodeTracker(parts, grid.DistributorConfig{})
	if err != nil {
		return nil, err
	}
	dispatcher, err := grid.NewDispatcher(parts.Queue, tracker, choose)
	if err != nil {
		return nil, err
	}
	tracker.Start(ctx)
	dispatcher.Start(ctx)
	return &sticky{tracker, dispatcher}, nil
}

func (s *sticky) Close() error { return errors.Join(s.Dispatcher.Close(), s.NodeTracker.Close()) }

// choose uses rendezvous hashing. It keeps no state, so hubs agree with each other,
// and a node that joins or leaves moves only its own share of the projects.
func choose(request protocol.SessionRequest, nodes iter.Seq[protocol.NodeLoad]) (protocol.NodeID, error) {
	project := request.Capabilities[0].Text("acme:project")
	var (
		best     protocol.NodeID
		bestRank []byte
	)
	for node := range nodes {
		if project == "" {
			return node.NodeID, nil // The least loaded comes first.
		}
		if rank := sha256.Sum256([]byte(project + "\n" + node.ExternalURL)); slices.Compare(rank[:], bestRank) > 0 {
			best, bestRank = node.NodeID, rank[:]
		}
	}
	return best, nil
}

// serve runs the hub until ctx ends.
func serve(ctx context.Context, ready func(hub *gridserver.Server)) error {
	queue, err := grid.NewQueue(grid.QueueConfig{})
	if err != nil {
		return err
	}
	client := gridhttp.NewClient(gridhttp.ClientConfig{})
	defer client.Close()
	parts := grid.Parts{Bus: grid.NewEventBus(), Sessions: grid.NewSessionMap(), Queue: queue, Dial: client.Node}

	distributor, err := startSticky(ctx, parts)
	if err != nil {
		return err
	}
	defer distributor.Close()
	parts.Distributor = distributor

	hub, err := gridserver.StartHub(ctx, gridserver.Config{Parts: parts})
	if err != nil {
		return err
	}
	ready(hub)
	<-ctx.Done()
	return hub.Close()
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	err := serve(ctx, func(hub *gridserver.Server) { fmt.Println("Add nodes with: wdgrid node --hub", hub.URL()) })
	if err != nil {
		log.Fatal(err)
	}
}
