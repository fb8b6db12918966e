package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/internal/wdcommand"
	"github.com/wdgrid/grid/protocol"
)

const (
	pictureTimeout = 10 * time.Second
	maxPicture     = 64 << 20
)

func (s *site) servePicture(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), pictureTimeout)
	defer cancel()
	image, err := s.picture(ctx, protocol.SessionID(r.PathValue("id")))
	if err != nil {
		if ctx.Err() != nil {
			err = protocol.ErrTimeout.Errorf("the browser gave no picture within %s; a driver answers one command at a time", pictureTimeout)
		}
		protocol.WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "image/png")
	_, _ = w.Write(image)
}

func (s *site) picture(ctx context.Context, id protocol.SessionID) ([]byte, error) {
	session, err := s.locate(ctx, id)
	if err != nil {
		return nil, err
	}
	node, err := s.parts.Dial(session.URI)
	if err != nil {
		return nil, err
	}
	// A driver dismisses a dialog to take a screenshot, and looking must not change the test.
	alertPath := "/alert/text"
	if session.Dialect == protocol.JSONWire {
		alertPath = "/alert_text"
	}
	text, err := look[string](ctx, node, id, alertPath)
	if err == nil {
		return nil, protocol.ErrUnexpectedAlertOpen.Errorf(
			"the page has a dialog open, which taking a picture would close; it says %q", wdcommand.Shown(text, maxDetail))
	}
	if ctx.Err() != nil || errors.Is(err, protocol.ErrUnavailable) {
		return nil, err
	}
	return look[[]byte](ctx, node, id, "/screenshot")
}

// look runs a command that does not count as the session's activity.
func look[Value any](ctx context.Context, node grid.Node, id protocol.SessionID, rest string) (Value, error) {
	var reply protocol.Envelope[Value]
	req := http.Request{
		Method: http.MethodGet, URL: &url.URL{Path: "/session/" + string(id) + rest},
		Header: http.Header{protocol.PassiveHeader: {"true"}},
	}
	resp, err := node.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return reply.Value, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxPicture))
	if err == nil {
		err = protocol.ParseError(resp.StatusCode, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply.Value, err
}
