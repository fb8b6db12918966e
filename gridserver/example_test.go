package gridserver_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

// With no Slots, a node offers this machine's browsers. These examples need none.
var fakeBrowsers = grid.NodeConfig{Slots: []grid.SlotConfig{fake.New().Slots(2, protocol.Capabilities{"browserName": "chrome"})}}

func printNewSession(url string) {
	resp, err := http.Post(url+"/session", "application/json", strings.NewReader(`{"capabilities": {}}`))
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
}

func ExampleStartStandalone() {
	s, err := gridserver.StartStandalone(context.Background(), gridserver.Config{Node: fakeBrowsers})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()

	printNewSession(s.URL())
	// Output: 200 OK
}

func ExampleNewStandalone() {
	browsers, err := gridserver.NewStandalone(gridserver.Config{Node: fakeBrowsers})
	if err != nil {
		log.Fatal(err)
	}
	defer browsers.Close()
	mux := http.NewServeMux()
	mux.Handle("/grid/", http.StripPrefix("/grid", browsers))
	server := httptest.NewServer(mux)
	defer server.Close()

	printNewSession(server.URL + "/grid")
	// Output: 200 OK
}

func ExampleStartHub() {
	ctx := context.Background()
	hub, err := gridserver.StartHub(ctx, gridserver.Config{Secret: "shared"})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()
	node, err := gridserver.StartNode(ctx, gridserver.Config{Secret: "shared", Hubs: []string{hub.URL()}, Node: fakeBrowsers})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	printNewSession(hub.URL())
	// Output: 200 OK
}
