package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wdgrid/grid/protocol"
)

const (
	// An offer is set aside after this many failed starts in a row, at first for
	// firstAside, and twice as long after each further one.
	strikesAllowed = 3
	firstAside     = 10 * time.Second
	longestAside   = 5 * time.Minute
)

// Hold is this distributor's reservation of a slot. It counts as a session from
// the moment of placement until the node's own word on the request replaces it.
type Hold struct {
	// Offer, Slot and Up may be read without the lock.
	Offer *Offer
	Slot  protocol.SlotID
	// Up ends if the node goes down.
	Up context.Context

	request protocol.RequestID
	slot    *slot // nil once the node has spoken
	session *protocol.Session
	// A settled hold has had its answer, and lasts until the check after settledAt.
	settled   bool
	settledAt uint64
}

// Serving returns the offer in which a session already runs for the request, if its
// node can be asked for it now. The caller holds the lock.
func (f *Fleet) Serving(id protocol.RequestID) *Offer {
	if s := f.byRequest[id]; s != nil && s.hold == nil && !s.offer.Node.isDown() {
		return s.offer
	}
	return nil
}

// Reserve holds a slot of o, which is free or Serving the request. The caller holds
// the lock, and must call exactly one of Cancel, Started and Failed.
func (f *Fleet) Reserve(o *Offer, req *protocol.SessionRequest, caps protocol.Capabilities) *Hold {
	n, now := o.Node, time.Now()
	if earlier := n.holds[req.ID]; earlier != nil {
		f.drop(earlier)
	}
	s := f.byRequest[req.ID]
	if f.Serving(req.ID) != o {
		s = o.slots[slices.IndexFunc(o.slots, func(s *slot) bool { return s.occupant() == nil })]
	}
	h := &Hold{Offer: o, Slot: s.id, Up: n.up, request: req.ID, slot: s, session: &protocol.Session{
		Capabilities: caps.Redacted(), StartTime: now, Stereotype: o.Class.Stereotype,
		URI: n.URL, NodeID: n.ID, RequestID: req.ID, Identity: req.Identity,
	}}
	n.holds[req.ID], s.lastStarted = h, now
	f.setSlot(s, s.reported, h)
	f.turns++
	f.rerank(n, now.UnixMilli(), f.turns)
	return h
}

// drop ends h's claim on its slot. Call rank afterwards.
func (f *Fleet) drop(h *Hold) {
	if h.slot != nil {
		f.setSlot(h.slot, h.slot.reported, nil)
		h.slot = nil
	}
	if holds := h.Offer.Node.holds; holds[h.request] == h {
		delete(holds, h.request)
	}
}

// confirm drops any hold for a request that the node has now spoken of.
func (f *Fleet) confirm(n *Node, s *protocol.Session) {
	if s != nil && n.holds[s.RequestID] != nil {
		f.drop(n.holds[s.RequestID])
	}
}

func (f *Fleet) settle(h *Hold) {
	h.settled, h.settledAt = true, h.Offer.Node.checks
	if h.slot == nil {
		f.drop(h)
	}
}

// withHold runs change under the lock, unless the node has been removed.
func (f *Fleet) withHold(h *Hold, change func(*Node)) {
	f.Lock()
	defer f.Unlock()
	if n := h.Offer.Node; f.nodes[n.ID] == n {
		change(n)
		f.rank(n)
	}
}

// Cancel gives up a hold that the node never heard of.
func (f *Fleet) Cancel(h *Hold) {
	f.withHold(h, func(*Node) { f.drop(h) })
}

// Started records the node's session, and puts it in the session map.
func (f *Fleet) Started(ctx context.Context, h *Hold, started protocol.Session) {
	session := new(started.Redacted())
	f.withHold(h, func(n *Node) {
		session.Stereotype, session.Identity = h.Offer.Class.Stereotype, h.session.Identity
		h.session = session
		f.settle(h)
		n.refusals, n.lastError, h.Offer.strikes, h.Offer.aside = 0, "", 0, false
		if f.sessions[session.ID] == nil {
			f.track(n, session, n.checks)
		}
		// Such a node's events do not say which request they answer.
		if n.revision == 0 {
			n.wake.Set()
		}
	})
	f.store(ctx, session)
}

// Failed records a start that did not give a session.
func (f *Fleet) Failed(h *Hold, err error) {
	f.withHold(h, func(n *Node) {
		switch {
		case errors.Is(err, protocol.ErrStartFailed):
			f.drop(h)
			f.strike(h.Offer, err)
		case errors.Is(err, protocol.ErrBusy):
			n.refusals++
			// The request's next hold must not free this slot, or it would be tried without end.
			if n.holds[h.request] == h {
				delete(n.holds, h.request)
				h.request = protocol.NewID[protocol.RequestID]()
				n.holds[h.request] = h
			}
			fallthrough
		case errors.Is(err, protocol.ErrUnavailable), errors.Is(err, context.Canceled):
			// The model is wrong or in doubt, so the slot stays taken until a check.
			f.settle(h)
			n.wake.Set()
		default:
			f.drop(h)
		}
	})
}

func (f *Fleet) strike(o *Offer, err error) {
	n := o.Node
	n.lastError = protocol.AsError(err).Message
	if o.aside {
		return
	}
	if o.strikes++; o.strikes < strikesAllowed || f.tasks.Context().Err() != nil {
		return
	}
	pause := min(firstAside<<min(o.strikes-strikesAllowed, 8), longestAside)
	f.cfg.Log.Warn("node set aside", "node", n.ID, "url", n.URL, "for", pause.String(), "error", n.lastError)
	o.stopTimer()
	o.aside, o.retry = true, time.AfterFunc(pause, func() {
		f.Lock()
		defer f.Unlock()
		if o.aside = false; f.nodes[n.ID] == n {
			f.rank(n)
		}
	})
}

func (o *Offer) stopTimer() {
	if o.retry != nil {
		o.retry.Stop()
	}
}
