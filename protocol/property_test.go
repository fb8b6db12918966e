package protocol_test

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wdgrid/grid/protocol"
)

// generator makes awkward JSON. Two with one seed make the same, but for the element key.
type generator struct {
	*rand.Rand
	elementKey string
}

func newGenerator(seed uint64, elementKey string) generator {
	return generator{rand.New(rand.NewPCG(seed, 0)), elementKey}
}

func (g generator) text() string {
	pieces := []string{`"`, `\`, "{", "}", ",", ":", "[", "é", "😀", "\n", "value", `"ELEMENT":"x"`, `{"` + w3cKey + `":"x"}`}
	var text strings.Builder
	for range g.IntN(6) {
		text.WriteString(pieces[g.IntN(len(pieces))])
	}
	return text.String()
}

func (g generator) value(depth int) any {
	switch kind := g.IntN(7); {
	case kind == 0:
		return map[string]any{g.elementKey: g.text()}
	case kind == 1:
		return json.Number(strconv.FormatUint(g.Uint64(), 10))
	case kind == 2:
		return []any{nil, true, false}[g.IntN(3)]
	case kind == 3 || depth == 0:
		return g.text()
	case kind == 4:
		return []any{g.value(depth - 1), g.value(depth - 1)}[:g.IntN(3)]
	default:
		return map[string]any{g.text(): g.value(depth - 1), []string{"status", "error", "element"}[g.IntN(3)]: g.value(depth - 1)}
	}
}

func forSeeds(t *testing.T, property func(seed uint64)) {
	t.Helper()
	for seed := range uint64(500) {
		if property(seed); t.Failed() {
			t.Fatalf("with the seed %d", seed)
		}
	}
}

func eachDirection(try func(client, driver protocol.Dialect)) {
	try(protocol.JSONWire, protocol.W3C)
	try(protocol.W3C, protocol.JSONWire)
}

func TestAnyValueCrossesToADriverAndBack(t *testing.T) {
	keys := map[protocol.Dialect]string{protocol.W3C: w3cKey, protocol.JSONWire: "ELEMENT"}
	forSeeds(t, func(seed uint64) {
		eachDirection(func(client, driver protocol.Dialect) {
			sent := encodeJSON(t, newGenerator(seed, keys[client]).value(5))
			translator := newTranslator(client, driver, func(req *http.Request) (*http.Response, error) {
				var body struct{ Args [1]json.RawMessage }
				if err := json.NewDecoder(req.Body).Decode(&body); err != nil {
					return nil, err
				}
				wantJSON(t, encodeJSON(t, newGenerator(seed, keys[driver]).value(5)), string(body.Args[0]))
				indented, err := json.MarshalIndent(body.Args[0], "", " ")
				return respond(envelope(driver, string(indented))), err
			})
			_, got := run(t, translator, `POST /execute {"script":"","args":[`+sent+`]}`)
			_, want := envelope(client, sent)
			wantJSON(t, want, got)
		})
	})
}

// choppy reads in pieces of random size.
type choppy struct {
	io.Reader
	generator
}

func (c choppy) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), 1+c.IntN(9))]) }

func TestAnyTextIsStreamedWholeHoweverItIsCut(t *testing.T) {
	forSeeds(t, func(seed uint64) {
		eachDirection(func(client, driver protocol.Dialect) {
			g := newGenerator(seed, "")
			text := encodeJSON(t, strings.Repeat("x", 1980+g.IntN(60))+g.text()+g.text()+g.text())
			_, got := run(t, newTranslator(client, driver, func(*http.Request) (*http.Response, error) {
				resp := respond(envelope(driver, text))
				resp.Body, resp.ContentLength = io.NopCloser(choppy{resp.Body, g}), -1
				return resp, nil
			}), "GET /source")
			if _, want := envelope(client, text); got != want {
				t.Errorf("got …%s, want …%s", got[1980:], want[1980:])
			}
		})
	})
}

func TestAnyCapabilitiesCrossEitherHandshake(t *testing.T) {
	forSeeds(t, func(seed uint64) {
		g := newGenerator(seed, w3cKey)
		caps := protocol.Capabilities{
			"browserName": "b" + g.text(), "browserVersion": "v" + g.text(), "acceptInsecureCerts": g.IntN(2) == 0,
			"platformName":            []string{"linux", "mac", "windows"}[g.IntN(3)],
			"unhandledPromptBehavior": []string{"ignore", "accept and notify", "dismiss"}[g.IntN(3)],
			"goog:chromeOptions":      map[string]any{"prefs": g.value(3)}, "a:" + g.text(): []any{g.value(4)},
		}
		body, err := protocol.EncodeNewSession(caps, nil)
		if err != nil {
			t.Fatal(err)
		}
		for half, value := range capsOf(t, string(body)) {
			req := parseNewSession(t, encodeJSON(t, map[string]any{half: value}))
			wantJSON(t, encodeJSON(t, caps), encodeJSON(t, req.Capabilities[0]))

			w := httptest.NewRecorder()
			if err := protocol.WriteNewSession(w, protocol.Session{ID: "s", Capabilities: caps, Dialect: req.Dialect}); err != nil {
				t.Fatal(err)
			}
			session, err := protocol.ParseNewSessionReply(w.Code, w.Body.Bytes())
			if err != nil || session.Dialect != req.Dialect {
				t.Fatalf("%s reads as %v, %v", w.Body, session.Dialect, err)
			}
			for key, value := range caps {
				wantJSON(t, encodeJSON(t, value), encodeJSON(t, session.Capabilities[key]))
			}
		}
	})
}

func TestAnyErrorCrossesEitherEnvelope(t *testing.T) {
	forSeeds(t, func(seed uint64) {
		g := newGenerator(seed, w3cKey)
		code := errorCodes[g.IntN(len(errorCodes))].code
		sent := &protocol.Error{
			Code: code, Message: string(code) + g.text(), Stacktrace: g.text(), Dialect: protocol.Dialect(g.IntN(2)),
			Data: []byte(encodeJSON(t, map[string]any{"more": g.value(3)})),
		}
		w := writeError(sent, sent.Dialect)
		if diff := cmp.Diff(sent, protocol.AsError(protocol.ParseError(w.Code, w.Body.Bytes()))); diff != "" {
			t.Errorf("(-sent +read):\n%s", diff)
		}
	})
}
