package fleet

import (
	"context"
	"time"

	"github.com/wdgrid/grid/internal/history"
	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/protocol"
)

// tracked is a running session.
type tracked struct {
	session *protocol.Session
	node    *Node
	// knownAt is the node's count of checks when the session was started, as only
	// a later check can show that it has ended.
	knownAt uint64
}

// confirmed is the knownAt of a session that the node's revision already covers.
const confirmed = 0

func (f *Fleet) track(n *Node, s *protocol.Session, knownAt uint64) {
	if t := f.sessions[s.ID]; t != nil && t.node == n {
		t.knownAt = min(t.knownAt, knownAt)
		return
	} else if t != nil {
		delete(t.node.sessions, s.ID)
	}
	// News of a start can trail that of the end. But a node that was given up
	// for lost may come back with its sessions.
	if e, ok := f.ended.Get(s.ID); ok && e.Request == s.RequestID && !history.WithNode(e.Reason) {
		return
	}
	t := &tracked{session: s, node: n, knownAt: knownAt}
	f.sessions[s.ID], n.sessions[s.ID] = t, t
	if f.Relearning() {
		f.announceLearned()
	}
	// A session of our own making is stored by the one who waits for it.
	if h := n.holds[s.RequestID]; knownAt == confirmed && (h == nil || h.settled) {
		f.mirror.touch(s.ID)
	}
}

func (f *Fleet) end(s protocol.Session, reason protocol.EndReason, detail string, at time.Time) {
	t := f.sessions[s.ID]
	if t != nil && s.RequestID != "" && t.session.RequestID != "" && t.session.RequestID != s.RequestID {
		return // The driver has used the id again.
	}
	earlier, again := f.ended.Get(s.ID)
	again = again && t == nil && earlier.Request == s.RequestID
	if t != nil {
		s = *t.session
		delete(f.sessions, s.ID)
		delete(t.node.sessions, s.ID)
	}
	ending := history.End(s, reason, detail)
	if !at.IsZero() {
		ending.Time = at
	}
	f.ended.Put(s.ID, ending)
	f.mirror.touch(s.ID)
	switch awaited := f.unexplained[s.ID]; {
	case len(f.cfg.SessionEnded) == 0:
	case again && awaited != nil:
		delete(f.unexplained, s.ID)
		f.tellHooks(*awaited, reason, detail)
	case again:
	case reason != protocol.EndUnknown || awaited != nil || !f.awaitReason(&s):
		f.tellHooks(s, reason, detail)
	}
}

// awaitReason keeps an end from the hooks for a moment, as the status that showed it
// may have overtaken the event that says why.
func (f *Fleet) awaitReason(s *protocol.Session) (waiting bool) {
	waiting = f.tasks.Go(func(ctx context.Context) {
		lifecycle.Sleep(ctx, time.Second)
		f.Lock()
		defer f.Unlock()
		if f.unexplained[s.ID] == s {
			delete(f.unexplained, s.ID)
			f.tellHooks(*s, protocol.EndUnknown, "")
		}
	})
	if waiting {
		f.unexplained[s.ID] = s
	}
	return waiting
}

func (f *Fleet) tellHooks(s protocol.Session, reason protocol.EndReason, detail string) {
	for _, hook := range f.cfg.SessionEnded {
		hook(s, reason, detail)
	}
}

// Locate returns a running session, or else says what became of it. While nodes
// are still being learned, it waits for one that has the session.
func (f *Fleet) Locate(ctx context.Context, id protocol.SessionID) (protocol.Session, error) {
	// Nodes that cannot be reached keep probes going for ever.
	probesEnd := time.Now().Add(checkTimeout)
	for {
		f.Lock()
		t, learned := f.sessions[id], f.learned
		_, ended := f.ended.Get(id)
		wait := !ended && (f.Relearning() || (f.cfg.Recovery >= 0 && len(f.probing) > 0 && time.Now().Before(probesEnd)))
		if t != nil {
			defer f.Unlock()
			return *t.session, nil
		}
		err := f.ended.Err(id)
		f.Unlock()
		if !wait {
			return protocol.Session{}, err
		}
		select {
		case <-learned:
		case <-ctx.Done():
			return protocol.Session{}, context.Cause(ctx)
		case <-f.tasks.Context().Done():
			return protocol.Session{}, protocol.ErrUnavailable.Errorf("the distributor has shut down")
		}
	}
}
