package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const (
	// streamAbove is the size past which a body is streamed where it can be.
	streamAbove = 32 << 10
	// headSize is how much of a long reply is searched for the start of its value.
	headSize = 2 << 10
)

// readResult returns the value in a driver's reply, or its error.
func readResult(resp *http.Response, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return finishResult(nil, resp)
}

func finishResult(head []byte, resp *http.Response) (json.RawMessage, error) {
	defer func() { _ = resp.Body.Close() }()
	body, err := readOn(head, resp.Body, resp.ContentLength)
	if err != nil {
		return nil, err
	}
	value, err := parseReply(resp.StatusCode, body)
	// Old drivers answer some commands with no body, or with "OK".
	if text := bytes.TrimSpace(body); value == nil && err == nil && len(text) > 0 && string(text) != "OK" && !json.Valid(text) {
		return nil, ErrUnknown.Errorf("the driver's reply is not JSON: %s", excerpt(body))
	}
	return value, err
}

// relay gives the client the driver's reply to its own command.
func (x *exchange) relay(resp *http.Response, err error) (*http.Response, error) {
	if err != nil {
		return nil, err
	}
	var head []byte
	if resp.StatusCode == http.StatusOK && (resp.ContentLength < 0 || resp.ContentLength > streamAbove) {
		if head, err = readOn(nil, io.LimitReader(resp.Body, headSize), headSize); err != nil {
			_ = resp.Body.Close()
			return nil, err
		}
		if start := longStringStart(head); start > 0 {
			return x.stream(head, start, resp), nil
		}
	}
	value, err := finishResult(head, resp)
	if err != nil {
		return nil, x.explainMissing(err)
	}
	return x.success(value), nil
}

// longStringStart returns the offset of a reply's value, if that is a string which
// runs on past head and nothing before it reports a failure. Otherwise it is -1.
func longStringStart(head []byte) int {
	for i := 0; i >= 0 && len(head) == headSize; {
		key, start := nextKey(head, i)
		if start < 0 || (string(key) == "status" && head[start] != '0') {
			break
		}
		if i = skipValue(head, start); i < 0 && string(key) == "value" && head[start] == '"' {
			return start
		}
	}
	return -1
}

// stream sends on a screenshot or the like in constant memory.
func (x *exchange) stream(head []byte, start int, resp *http.Response) *http.Response {
	first := append(x.openEnvelope(len(head)), head[start:]...)
	if x.config.Driver == JSONWire {
		// Keys that follow the value, such as the status, must not reach the client.
		rest := &stringTail{source: resp.Body, escaped: endsInEscape(head)}
		return x.response(http.StatusOK, &joinedBody{first, rest, resp.Body}, -1)
	}
	length := resp.ContentLength
	if length >= 0 {
		length += int64(len(first) - len(head))
	}
	return x.response(http.StatusOK, &joinedBody{first, resp.Body, resp.Body}, length)
}

// openEnvelope returns a successful reply as far as its value, with room for more.
func (x *exchange) openEnvelope(room int) []byte {
	out := make([]byte, 0, room+len(x.config.Session)+40)
	if x.config.Client == W3C {
		return append(out, `{"value":`...)
	}
	id, _ := json.Marshal(x.config.Session) // A string always encodes.
	return append(append(append(out, `{"sessionId":`...), id...), `,"status":0,"value":`...)
}

func (x *exchange) success(value []byte) *http.Response {
	if isNull(value) {
		value = []byte("null")
	} else if value[0] == '{' || value[0] == '[' {
		finds := x.command != nil && x.command.finds && x.config.Driver == JSONWire
		value = respelling{to: x.config.Client, found: finds}.apply(value)
	}
	body := append(append(x.openEnvelope(len(value)), value...), '}')
	return x.response(http.StatusOK, hold(body), int64(len(body)))
}

func (x *exchange) failure(err error) *http.Response {
	e := AsError(err)
	status, body := e.HTTPStatus(), any(Envelope[*Error]{e})
	if x.config.Client == JSONWire {
		// W3C says "no such element" of one that belongs to another frame or window.
		if e.Code == ErrNoSuchElement && x.usesElement() {
			e.Code = ErrStaleElementReference
		}
		status, body = e.encodeLegacy(&x.config.Session)
	}
	data, _ := json.Marshal(body) // It holds strings, and data that was decoded from JSON.
	return x.response(status, hold(data), int64(len(data)))
}

// usesElement reports whether the command acts on an element and looks for none.
func (x *exchange) usesElement() bool {
	return strings.Contains(string(x.route), "/element/*/") && !x.command.finds && !strings.HasSuffix(string(x.route), "/submit")
}

func (x *exchange) response(status int, body io.ReadCloser, length int64) *http.Response {
	resp := &http.Response{
		Status: "200 OK", StatusCode: status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: make(http.Header, 3), Body: body, ContentLength: length, Request: x.req,
	}
	if status != http.StatusOK {
		resp.Status = strconv.Itoa(status) + " " + http.StatusText(status)
	}
	setReplyHeader(resp.Header, length)
	return resp
}

// joinedBody is some bytes and then a stream.
type joinedBody struct {
	first []byte
	rest  io.Reader
	io.Closer
}

func (b *joinedBody) Read(p []byte) (int, error) {
	if len(b.first) == 0 {
		return b.rest.Read(p)
	}
	n := copy(p, b.first)
	b.first = b.first[n:]
	return n, nil
}

// WriteTo keeps the stream's own way of copying, which may be a splice.
func (b *joinedBody) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(b.first)
	if b.first = b.first[n:]; err != nil {
		return int64(n), err
	}
	rest, err := io.Copy(w, b.rest)
	return int64(n) + rest, err
}

// stringTail reads to the end of a JSON string, and closes the envelope there.
type stringTail struct {
	source io.Reader
	// escaped is set when the next byte follows an unfinished escape.
	escaped bool
	ended   bool
	closed  bool
}

func (s *stringTail) Read(p []byte) (int, error) {
	switch {
	case s.closed:
		return 0, io.EOF
	case len(p) == 0:
		return 0, nil
	case s.ended:
		// Reading to the end lets the driver's connection be used again.
		_, _ = io.CopyN(io.Discard, s.source, streamAbove)
		s.closed, p[0] = true, '}'
		return 1, nil
	}
	n, err := s.source.Read(p)
	if n > 0 {
		from := 0
		if s.escaped {
			from = 1
		}
		if end := closeString(p[:n], from); end >= 0 {
			s.ended = true
			return end, nil
		}
		s.escaped = endsInEscape(p[from:n])
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
