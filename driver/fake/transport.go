package fake

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

// bufferSize is how much of a reply is held back before it is streamed.
const bufferSize = 64 << 10

var errReset = errors.New("fake: connection reset")

// RoundTrip serves req in memory, as a server and a transport together would.
func (p *process) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := cmp.Or(context.Cause(p.life), req.Context().Err()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	// The handler's context ends with the caller's, but carries none of its values.
	ctx, cancel := context.WithCancelCause(context.WithValue(p.life, processKey{}, p))
	detach := context.AfterFunc(req.Context(), func() { cancel(req.Context().Err()) })
	x := &exchange{process: p, ctx: ctx, request: req, header: http.Header{}, result: make(chan result, 1)}
	go func() {
		defer cancel(errReset)
		defer detach()
		x.serve()
	}()

	var res result
	select {
	case res = <-x.result:
	case <-ctx.Done():
		select {
		case res = <-x.result:
		default:
			return nil, context.Cause(ctx)
		}
	}
	if res.conn != nil {
		return readHijacked(req, res)
	}
	return res.response, nil
}

// result is a reply, a hijacked connection that will carry one, or both.
type result struct {
	response *http.Response
	conn     net.Conn
}

// exchange is the [http.ResponseWriter] of one request served in memory.
type exchange struct {
	process *process
	ctx     context.Context
	request *http.Request
	result  chan result

	header   http.Header
	status   int
	buffer   bytes.Buffer
	stream   *io.PipeWriter
	hijacked bool
}

func (x *exchange) serve() {
	r := x.request.WithContext(x.ctx)
	r.Host = cmp.Or(r.Host, r.URL.Host)
	r.Method = cmp.Or(r.Method, http.MethodGet)
	r.RequestURI = r.URL.RequestURI()
	r.URL = &url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	if r.Body == nil {
		r.Body = http.NoBody
	}
	defer func() {
		_ = r.Body.Close()
		if v := recover(); v != nil && v != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too.
			panic(v)
		}
	}()
	x.process.driver.ServeHTTP(x, r)

	switch {
	case x.hijacked:
	case x.stream != nil:
		_ = x.stream.Close()
	case x.ctx.Err() == nil:
		response := x.response(io.NopCloser(&x.buffer))
		response.ContentLength = int64(x.buffer.Len())
		x.result <- result{response: response}
	}
}

func (x *exchange) response(body io.ReadCloser) *http.Response {
	status := cmp.Or(x.status, http.StatusOK)
	length, err := strconv.ParseInt(x.header.Get("Content-Length"), 10, 64)
	if err != nil {
		length = -1
	}
	return &http.Response{
		Status: fmt.Sprint(status, " ", http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: x.header.Clone(), Body: body, ContentLength: length, Request: x.request,
	}
}

func (x *exchange) Header() http.Header { return x.header }

func (x *exchange) WriteHeader(status int) { x.status = cmp.Or(x.status, status) }

func (x *exchange) Write(p []byte) (int, error) {
	if x.hijacked {
		return 0, http.ErrHijacked
	}
	x.WriteHeader(http.StatusOK)
	if x.stream == nil && x.buffer.Len()+len(p) <= bufferSize {
		return x.buffer.Write(p)
	}
	x.Flush()
	return x.stream.Write(p)
}

// Flush hands over the reply so far, and streams the rest.
func (x *exchange) Flush() {
	if x.stream != nil || x.hijacked {
		return
	}
	pr, pw := io.Pipe()
	x.stream = pw
	context.AfterFunc(x.ctx, func() { pw.CloseWithError(context.Cause(x.ctx)) })
	x.result <- result{response: x.response(readCloser{io.MultiReader(&x.buffer, pr), pr})}
}

// Hijack implements [http.Hijacker].
func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if x.hijacked || x.stream != nil {
		return nil, nil, errors.New("fake: the reply has already begun")
	}
	x.hijacked = true
	client, server := net.Pipe()
	detach := context.AfterFunc(x.process.life, func() { _ = server.Close() })
	res := result{conn: &pipeEnd{client, detach}}
	if x.status != 0 {
		res.response = x.response(nil)
	}
	x.result <- res
	if x.ctx.Err() != nil { // RoundTrip may have left without it.
		_ = res.conn.Close()
	}
	return server, bufio.NewReadWriter(bufio.NewReader(server), bufio.NewWriter(server)), nil
}

// pipeEnd is the caller's end of a hijacked connection.
type pipeEnd struct {
	net.Conn
	detach func() bool
}

func (p *pipeEnd) Close() error {
	p.detach()
	return p.Conn.Close()
}

// readHijacked returns the reply that a handler writes on its connection.
func readHijacked(req *http.Request, res result) (*http.Response, error) {
	detach := context.AfterFunc(req.Context(), func() { _ = res.conn.Close() })
	reader := bufio.NewReader(res.conn)
	response := res.response
	if response == nil {
		var err error
		if response, err = http.ReadResponse(reader, req); err != nil {
			detach()
			_ = res.conn.Close()
			return nil, cmp.Or(req.Context().Err(), fmt.Errorf("%w: %w", errReset, err))
		}
	} else {
		response.Body = io.NopCloser(reader)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = readCloser{response.Body, res.conn}
		return response, nil
	}
	detach() // An upgraded connection outlives its request.
	response.Body = struct {
		io.Reader
		io.WriteCloser
	}{reader, res.conn}
	return response, nil
}
