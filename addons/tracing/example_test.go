package tracing_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/tracing"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

func Example() {
	// A real program gives sdktrace.WithBatcher an exporter such as otlptracehttp's.
	exporter := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))

	s, err := gridserver.StartStandalone(context.Background(), gridserver.Config{
		Node:   grid.NodeConfig{Slots: []grid.SlotConfig{fake.New().Slots(1, protocol.Capabilities{"browserName": "chrome"})}},
		Addons: []gridserver.Addon{tracing.New(tracing.Config{TracerProvider: provider})},
	})
	if err != nil {
		log.Fatal(err)
	}
	resp, err := http.Post(s.URL()+"/session", "application/json", strings.NewReader(`{"capabilities":{}}`))
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	s.Close()

	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name)
	}
	// Unordered output:
	// New session
	// Wait in queue
	// Place
	// Start browser
}
