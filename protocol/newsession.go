package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"time"
)

// Limits on a new-session body, far above real use.
const (
	// MaxNewSessionSize leaves room for extensions and profiles. It also bounds
	// alwaysMatch times the number of firstMatch entries.
	MaxNewSessionSize = 64 << 20
	// MaxNewSessionDepth bounds the nesting of objects and lists.
	MaxNewSessionDepth = 64
	// MaxNewSessionValues bounds the number of JSON values.
	MaxNewSessionValues = 100_000
	// MaxFirstMatch bounds the number of firstMatch entries.
	MaxFirstMatch = 64
)

// ParseNewSession reads the body of POST /session, validates it, and merges
// alwaysMatch into each firstMatch entry. It fills in the request's Capabilities,
// Metadata, Dialect and Options. Every error is an [ErrInvalidArgument].
func ParseNewSession(body []byte) (SessionRequest, error) {
	if err := checkShape(body); err != nil {
		return SessionRequest{}, err
	}
	var top map[string]json.RawMessage
	if err := json.Unmarshal(body, &top); err != nil {
		return SessionRequest{}, ErrInvalidArgument.Errorf("the new-session body is not a JSON object: %v", err)
	}
	alternatives, err := parseAlternatives(top["capabilities"])
	if err != nil {
		return SessionRequest{}, err
	}
	req := SessionRequest{Capabilities: alternatives}
	if req.Options, err = takeOptions(alternatives); err != nil {
		return SessionRequest{}, err
	}
	// Passed on, these would reach a driver unchecked.
	delete(top, "capabilities")
	delete(top, "desiredCapabilities")
	delete(top, "requiredCapabilities")
	if len(top) > 0 {
		req.Metadata = top
	}
	return req, nil
}

// checkShape enforces the limits in one pass, before anything is allocated.
func checkShape(body []byte) error {
	if len(body) > MaxNewSessionSize {
		return ErrInvalidArgument.Errorf("the new-session body is over the limit of %d MiB", MaxNewSessionSize>>20)
	}
	depth, values, quoted := 0, 0, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			values++
			if depth++; depth > MaxNewSessionDepth {
				return ErrInvalidArgument.Errorf("the new-session body is nested past the limit of %d levels", MaxNewSessionDepth)
			}
		case c == '}' || c == ']':
			depth--
		case c == ',':
			values++
		}
	}
	if values > MaxNewSessionValues {
		return ErrInvalidArgument.Errorf("the new-session body is over the limit of %d values", MaxNewSessionValues)
	}
	return nil
}

func parseAlternatives(raw json.RawMessage) ([]Capabilities, error) {
	var outer Capabilities
	if outer.UnmarshalJSON(raw) != nil || outer == nil {
		return nil, ErrInvalidArgument.Errorf(`the new-session body needs a "capabilities" object`)
	}
	always := Capabilities{}
	if value := outer["alwaysMatch"]; value != nil {
		var err error
		if always, err = validated("alwaysMatch", value); err != nil {
			return nil, err
		}
	}
	entries, isList := outer["firstMatch"].([]any)
	switch {
	case !isList && outer["firstMatch"] != nil:
		return nil, ErrInvalidArgument.Errorf("firstMatch must be a list")
	case len(entries) == 0:
		// The standard refuses an empty list, but Selenium 3 for Java sends one.
		return []Capabilities{always}, nil
	case len(entries) > MaxFirstMatch:
		return nil, ErrInvalidArgument.Errorf("firstMatch is over the limit of %d entries", MaxFirstMatch)
	case len(entries)*len(raw) > MaxNewSessionSize && len(entries)*encodedSize(always) > MaxNewSessionSize:
		return nil, ErrInvalidArgument.Errorf("alwaysMatch merged into %d firstMatch entries is over the limit of %d MiB",
			len(entries), MaxNewSessionSize>>20)
	}
	alternatives := make([]Capabilities, len(entries))
	for i, entry := range entries {
		first, err := validated(fmt.Sprintf("firstMatch[%d]", i), entry)
		if err != nil {
			return nil, err
		}
		for key := range first {
			if _, both := always[key]; both {
				return nil, ErrInvalidArgument.Errorf("%q is in both alwaysMatch and firstMatch[%d]", key, i)
			}
		}
		alternatives[i] = always.With(first)
	}
	return alternatives, nil
}

func encodedSize(c Capabilities) int {
	data, _ := json.Marshal(c) // It was decoded from JSON.
	return len(data)
}

// takeOptions removes the grid's options from the alternatives, which must agree.
func takeOptions(alternatives []Capabilities) (Options, error) {
	var agreed Options
	for i, alternative := range alternatives {
		options, err := parseOptions(alternative[OptionsKey])
		if err != nil {
			return Options{}, err
		}
		if i > 0 && options != agreed {
			return Options{}, ErrInvalidArgument.Errorf("%s differs between firstMatch entries; put it in alwaysMatch", OptionsKey)
		}
		agreed = options
		delete(alternative, OptionsKey)
	}
	return agreed, nil
}

func parseOptions(value any) (Options, error) {
	if value == nil {
		return Options{}, nil
	}
	var wire struct {
		Priority    int     `json:"priority"`
		IdleTimeout float64 `json:"idleTimeout"`
		Lifetime    float64 `json:"lifetime"`
	}
	data, _ := json.Marshal(value) // It was decoded from JSON.
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&wire); err != nil {
		return Options{}, ErrInvalidArgument.Errorf(
			"%s takes priority (a whole number), idleTimeout and lifetime (seconds): %v", OptionsKey, err)
	}
	if min(wire.IdleTimeout, wire.Lifetime) < 0 || max(wire.IdleTimeout, wire.Lifetime) > math.MaxInt32 {
		return Options{}, ErrInvalidArgument.Errorf("%s: idleTimeout and lifetime must be from 0 to %d seconds", OptionsKey, math.MaxInt32)
	}
	return Options{
		Priority:    wire.Priority,
		IdleTimeout: time.Duration(wire.IdleTimeout * float64(time.Second)),
		Lifetime:    time.Duration(wire.Lifetime * float64(time.Second)),
	}, nil
}

type newSessionReply struct {
	ID           SessionID    `json:"sessionId"`
	Capabilities Capabilities `json:"capabilities"`
}

// EncodeNewSession returns the body that asks a driver for caps, with metadata as
// further top-level keys. It leaves out or respells what clients send and drivers
// refuse, such as keys that are neither standard nor prefixed.
func EncodeNewSession(caps Capabilities, metadata map[string]json.RawMessage) ([]byte, error) {
	body := map[string]any{"capabilities": map[string][]Capabilities{"firstMatch": {strict(caps)}}}
	for key, value := range metadata {
		if _, taken := body[key]; !taken {
			body[key] = value
		}
	}
	return json.Marshal(body)
}

// ParseNewSessionReply reads a driver's answer to POST /session. It fills in the
// session's ID and Capabilities, and gives the driver's dialect as its Dialect.
func ParseNewSessionReply(status int, body []byte) (Session, error) {
	if err := ParseError(status, body); err != nil {
		return Session{}, err
	}
	var reply Envelope[newSessionReply]
	if json.Unmarshal(body, &reply) != nil || reply.Value.ID == "" {
		return Session{}, ErrSessionNotCreated.Errorf("the driver's reply has no session id: %s", excerpt(body))
	}
	return Session{ID: reply.Value.ID, Capabilities: reply.Value.Capabilities}, nil
}

// WriteNewSession tells a client of its new session, in the session's dialect.
func WriteNewSession(w http.ResponseWriter, s Session) error {
	return WriteValue(w, newSessionReply{s.ID, s.Capabilities})
}
