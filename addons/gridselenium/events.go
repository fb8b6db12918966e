package gridselenium

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/wdgrid/grid/protocol"
)

// The names of Selenium's events.
const (
	javaStatus         = "node-status"
	javaHeartbeat      = "node-heartbeat"
	javaAdded          = "node-added"
	javaDrainStarted   = "node-drain-started"
	javaDrainComplete  = "node-drain-complete"
	javaRemoved        = "node-removed"
	javaSessionCreated = "session-created"
	javaSessionClosed  = "session-closed"
	javaSessionEvent   = "session-event"
)

// javaEvents yields the name of each of Selenium's events, with what it is to us.
func javaEvents(yield func(string, protocol.EventType) bool) {
	_ = yield(javaStatus, protocol.NodeHeartbeat) && yield(javaHeartbeat, protocol.NodeHeartbeat) &&
		yield(javaAdded, protocol.NodeAdded) && yield(javaDrainStarted, protocol.NodeChanged) &&
		yield(javaDrainComplete, protocol.NodeStopped) && yield(javaRemoved, protocol.NodeStopped) &&
		yield(javaSessionCreated, protocol.SessionStarted) && yield(javaSessionClosed, protocol.SessionEnded) &&
		yield(javaSessionEvent, protocol.SessionNote)
}

// Two of Selenium's reasons for the end of a session.
const (
	javaQuit    = "QUIT_COMMAND"
	javaTimeout = "TIMEOUT"
)

// javaPayload has the fields of all of Selenium's events about a session, and those
// of a node's status that say who it is.
type javaPayload struct {
	NodeID      protocol.NodeID `json:"nodeId"`
	NodeURI     string          `json:"nodeUri"`
	ExternalURI string          `json:"externalUri,omitempty"`

	SessionID    protocol.SessionID    `json:"sessionId"`
	SessionURI   string                `json:"sessionUri,omitempty"`
	Capabilities protocol.Capabilities `json:"capabilities,omitzero"`
	Stereotype   protocol.Capabilities `json:"stereotype,omitzero"`
	StartTime    time.Time             `json:"startTime,omitzero"`
	EndTime      time.Time             `json:"endTime,omitzero"`
	Reason       string                `json:"reason,omitempty"`

	EventType string          `json:"eventType,omitempty"`
	Timestamp time.Time       `json:"timestamp,omitzero"`
	Payload   json.RawMessage `json:"payload,omitempty"`
}

// topics returns the prefixes of the names of the messages that filter may select.
func topics(filter protocol.EventFilter) []string {
	prefixes := []string{eventPrefix + string(filter.NodeID)}
	for name, kind := range javaEvents {
		if len(filter.Types) == 0 || slices.Contains(filter.Types, kind) {
			prefixes = append(prefixes, name)
		}
	}
	return prefixes
}

// event returns the news in m, if it has any.
func (m message) event() (e protocol.Event, ok bool) {
	if strings.HasPrefix(m.name, eventPrefix) {
		return e, json.Unmarshal(m.payload, &e) == nil
	}
	for name, kind := range javaEvents {
		if name == m.name {
			e.Type = kind
		}
	}
	var in javaPayload
	if e.Type == "" || !m.isFromJava() || (json.Unmarshal(m.payload, &in.NodeID) != nil && json.Unmarshal(m.payload, &in) != nil) {
		return e, false
	}
	e.NodeID, e.NodeURL, e.Time = in.NodeID, cmp.Or(in.ExternalURI, in.NodeURI), time.Now()
	if in.SessionID != "" {
		e.Session = new(adopt(protocol.Session{
			ID: in.SessionID, Capabilities: in.Capabilities, Stereotype: in.Stereotype, StartTime: in.StartTime,
			URI: e.NodeURL, NodeID: e.NodeID,
		}).Redacted())
	}
	switch m.name {
	case javaHeartbeat:
		// A Java node that waits for node-added sends node-status.
		e.Registered = true
	case javaDrainStarted:
		e.Message = string(protocol.Draining)
	case javaSessionClosed:
		e.Reason = endReason(in.Reason)
	case javaSessionEvent:
		var payload protocol.Capabilities
		_ = json.Unmarshal(in.Payload, &payload) // Java takes only an object, or none.
		e.Message, e.Payload = redactedText(in.EventType), json.RawMessage(payload.With(nil).String())
	}
	return e, e.NodeID != ""
}

func endReason(java string) protocol.EndReason {
	switch java {
	case javaQuit:
		return protocol.EndQuit
	case javaTimeout:
		return protocol.EndIdle
	}
	return protocol.EndUnknown
}

// encode returns the events whole, each followed by its twin in Java's form if it
// has one.
func encode(events []protocol.Event) ([]message, error) {
	messages := make([]message, 0, len(events))
	for _, e := range events {
		whole, err := newMessage(eventPrefix+string(e.NodeID), e)
		if err != nil {
			return nil, protocol.ErrInvalidArgument.Errorf("cannot encode a %s event: %v", e.Type, err)
		}
		messages = append(messages, whole)
		// A twin holds nothing that the whole event does not, so it encodes too.
		if twin, _ := javaTwin(e); twin.name != "" {
			messages = append(messages, twin)
		}
	}
	return messages, nil
}

// javaTwin leaves the events that carry a node's status to [member].
func javaTwin(e protocol.Event) (message, error) {
	switch {
	case e.Type == protocol.NodeAdded:
		return newMessage(javaAdded, e.NodeID)
	case e.Type == protocol.NodeChanged && e.Message == string(protocol.Draining):
		return newMessage(javaDrainStarted, e.NodeID)
	case e.Type == protocol.NodeStopped:
		return newMessage(javaDrainComplete, e.NodeID)
	case e.Session == nil || e.Session.ID == "":
		return message{}, nil
	}
	s, at := e.Session, e.Time.UTC()
	out := javaPayload{NodeID: e.NodeID, NodeURI: e.NodeURL, SessionID: s.ID}
	switch e.Type {
	case protocol.SessionStarted:
		out.SessionURI, out.Capabilities, out.Stereotype, out.StartTime = e.NodeURL, s.Capabilities, s.Stereotype, s.StartTime.UTC()
		return newMessage(javaSessionCreated, out)
	case protocol.SessionEnded:
		out.Capabilities, out.StartTime, out.EndTime, out.Reason = s.Capabilities, s.StartTime.UTC(), at, javaReason(e.Reason)
		return newMessage(javaSessionClosed, out)
	case protocol.SessionNote:
		out.EventType, out.Timestamp, out.Payload = e.Message, at, e.Payload
		return newMessage(javaSessionEvent, out)
	}
	return message{}, nil
}

// javaReason must be one that Java knows, or its hub keeps the slot busy.
func javaReason(reason protocol.EndReason) string {
	switch reason {
	case protocol.EndIdle, protocol.EndCommandTimeout, protocol.EndLifetime:
		return javaTimeout
	case protocol.EndNodeShutdown, protocol.EndNodeLost, protocol.EndNodeRemoved:
		return "NODE_REMOVED"
	case protocol.EndNodeRestarted:
		return "NODE_RESTARTED"
	}
	return javaQuit
}
