// Mounted serves this machine's browsers under /grid of a server that has other
// work too. Point a WebDriver client at http://127.0.0.1:8080/grid.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/wdgrid/grid/gridserver"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	browsers, err := gridserver.NewStandalone(gridserver.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer browsers.Close()

	server := &http.Server{Addr: "127.0.0.1:8080", Handler: routes(browsers), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	fmt.Println("The grid is at http://127.0.0.1:8080/grid")
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		log.Print(err)
	}
}

func routes(browsers http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "The rest of the application.") })
	// The WebSocket URLs that clients are given keep the prefix.
	mux.Handle("/grid/", http.StripPrefix("/grid", browsers))
	return mux
}
