package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/protocol"
)

// socket is a way to the browser itself, past a driver that is busy.
type socket struct {
	route   string
	capture func(context.Context, *conversation) (picture, error)
}

// socketOf returns nil if the session has none. CDP comes first, as chromedriver
// holds BiDi messages back behind a command.
func socketOf(session protocol.Session) *socket {
	switch {
	case session.Capabilities.Text(protocol.CDPKey) != "":
		return &socket{"/se/cdp", captureByCDP}
	case session.Capabilities.Text(protocol.BiDiKey) != "":
		return &socket{"/se/bidi", captureByBiDi}
	}
	return nil
}

func (s *socket) picture(ctx context.Context, node grid.Node, id protocol.SessionID) (picture, error) {
	// A node reads only the path of the URL.
	conn, _, err := websocket.Dial(ctx, "ws://node.invalid/session/"+string(id)+s.route, &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: node}, HTTPHeader: http.Header{protocol.PassiveHeader: {"true"}},
	})
	if err != nil {
		return picture{}, err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxPicture)
	return s.capture(ctx, &conversation{conn: conn})
}

type tab struct {
	URL string `json:"url"`
	// CDP's.
	Type     string `json:"type"`
	TargetID string `json:"targetId"`
	// BiDi's.
	Context string `json:"context"`
}

// likeliest returns the first tab that shows a site, or else the first.
func likeliest(tabs []tab) (tab, error) {
	if len(tabs) == 0 {
		return tab{}, protocol.ErrNoSuchWindow.Errorf("the browser has no tab open")
	}
	return tabs[max(slices.IndexFunc(tabs, func(t tab) bool { return strings.HasPrefix(t.URL, "http") }), 0)], nil
}

func captureByCDP(ctx context.Context, c *conversation) (picture, error) {
	found, err := c.ask(ctx, "Target.getTargets", params{})
	if err != nil {
		return picture{}, err
	}
	tabs := slices.DeleteFunc(found.Targets, func(t tab) bool { return t.Type != "page" })
	chosen, err := likeliest(tabs)
	if err != nil {
		return picture{}, err
	}
	attached, err := c.ask(ctx, "Target.attachToTarget", params{TargetID: chosen.TargetID, Flatten: true})
	if err != nil {
		return picture{}, err
	}
	c.session = attached.SessionID
	shot, err := c.ask(ctx, "Page.captureScreenshot", params{})
	return picture{shot.Data, len(tabs)}, err
}

func captureByBiDi(ctx context.Context, c *conversation) (picture, error) {
	found, err := c.ask(ctx, "browsingContext.getTree", params{})
	if err != nil {
		return picture{}, err
	}
	chosen, err := likeliest(found.Contexts)
	if err != nil {
		return picture{}, err
	}
	shot, err := c.ask(ctx, "browsingContext.captureScreenshot", params{Context: chosen.Context})
	return picture{shot.Data, len(found.Contexts)}, err
}

// conversation speaks the little of CDP and BiDi that a picture takes, in which
// their messages have the same shape.
type conversation struct {
	conn    *websocket.Conn
	lastID  int
	session string
}

type params struct {
	TargetID string `json:"targetId,omitempty"`
	Flatten  bool   `json:"flatten,omitempty"`
	Context  string `json:"context,omitempty"`
}

type result struct {
	Targets   []tab  `json:"targetInfos"`
	Contexts  []tab  `json:"contexts"`
	SessionID string `json:"sessionId"`
	Data      []byte `json:"data"`
}

func (c *conversation) ask(ctx context.Context, method string, p params) (result, error) {
	c.lastID++
	err := wsjson.Write(ctx, c.conn, struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params"`
	}{c.lastID, c.session, method, p})
	for err == nil {
		var message struct {
			ID     int             `json:"id"`
			Result result          `json:"result"`
			Error  json.RawMessage `json:"error"`
		}
		// Anything with another id is an event.
		if err = wsjson.Read(ctx, c.conn, &message); err == nil && message.ID == c.lastID {
			if message.Error != nil {
				err = protocol.ErrUnableToCaptureScreen.Errorf("the browser refused %s: %.200s", method, message.Error)
			}
			return message.Result, err
		}
	}
	return result{}, err
}
