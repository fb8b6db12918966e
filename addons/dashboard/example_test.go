package dashboard_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"golang.org/x/sync/errgroup"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/dashboard"
	"github.com/wdgrid/grid/gridserver"
)

func Example() {
	hub, err := gridserver.StartHub(context.Background(), gridserver.Config{
		Addons: []gridserver.Addon{dashboard.New(dashboard.Config{})},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()

	resp, err := http.Get(hub.URL())
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Request.URL.Path, resp.Status)
	// Output: /ui/ 200 OK
}

// A program that makes its own router adds the dashboard in three steps.
func ExampleDashboard_Handler() {
	rest, err := gridserver.New(gridserver.Hub&^gridserver.Router, gridserver.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rest.Close()
	parts := rest.Parts()

	d := dashboard.New(dashboard.Config{})
	router, err := grid.NewRouter(parts, grid.RouterConfig{Hooks: []grid.RouterHooks{d.RouterHooks()}})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	router.Start(ctx)
	defer router.Close()

	mux := http.NewServeMux()
	mux.Handle("/", router)
	mux.Handle("/ui/", d.Handler(parts, router.Access()))
	server := httptest.NewServer(mux)
	defer server.Close()

	var tasks errgroup.Group
	tasks.Go(func() error {
		d.Run(ctx, parts)
		return nil
	})

	resp, err := http.Get(server.URL + "/ui/")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	stop()
	fmt.Println(resp.Status, tasks.Wait())
	// Output: 200 OK <nil>
}
