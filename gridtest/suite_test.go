package gridtest_test

import (
	"testing"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/gridtest"
)

func newBus(*testing.T) grid.EventBus   { return grid.NewEventBus() }
func newMap(*testing.T) grid.SessionMap { return grid.NewSessionMap() }

func newQueue(t *testing.T, cfg grid.QueueConfig) grid.Queue {
	queue, err := grid.NewQueue(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return queue
}

func newNode(t *testing.T, bus grid.EventBus, cfg grid.NodeConfig) grid.Node {
	node, err := grid.NewNode(bus, cfg)
	if err != nil {
		t.Fatal(err)
	}
	node.Start(t.Context())
	t.Cleanup(func() { _ = node.Shutdown(t.Context()) }) // The context has ended by then.
	return node
}

func newDistributor(t *testing.T, parts grid.Parts) grid.Distributor {
	distributor, err := grid.NewDistributor(parts, grid.DistributorConfig{})
	if err != nil {
		t.Fatal(err)
	}
	distributor.Start(t.Context())
	t.Cleanup(func() { _ = distributor.Close() })
	return distributor
}

func newRouter(t *testing.T, parts grid.Parts) grid.Router {
	router, err := grid.NewRouter(parts, grid.RouterConfig{})
	if err != nil {
		t.Fatal(err)
	}
	router.Start(t.Context())
	t.Cleanup(func() { _ = router.Close() })
	return router
}

func TestInMemoryPartsConform(t *testing.T) {
	t.Parallel()
	t.Run("EventBus", func(t *testing.T) { gridtest.TestEventBus(t, newBus) })
	t.Run("SessionMap", func(t *testing.T) { gridtest.TestSessionMap(t, newMap) })
	t.Run("Queue", func(t *testing.T) { gridtest.TestQueue(t, newQueue) })
	t.Run("Node", func(t *testing.T) { gridtest.TestNode(t, newNode) })
	t.Run("Distributor", func(t *testing.T) { gridtest.TestDistributor(t, newDistributor) })
	t.Run("Router", func(t *testing.T) { gridtest.TestRouter(t, newRouter) })
}
