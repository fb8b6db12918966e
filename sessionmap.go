package grid

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/wdgrid/grid/internal/history"
	"github.com/wdgrid/grid/protocol"
)

// A SessionMap tells a router where a session runs. It is a copy of what the nodes
// know: the distributor fills it, and fills it again if it comes back empty.
type SessionMap interface {
	// Add stores the session, replacing any with the same id. A session with no id
	// is a [protocol.ErrInvalidArgument].
	Add(ctx context.Context, session protocol.Session) error
	// Get returns a stored session, or a [protocol.ErrInvalidSessionID].
	Get(ctx context.Context, id protocol.SessionID) (protocol.Session, error)
	// Remove forgets a session. An unknown id is no error.
	Remove(ctx context.Context, id protocol.SessionID) error
	// List returns every stored session, in any order.
	List(ctx context.Context) ([]protocol.Session, error)
}

// MemorySessionMap is a [SessionMap] within one process. It needs no closing.
type MemorySessionMap struct {
	mu       sync.RWMutex
	sessions map[protocol.SessionID]protocol.Session
}

// NewSessionMap returns an empty session map.
func NewSessionMap() *MemorySessionMap {
	return &MemorySessionMap{sessions: map[protocol.SessionID]protocol.Session{}}
}

// Add implements [SessionMap].
func (m *MemorySessionMap) Add(_ context.Context, session protocol.Session) error {
	if session.ID == "" {
		return protocol.ErrInvalidArgument.Errorf("a session needs an id")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sessions[session.ID] = session
	return nil
}

// Get implements [SessionMap].
func (m *MemorySessionMap) Get(_ context.Context, id protocol.SessionID) (protocol.Session, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	session, ok := m.sessions[id]
	if !ok {
		return session, history.Unknown(id)
	}
	return session, nil
}

// Remove implements [SessionMap].
func (m *MemorySessionMap) Remove(_ context.Context, id protocol.SessionID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sessions, id)
	return nil
}

// List implements [SessionMap].
func (m *MemorySessionMap) List(context.Context) ([]protocol.Session, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.AppendSeq(make([]protocol.Session, 0, len(m.sessions)), maps.Values(m.sessions)), nil
}
