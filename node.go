package grid

import (
	"context"
	"net/http"
	"net/url"

	"github.com/wdgrid/grid/protocol"
)

// SlotConfig describes a number of identical slots. Package driver makes them
// for installed browsers and for relays.
type SlotConfig struct {
	// Stereotype describes the browser that each slot offers.
	Stereotype protocol.Capabilities
	// Count is the number of slots. Zero means 1.
	Count int
	// Factory supplies a driver for each session. It is required.
	Factory SessionFactory
}

// A SessionFactory supplies a WebDriver endpoint for one session. The node does
// the rest: the handshake, any translation, the time limits and the final DELETE.
type SessionFactory interface {
	// Start returns a driver that is ready for POST /session. It is given the
	// slot's stereotype and the client's capabilities, and changes neither. ctx
	// bounds the start, not the driver's life. A Start that fails leaves nothing
	// behind. If its error is a [protocol.ErrInvalidArgument], it goes straight
	// to the client; after any other, the request may be tried on another node.
	Start(ctx context.Context, stereotype, requested protocol.Capabilities) (*Driver, error)
}

// Driver is a WebDriver endpoint that a [SessionFactory] has made ready.
type Driver struct {
	// URL is the endpoint's base: the node adds /session to its path. A user and
	// password in it are sent as basic authentication, and never shown.
	URL *url.URL
	// Transport, if set, carries every request in place of the node's own
	// connections, WebSocket upgrades included. It lets a driver have no socket.
	Transport http.RoundTripper
	// Capabilities is what to ask the driver for; nil means the client's own.
	// The node takes out the keys that are meant for the grid.
	Capabilities protocol.Capabilities
	// Dir is the session's private folder on this machine, which Stop removes.
	// It is empty when the browser is elsewhere.
	Dir string
	// Done, if set, is closed when the driver dies. The session then ends at once.
	Done <-chan struct{}
	// Stop, if set, is called once, after the session's DELETE or in its place.
	// It returns when nothing of the driver is left. Once ctx has ended, which it
	// may have already, Stop uses force.
	Stop func(ctx context.Context) error
}
