package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/internal/parts"
	"github.com/wdgrid/grid/protocol"
)

const (
	checkTimeout     = 3 * time.Second
	defaultHeartbeat = 2 * time.Second
	// A node is checked after this many heartbeats' silence.
	silentBeats = 3
	// Heartbeats name any URL they like, so the checks that they cause are bounded.
	maxProbes = 10_000
	// This many checks run at once. A slow one, as of a node that hangs, stops
	// counting after longestTurn.
	checksAtOnce = 32
	longestTurn  = 100 * time.Millisecond
)

// fetch waits for its turn, so that a hub which is short of CPU, and so finds all
// its nodes silent, does not bury itself in checks that then time out.
func (f *Fleet) fetch(ctx context.Context, client parts.Node) (protocol.NodeStatus, error) {
	select {
	case f.checkTurns <- struct{}{}:
	case <-ctx.Done():
		return protocol.NodeStatus{}, context.Cause(ctx)
	}
	endTurn := sync.OnceFunc(func() { <-f.checkTurns })
	defer endTurn()
	defer time.AfterFunc(longestTurn, endTurn).Stop()

	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	status, err := client.Status(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", checkTimeout)
	}
	return status, err
}

// probe answers a heartbeat from a node that is not in the model.
func (f *Fleet) probe(id protocol.NodeID, url string) {
	if _, retired := f.retired.Get(id); retired || f.probing[url] || len(f.probing) == maxProbes {
		return
	}
	f.probing[url] = true
	f.tasks.Go(func(ctx context.Context) {
		var status protocol.NodeStatus
		client, err := f.cfg.Dial(url)
		if err == nil {
			status, err = f.fetch(ctx, client)
		}
		if err == nil && status.NodeID != id {
			err = fmt.Errorf("another node, %s, answers there", status.NodeID)
		}
		f.Lock()
		defer f.Unlock()
		delete(f.probing, url)
		if status.ExternalURL = url; err == nil {
			err = f.admit(status, client)
		}
		if err != nil && ctx.Err() == nil {
			f.cfg.Log.Debug("cannot add a node", "node", id, "url", url, "error", err)
			f.outbox.Send(protocol.Event{
				Type: protocol.NodeRejected, NodeID: id, NodeURL: url,
				Message: fmt.Sprintf("checking %s failed: %s", url, protocol.AsError(err).Message),
			})
		}
		f.announceLearned()
	})
}

func (f *Fleet) admit(status protocol.NodeStatus, client parts.Node) error {
	if _, retired := f.retired.Get(status.NodeID); retired || status.Availability == protocol.Down {
		return protocol.ErrInvalidArgument.Errorf("node %s has stopped or been replaced", status.NodeID)
	}
	if known := f.nodes[status.NodeID]; known != nil {
		if status.Revision != known.revision || status.Revision == 0 {
			known.wake.Set()
		}
		return nil
	}
	if former := f.byURL[status.ExternalURL]; former != nil {
		f.retire(former.ID, protocol.EndNodeRestarted, "")
	}
	f.turns++
	n := &Node{
		ID: status.NodeID, URL: status.ExternalURL, Client: client, joined: f.turns, lastTurn: f.turns,
		Load:  protocol.NodeLoad{NodeID: status.NodeID, ExternalURL: status.ExternalURL, OSInfo: status.OSInfo},
		holds: map[protocol.RequestID]*Hold{}, sessions: map[protocol.SessionID]*tracked{},
		early: map[uint64]protocol.Event{}, wake: lifecycle.NewSignal(), checks: 1,
	}
	n.life, n.endLife = context.WithCancel(f.tasks.Context())
	n.up, n.endUp = context.WithCancel(n.life)
	f.nodes[n.ID], f.byURL[n.URL] = n, n
	f.apply(n, status, n.checks)
	f.tasks.Go(func(context.Context) { f.watch(n) })
	f.cfg.Log.Info("node added", "node", n.ID, "url", n.URL, "slots", len(n.slots), "sessions", n.Load.Sessions)
	f.tell(n, protocol.NodeAdded, "")
	f.announceLearned()
	return nil
}

// watch is the only goroutine that checks n, so its checks are in order and a
// node that hangs delays no other.
func (f *Fleet) watch(n *Node) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		asked := false
		select {
		case <-n.life.Done():
			return
		case <-n.wake:
			asked = true
		case <-timer.C:
		}
		f.Lock()
		wait, refusals := f.untilCheck(n), n.refusals
		f.Unlock()
		if !asked && wait > 0 {
			// A start may begin meanwhile, which brings the next check forward.
			timer.Reset(min(wait, silentBeats*defaultHeartbeat))
			continue
		}
		// A node that shows room and refuses anyway must not be asked in a tight loop.
		if refusals > 1 && !lifecycle.Sleep(n.life, min(time.Duration(refusals)*time.Millisecond, time.Second)) {
			return
		}
		f.check(n)
		timer.Reset(0)
	}
}

func (f *Fleet) untilCheck(n *Node) time.Duration {
	period := defaultHeartbeat
	if n.reported.HeartbeatMillis > 0 {
		period = time.Duration(n.reported.HeartbeatMillis) * time.Millisecond
	}
	interval := f.cfg.CheckInterval
	switch {
	case n.isDown():
		interval = min(interval, period, defaultHeartbeat)
	case len(n.holds) > 0:
		// A node can hang and still send heartbeats, and a start waits on it.
		interval = min(interval, silentBeats*defaultHeartbeat)
		fallthrough
	default:
		interval = min(interval, n.heard.Add(silentBeats*period).Sub(n.checked))
	}
	return time.Until(n.checked.Add(interval))
}

func (f *Fleet) check(n *Node) {
	f.Lock()
	n.checks++
	check := n.checks
	f.Unlock()
	status, err := f.fetch(n.life, n.Client)
	f.Lock()
	defer f.Unlock()
	switch {
	case n.life.Err() != nil:
	case err != nil:
		f.failedCheck(n, err)
	case status.NodeID != n.ID:
		f.retire(n.ID, protocol.EndNodeRestarted, "")
		f.probe(status.NodeID, n.URL)
	case status.Availability == protocol.Down:
		f.retire(n.ID, protocol.EndNodeShutdown, "")
	default:
		if n.isDown() {
			n.downSince, n.lastError = time.Time{}, ""
			n.up, n.endUp = context.WithCancel(n.life)
			f.cfg.Log.Info("node is up again", "node", n.ID, "url", n.URL)
			f.tell(n, protocol.NodeAdded, "")
		}
		f.apply(n, status, check)
	}
}

func (f *Fleet) failedCheck(n *Node, err error) {
	n.checked = time.Now()
	n.lastError = fmt.Sprintf("checking %s failed: %s", n.URL, protocol.AsError(err).Message)
	switch {
	case !n.isDown():
		n.downSince = n.checked
		n.endUp()
		f.rank(n)
		f.cfg.Log.Warn("node is down", "node", n.ID, "url", n.URL, "error", err)
		f.tell(n, protocol.NodeRejected, n.lastError)
	case n.checked.Sub(n.downSince) >= f.cfg.Grace:
		f.remove(n, protocol.EndNodeLost, n.lastError)
	}
}

// apply makes the model agree with the status that the given check fetched.
func (f *Fleet) apply(n *Node, status protocol.NodeStatus, check uint64) {
	n.heard, n.checked = time.Now(), time.Now()
	for _, h := range n.holds {
		if h.settled && h.settledAt < check {
			f.drop(h)
		}
	}
	// Otherwise events have overtaken the status, and the model is the newer.
	if status.Revision >= n.revision {
		if n.drainKnownAt < check {
			n.draining = status.Availability == protocol.Draining
		}
		f.applySlots(n, status.Slots, check)
		n.revision, n.Load.MaxSessions = status.Revision, status.MaxSessionCount
		maps.DeleteFunc(n.early, func(revision uint64, _ protocol.Event) bool { return revision <= n.revision })
		f.catchUp(n)
	}
	status.Slots = nil
	n.reported = status
	f.rerank(n, max(n.lastCreated, status.LastSessionCreated), n.lastTurn)
}

func (f *Fleet) applySlots(n *Node, slots []protocol.Slot, check uint64) {
	if !n.hasSlots(slots) {
		f.setSlots(n, slots)
	}
	running := make(map[protocol.SessionID]bool, len(n.sessions))
	for i, in := range slots {
		n.slots[i].lastStarted = in.LastStarted
		f.report(n, n.slots[i], in.Session)
		if in.Session != nil {
			running[in.Session.ID] = true
		}
	}
	for id, t := range n.sessions {
		switch {
		case running[id]:
		case t.knownAt < check:
			f.end(*t.session, protocol.EndUnknown, "", time.Now())
		default:
			n.wake.Set()
		}
	}
}

// retire removes a node that cannot come back, so that late news of it is ignored.
func (f *Fleet) retire(id protocol.NodeID, reason protocol.EndReason, detail string) {
	f.retired.Put(id, struct{}{})
	if n := f.nodes[id]; n != nil {
		f.remove(n, reason, detail)
	}
}

func (f *Fleet) remove(n *Node, reason protocol.EndReason, detail string) {
	n.endLife()
	delete(f.nodes, n.ID)
	delete(f.byURL, n.URL)
	f.setSlots(n, nil)
	f.cfg.Log.Info("node removed", "node", n.ID, "url", n.URL, "reason", reason, "sessions", len(n.sessions))
	for _, t := range n.sessions {
		f.end(*t.session, reason, detail, time.Now())
		f.outbox.Send(protocol.Event{
			Type: protocol.SessionEnded, NodeID: n.ID, NodeURL: n.URL, Session: t.session, Reason: reason, Message: detail,
		})
	}
	f.tell(n, protocol.NodeRemoved, string(reason))
}
