package protocol

import (
	"crypto/rand"
	"fmt"
)

type (
	// SessionID names a session. It is the driver's own id, and opaque.
	SessionID string
	// NodeID names one run of a node: a node that restarts has a new one.
	NodeID string
	// SlotID names a slot.
	SlotID string
	// RequestID names a new-session request.
	RequestID string
)

// NewID returns a random UUID, as in NewID[NodeID]().
func NewID[ID ~string]() ID {
	var b [16]byte
	rand.Read(b[:])
	b[6] = b[6]&0x0f | 0x40
	b[8] = b[8]&0x3f | 0x80
	return ID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
}
