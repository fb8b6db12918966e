package protocol

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

// ContentType is the media type of WebDriver requests and replies.
const ContentType = "application/json; charset=utf-8"

// Envelope is the body of a W3C reply.
type Envelope[T any] struct {
	Value T `json:"value"`
}

// WriteValue sends value as a successful W3C reply.
func WriteValue[T any](w http.ResponseWriter, value T) error {
	return writeJSON(w, http.StatusOK, Envelope[T]{value})
}

// WriteSessions answers GET /sessions, which only JSON Wire has.
func WriteSessions(w http.ResponseWriter, sessions []Session) error {
	type entry struct {
		ID           SessionID    `json:"id"`
		Capabilities Capabilities `json:"capabilities"`
	}
	entries := make([]entry, len(sessions))
	for i, s := range sessions {
		entries[i] = entry{s.ID, s.Capabilities}
	}
	return writeJSON(w, http.StatusOK, legacyEnvelope[[]entry]{Value: entries})
}

// legacyEnvelope is the body of a JSON Wire reply.
type legacyEnvelope[T any] struct {
	Session *SessionID `json:"sessionId"`
	Status  int        `json:"status"`
	Value   T          `json:"value"`
}

// WriteError sends err, as [AsError] reads it, in the error's dialect.
func WriteError(w http.ResponseWriter, err error) {
	e := AsError(err)
	// A client that has left cannot be told that its error was not sent.
	_ = writeJSON(w, e.HTTPStatus(), Envelope[*Error]{e})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) error {
	data, err := json.Marshal(body)
	if err != nil {
		WriteError(w, ErrUnknown.Errorf("the reply cannot be encoded: %v", err))
		return err
	}
	header := w.Header()
	header.Set("Content-Type", ContentType)
	header.Set("Content-Length", strconv.Itoa(len(data)))
	header.Set("Cache-Control", "no-cache")
	w.WriteHeader(status)
	_, err = w.Write(data)
	return err
}

// ParseError returns the [*Error] in a reply, or nil if the reply is a success.
// A failure whose body is no WebDriver error, such as a proxy's HTML, gets the
// code that fits its status and the start of its text.
func ParseError(status int, body []byte) error {
	if status < http.StatusMultipleChoices {
		return nil
	}
	var reply Envelope[struct {
		Error
		// Selenium sends a list here when a session is not created.
		Stacktrace json.RawMessage `json:"stacktrace"`
	}]
	if json.Unmarshal(body, &reply) == nil && reply.Value.Code != "" {
		e := reply.Value.Error
		if json.Unmarshal(reply.Value.Stacktrace, &e.Stacktrace) != nil {
			e.Stacktrace = string(reply.Value.Stacktrace)
		}
		return &e
	}
	code := ErrUnknown
	switch status {
	case http.StatusBadRequest:
		code = ErrInvalidArgument
	case http.StatusNotFound:
		code = ErrUnknownCommand
	case http.StatusMethodNotAllowed:
		code = ErrUnknownMethod
	case http.StatusNotImplemented:
		code = ErrUnsupportedOperation
	}
	return code.Errorf("HTTP %d: %s", status, excerpt(body))
}

func excerpt(body []byte) string {
	const limit = 500
	body = bytes.TrimSpace(body)
	return strings.ToValidUTF8(string(body[:min(len(body), limit)]), "")
}
