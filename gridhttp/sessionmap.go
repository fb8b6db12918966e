package gridhttp

import (
	"context"
	"net/http"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/protocol"
)

// SessionMapHandler serves sessions under [SessionMapPath].
func SessionMapHandler(sessions grid.SessionMap, cfg HandlerConfig) http.Handler {
	mux := newMux()
	mux.Handle("POST "+SessionMapPath+"{$}", action(func(r *http.Request, session protocol.Session) error {
		return sessions.Add(r.Context(), session)
	}))
	mux.Handle("GET "+SessionMapPath+"{$}", query(func(r *http.Request, _ none) ([]protocol.Session, error) {
		return sessions.List(r.Context())
	}))
	mux.Handle("GET "+SessionMapPath+"{id}", query(func(r *http.Request, _ none) (protocol.Session, error) {
		return sessions.Get(r.Context(), sessionID(r))
	}))
	mux.Handle("DELETE "+SessionMapPath+"{id}", action(func(r *http.Request, _ none) error {
		return sessions.Remove(r.Context(), sessionID(r))
	}))
	return cfg.Protect(mux)
}

// SessionMap returns the map that a [SessionMapHandler] serves at url.
func (c *Client) SessionMap(url string) (grid.SessionMap, error) {
	p, err := c.peer("session map", url)
	return orNil[grid.SessionMap](sessionMapClient{p}, err)
}

type sessionMapClient struct{ peer }

func (m sessionMapClient) Add(ctx context.Context, session protocol.Session) error {
	return post(ctx, m.peer, SessionMapPath, session)
}

func (m sessionMapClient) Get(ctx context.Context, id protocol.SessionID) (protocol.Session, error) {
	return get[protocol.Session](ctx, m.peer, SessionMapPath+segment(id))
}

func (m sessionMapClient) Remove(ctx context.Context, id protocol.SessionID) error {
	return remove(ctx, m.peer, SessionMapPath+segment(id))
}

func (m sessionMapClient) List(ctx context.Context) ([]protocol.Session, error) {
	return get[[]protocol.Session](ctx, m.peer, SessionMapPath)
}
