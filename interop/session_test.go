//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wdgrid/grid/protocol"
)

// session is a bare WebDriver client that writes down what it is told. It does
// its own decoding, so that it shares no fault with package protocol.
type session struct {
	t          *testing.T
	url, pages string
	legacy     bool
	transcript map[string]string
}

type reply struct {
	SessionID string
	Status    *int
	Value     json.RawMessage
	http      int
}

func request(t *testing.T, method, url, body string) reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	r := reply{http: resp.StatusCode}
	if json.Unmarshal(data, &r) != nil {
		r.Value = []byte(quote(string(data)))
	}
	return r
}

func quote[T any](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func openSession(t *testing.T, server string, dialect protocol.Dialect, caps protocol.Capabilities) *session {
	t.Helper()
	s := &session{t: t, pages: servePages(t), legacy: dialect == protocol.JSONWire, transcript: map[string]string{}}
	body := `{"capabilities":{"alwaysMatch":` + quote(caps) + `}}`
	if s.legacy {
		body = `{"desiredCapabilities":` + quote(caps) + `}`
	}
	r := request(t, http.MethodPost, server+"/session", body)
	if !s.legacy {
		_ = json.Unmarshal(r.Value, &r)
	}
	if r.SessionID == "" || s.outcome(r) != "" {
		t.Fatalf("no %s session: %d %s", dialect, r.http, r.Value)
	}
	s.url = server + "/session/" + r.SessionID
	t.Cleanup(func() { request(t, http.MethodDelete, s.url, "") })
	return s
}

// outcome returns the error in a reply as the session's dialect spells it, or "".
func (s *session) outcome(r reply) string {
	var failure struct{ Error string }
	switch {
	case s.legacy != (r.Status != nil):
		return fmt.Sprintf("HTTP %d in the wrong envelope", r.http)
	case s.legacy && *r.Status != 0:
		return fmt.Sprintf("status %d", *r.Status)
	case r.http == http.StatusOK:
		return ""
	default:
		_ = json.Unmarshal(r.Value, &failure)
		return fmt.Sprintf("%d %s", r.http, failure.Error)
	}
}

// send takes a command as "METHOD /path" and then, for a POST, a space and a body.
func (s *session) send(format string, args ...any) reply {
	s.t.Helper()
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	path, body, _ := strings.Cut(rest, " ")
	return request(s.t, method, s.url+path, body)
}

// must sends a command that has to succeed.
func (s *session) must(format string, args ...any) json.RawMessage {
	s.t.Helper()
	r := s.send(format, args...)
	if failure := s.outcome(r); failure != "" {
		s.t.Fatalf("%s: %s: %s", fmt.Sprintf(format, args...), failure, r.Value)
	}
	return r.Value
}

func result[T any](s *session, format string, args ...any) (value T) {
	s.t.Helper()
	if err := json.Unmarshal(s.must(format, args...), &value); err != nil {
		s.t.Fatalf("%s: %v", fmt.Sprintf(format, args...), err)
	}
	return value
}

// note sends a command and writes down its result, or its error.
func (s *session) note(label, format string, args ...any) {
	s.t.Helper()
	r := s.send(format, args...)
	if failure := s.outcome(r); failure != "" {
		s.record(label, failure)
		return
	}
	s.record(label, canonical(r.Value))
}

func (s *session) record(label, text string) {
	if _, taken := s.transcript[label]; taken {
		s.t.Fatalf("the label %q is used twice", label)
	}
	s.transcript[label] = text
}

// canonical sorts keys, respells numbers, and hides ids, which differ from run to run.
func canonical(raw []byte) string {
	var value any
	_ = json.Unmarshal(raw, &value)
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value)
	return opaqueID.ReplaceAllString(strings.TrimSpace(out.String()), `$1"id"`)
}

var opaqueID = regexp.MustCompile(`("(?:ELEMENT|(?:element|shadow)-6066[^"]*)":)"[^"]*"`)

func (s *session) pick(legacy, w3c string) string {
	if s.legacy {
		return legacy
	}
	return w3c
}

func (s *session) elementKey() string {
	return s.pick("ELEMENT", "element-6066-11e4-a52e-4f735466cecf")
}

func (s *session) visit(page string) { s.must(`POST /url {"url":%q}`, s.pages+"/"+page) }

// id returns the driver's id for the element that has an id in the page.
func (s *session) id(name string) string {
	s.t.Helper()
	return result[map[string]string](s, `POST /element {"using":"css selector","value":"#%s"}`, name)[s.elementKey()]
}

func (s *session) ref(name string) string {
	return quote(map[string]string{s.elementKey(): s.id(name)})
}

// script returns the command that runs JavaScript, whose arguments are JSON.
func (s *session) script(source string, args ...string) string {
	return fmt.Sprintf(`POST %s {"script":%s,"args":[%s]}`, s.pick("/execute", "/execute/sync"), quote(source), strings.Join(args, ","))
}

func (s *session) noteScript(label, source string, args ...string) {
	s.t.Helper()
	s.note(label, "%s", s.script(source, args...))
}

func (s *session) noteEvents(label, prefix string) {
	s.t.Helper()
	s.noteScript(label, "return window.takeEvents(arguments[0])", quote(prefix))
}

func (s *session) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *session) awaitScript(condition string) {
	s.t.Helper()
	s.await(condition, func() bool { return result[bool](s, "%s", s.script("return !!("+condition+")")) })
}
