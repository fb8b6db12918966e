package gridserver_test

import (
	"testing"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/internal/wdtest"
	"github.com/wdgrid/grid/protocol"
)

var chrome = protocol.Capabilities{"browserName": "chrome"}

func start(t testing.TB, role gridserver.Role, cfg gridserver.Config) *gridserver.Server {
	t.Helper()
	s, err := gridserver.Start(t.Context(), role, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return s
}

func oneSlot(driver *fake.Driver) grid.NodeConfig {
	return grid.NodeConfig{Slots: []grid.SlotConfig{driver.Slots(1, chrome)}}
}

func TestEachTopologyServesOneSessionAfterAnother(t *testing.T) {
	const secret = "s3cret"
	for name, build := range map[string]func(*testing.T, grid.NodeConfig) string{
		"standalone": func(t *testing.T, node grid.NodeConfig) string {
			return start(t, gridserver.Standalone, gridserver.Config{Node: node}).URL()
		},
		"hub and node": func(t *testing.T, node grid.NodeConfig) string {
			hub := start(t, gridserver.Hub, gridserver.Config{Secret: secret}).URL()
			start(t, gridserver.Node, gridserver.Config{Secret: secret, Hubs: []string{hub}, Node: node})
			return hub
		},
		"six processes": func(t *testing.T, node grid.NodeConfig) string {
			cfg := gridserver.Config{Secret: secret, Node: node}
			cfg.Remote.EventBus = start(t, gridserver.EventBus, cfg).URL()
			cfg.Remote.SessionMap = start(t, gridserver.SessionMap, cfg).URL()
			cfg.Remote.Queue = start(t, gridserver.Queue, cfg).URL()
			cfg.Remote.Distributor = start(t, gridserver.Distributor, cfg).URL()
			start(t, gridserver.Node, cfg)
			cfg.Remote.EventBus = ""
			return start(t, gridserver.Router, cfg).URL()
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := wdtest.Client{T: t, URL: build(t, oneSlot(fake.New()))}
			for range 20 {
				s := client.Open(chrome)
				if title := s.Must("GET", "/title", ""); title != `"`+fake.Title+`"` {
					t.Fatalf("title is %s", title)
				}
				s.Quit()
				wdtest.WantError(t, s.Ping(), protocol.ErrInvalidSessionID, "ended at", "quit")
			}
		})
	}
}
