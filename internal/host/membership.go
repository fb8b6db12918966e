package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/protocol"
)

var errNotHeard = errors.New("no distributor has answered the node's heartbeat yet")

// Start joins the grid. The first heartbeat follows the first attempt to
// subscribe, so that the answer to it is not missed.
func (h *Host) Start(ctx context.Context) {
	h.talk.Go(h.outbox.Run)
	lifecycle.Stream[protocol.Event]{
		Open: func(ctx context.Context) (<-chan protocol.Event, error) {
			return h.cfg.Bus.Subscribe(ctx, protocol.EventFilter{
				NodeID: h.cfg.ID, Types: []protocol.EventType{protocol.NodeAdded, protocol.NodeRejected, protocol.NodeRemoved},
			})
		},
		// A new subscription may mean a new hub, which should not wait for a tick.
		Opened: h.beatNow.Set,
		Item:   h.hear,
	}.Follow(ctx, h.talk)
	h.beatNow.Set()
	h.talk.Go(h.beat)
}

func (h *Host) beat(ctx context.Context) {
	ticker := time.NewTicker(h.cfg.Heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.done:
			return
		case <-h.beatNow:
		case <-ticker.C:
		}
		h.mu.RLock()
		h.send(protocol.Event{Type: protocol.NodeHeartbeat, Registered: h.registration == nil})
		h.mu.RUnlock()
	}
}

func (h *Host) hear(e protocol.Event) {
	switch e.Type {
	case protocol.NodeAdded:
		h.setRegistration(nil)
	case protocol.NodeRejected:
		h.setRegistration(fmt.Errorf("the distributor turned the node away: %s", e.Message))
	default:
		h.setRegistration(fmt.Errorf("the distributor removed the node: %s", e.Message))
	}
}

func (h *Host) published(err error) {
	if err != nil {
		h.setRegistration(fmt.Errorf("the event bus does not take the node's events: %w", err))
	}
}

func (h *Host) setRegistration(err error) {
	h.mu.Lock()
	before, over := h.registration, h.availability == protocol.Down
	h.registration = err
	h.mu.Unlock()
	switch {
	case over || fmt.Sprint(before) == fmt.Sprint(err):
	case err == nil:
		h.cfg.Log.Info("joined the grid", "url", h.cfg.URL)
	default:
		h.cfg.Log.Warn("not in the grid, and still trying", "error", err)
	}
}

// Registration returns nil if the node is in a grid, or else why it is not.
func (h *Host) Registration() error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.registration
}

// SetDraining begins a drain, or calls it off.
func (h *Host) SetDraining(draining bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case draining:
		h.setAvailability(protocol.Draining)
		h.finishIfDrained()
	case h.availability == protocol.Down || h.closing:
		return protocol.ErrUnsupportedOperation.Errorf("node %s is shutting down, which cannot be called off", h.cfg.URL)
	case h.cfg.DrainAfter > 0 && h.reserved >= h.cfg.DrainAfter:
		return protocol.ErrUnsupportedOperation.Errorf("node %s has had the %d sessions that it may have", h.cfg.URL, h.cfg.DrainAfter)
	default:
		h.setAvailability(protocol.Up)
	}
	return nil
}

func (h *Host) setAvailability(to protocol.Availability) {
	if h.availability != to && h.availability != protocol.Down {
		h.availability = to
		h.announce(protocol.Event{Type: protocol.NodeChanged, Message: string(to)})
		h.restock()
	}
}

func (h *Host) finishIfDrained() {
	if h.availability == protocol.Draining && len(h.byRequest) == 0 {
		h.availability = protocol.Down
		h.send(protocol.Event{Type: protocol.NodeStopped})
		close(h.done)
	}
}

// Done is closed when a drain is complete.
func (h *Host) Done() <-chan struct{} { return h.done }

// Shutdown drains the node until ctx ends, then ends the sessions that remain. It
// returns when nothing is left, and reports whether it had to end any.
func (h *Host) Shutdown(ctx context.Context) (forced bool) {
	h.mu.Lock()
	h.closing = true
	h.setAvailability(protocol.Draining)
	h.finishIfDrained()
	h.mu.Unlock()
	select {
	case <-h.done:
	case <-ctx.Done():
	}
	select {
	case <-h.done:
	default:
		forced = true
	}
	h.tenants.Stop()
	h.talk.Stop()
	h.transport.Close()
	return forced
}
