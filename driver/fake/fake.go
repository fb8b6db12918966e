// Package fake is a scriptable stand-in for a WebDriver server, for tests of
// faults and of load. It starts no browser and loads no page.
//
// A [Driver] is an [http.Handler], to be served on a socket, and a
// [grid.SessionFactory], which needs none and so works under testing/synctest.
// Left alone it answers the common commands plausibly, and echoes what is sent
// to a session's WebSocket. [Driver.Handle] replaces any of its answers.
package fake

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/wdgrid/grid/protocol"
)

// Bounds on what [Driver.Commands] keeps, so that load does not grow memory.
const (
	// MaxCommands is the number of commands kept: the latest ones.
	MaxCommands = 1000
	// MaxCommandBody is the number of bytes kept from the start of each body.
	MaxCommandBody = 64 << 10
)

// Command is a request that a [Driver] received.
type Command struct {
	Method string
	// Path is escaped, as it was sent, and has no query.
	Path   string
	Host   string
	Header http.Header
	// Body is cut at [MaxCommandBody].
	Body string
}

// Driver is a stand-in WebDriver server that holds any number of sessions. It is
// safe for concurrent use.
type Driver struct {
	mu       sync.Mutex
	scripts  map[string]http.Handler
	mux      *http.ServeMux // nil while nothing is scripted
	sessions map[protocol.SessionID]*session
	commands []Command
	oldest   int // index into commands, once it is full
	running  int
}

// New returns a driver with no session and nothing scripted.
func New() *Driver {
	return &Driver{sessions: map[protocol.SessionID]*session{}}
}

// Handle makes h answer the requests that match an [http.ServeMux] pattern, such
// as "POST /session" or "POST /session/{id}/element/{element}/click". A later
// call with the same pattern replaces h, and a nil h restores the default. Like
// a ServeMux, Handle panics on a pattern that is invalid or in conflict.
//
// A handler that panics with [http.ErrAbortHandler] resets its connection.
func (d *Driver) Handle(pattern string, h http.Handler) {
	d.mu.Lock()
	defer d.mu.Unlock()
	scripts := map[string]http.Handler{}
	maps.Copy(scripts, d.scripts)
	scripts[pattern] = h
	if h == nil {
		delete(scripts, pattern)
	}
	mux := http.NewServeMux()
	for pattern, h := range scripts {
		mux.Handle(pattern, h)
	}
	if scripts["/"] == nil {
		mux.Handle("/", d.Default())
	}
	d.scripts, d.mux = scripts, mux
}

// Default returns the handler that answers what is not scripted, for a script
// that only delays or inspects a request.
func (d *Driver) Default() http.Handler { return http.HandlerFunc(d.serveDefault) }

// ServeHTTP records the request and answers it.
func (d *Driver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var head []byte
	if r.Body != nil && r.Body != http.NoBody {
		// A read that fails here fails again for the handler.
		head, _ = io.ReadAll(io.LimitReader(r.Body, MaxCommandBody))
		body := r.Body
		r = r.WithContext(r.Context())
		r.Body = readCloser{io.MultiReader(bytes.NewReader(head), body), body}
	}
	command := Command{Method: r.Method, Path: r.URL.EscapedPath(), Host: r.Host, Header: r.Header.Clone(), Body: string(head)}

	d.mu.Lock()
	if len(d.commands) < MaxCommands {
		d.commands = append(d.commands, command)
	} else {
		d.commands[d.oldest] = command
		d.oldest = (d.oldest + 1) % MaxCommands
	}
	mux := d.mux
	d.mu.Unlock()

	if mux == nil {
		d.serveDefault(w, r)
		return
	}
	mux.ServeHTTP(w, r)
}

// Commands returns the last [MaxCommands] requests, in order of arrival.
func (d *Driver) Commands() []Command {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Concat(d.commands[d.oldest:], d.commands[:d.oldest])
}

// Sessions returns, sorted, the sessions that have been created and not yet
// deleted, or dropped by a stop or a crash.
func (d *Driver) Sessions() []protocol.SessionID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.sessions))
}

type readCloser struct {
	io.Reader
	io.Closer
}
