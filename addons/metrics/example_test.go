package metrics_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/metrics"
	"github.com/wdgrid/grid/gridserver"
)

func Example() {
	hub, err := gridserver.StartHub(context.Background(), gridserver.Config{
		Addons: []gridserver.Addon{metrics.New(metrics.Config{})},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()

	resp, err := http.Get(hub.URL() + "/metrics")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "wdgrid_queue_depth") {
			fmt.Print(line)
		}
	}
	// Output: wdgrid_queue_depth 0
}

// A program that makes its own components names those to be read, on its own registry.
func ExampleMetrics_Register() {
	queue, err := grid.NewQueue(grid.QueueConfig{})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	unregister, err := metrics.New(metrics.Config{Registry: registry}).Register(metrics.Sources{Queue: queue})
	if err != nil {
		log.Fatal(err)
	}
	defer unregister()

	families, _ := registry.Gather()
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// wdgrid_component_up
	// wdgrid_queue_depth
	// wdgrid_queue_oldest_seconds
}
