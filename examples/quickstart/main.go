// Quickstart embeds a grid, opens a page of its own in a real browser through it,
// and prints the page's title.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/driver"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

// Any browser will do. It gets no window, and makes no traffic of its own.
const anyBrowser = `{"capabilities": {"firstMatch": [
	{"browserName": "chrome", "goog:chromeOptions": {"args": ["--headless", "--disable-background-networking", "--disable-component-update"]}},
	{"browserName": "firefox", "moz:firefoxOptions": {"args": ["-headless"]}},
	{}
]}}`

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	server, err := gridserver.StartStandalone(ctx, gridserver.Config{})
	if errors.Is(err, driver.ErrNoBrowser) {
		fmt.Fprintln(out, "No browser is installed, so a fake one stands in.")
		slots := []grid.SlotConfig{fake.New().Slots(1, protocol.Capabilities{"browserName": "fake"})}
		server, err = gridserver.StartStandalone(ctx, gridserver.Config{Node: grid.NodeConfig{Slots: slots}})
	}
	if err != nil {
		return err
	}
	defer server.Close() // This ends the session too.
	fmt.Fprintln(out, "Grid:   ", server.URL())

	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>Hello from wdgrid</title>")
	}))
	defer page.Close()

	// Any WebDriver client can take it from here. These three calls need none.
	session, err := call[protocol.Session](ctx, "POST", server.URL()+"/session", anyBrowser)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Browser:", session.Capabilities.BrowserName(), session.Capabilities.BrowserVersion())
	url := server.URL() + "/session/" + string(session.ID)
	if _, err := call[struct{}](ctx, "POST", url+"/url", fmt.Sprintf(`{"url": %q}`, page.URL)); err != nil {
		return err
	}
	title, err := call[string](ctx, "GET", url+"/title", "")
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Title:  ", title)
	return nil
}

func call[T any](ctx context.Context, method, url, body string) (T, error) {
	var reply protocol.Envelope[T]
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply.Value, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return reply.Value, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err == nil {
		err = protocol.ParseError(resp.StatusCode, data)
	}
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply.Value, err
}
