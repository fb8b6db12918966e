package fleet

import (
	"time"

	"github.com/wdgrid/grid/internal/history"
	"github.com/wdgrid/grid/protocol"
)

// A node's status says all that these would, so more need not be kept.
const maxEarlyEvents = 1024

func (f *Fleet) hear(e protocol.Event) {
	if e.Type == protocol.NodeAwaited {
		f.relearn()
		return
	}
	f.Lock()
	defer f.Unlock()
	n := f.nodes[e.NodeID]
	switch {
	case e.Type == protocol.NodeStopped:
		f.retire(e.NodeID, protocol.EndNodeShutdown, "")
	case e.Type == protocol.SessionEnded && history.WithNode(e.Reason):
		// Another distributor's view of the node, or an echo of our own.
	case n == nil:
		if e.Type == protocol.NodeHeartbeat || e.Type == protocol.SessionStarted {
			f.probe(e.NodeID, e.NodeURL)
		}
	case e.Type == protocol.NodeUnreachable:
		if !n.isDown() {
			n.wake.Set()
		}
	case e.Type == protocol.NodeHeartbeat:
		f.heartbeat(n, e)
	default:
		f.change(n, e)
	}
}

func (f *Fleet) heartbeat(n *Node, e protocol.Event) {
	n.heard = time.Now()
	inDoubt := e.Revision == 0 || e.Revision > n.revision || n.isDown()
	for _, h := range n.holds {
		inDoubt = inDoubt || h.settled
	}
	if inDoubt {
		n.wake.Set()
	}
	if !e.Registered && !n.isDown() {
		f.tell(n, protocol.NodeAdded, "")
	}
}

// change applies events in the order of their revisions. After a gap it asks the
// node, and keeps the later events to apply on top of its answer.
func (f *Fleet) change(n *Node, e protocol.Event) {
	// However late it comes, an end is true.
	if e.Type == protocol.SessionEnded && e.Session != nil && e.Session.ID != "" {
		f.end(*e.Session, e.Reason, e.Message, e.Time)
	}
	if e.Revision > n.revision && len(n.early) < maxEarlyEvents {
		n.early[e.Revision] = e
	}
	f.catchUp(n)
	if e.Revision == 0 || e.Revision > n.revision {
		n.wake.Set()
	}
	f.rank(n)
}

func (f *Fleet) catchUp(n *Node) {
	for {
		e, ok := n.early[n.revision+1]
		if !ok {
			return
		}
		n.revision++
		delete(n.early, n.revision)
		s := n.slotByID[e.Slot]
		switch {
		case e.Type == protocol.NodeChanged:
			n.draining = protocol.Availability(e.Message) != protocol.Up
		case s == nil || e.Session == nil:
			n.wake.Set()
		case e.Type == protocol.SessionStarted:
			s.lastStarted = e.Session.StartTime
			f.report(n, s, e.Session)
		default:
			f.confirm(n, e.Session)
			// A status may already have shown the slot's next reservation.
			if s.reported != nil && s.reported.RequestID == e.Session.RequestID {
				f.setSlot(s, nil, s.hold)
			}
		}
	}
}

// report records the node's word on who is in s.
func (f *Fleet) report(n *Node, s *slot, in *protocol.Session) {
	if in == nil {
		f.setSlot(s, nil, s.hold)
		return
	}
	session := s.reported
	if session == nil || session.ID != in.ID || session.RequestID != in.RequestID {
		session = new(in.Redacted())
		session.Stereotype, session.URI, session.NodeID = s.offer.Class.Stereotype, n.URL, n.ID
	}
	if session.ID != "" {
		f.track(n, session, confirmed)
	}
	f.confirm(n, session)
	f.setSlot(s, session, s.hold)
}

func (f *Fleet) tell(n *Node, news protocol.EventType, message string) {
	f.outbox.Send(protocol.Event{Type: news, NodeID: n.ID, NodeURL: n.URL, Message: message})
}
