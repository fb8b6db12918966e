package grid_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/protocol"
)

// A grid's parts, wired by hand. Package gridserver does this for you.
func Example() {
	ctx, bus := context.Background(), grid.NewEventBus()
	chrome := protocol.Capabilities{"browserName": "chrome"}

	node, err := grid.NewNode(bus, grid.NodeConfig{Slots: []grid.SlotConfig{fake.New().Slots(1, chrome)}})
	if err != nil {
		log.Fatal(err)
	}
	queue, err := grid.NewQueue(grid.QueueConfig{})
	if err != nil {
		log.Fatal(err)
	}
	parts := grid.Parts{Bus: bus, Queue: queue, Sessions: grid.NewSessionMap(), Dial: grid.DialLocal(node)}
	distributor, err := grid.NewDistributor(parts, grid.DistributorConfig{})
	if err != nil {
		log.Fatal(err)
	}
	parts.Distributor = distributor

	distributor.Start(ctx)
	defer distributor.Close()
	node.Start(ctx)
	defer node.Close()

	// A router, from grid.NewRouter(parts, ...), would do this for each client.
	session, err := queue.Submit(ctx, protocol.SessionRequest{Capabilities: []protocol.Capabilities{chrome}})
	fmt.Println(session.Capabilities.BrowserName(), err)

	_, err = distributor.NewSession(ctx, protocol.SessionRequest{Capabilities: []protocol.Capabilities{chrome}})
	fmt.Println(errors.Is(err, protocol.ErrBusy), err)
	// Output:
	// chrome <nil>
	// true session not created: all matching slots are busy
}

func ExampleMatch() {
	slot := protocol.Capabilities{"browserName": "MicrosoftEdge", "browserVersion": "131.0.6778.85", "platformName": "Windows 11"}
	fmt.Println(grid.Match(slot, protocol.Capabilities{"browserName": "msedge", "platformName": "windows"}))
	fmt.Println(grid.Match(slot, protocol.Capabilities{"browserVersion": "131"}))
	fmt.Println(grid.Match(slot, protocol.Capabilities{"browserVersion": "13"}))
	// Output:
	// true
	// true
	// false
}

func ExampleMatchStrict() {
	slot := protocol.Capabilities{"browserName": "chrome", "acme:gpu": true}
	fmt.Println(grid.MatchStrict(slot, protocol.Capabilities{"browserName": "chrome"}))
	fmt.Println(grid.MatchStrict(slot, protocol.Capabilities{"browserName": "chrome", "acme:gpu": true}))
	// Output:
	// false
	// true
}

func ExampleEventBus() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	bus := grid.NewEventBus()
	ends, err := bus.Subscribe(ctx, protocol.EventFilter{Types: []protocol.EventType{protocol.SessionEnded}})
	if err != nil {
		log.Fatal(err)
	}

	_ = bus.Publish(ctx, protocol.Event{Type: protocol.NodeHeartbeat}, protocol.Event{Type: protocol.SessionEnded, Reason: protocol.EndIdle})
	fmt.Println((<-ends).Reason)
	// Output: idle timeout
}
