package gridselenium_test

import (
	"context"
	"fmt"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/gridselenium"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

// A hub opens Selenium's bus, and a node joins by it, as a Java node would with
// --publish-events and --subscribe-events.
func Example() {
	ctx := context.Background()
	addon := gridselenium.New(gridselenium.Config{Publish: "tcp://127.0.0.1:0", Subscribe: "tcp://127.0.0.1:0"})
	hub, err := gridserver.StartHub(ctx, gridserver.Config{Secret: "s3cret", Addons: []gridserver.Addon{addon}})
	if err != nil {
		panic(err)
	}
	defer hub.Close()
	added, err := addon.Bus().Subscribe(ctx, protocol.EventFilter{Types: []protocol.EventType{protocol.NodeAdded}})
	if err != nil {
		panic(err)
	}

	publish, subscribe := addon.Bus().Addresses()
	node, err := gridserver.StartNode(ctx, gridserver.Config{
		Secret: "s3cret",
		Node:   grid.NodeConfig{Slots: []grid.SlotConfig{fake.New().Slots(1, protocol.Capabilities{"browserName": "chrome"})}},
		Addons: []gridserver.Addon{gridselenium.New(gridselenium.Config{Publish: publish, Subscribe: subscribe})},
	})
	if err != nil {
		panic(err)
	}
	defer node.Close()
	fmt.Println("joined:", (<-added).NodeURL == node.URL())
	// Output: joined: true
}

// A distributor of your own wiring, whose nodes are all Java's.
func ExampleClient_Node() {
	ctx := context.Background()
	bus, err := gridselenium.NewBus(gridselenium.BusConfig{
		Publish: "tcp://127.0.0.1:0", Subscribe: "tcp://127.0.0.1:0", Bind: true, Secret: "s3cret",
	})
	if err != nil {
		panic(err)
	}
	defer bus.Close()
	if err := bus.Start(ctx); err != nil {
		panic(err)
	}
	java := gridselenium.NewClient(gridselenium.ClientConfig{Secret: "s3cret"})
	defer java.Close()

	queue, err := grid.NewQueue(grid.QueueConfig{})
	if err != nil {
		panic(err)
	}
	parts := grid.Parts{Bus: bus, Sessions: grid.NewSessionMap(), Queue: queue, Dial: java.Node}
	distributor, err := grid.NewDistributor(parts, grid.DistributorConfig{})
	if err != nil {
		panic(err)
	}
	distributor.Start(ctx)
	defer distributor.Close()

	status, err := distributor.Status(ctx)
	fmt.Println(len(status.Nodes), "nodes so far", err)
	// Output: 0 nodes so far <nil>
}
