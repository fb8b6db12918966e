// Policy runs a hub with its own placement policy. It fills one node before the
// next, and keeps each node's last slot for requests with a positive priority.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

var policy = grid.DistributorConfig{
	Score: grid.Pack,
	Filter: func(request protocol.SessionRequest, node protocol.NodeLoad) error {
		if request.Options.Priority <= 0 && node.MaxSessions > 1 && node.Sessions == node.MaxSessions-1 {
			return errors.New("a node's last slot is kept for urgent requests")
		}
		return nil
	},
}

func main() {
	hub, err := gridserver.StartHub(context.Background(), gridserver.Config{Distributor: policy})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Add nodes with: wdgrid node --hub", hub.URL())
	<-hub.Done()
}
