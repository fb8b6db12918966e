// Package relative finds elements by their place beside others. No driver can, so
// Selenium's Java client leaves it to the node; its other clients send a script.
package relative

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/wdgrid/grid/internal/forward"
	"github.com/wdgrid/grid/protocol"
)

// A longer find is passed on unread.
const maxBody = 16 << 10

//go:embed find.js
var script string

// Find is a find command with a relative locator.
type Find struct {
	locator json.RawMessage
	// scope is a reference to the element or shadow root to search in, or nil.
	scope     map[string]string
	onlyFirst bool
}

// Parse returns nil unless req, a POST to rest, is a relative find. It leaves req
// with its whole body.
func Parse(req *http.Request, rest string) *Find {
	parent, onlyFirst := strings.CutSuffix(rest, "/element")
	if !onlyFirst {
		var all bool
		if parent, all = strings.CutSuffix(rest, "/elements"); !all {
			return nil
		}
	}
	if req.Body == nil || req.ContentLength > maxBody {
		return nil
	}
	body := peek(req)
	var command struct {
		Using string          `json:"using"`
		Value json.RawMessage `json:"value"`
	}
	if !bytes.Contains(body, []byte(`"relative"`)) || json.Unmarshal(body, &command) != nil || command.Using != "relative" {
		return nil
	}
	find := &Find{locator: command.Value, onlyFirst: onlyFirst}
	if id, ok := strings.CutPrefix(parent, "/element/"); ok {
		find.scope = map[string]string{"element-6066-11e4-a52e-4f735466cecf": id}
	} else if id, ok := strings.CutPrefix(parent, "/shadow/"); ok {
		find.scope = map[string]string{"shadow-6066-11e4-a52e-4f735466cecf": id}
	} else if parent != "" {
		return nil
	}
	return find
}

// peek leaves a failure to read for the body's next reader, who will meet it too.
func peek(req *http.Request) []byte {
	size := req.ContentLength
	if size <= 0 {
		size = maxBody
	}
	start := make([]byte, size)
	n, _ := io.ReadFull(req.Body, start)
	req.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start[:n]), req.Body), req.Body}
	return start[:n]
}

// Run does the find of req by a script. It returns the command's value, or else the
// driver's own failure, such as a stale element.
func (f *Find) Run(req *http.Request, driver http.RoundTripper) (value json.RawMessage, failure *http.Response, err error) {
	body, err := json.Marshal(struct {
		Script string `json:"script"`
		Args   [3]any `json:"args"`
	}{script, [3]any{f.locator, f.scope, f.onlyFirst}})
	if err != nil {
		return nil, nil, err
	}
	id, _, _ := protocol.SplitSessionPath(req.URL.Path)
	execute := http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: "/session/" + string(id) + "/execute/sync"}, Header: req.Header,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	resp, err := driver.RoundTrip(execute.WithContext(req.Context()))
	if err != nil {
		return nil, nil, err
	}
	if start, err := forward.Peek(resp); err != nil {
		return nil, nil, err
	} else if protocol.ParseError(resp.StatusCode, start) != nil {
		return nil, resp, nil
	}
	defer resp.Body.Close()
	var reply protocol.Envelope[struct {
		Found json.RawMessage `json:"found"`
		// Not "error", which some drivers take for a failure of their own.
		Refusal protocol.ErrorCode `json:"refusal"`
		Why     string             `json:"why"`
	}]
	switch err := json.NewDecoder(resp.Body).Decode(&reply); {
	case reply.Value.Refusal != "":
		return nil, nil, reply.Value.Refusal.Errorf("%s", reply.Value.Why)
	case err != nil || reply.Value.Found == nil:
		return nil, nil, protocol.ErrUnknown.Errorf("the driver did not run the script that finds relative elements")
	}
	return reply.Value.Found, nil, nil
}
