package protocol_test

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/wdgrid/grid/protocol"
)

const w3cKey = "element-6066-11e4-a52e-4f735466cecf"

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func respond(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body))}
}

func newTranslator(client, driver protocol.Dialect, transport transportFunc) *protocol.Translator {
	return protocol.NewTranslator(protocol.TranslatorConfig{Client: client, Driver: driver, Session: "s", Transport: transport})
}

// command makes a request of "METHOD /path body".
func command(t testing.TB, line string) *http.Request {
	t.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, "/session/s"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func readAll(t testing.TB, body io.ReadCloser) string {
	t.Helper()
	if body == nil {
		return ""
	}
	data, err := io.ReadAll(body)
	if err = errors.Join(err, body.Close()); err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// run returns a command's reply, whose length it checks.
func run(t testing.TB, translator *protocol.Translator, line string) (status int, body string) {
	t.Helper()
	resp, err := translator.RoundTrip(command(t, line))
	if err != nil {
		t.Fatal(err)
	}
	if body = readAll(t, resp.Body); resp.ContentLength >= 0 && resp.ContentLength != int64(len(body)) {
		t.Errorf("ContentLength = %d for %d bytes", resp.ContentLength, len(body))
	}
	return resp.StatusCode, body
}

// A dialogue plays one session of a file in testdata/dialogues. The lines are:
//
//	== name
//	session CLIENT DRIVER [capabilities]
//	> METHOD /path [body]    the client sends
//	>> METHOD /path [body]   the driver gets
//	<< [status] body         the driver answers; where this is left out, with null
//	< [status] body          the client gets
//
// A body with no status is a value, in a successful envelope. EK is W3C's element
// key, SHIFT and RELEASE are keys, and in what is expected, … is any text.
type dialogue struct {
	t      *testing.T
	lines  []string
	config protocol.TranslatorConfig
}

func (d *dialogue) take(prefix string) (rest string, ok bool) {
	if len(d.lines) > 0 {
		if rest, ok = strings.CutPrefix(d.lines[0], prefix+" "); ok {
			d.lines = d.lines[1:]
			return rest, true
		}
	}
	return "", false
}

func (d *dialogue) expect(who, want, got string) {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*")
	if !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		d.t.Fatalf("the %s got\n%s\nwant\n%s", who, got, want)
	}
}

var statusAndBody = regexp.MustCompile(`^(\d{3}) (.*)`)

func envelope(dialect protocol.Dialect, line string) (int, string) {
	if parts := statusAndBody.FindStringSubmatch(line); parts != nil {
		status, _ := strconv.Atoi(parts[1])
		return status, parts[2]
	}
	if dialect == protocol.JSONWire {
		return http.StatusOK, `{"sessionId":"s","status":0,"value":` + line + `}`
	}
	return http.StatusOK, `{"value":` + line + `}`
}

func (d *dialogue) RoundTrip(req *http.Request) (*http.Response, error) {
	want, _ := d.take(">>")
	path := strings.TrimPrefix(req.URL.EscapedPath(), "/session/s")
	d.expect("driver", want, strings.TrimSpace(req.Method+" "+path+" "+readAll(d.t, req.Body)))
	answer, ok := d.take("<<")
	if !ok {
		answer = "null"
	}
	return respond(envelope(d.config.Driver, answer)), nil
}

func (d *dialogue) play() {
	dialects := map[string]protocol.Dialect{"w3c": protocol.W3C, "jsonwire": protocol.JSONWire}
	header, _ := d.take("session")
	fields := append(strings.Fields(header), "{}")
	d.config = protocol.TranslatorConfig{
		Client: dialects[fields[0]], Driver: dialects[fields[1]], Capabilities: capsOf(d.t, fields[2]), Session: "s", Transport: d,
	}
	translator := protocol.NewTranslator(d.config)
	for len(d.lines) > 0 {
		line, _ := d.take(">")
		status, body := run(d.t, translator, line)
		want, ok := d.take("<")
		if !ok {
			d.t.Fatalf("%s was answered with %s before %q", line, body, d.lines)
		}
		wantStatus, wantBody := envelope(d.config.Client, want)
		d.expect("client", strconv.Itoa(wantStatus)+" "+wantBody, strconv.Itoa(status)+" "+body)
	}
}

func readDialogues(t testing.TB) map[string][]string {
	t.Helper()
	files, _ := filepath.Glob("testdata/dialogues/*.txt")
	names := strings.NewReplacer("EK", w3cKey, "SHIFT", "\ue008", "RELEASE", "\ue000")
	dialogues, name := map[string][]string{}, ""
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for lines := bufio.NewScanner(strings.NewReader(names.Replace(string(data)))); lines.Scan(); {
			if title, ok := strings.CutPrefix(lines.Text(), "== "); ok {
				name = strings.TrimSuffix(filepath.Base(file), ".txt") + "/" + title
			} else if lines.Text() != "" {
				dialogues[name] = append(dialogues[name], lines.Text())
			}
		}
	}
	if len(dialogues) == 0 {
		t.Fatal("there are no dialogues")
	}
	return dialogues
}

func TestDialogues(t *testing.T) {
	for name, lines := range readDialogues(t) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { (&dialogue{t: t, lines: lines}).play() })
		})
	}
}
