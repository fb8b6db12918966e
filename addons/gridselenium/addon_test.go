package gridselenium_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/gridselenium"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/protocol"
)

func TestWithoutAddressesThereIsNoBus(t *testing.T) {
	addon := gridselenium.New(gridselenium.Config{})
	hub := must(gridserver.New(gridserver.Hub, gridserver.Config{Addons: []gridserver.Addon{addon}}))(t)
	defer hub.Close()
	if addon.Bus() != nil {
		t.Error("the hub is on Selenium's bus")
	}
}

func TestBadAddonSettingsAreRefused(t *testing.T) {
	const at = "tcp://127.0.0.1:0"
	for words, c := range map[string]struct {
		addon gridselenium.Config
		parts grid.Parts
	}{
		"--subscribe-events": {addon: gridselenium.Config{Publish: at}},
		"--grid-url":         {addon: gridselenium.Config{Publish: at, Subscribe: at, GridURL: "hub:4444"}},
		"another event bus":  {gridselenium.Config{Publish: at, Subscribe: at}, grid.Parts{Bus: grid.NewEventBus()}},
	} {
		_, err := gridserver.New(gridserver.Node, gridserver.Config{Parts: c.parts, Addons: []gridserver.Addon{gridselenium.New(c.addon)}})
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func TestAHubServesBothKindsOfNode(t *testing.T) {
	inWorld(t, func(w *world) {
		_, java := w.joined(gridserver.Config{})
		driver := fake.New()
		w.start(gridserver.Node, "http://ours:5555", gridserver.Config{Node: grid.NodeConfig{Slots: []grid.SlotConfig{driver.Slots(1, chrome)}}})
		pass(5 * time.Second)
		c := w.client("client", hubURL)

		// The Java node is next in turn, but has no limits of a session's own.
		limited := c.Open(chrome.With(protocol.Capabilities{protocol.OptionsKey: map[string]any{"lifetime": 60}}))
		if len(driver.Sessions()) != 1 || len(java.got(createRoute)) != 0 {
			w.Error("a request with its own lifetime did not go to our node")
		}
		limited.Must(http.MethodGet, "/title", "")
		c.Open(chrome).Must(http.MethodGet, "/title", "")
		if len(java.got("GET /session/"+sampleSession+"/title")) != 1 {
			w.Error("the second session is not on the Java node")
		}
	})
}
