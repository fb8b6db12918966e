package gridselenium

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/gridhttp"
	"github.com/wdgrid/grid/internal/forward"
	"github.com/wdgrid/grid/internal/history"
	"github.com/wdgrid/grid/protocol"
)

// nodeRoutes serves our node as a Java hub expects it, in front of its own routes.
type nodeRoutes struct {
	node    *grid.LocalNode
	guard   gridhttp.HandlerConfig
	gridURL string

	mu sync.Mutex
	// hubs holds the hosts that have shown the secret.
	hubs history.Recent[string, struct{}]
}

func (n *nodeRoutes) wrap(next http.Handler) http.Handler {
	// It keeps web pages out, and asks for nothing.
	open := grid.Access{AllowUnauthenticated: true, AllowedHosts: n.guard.AllowedHosts}.Protect
	status, stop := open(http.HandlerFunc(n.serveStatus)), n.guard.Protect(http.HandlerFunc(n.serveStop))
	create := n.guard.Protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.serveCreate(w, r, next) }))
	vouched := open(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, "/session/") && n.isFromJavaHub(r):
			vouched.ServeHTTP(w, n.vouchFor(r))
		case r.Method == http.MethodGet && (path == "/status" || path == nodePath+"status"):
			status.ServeHTTP(w, r)
		case r.Method == http.MethodPost && path == nodePath+"session":
			create.ServeHTTP(w, r)
		case r.Method == http.MethodDelete && strings.HasPrefix(path, nodePath+"session/") && !r.URL.Query().Has("reason"):
			stop.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isFromJavaHub reports whether a command may go without the secret, which a Java
// router never sends.
func (n *nodeRoutes) isFromJavaHub(r *http.Request) bool {
	if r.Header[gridhttp.SecretHeader] != nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	_, known := n.hubs.Get(hostOf(r.RemoteAddr))
	return known || n.guard.AllowUnauthenticated
}

func (n *nodeRoutes) vouchFor(r *http.Request) *http.Request {
	r = r.Clone(r.Context())
	r.Header.Set(gridhttp.SecretHeader, n.guard.Secret)
	r.Header.Del(protocol.PassiveHeader)
	// A Java router tunnels a client's handshake as it is, made out to the router.
	if forward.IsWebSocket(r.Header) {
		r.Host = ""
		r.Header.Del("Origin")
	}
	return r
}

func (n *nodeRoutes) serveStatus(w http.ResponseWriter, r *http.Request) {
	status, _ := n.node.Status(r.Context()) // A local node always has one.
	if r.URL.Path != "/status" {
		w.Header().Set("Content-Type", protocol.ContentType)
		_ = json.NewEncoder(w).Encode(javaStatusOf(status))
		return
	}
	report := nodeReport{Ready: status.HasCapacity(), Message: "Ready", Registered: true, Node: javaStatusOf(status)}
	if !report.Ready {
		report.Message = "No free slots available"
	}
	if why := n.node.Registration(); why != nil {
		report.Registered, report.Message = false, report.Message+", but not in a grid: "+why.Error()
	}
	_ = protocol.WriteValue(w, report)
}

func (n *nodeRoutes) serveStop(w http.ResponseWriter, r *http.Request) {
	id := protocol.SessionID(strings.TrimPrefix(r.URL.Path, nodePath+"session/"))
	if err := n.node.StopSession(r.Context(), id, protocol.EndStopped); err != nil {
		protocol.WriteError(w, err)
	}
}

// serveCreate shares its route with our own distributor, whose body differs.
func (n *nodeRoutes) serveCreate(w http.ResponseWriter, r *http.Request, own http.Handler) {
	var order createRequest
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxReply))
	if err != nil || json.Unmarshal(body, &order) != nil || order.Capabilities == nil {
		r.Body = io.NopCloser(bytes.NewReader(body))
		own.ServeHTTP(w, r)
		return
	}
	n.mu.Lock()
	n.hubs.Put(hostOf(r.RemoteAddr), struct{}{})
	n.mu.Unlock()

	var reply createReply
	if reply.Created, err = n.create(r, order); err != nil {
		// Java sets no bound on retries, so a failed start is final.
		reply.Exception = &exception{Class: javaNotCreated, Message: protocol.AsError(err).Message}
		if errors.Is(err, protocol.ErrBusy) {
			reply.Exception.Class = javaRetry
		}
	}
	_ = protocol.WriteValue(w, reply)
}

func (n *nodeRoutes) create(r *http.Request, order createRequest) (*created, error) {
	// It is checked as if its client had come to our own router.
	body, err := json.Marshal(map[string]map[string]protocol.Capabilities{"capabilities": {"alwaysMatch": order.Capabilities}})
	if err != nil {
		return nil, err
	}
	request, err := protocol.ParseNewSession(body)
	if err != nil {
		return nil, err
	}
	request.Metadata, request.TraceHeaders = order.Metadata, map[string]string{}
	if parent := r.Header.Get("Traceparent"); parent != "" {
		request.TraceHeaders["traceparent"] = parent
	}
	caps := request.Capabilities[0]
	status, _ := n.node.Status(r.Context())
	slot, ok := chooseSlot(status.Slots, caps)
	if !ok {
		return nil, protocol.ErrNoMatch.Errorf("node %s has no slot for %s", n.node.URL(), caps)
	}
	session, err := n.node.NewSession(r.Context(), protocol.Placement{Request: request, Slot: slot, Capabilities: caps})
	if err != nil {
		return nil, err
	}
	// A Java router leaves it to the node to point sockets at the router.
	session.Capabilities = session.Capabilities.With(socketsAt(cmp.Or(n.gridURL, remoteURL(caps), session.URI), session))
	forClient, err := json.Marshal(protocol.Envelope[clientReply]{Value: clientReply{session.ID, session.Capabilities}})
	return &created{Session: session.Redacted().Selenium(), ForClient: forClient}, err
}

// remoteURL returns the scheme and host at which the client says it found the grid.
func remoteURL(caps protocol.Capabilities) string {
	if u, err := url.Parse(caps.Text("se:remoteUrl")); err == nil && u.Host != "" {
		return u.Scheme + "://" + u.Host
	}
	return ""
}

type clientReply struct {
	ID           protocol.SessionID    `json:"sessionId"`
	Capabilities protocol.Capabilities `json:"capabilities"`
}

// chooseSlot returns a slot that matches, a free one if it can. The hub has found a
// match by rules that may be looser than ours, so the browser's name may have to do.
func chooseSlot(slots []protocol.Slot, caps protocol.Capabilities) (protocol.SlotID, bool) {
	for _, wanted := range []protocol.Capabilities{caps, {"browserName": caps.BrowserName()}} {
		fit := slices.DeleteFunc(slices.Clone(slots), func(s protocol.Slot) bool { return !grid.Match(s.Stereotype, wanted) })
		if len(fit) > 0 {
			return fit[max(slices.IndexFunc(fit, func(s protocol.Slot) bool { return s.Session == nil }), 0)].ID, true
		}
	}
	return "", false
}
