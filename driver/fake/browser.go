package fake

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/wdgrid/grid/protocol"
)

// Title is the title of every page, unless a script says otherwise.
const Title = "Fake page"

// screenshot is a PNG of one pixel.
const screenshot = `"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="`

const (
	element = `{"element-6066-11e4-a52e-4f735466cecf":"fake-element"}`
	rect    = `{"x":0,"y":0,"width":1280,"height":720}`
)

var null = json.RawMessage("null")

// cannedReply returns the value of a command that changes nothing that the fake
// keeps, or "" if it knows no such command.
func cannedReply(command string) string {
	switch command {
	case "GET /title":
		return `"` + Title + `"`
	case "GET /source":
		return `"<html><head><title>` + Title + `</title></head><body></body></html>"`
	case "GET /screenshot", "GET /element/*/screenshot":
		return screenshot
	case "POST /element", "POST /element/*/element", "GET /element/active":
		return element
	case "POST /elements", "POST /element/*/elements":
		return "[" + element + "]"
	case "GET /element/*/text", "GET /element/*/css/*":
		return `""`
	case "GET /element/*/name":
		return `"div"`
	case "GET /element/*/enabled", "GET /element/*/displayed":
		return "true"
	case "GET /element/*/selected":
		return "false"
	case "GET /element/*/rect", "GET /window/rect", "POST /window/rect",
		"POST /window/maximize", "POST /window/minimize", "POST /window/fullscreen":
		return rect
	case "POST /element/*/click", "POST /element/*/clear", "POST /element/*/value",
		"GET /element/*/attribute/*", "GET /element/*/property/*",
		"POST /execute/sync", "POST /execute/async", "POST /actions", "DELETE /actions",
		"POST /back", "POST /forward", "POST /refresh", "POST /frame", "POST /frame/parent":
		return "null"
	}
	return ""
}

// route returns a path with a * for each variable part, and the last such part.
func route(path string) (pattern, variable string) {
	if !strings.HasPrefix(path, "/element/") && !strings.HasPrefix(path, "/cookie/") || path == "/element/active" {
		return path, ""
	}
	parts := strings.Split(path, "/")
	for i := 2; i < len(parts); i += 2 {
		variable, _ = url.PathUnescape(parts[i])
		parts[i] = "*"
	}
	return strings.Join(parts, "/"), variable
}

// browser is the little that a session remembers.
type browser struct {
	mu       sync.Mutex
	url      string
	window   string
	windows  []string
	opened   int
	timeouts timeouts
	cookies  map[string]json.RawMessage
}

type timeouts struct {
	Implicit int64 `json:"implicit"`
	PageLoad int64 `json:"pageLoad"`
	Script   int64 `json:"script"`
}

type newWindow struct {
	Handle string `json:"handle"`
	Type   string `json:"type"`
}

func newBrowser() browser {
	return browser{
		url: "about:blank", window: "window-1", windows: []string{"window-1"}, opened: 1,
		timeouts: timeouts{PageLoad: 300_000, Script: 30_000},
	}
}

// run answers a command, and reports whether it closed the last window.
func (b *browser) run(r *http.Request, path string) (value json.RawMessage, closed bool, err error) {
	pattern, variable := route(path)
	command := r.Method + " " + pattern
	if canned := cannedReply(command); canned != "" {
		drain(r)
		return json.RawMessage(canned), false, nil
	}
	body := json.RawMessage("{}")
	if r.Method == http.MethodPost {
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return nil, false, protocol.ErrInvalidArgument.Errorf("the body is not JSON: %v", err)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	value, err = b.update(command, variable, body)
	if value == nil && err == nil {
		err = unknownCommand(r)
	}
	return value, len(b.windows) == 0, err
}

// update returns no value and no error for a command that it does not know.
func (b *browser) update(command, cookieName string, body json.RawMessage) (json.RawMessage, error) {
	params := struct {
		URL    string          `json:"url"`
		Handle string          `json:"handle"`
		Cookie json.RawMessage `json:"cookie"`
		timeouts
	}{timeouts: b.timeouts}
	if err := json.Unmarshal(body, &params); err != nil {
		return nil, protocol.ErrInvalidArgument.Errorf("%v", err)
	}
	switch command {
	case "GET /url":
		return json.Marshal(b.url)
	case "POST /url":
		b.url = params.URL
	case "GET /timeouts":
		return json.Marshal(b.timeouts)
	case "POST /timeouts":
		b.timeouts = params.timeouts
	case "GET /window":
		return json.Marshal(b.window)
	case "GET /window/handles":
		return json.Marshal(b.windows)
	case "POST /window":
		if !slices.Contains(b.windows, params.Handle) {
			return nil, protocol.ErrNoSuchWindow.Errorf("no window has the handle %q", params.Handle)
		}
		b.window = params.Handle
	case "POST /window/new":
		b.opened++
		handle := "window-" + strconv.Itoa(b.opened)
		b.windows = append(b.windows, handle)
		return json.Marshal(newWindow{Handle: handle, Type: "tab"})
	case "DELETE /window":
		b.windows = slices.DeleteFunc(b.windows, func(handle string) bool { return handle == b.window })
		return json.Marshal(b.windows)
	case "GET /alert/text", "POST /alert/text", "POST /alert/accept", "POST /alert/dismiss":
		return nil, protocol.ErrNoSuchAlert.Errorf("no alert is open")
	default:
		return b.updateCookies(command, cookieName, params.Cookie)
	}
	return null, nil
}

func (b *browser) updateCookies(command, name string, cookie json.RawMessage) (json.RawMessage, error) {
	switch command {
	case "GET /cookie":
		all := []json.RawMessage{}
		for _, name := range slices.Sorted(maps.Keys(b.cookies)) {
			all = append(all, b.cookies[name])
		}
		return json.Marshal(all)
	case "GET /cookie/*":
		if b.cookies[name] == nil {
			return nil, protocol.ErrNoSuchCookie.Errorf("no cookie is named %q", name)
		}
		return b.cookies[name], nil
	case "POST /cookie":
		var named struct {
			Name string `json:"name"`
		}
		if err := json.Unmarshal(cookie, &named); err != nil {
			return nil, protocol.ErrInvalidArgument.Errorf("cookie: %v", err)
		}
		if b.cookies == nil {
			b.cookies = map[string]json.RawMessage{}
		}
		b.cookies[named.Name] = cookie
	case "DELETE /cookie":
		clear(b.cookies)
	case "DELETE /cookie/*":
		delete(b.cookies, name)
	default:
		return nil, nil
	}
	return null, nil
}
