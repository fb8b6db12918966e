// Package gridselenium lets wdgrid and Selenium Grid 4 work in one grid.
package gridselenium

import (
	"errors"

	"github.com/wdgrid/grid/gridserver"
)

// Config configures an [Addon].
type Config struct {
	// Publish and Subscribe are the bus's two addresses, such as tcp://hub:4442
	// and tcp://hub:4443, as in Selenium's --publish-events and --subscribe-events.
	// Give both or neither. With neither, no port opens, and the addon only lets a
	// router that runs by itself reach Java nodes.
	Publish, Subscribe string
	// Bind says whether this server is the bus, or connects to it. By default it is
	// the bus if its role includes [gridserver.EventBus].
	Bind *bool
	// GridURL is a Java hub's address as clients know it, and so the base of the
	// WebSocket URLs that a node gives them.
	GridURL string
}

// Addon puts a server of any role on Selenium's event bus. It serves one server.
type Addon struct{ cfg Config }

// New returns an addon for [gridserver.Config.Addons]. The server checks cfg as it starts.
func New(cfg Config) *Addon { return &Addon{cfg: cfg} }

// Configure implements [gridserver.Addon].
func (a *Addon) Configure(gridserver.Role, *gridserver.Config) error {
	if a.cfg.Publish != "" || a.cfg.Subscribe != "" {
		return errors.New("gridselenium: Selenium's event bus is not supported yet")
	}
	return nil
}

// Attach implements [gridserver.Addon].
func (a *Addon) Attach(*gridserver.Server) error { return nil }
