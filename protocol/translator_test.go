package protocol_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/wdgrid/grid/protocol"
)

func TestAgreeingDialectsPassThroughWithoutAllocating(t *testing.T) {
	common := []string{"GET /title", "GET /element/a%2Fb/attribute/value", `POST /url {"url":"x"}`, "DELETE ", "POST /vendor/thing {}"}
	for dialect, own := range map[protocol.Dialect][]string{
		protocol.W3C:      {"POST /execute/sync {}", "POST /actions {}", "DELETE /actions", "DELETE /window", "POST /se/file {}", "GET /se/files"},
		protocol.JSONWire: {"POST /execute {}", "POST /moveto {}", "POST /element {}", "POST /element/e/click", "POST /file {}"},
	} {
		for _, line := range append(own, common...) {
			req, resp := command(t, line), respond(http.StatusOK, "")
			translator := newTranslator(dialect, dialect, func(got *http.Request) (*http.Response, error) {
				if got != req {
					t.Errorf("%v %s: the driver got another request", dialect, line)
				}
				return resp, nil
			})
			allocations := testing.AllocsPerRun(10, func() {
				if got, _ := translator.RoundTrip(req); got != resp {
					t.Errorf("%v %s: the client got another response", dialect, line)
				}
			})
			if allocations != 0 {
				t.Errorf("%v %s: %v allocations", dialect, line, allocations)
			}
		}
	}
}

type peekableBody struct {
	*bufio.Reader
	io.Closer
}

func TestLookingAtABodyThatNeedsNoHelpCostsOneAllocationOrNone(t *testing.T) {
	for path, body := range map[string]string{
		"/element": `{"using":"css selector","value":"#a"}`, "/element/e/value": `{"text":"a"}`, "/timeouts": `{"script":5}`,
		"/window": `{"handle":"h"}`, "/frame": `{"id":1}`, "/cookie": `{"cookie":{"value":"1","name":"n"}}`,
	} {
		req, resp, got := command(t, "POST "+path+" "+body), respond(http.StatusOK, ""), make([]byte, len(body))
		translator := newTranslator(protocol.W3C, protocol.W3C, func(req *http.Request) (*http.Response, error) {
			_, err := io.ReadFull(req.Body, got)
			return resp, err
		})
		source := new(strings.Reader)
		plain := io.NopCloser(source)
		for want, sent := range []io.ReadCloser{peekableBody{bufio.NewReader(source), plain}, plain} {
			req.Body = sent
			allocations := testing.AllocsPerRun(10, func() {
				source.Reset(body)
				clear(got)
				if _, err := translator.RoundTrip(req); err != nil || string(got) != body || req.Body != sent {
					t.Errorf("%s: got %v, and the driver got %s", path, err, got)
				}
			})
			if int(allocations) != want {
				t.Errorf("%s: %v allocations for a %T, want %d", path, allocations, sent, want)
			}
		}
	}
}

func TestABodyThatBreaksOffDoesNotReachTheDriver(t *testing.T) {
	req := command(t, `POST /element {"using":`)
	req.ContentLength++
	if _, err := newTranslator(protocol.W3C, protocol.W3C, nil).RoundTrip(req); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestABodyThatNeedsNoHelpIsUnchangedAndSoIsItsReply(t *testing.T) {
	for _, line := range []string{
		`POST /element { "value":"a", "using":"xpath" }`, `POST /element/e/value {"text":"a","x":1}`, `POST /timeouts {"script":null}`,
		`POST /window {"handle":"h"}`, `POST /frame {"id":1}`, `POST /cookie {"cookie":{"value":"1","name":"n"}}`, `POST /element {broken`,
		`POST /element/e/value {"text":"` + strings.Repeat("a", 1<<10) + `"}`, `POST /element/e/value {"text":"` + strings.Repeat("a", 1<<16) + `"}`,
	} {
		resp := respond(http.StatusOK, "")
		got, _ := newTranslator(protocol.W3C, protocol.W3C, func(req *http.Request) (*http.Response, error) {
			if got := req.Method + " " + strings.TrimPrefix(req.URL.Path, "/session/s") + " " + readAll(t, req.Body); got != line {
				t.Errorf("the driver got %s, want %s", got, line)
			}
			return resp, nil
		}).RoundTrip(command(t, line))
		if got != resp {
			t.Errorf("%s: the client got another response", line)
		}
	}
}

func TestATransportsErrorIsReturnedUnchangedAndEndsTheCommand(t *testing.T) {
	// A handler must not take this for the driver's answer, and go on.
	broken := protocol.ErrNoSuchWindow.Errorf("from the transport")
	for _, line := range []string{"GET /title", `POST /window {"name":"n"}`, "GET /vendor"} {
		calls := 0
		_, err := newTranslator(protocol.JSONWire, protocol.W3C, func(*http.Request) (*http.Response, error) {
			calls++
			return nil, broken
		}).RoundTrip(command(t, line))
		if got, _ := errors.AsType[*protocol.Error](err); got != broken || calls != 1 {
			t.Errorf("%s: got %v after %d calls", line, err, calls)
		}
	}
}

func TestTranslatedCommandsTakeTurnsButAQuitDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, reached := make(chan struct{}), make(chan string, 3)
		translator := newTranslator(protocol.JSONWire, protocol.W3C, func(req *http.Request) (*http.Response, error) {
			if reached <- req.Method; req.Method == http.MethodPost {
				<-release
			}
			return respond(http.StatusOK, `{"value":null}`), nil
		})
		defer close(release)
		first := command(t, "POST /click")
		go func() { _, _ = translator.RoundTrip(first) }()
		<-reached

		ctx, cancel := context.WithCancel(t.Context())
		second, waited := command(t, "GET /title").WithContext(ctx), make(chan error)
		go func() {
			_, err := translator.RoundTrip(second)
			waited <- err
		}()
		synctest.Wait()
		run(t, translator, "DELETE ")
		cancel()
		if err, next := <-waited, <-reached; !errors.Is(err, context.Canceled) || next != http.MethodDelete || len(reached) > 0 {
			t.Errorf("the waiting command gave %v, and the driver got a %s", err, next)
		}
	})
}

func TestAClientThatLeavesIsStillPutBackInItsWindow(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last string
	_, err := newTranslator(protocol.JSONWire, protocol.W3C, func(req *http.Request) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/rect") {
			cancel()
		}
		if err := req.Context().Err(); err != nil {
			return nil, err
		}
		last = readAll(t, req.Body)
		return respond(http.StatusOK, `{"value":"home"}`), nil
	}).RoundTrip(command(t, "GET /window/other/size").WithContext(ctx))
	if !errors.Is(err, context.Canceled) || last != `{"handle":"home"}` {
		t.Errorf("got %v, and the last body was %s", err, last)
	}
}

func TestTheDriverIsNotAskedToCompress(t *testing.T) {
	req := command(t, "POST /back")
	req.Header = http.Header{"Accept-Encoding": {"gzip"}, "Content-Type": {"text/plain"}, "Traceparent": {"t"}}
	_, err := newTranslator(protocol.JSONWire, protocol.W3C, func(got *http.Request) (*http.Response, error) {
		wantJSON(t, `{"Content-Type":["application/json; charset=utf-8"],"Traceparent":["t"]}`, encodeJSON(t, got.Header))
		return respond(http.StatusOK, ""), nil
	}).RoundTrip(req)
	if err != nil || len(req.Header) != 3 {
		t.Errorf("got %v, and the client's header is %v", err, req.Header)
	}
}

func TestABodyPastTheLimitIsRefusedUnread(t *testing.T) {
	req := command(t, "POST /execute")
	req.Body, req.ContentLength = io.NopCloser(iotest.ErrReader(errors.New("the body was read"))), 65<<20
	resp, err := newTranslator(protocol.JSONWire, protocol.W3C, nil).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	if err := protocol.ParseError(resp.StatusCode, []byte(readAll(t, resp.Body))); !errors.Is(err, protocol.ErrInvalidArgument) {
		t.Errorf("got %v", err)
	}
}

func TestADownloadIsNotPutInAnEnvelope(t *testing.T) {
	status, body := run(t, newTranslator(protocol.JSONWire, protocol.W3C, func(*http.Request) (*http.Response, error) {
		resp := respond(http.StatusOK, "\x00bytes")
		resp.Header.Set("Content-Type", "application/octet-stream")
		return resp, nil
	}), "GET /se/files/name")
	if status != http.StatusOK || body != "\x00bytes" {
		t.Errorf("got %d %q", status, body)
	}
}

// splicer is a body that notes whether it was asked to write itself.
type splicer struct {
	*strings.Reader
	spliced bool
}

func (s *splicer) WriteTo(w io.Writer) (int64, error) {
	s.spliced = true
	return s.Reader.WriteTo(w)
}

func (*splicer) Close() error { return nil }

func TestALongResultIsStreamed(t *testing.T) {
	text := `"` + strings.Repeat(`ab\"\\`, 50_000) + `"`
	for _, c := range []struct {
		client, driver protocol.Dialect
		reply, want    string
	}{
		{protocol.JSONWire, protocol.W3C, `{ "value": ` + text + "}", `{"sessionId":"s","status":0,"value":` + text + `}`},
		{protocol.W3C, protocol.JSONWire, `{"sessionId":"s","value":` + text + `,"status":0}`, `{"value":` + text + `}`},
	} {
		source := &splicer{Reader: strings.NewReader(c.reply)}
		resp, err := newTranslator(c.client, c.driver, func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: source, ContentLength: source.Size()}, nil
		}).RoundTrip(command(t, "GET /screenshot"))
		if err != nil {
			t.Fatal(err)
		}
		if read := len(c.reply) - source.Len(); read > 4<<10 {
			t.Errorf("%v driver: %d bytes were read before the client asked", c.driver, read)
		}
		var got bytes.Buffer
		if _, err := io.Copy(&got, resp.Body); err != nil || got.String() != c.want {
			t.Errorf("%v driver: got %v and %.60s…", c.driver, err, &got)
		}
		if c.driver == protocol.W3C && (!source.spliced || resp.ContentLength != int64(got.Len())) {
			t.Errorf("spliced = %v, and ContentLength = %d for %d bytes", source.spliced, resp.ContentLength, got.Len())
		}
	}
}

func TestALongResultThatBreaksOffIsAnError(t *testing.T) {
	resp, err := newTranslator(protocol.W3C, protocol.JSONWire, func(*http.Request) (*http.Response, error) {
		return respond(http.StatusOK, `{"status":0,"value":"`+strings.Repeat("x", 100_000)), nil
	}).RoundTrip(command(t, "GET /source"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(resp.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestALongLegacyFailureIsNotStreamedAsAResult(t *testing.T) {
	status, _ := run(t, newTranslator(protocol.W3C, protocol.JSONWire, func(*http.Request) (*http.Response, error) {
		return respond(http.StatusOK, `{"status":23,"value":"`+strings.Repeat("x", 100_000)+`"}`), nil
	}), "GET /source")
	if status != http.StatusNotFound {
		t.Errorf("status = %d", status)
	}
}
