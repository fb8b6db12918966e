package gridredis_test

import (
	"testing"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/gridredis"
	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/internal/wdtest"
)

func startServer(t testing.TB, role gridserver.Role, cfg gridserver.Config) *gridserver.Server {
	t.Helper()
	server, err := gridserver.Start(t.Context(), role, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func startHub(t testing.TB, cfg gridredis.Config) *gridserver.Server {
	t.Helper()
	return startServer(t, gridserver.Hub, gridserver.Config{Addons: []gridserver.Addon{newStore(t, cfg)}})
}

func startNode(t testing.TB, slots int, hubs ...*gridserver.Server) *fake.Driver {
	t.Helper()
	driver := fake.New()
	cfg := gridserver.Config{Node: grid.NodeConfig{Slots: []grid.SlotConfig{{Stereotype: chrome, Count: slots, Factory: driver}}}}
	for _, hub := range hubs {
		cfg.Hubs = append(cfg.Hubs, hub.URL())
	}
	startServer(t, gridserver.Node, cfg)
	return driver
}

// via returns the session as a client of another hub has it.
func via(hub string, s *wdtest.Session) *wdtest.Session {
	moved := *s
	moved.URL = hub
	return &moved
}

func TestSessionMadeThroughOneHubWorksThroughAll(t *testing.T) {
	t.Parallel()
	cfg := gridredis.Config{URL: startRedis(t).url}
	a, b := startHub(t, cfg), startHub(t, cfg)
	driver := startNode(t, 1, a)
	for range 20 {
		session := wdtest.Client{T: t, URL: b.URL()}.Open(chrome)
		via(a.URL(), session).Quit()
	}
	wdtest.Eventually(t, "no browser runs", func() bool { return driver.Running() == 0 })
}
