package gridhttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/gridhttp"
	"github.com/wdgrid/grid/gridtest"
)

const secret = "marker-registration-secret"

// must takes what a constructor returns, where only a mistake in the test could fail it.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// overHTTP serves part on loopback, and returns the client's side of it.
func overHTTP[T any](t *testing.T, part T, handler func(T, gridhttp.HandlerConfig) http.Handler, reach func(*gridhttp.Client, string) (T, error)) T {
	server := httptest.NewServer(handler(part, gridhttp.HandlerConfig{Secret: secret, Done: t.Context().Done()}))
	client := gridhttp.NewClient(gridhttp.ClientConfig{Secret: secret})
	t.Cleanup(func() {
		_ = client.Close()
		server.Close()
	})
	return must(reach(client, server.URL))
}

func startNode(t *testing.T, bus grid.EventBus, cfg grid.NodeConfig) grid.Node {
	node := must(grid.NewNode(bus, cfg))
	node.Start(t.Context())
	t.Cleanup(func() { _ = node.Shutdown(t.Context()) }) // The context has ended by then.
	return node
}

func startDistributor(t *testing.T, parts grid.Parts, cfg grid.DistributorConfig) grid.Distributor {
	distributor := must(grid.NewDistributor(parts, cfg))
	distributor.Start(t.Context())
	t.Cleanup(func() { _ = distributor.Close() })
	return distributor
}

func startRouter(t *testing.T, parts grid.Parts, cfg grid.RouterConfig) grid.Router {
	router := must(grid.NewRouter(parts, cfg))
	router.Start(t.Context())
	t.Cleanup(func() { _ = router.Close() })
	return router
}

func TestEventBusConforms(t *testing.T) {
	gridtest.TestEventBus(t, func(t *testing.T) grid.EventBus {
		return overHTTP[grid.EventBus](t, grid.NewEventBus(), gridhttp.EventBusHandler, (*gridhttp.Client).EventBus)
	})
}

func TestSessionMapConforms(t *testing.T) {
	gridtest.TestSessionMap(t, func(t *testing.T) grid.SessionMap {
		return overHTTP[grid.SessionMap](t, grid.NewSessionMap(), gridhttp.SessionMapHandler, (*gridhttp.Client).SessionMap)
	})
}

func TestQueueConforms(t *testing.T) {
	gridtest.TestQueue(t, func(t *testing.T, cfg grid.QueueConfig) grid.Queue {
		return overHTTP[grid.Queue](t, must(grid.NewQueue(cfg)), gridhttp.QueueHandler, (*gridhttp.Client).Queue)
	})
}

func TestNodeConforms(t *testing.T) {
	gridtest.TestNode(t, func(t *testing.T, bus grid.EventBus, cfg grid.NodeConfig) grid.Node {
		return overHTTP(t, startNode(t, bus, cfg), gridhttp.NodeHandler, (*gridhttp.Client).Node)
	})
}

func TestDistributorConforms(t *testing.T) {
	t.Parallel()
	gridtest.TestDistributor(t, func(t *testing.T, parts grid.Parts) grid.Distributor {
		distributor := startDistributor(t, parts, grid.DistributorConfig{})
		return overHTTP(t, distributor, gridhttp.DistributorHandler, (*gridhttp.Client).Distributor)
	})
}

func TestRouterConforms(t *testing.T) {
	gridtest.TestRouter(t, func(t *testing.T, parts grid.Parts) grid.Router {
		return overHTTP(t, startRouter(t, parts, grid.RouterConfig{}), gridhttp.RouterHandler, (*gridhttp.Client).Router)
	})
}
