package gridhttp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/gridhttp"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

// One process serves a component, and another uses it through the same interface.
func Example() {
	mux := http.NewServeMux()
	mux.Handle(gridhttp.SessionMapPath, gridhttp.SessionMapHandler(grid.NewSessionMap(), gridhttp.HandlerConfig{Secret: "shared"}))
	server := httptest.NewServer(mux)
	defer server.Close()

	client := gridhttp.NewClient(gridhttp.ClientConfig{Secret: "shared"})
	defer client.Close()
	sessions, err := client.SessionMap(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := sessions.Add(ctx, protocol.Session{ID: "abc", URI: "http://node.example:5555"}); err != nil {
		log.Fatal(err)
	}
	session, err := sessions.Get(ctx, "abc")
	fmt.Println(session.URI, err)

	// Errors keep their identity across the wire.
	_, err = sessions.Get(ctx, "another")
	fmt.Println(errors.Is(err, protocol.ErrInvalidSessionID))
	// Output:
	// http://node.example:5555 <nil>
	// true
}

func ExampleClient_Operator() {
	ctx := context.Background()
	hub, err := gridserver.StartHub(ctx, gridserver.Config{Secret: "shared"})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()

	client := gridhttp.NewClient(gridhttp.ClientConfig{Secret: "shared"})
	defer client.Close()
	operator, err := client.Operator(hub.URL())
	if err != nil {
		log.Fatal(err)
	}
	overview, err := operator.Overview(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(overview.Nodes), "nodes,", len(overview.Queue), "requests")
	// Output: 0 nodes, 0 requests
}
