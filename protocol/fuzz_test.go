package protocol_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wdgrid/grid/protocol"
)

func FuzzParseNewSession(f *testing.F) {
	for _, h := range handshakes(f) {
		f.Add([]byte(h.Body))
	}
	f.Add([]byte(`{"desiredCapabilities":{"platformName":"iOS","udid":"u"},"requiredCapabilities":{"timeouts":{"script":null}}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		req, err := protocol.ParseNewSession(body)
		if err != nil {
			if !errors.Is(err, protocol.ErrInvalidArgument) {
				t.Fatalf("got %v, want an invalid argument", err)
			}
			return
		}
		// What was taken from a client must be fit for a driver.
		for _, caps := range req.Capabilities {
			asked, err := protocol.EncodeNewSession(caps, req.Metadata)
			if err != nil {
				t.Fatal(err)
			}
			again, err := protocol.ParseNewSession(asked)
			if err != nil && !strings.Contains(err.Error(), "limit") {
				t.Fatalf("%s: %v", asked, err)
			}
			if err == nil && again.Capabilities[0].Object("goog:chromeOptions")["w3c"] != nil {
				t.Fatalf("%s has the w3c flag", asked)
			}
		}
	})
}

func FuzzParseReply(f *testing.F) {
	f.Add(200, []byte(`{"sessionId":"s","status":0,"value":{"version":"1","platform":"XP"}}`))
	f.Add(200, []byte(`{"value":{"sessionId":"s","capabilities":{}}}`))
	f.Add(500, []byte(`{"status":26,"value":{"message":"{Alert text : a}","alert":{"text":"a"},"stackTrace":[]}}`))
	f.Add(404, []byte(`{"value":{"error":"no such element","message":"","data":{"a":[1]}}}`))
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		failure := protocol.ParseError(status, body)
		if session, err := protocol.ParseNewSessionReply(status, body); (err == nil) != (session.ID != "") || (failure != nil && err == nil) {
			t.Fatalf("got the session %q, %v, for the failure %v", session.ID, err, failure)
		}
		if failure == nil {
			if status >= http.StatusMultipleChoices {
				t.Fatal("a failure reads as a success")
			}
			return
		}
		for _, dialect := range []protocol.Dialect{protocol.W3C, protocol.JSONWire} {
			if w := writeError(failure, dialect); !json.Valid(w.Body.Bytes()) || protocol.ParseError(w.Code, w.Body.Bytes()) == nil {
				t.Fatalf("%v is written as %d %s", failure, w.Code, w.Body)
			}
		}
	})
}

// FuzzNodeStatus reads a node's status in both spellings.
func FuzzNodeStatus(f *testing.F) {
	f.Add([]byte(`{"nodeId":"n","availability":"up","maxSessionCount":1,"slots":[{"id":"a","stereotype":{"a":1e3},
		"lastStarted":"2026-05-04T03:02:01Z","sessionObject":{"sessionId":"s","capabilities":{}}},{"session":null}]}`))
	f.Add([]byte(`{"availability":"DRAINING","maxSessions":2,"slots":[{"id":{"hostId":"n","id":"a"},"session":{"sessionId":"reserved"}}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var node protocol.NodeStatus
		var java protocol.SeleniumNode
		if json.Unmarshal(body, &java) == nil {
			node = java.Status()
		} else if json.Unmarshal(body, &node) != nil {
			return
		}
		if again := node.Selenium().Status(); len(again.Slots) != len(node.Slots) || again.SessionCount() != node.SessionCount() {
			t.Fatalf("%+v comes back as %+v", node, again)
		}
	})
}

// FuzzTranslator has a driver give the same reply to everything.
func FuzzTranslator(f *testing.F) {
	for _, lines := range readDialogues(f) {
		for _, line := range lines {
			if sent, ok := strings.CutPrefix(line, "> "); ok {
				f.Add(true, sent, 200, `{"value":[{"`+w3cKey+`":"e"}]}`)
				f.Add(false, sent, 200, `{"status":0,"value":{"ELEMENT":"e"}}`)
			}
		}
	}
	f.Fuzz(func(t *testing.T, legacyClient bool, line string, status int, reply string) {
		client, driver := protocol.W3C, protocol.JSONWire
		if legacyClient {
			client, driver = driver, client
		}
		method, rest, _ := strings.Cut(line, " ")
		path, body, _ := strings.Cut(rest, " ")
		target, err := url.ParseRequestURI("/session/s/" + strings.TrimPrefix(path, "/"))
		if err != nil {
			return
		}
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
			defer cancel()
			req := &http.Request{Method: method, URL: target, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body))}
			resp, err := newTranslator(client, driver, func(req *http.Request) (*http.Response, error) {
				if sent := readAll(t, req.Body); json.Valid([]byte(body)) && sent != "" && !json.Valid([]byte(sent)) {
					t.Errorf("the driver got %s", sent)
				}
				if !strings.HasPrefix(req.URL.Path, "/session/s/") {
					t.Errorf("the driver was asked for %s", req.URL)
				}
				return respond(status, reply), nil
			}).RoundTrip(req.WithContext(ctx))
			if err != nil {
				if ctx.Err() == nil {
					t.Fatal(err)
				}
				return
			}
			got, _ := io.ReadAll(resp.Body)
			var envelope map[string]json.RawMessage
			if json.Valid([]byte(reply)) && (json.Unmarshal(got, &envelope) != nil || envelope["value"] == nil || (envelope["status"] != nil) != legacyClient) {
				t.Errorf("the client got %s", got)
			}
		})
	})
}
