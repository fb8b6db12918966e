// Package endpoint is a node's line to one driver. It makes the handshake, sends
// each command in the form that drivers insist on, and finds the driver's sockets.
package endpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/wdgrid/grid/internal/forward"
	"github.com/wdgrid/grid/protocol"
)

// Driver is grid.Driver.
type Driver struct {
	URL          *url.URL
	Transport    http.RoundTripper
	Capabilities protocol.Capabilities
	Dir          string
	Done         <-chan struct{}
	Stop         func(ctx context.Context) error
}

// Endpoint is one session on a driver.
type Endpoint struct {
	Driver
	// Session is the driver's own answer to the handshake.
	Session protocol.Session
	// Gone is called when a command shows that the session is over.
	Gone func(reason protocol.EndReason, detail string)

	shared    *forward.Transport
	transport http.RoundTripper
	base      url.URL // without credentials or a final slash
	auth      []string
}

// New returns an endpoint for driver, reached by shared unless it has a transport.
func New(driver *Driver, shared *forward.Transport) *Endpoint {
	e := &Endpoint{Driver: *driver, shared: shared, transport: driver.Transport, base: *driver.URL}
	if e.transport == nil {
		e.transport = shared
	}
	e.base.Path, e.base.RawPath = strings.TrimRight(e.base.Path, "/"), strings.TrimRight(e.base.RawPath, "/")
	if user := e.base.User; user != nil {
		password, _ := user.Password()
		carrier := http.Request{Header: http.Header{}}
		carrier.SetBasicAuth(user.Username(), password)
		e.auth, e.base.User = carrier.Header["Authorization"], nil
	}
	return e
}

// Open asks the driver for a session. Any end of ctx loses the session's id, so
// ctx must not be a client's.
func (e *Endpoint) Open(ctx context.Context, requested protocol.Capabilities, metadata map[string]json.RawMessage) error {
	caps := e.asked(requested)
	body, err := protocol.EncodeNewSession(caps, metadata)
	if err != nil {
		return err
	}
	created, err := e.call(ctx, http.MethodPost, "/session", body)
	if err == nil && created.redirectsToSession() {
		created, err = e.describe(ctx, created.location)
	}
	if err != nil {
		return err
	}
	session, err := protocol.ParseNewSessionReply(created.status, created.body)
	if err != nil {
		return err
	}
	e.Session = session
	if err := checkID(session.ID); err != nil || session.Dialect == protocol.W3C {
		return err
	}
	return e.setLegacyTimeouts(ctx, caps.Object("timeouts"))
}

func checkID(id protocol.SessionID) error {
	if text := string(id); url.PathEscape(text) != text || strings.Trim(text, ".") == "" {
		return fmt.Errorf("the driver gave the session id %.100q, which cannot stand in a URL", text)
	}
	return nil
}

// asked returns the capabilities for the driver, without those meant for the grid.
func (e *Endpoint) asked(requested protocol.Capabilities) protocol.Capabilities {
	if e.Capabilities != nil {
		requested = e.Capabilities
	}
	caps := make(protocol.Capabilities, len(requested))
	for key, value := range requested {
		// Downloads are managed beside the browser, so a further grid must hear of them.
		if !isForGrid(key) || (key == "se:downloadsEnabled" && e.Dir == "" && requested.Bool(key)) {
			caps[key] = value
		}
	}
	return caps
}

func isForGrid(key string) bool {
	return strings.HasPrefix(key, "se:") || strings.HasPrefix(key, "wdgrid:")
}

// Close deletes the session, if there is one, and stops the driver. Once ctx has
// ended it uses force.
func (e *Endpoint) Close(ctx context.Context) error {
	var err error
	select {
	case <-e.Done:
	default:
		if e.Session.ID != "" {
			_, err = e.call(ctx, http.MethodDelete, "/session/"+url.PathEscape(string(e.Session.ID)), nil)
		}
	}
	if e.Stop != nil {
		err = errors.Join(err, e.Stop(ctx))
	}
	if e.Dir != "" {
		e.shared.Forget(e.URL)
	}
	return err
}

// reply is a driver's whole answer to a request of the node's own.
type reply struct {
	status   int
	location string
	body     []byte
}

func (e *Endpoint) call(ctx context.Context, method, path string, body []byte) (reply, error) {
	return fetch(ctx, e.send, method, path, body)
}

func fetch(ctx context.Context, send func(*http.Request) (*http.Response, error), method, path string, body []byte) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	resp, err := send(req)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(resp.Body, protocol.MaxNewSessionSize))
	return reply{resp.StatusCode, resp.Header.Get("Location"), body}, err
}

func (e *Endpoint) send(in *http.Request) (*http.Response, error) {
	req := e.request(in, forward.Join(&e.base, in.URL))
	if in.Method == http.MethodPost {
		if err := setSizedBody(req, in); err != nil {
			return nil, err
		}
	}
	return e.transport.RoundTrip(req)
}

func (e *Endpoint) request(in *http.Request, target *url.URL) *http.Request {
	req := (&http.Request{
		Method: in.Method, URL: target, Host: target.Host, Header: forward.SharedHeader(in.Header),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}).WithContext(in.Context())
	if e.auth != nil && target.Host == e.base.Host {
		req.Header = req.Header.Clone()
		req.Header["Authorization"] = e.auth
	}
	return req
}
