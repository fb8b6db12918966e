package protocol

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// maxCommandSize bounds a command body that has to be held to be translated.
const maxCommandSize = 64 << 20

// An exchange is one command that needs more than passing through.
type exchange struct {
	*Translator
	match
	req *http.Request
	// body is that of a POST, once read.
	body []byte
}

// brokenLine wraps a failure to send or receive, which is the caller's to report.
// It hides any WebDriver error inside from the handlers.
type brokenLine struct{ error }

// object is a JSON object on its way to a driver or a client.
type object = map[string]any

func (x *exchange) serve() (*http.Response, error) {
	if x.command == nil || x.command.upload {
		return x.serveOpaque()
	}
	if err := x.readBody(); err != nil {
		return nil, err
	}
	s := x.command.stepFor(x.config.Driver)
	native := x.isNative(x.match)
	if s.understood != nil && x.route == x.driverRoute(x.command) {
		if s.understood(x.Translator, x.body) {
			s.run = nil
		}
	} else if native {
		s.run = nil
	}
	if native && s.run == nil {
		return x.sendOwn()
	}
	// A quit must not wait for the command that it is meant to end.
	if x.route != "DELETE " {
		select {
		case x.turn <- struct{}{}:
			defer func() { <-x.turn }()
		case <-x.req.Context().Done():
			return nil, brokenLine{x.req.Context().Err()}
		}
	}
	if s.run == nil {
		return x.relay(x.sendOwn())
	}
	value, err := s.run(x)
	if err != nil {
		return nil, err
	}
	return x.success(value), nil
}

// serveOpaque forwards an upload or a vendor's command. A large body is streamed,
// and in a small one only the elements change.
func (x *exchange) serveOpaque() (*http.Response, error) {
	out := x.ownRequest()
	if x.command == nil && x.req.ContentLength > 0 && x.req.ContentLength <= streamAbove {
		if err := x.readBody(); err != nil {
			return nil, err
		}
		setBody(out, x.forDriver(x.body))
	} else {
		out.Body, out.ContentLength = x.req.Body, x.req.ContentLength
	}
	resp, err := x.send(out)
	if err == nil && resp.StatusCode < http.StatusMultipleChoices && isDownload(resp) {
		return resp, nil
	}
	return x.relay(resp, err)
}

func isDownload(resp *http.Response) bool {
	kind := resp.Header.Get("Content-Type")
	return resp.Header.Get("Content-Disposition") != "" ||
		(kind != "" && !strings.Contains(kind, "json") && !strings.HasPrefix(kind, "text/plain"))
}

func (x *exchange) readBody() error {
	if x.req.Body != nil {
		defer func() { _ = x.req.Body.Close() }()
	}
	if x.req.Method == http.MethodPost && x.req.Body != nil && x.req.ContentLength <= maxCommandSize {
		var err error
		if x.body, err = readOn(nil, io.LimitReader(x.req.Body, maxCommandSize+1), x.req.ContentLength); err != nil {
			return err
		}
	}
	if max(x.req.ContentLength, int64(len(x.body))) > maxCommandSize {
		return ErrInvalidArgument.Errorf("the command's body is over the limit of %d MiB", maxCommandSize>>20)
	}
	if isNull(bytes.TrimSpace(x.body)) {
		x.body = []byte("{}")
	}
	return nil
}

// readOn appends the rest of r to start. The whole is expected to have that size.
func readOn(start []byte, r io.Reader, size int64) ([]byte, error) {
	// A peer can claim any size, so a claim alone reserves no more than this.
	const trusted = 1 << 20
	data := start
	for {
		if len(data) == cap(data) {
			grown := max(2*int64(len(data)), bytes.MinRead)
			if size >= int64(len(data)) {
				grown = min(size+1, max(4*grown, trusted))
			}
			data = append(make([]byte, 0, grown), data...)
		}
		n, err := r.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		if errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return nil, brokenLine{err}
		}
	}
}

// decode reads the command's body into v.
func (x *exchange) decode(v any) error {
	if err := json.Unmarshal(x.body, v); err != nil {
		return ErrInvalidArgument.Errorf("the body of %s is malformed: %v", x.name(), err)
	}
	return nil
}

func (x *exchange) needs(what string) error {
	return ErrInvalidArgument.Errorf("%s needs %s", x.name(), what)
}

// name is the command as a message gives it.
func (x *exchange) name() string {
	method, path := x.route.split()
	return method + " /session/{id}" + path
}

// param returns the text of the segment at the route's i-th star.
func (x *exchange) param(i int) string {
	if x.req.URL.RawPath != "" {
		if text, err := url.PathUnescape(x.params[i]); err == nil {
			return text
		}
	}
	return x.params[i]
}

// element returns a reference, for the driver, to the element in the route.
func (x *exchange) element() object { return x.reference(elementID(x.param(0))) }

func (x *exchange) reference(id elementID) object { return object{x.config.Driver.elementKey(): id} }

func (x *exchange) forDriver(body []byte) []byte {
	return respelling{to: x.config.Driver, lenient: true}.apply(body)
}

// request returns one for the driver. The stars in r take the client's segments.
func (x *exchange) request(r route) *http.Request {
	method, path := r.split()
	target := *x.req.URL
	id, _, _ := SplitSessionPath(target.Path)
	prefix := target.Path[:len("/session/")+len(id)]
	target.Path, target.RawPath = prefix+path, ""
	if before, after, found := strings.Cut(path, "*"); found {
		middle, end, second := strings.Cut(after, "*")
		params := [2]string{x.param(0)}
		if second {
			params[1] = x.param(1)
		}
		target.Path = prefix + before + params[0] + middle + params[1] + end
		if x.req.URL.RawPath != "" {
			target.RawPath = prefix + before + url.PathEscape(params[0]) + middle + url.PathEscape(params[1]) + end
		}
	}
	return x.requestAt(method, &target)
}

// ownRequest returns the client's request, at the driver's route for it.
func (x *exchange) ownRequest() *http.Request {
	if x.command != nil {
		if r := x.driverRoute(x.command); r != "" && r != x.route {
			return x.request(r)
		}
	}
	return x.requestAt(x.req.Method, x.req.URL)
}

func (x *exchange) requestAt(method string, target *url.URL) *http.Request {
	header := x.req.Header
	// A compressed reply could not be translated, and geckodriver refuses form types.
	if header["Accept-Encoding"] != nil || (method == http.MethodPost && !strings.Contains(header.Get("Content-Type"), "json")) {
		header = make(http.Header, len(x.req.Header)+1)
		maps.Copy(header, x.req.Header)
		delete(header, "Accept-Encoding")
		header["Content-Type"] = []string{ContentType}
	}
	return (&http.Request{Method: method, URL: target, Host: x.req.Host, Header: header}).WithContext(x.req.Context())
}

type heldBody struct{ bytes.Reader }

func (*heldBody) Close() error { return nil }

func hold(data []byte) *heldBody {
	body := &heldBody{}
	body.Reset(data)
	return body
}

func setBody(req *http.Request, body []byte) *http.Request {
	if req.Method == http.MethodPost {
		req.Body, req.ContentLength = hold(body), int64(len(body))
	}
	return req
}

func (x *exchange) send(req *http.Request) (*http.Response, error) {
	resp, err := x.config.Transport.RoundTrip(req)
	if err != nil {
		return nil, brokenLine{err}
	}
	return resp, nil
}

// sendOwn sends the client's command to the driver, with the body as it now is.
func (x *exchange) sendOwn() (*http.Response, error) { return x.send(setBody(x.ownRequest(), x.body)) }

// forward runs the client's command as it is, and returns its result.
func (x *exchange) forward() (json.RawMessage, error) {
	value, err := readResult(x.sendOwn())
	return value, x.explainMissing(err)
}

// forwardWith runs the client's command with another body.
func (x *exchange) forwardWith(body object) (_ json.RawMessage, err error) {
	if x.body, err = json.Marshal(body); err != nil {
		return nil, err
	}
	return x.forward()
}

// call runs another command. The body may be nil.
func (x *exchange) call(r route, body any) (json.RawMessage, error) {
	data := []byte("{}")
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	return readResult(x.send(setBody(x.request(r), data)))
}

// do is call for a command whose result the client has no use for.
func (x *exchange) do(r route, body any) (json.RawMessage, error) {
	_, err := x.call(r, body)
	return nil, err
}

// undo runs a command that puts the browser back as it was, even if the client has left.
func (x *exchange) undo(r route, body any) error {
	const limit = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.req.Context()), limit)
	defer cancel()
	detached := *x
	detached.req = x.req.WithContext(ctx)
	_, err := detached.call(r, body)
	return err
}

func (x *exchange) pick(w3c, legacy route) route {
	if x.config.Driver == JSONWire {
		return legacy
	}
	return w3c
}

// script runs JavaScript in the page. What a client sent goes in args, never in source.
func (x *exchange) script(source string, args ...any) (json.RawMessage, error) {
	run := func() (json.RawMessage, error) {
		return x.call(x.pick(w3cExecute, legacyExecute), object{"script": source, "args": append([]any{}, args...)})
	}
	// An old suite's script timeout, often 0, is not meant for commands that are no
	// scripts to it. Only such a client's timeouts are all remembered.
	const tooShort, ample = 5 * time.Second, 30_000
	if x.config.Client == W3C || x.config.Driver == JSONWire || x.timeouts.duration(scriptTimeout) >= tooShort {
		return run()
	}
	var value json.RawMessage
	_, err := x.call("POST /timeouts", object{scriptTimeout: ample})
	if err == nil {
		value, err = run()
	}
	return value, cmp.Or(err, x.undo("POST /timeouts", object{scriptTimeout: x.timeouts[scriptTimeout]}))
}

func (x *exchange) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-x.req.Context().Done():
		return brokenLine{x.req.Context().Err()}
	}
}

// poll calls try until it is done or fails, or until the limit has passed.
func (x *exchange) poll(limit time.Duration, try func() (done bool, err error)) error {
	const longestWait = 100 * time.Millisecond
	deadline := time.Now().Add(limit)
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, longestWait) {
		if done, err := try(); done || err != nil || !time.Now().Before(deadline) {
			return err
		}
		if err := x.sleep(wait); err != nil {
			return err
		}
	}
}

// as decodes the result of a call.
func as[T any](value json.RawMessage, err error) (T, error) {
	var result T
	if err == nil && !isNull(value) && json.Unmarshal(value, &result) != nil {
		err = ErrUnknown.Errorf("the driver gave a result of the wrong kind: %s", excerpt(value))
	}
	return result, err
}

// encoded is the inverse of [as].
func encoded[T any](result T, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// isMissing reports whether a driver answered that it has no such command.
func isMissing(err error) bool {
	return errors.Is(err, ErrUnknownCommand) || errors.Is(err, ErrUnknownMethod) || errors.Is(err, ErrUnsupportedOperation)
}

// explainMissing says so when a command that was only worth a try is missing.
func (x *exchange) explainMissing(err error) error {
	if x.command != nil && isMissing(err) && (x.command.optional || x.driverRoute(x.command) == "") {
		return x.unsupported()
	}
	return err
}

func (x *exchange) unsupported() error {
	return ErrUnsupportedOperation.Errorf("%s has no equivalent on this %s driver", x.name(), x.config.Driver)
}

func noEquivalent(x *exchange) (json.RawMessage, error) {
	if x.appium {
		return x.forward()
	}
	return nil, x.unsupported()
}
