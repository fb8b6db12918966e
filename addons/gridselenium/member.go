package gridselenium

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/protocol"
)

const (
	// Each beat carries the node's whole status to every Java component, and a Java
	// hub marks a node down after two that are late.
	minJavaHeartbeat = 10 * time.Second
	// A hub that has just started may not be listening yet, so for a while after
	// each connection the node beats fast until it is answered.
	eagerFor, eagerHeartbeat = time.Minute, time.Second
	// Java has no word for a session that may idle for ever.
	noIdleLimit = 365 * 24 * time.Hour
)

// member is our node's bus. It adds the events that carry the node's status, by
// which a Java distributor knows it.
type member struct {
	*Bus
	node *grid.LocalNode
	log  hclog.Logger

	// Under mu, no status that shows a session can follow the news of its end,
	// which would keep its slot busy on a Java hub for good.
	mu sync.Mutex
}

// javaStatusOf returns the node's status as a Java hub should see it.
func javaStatusOf(status protocol.NodeStatus) protocol.SeleniumNode {
	out := status.Selenium()
	out.HeartbeatPeriod = max(out.HeartbeatPeriod, minJavaHeartbeat.Milliseconds())
	if out.SessionTimeout == 0 {
		out.SessionTimeout = noIdleLimit.Milliseconds()
	}
	// No event would free a slot whose session has no id yet.
	for i, slot := range status.Slots {
		if slot.Session != nil && slot.Session.ID == "" {
			out.Slots[i].Session = nil
		}
	}
	return out
}

func (m *member) Publish(ctx context.Context, events ...protocol.Event) error {
	var names []string
	for _, e := range events {
		switch {
		case e.Type == protocol.NodeStopped:
			names = append(names, javaRemoved)
		case e.Type == protocol.NodeChanged && e.Message == string(protocol.Up):
			names = append(names, javaHeartbeat)
		}
	}
	return m.tell(ctx, events, names...)
}

// tell publishes the events, and then the node's status under each of the names.
func (m *member) tell(ctx context.Context, events []protocol.Event, names ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var messages []message
	for _, name := range names {
		status, _ := m.node.Status(ctx) // A local node always has one.
		if status.Availability == protocol.Down && name != javaRemoved {
			continue
		}
		// Java would take it for the word on a slot that it has reserved.
		if name == javaStatus && slices.ContainsFunc(status.Slots, func(s protocol.Slot) bool { return s.Session != nil && s.Session.ID == "" }) {
			name = javaHeartbeat
		}
		out, err := newMessage(name, javaStatusOf(status))
		if err != nil {
			return err
		}
		messages = append(messages, out)
	}
	return m.publish(ctx, events, messages...)
}

// run beats for as long as ctx lasts.
func (m *member) run(ctx context.Context) {
	filter := protocol.EventFilter{NodeID: m.node.ID(), Types: []protocol.EventType{protocol.NodeAdded}}
	var backoff lifecycle.Backoff
	for failing := false; ; {
		added, err := m.Subscribe(ctx, filter)
		if err != nil && !failing && ctx.Err() == nil {
			m.log.Warn("cannot reach the event bus, and still trying", "error", err)
		}
		if failing = err != nil; !failing {
			m.beat(ctx, added)
		}
		if !backoff.Wait(ctx) {
			return
		}
	}
}

// beat returns when the bus is lost. Until the node is answered it sends
// node-status, which also frees any slot whose session ended unheard.
func (m *member) beat(ctx context.Context, added <-chan protocol.Event) {
	status, _ := m.node.Status(ctx)
	period := time.Duration(javaStatusOf(status).HeartbeatPeriod) * time.Millisecond
	eagerUntil := time.Now().Add(eagerFor)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case _, open := <-added:
			if !open {
				return
			}
			eagerUntil = time.Time{}
		case <-timer.C:
			name, pause := javaHeartbeat, period
			if time.Now().Before(eagerUntil) {
				name, pause = javaStatus, eagerHeartbeat
			}
			_ = m.tell(ctx, nil, name) // A failure also ends the subscription.
			timer.Reset(pause)
		}
	}
}
