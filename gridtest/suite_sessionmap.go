package gridtest

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/protocol"
)

// TestSessionMap checks an implementation against the contract of
// [grid.SessionMap]. Each subtest calls newMap once, for an empty map.
func TestSessionMap(t *testing.T, newMap func(*testing.T) grid.SessionMap) {
	run := func(name string, check func(mapTrial)) {
		try(t, name, func(t trial) { check(mapTrial{t, newMap(t.T)}) })
	}
	run("ASessionIsStoredWholeUnderAnyID", mapTrial.stores)
	run("AddReplaces", mapTrial.replaces)
	run("ASessionNeedsAnID", mapTrial.needsID)
	run("AnUnknownIDIsInvalid", mapTrial.unknown)
	run("RemoveForgets", mapTrial.removes)
	run("ConcurrentUse", mapTrial.concurrent)
}

type mapTrial struct {
	trial
	sessions grid.SessionMap
}

func (t mapTrial) add(s protocol.Session) protocol.Session {
	t.Helper()
	t.ok("Add", t.sessions.Add(t.ctx, s))
	return s
}

func (t mapTrial) holds(want ...protocol.Session) {
	t.Helper()
	for _, s := range want {
		got, err := t.sessions.Get(t.ctx, s.ID)
		t.ok("Get", err)
		same(t.trial, "Get", got, s)
	}
	listed, err := t.sessions.List(t.ctx)
	t.ok("List", err)
	byID := func(a, b protocol.Session) int { return cmp.Compare(a.ID, b.ID) }
	same(t.trial, "List", slices.SortedFunc(slices.Values(listed), byID), slices.SortedFunc(slices.Values(want), byID))
}

func (t mapTrial) lacks(id protocol.SessionID) {
	t.Helper()
	_, err := t.sessions.Get(t.ctx, id)
	t.fails(fmt.Sprintf("Get(%q)", id), err, protocol.ErrInvalidSessionID)
}

func (t mapTrial) stores() {
	t.holds()
	var added []protocol.Session
	for _, id := range []protocol.SessionID{"plain", "PLAIN", "a/b", "/", "..", "a b?c#d", "%2F", "{é*}"} {
		added = append(added, t.add(sampleSession(id)))
	}
	t.holds(added...)
}

func (t mapTrial) replaces() {
	t.add(sampleSession("a"))
	t.holds(t.add(protocol.Session{ID: "a", URI: "http://other.invalid"}))
}

func (t mapTrial) needsID() {
	t.fails("Add", t.sessions.Add(t.ctx, sampleSession("")), protocol.ErrInvalidArgument)
	t.holds()
}

func (t mapTrial) unknown() {
	t.add(sampleSession("a"))
	t.lacks("b")
	t.lacks("")
}

func (t mapTrial) removes() {
	kept := t.add(sampleSession("kept"))
	t.add(sampleSession("a"))
	for _, id := range []protocol.SessionID{"a", "a", "never added", ""} {
		t.ok("Remove", t.sessions.Remove(t.ctx, id))
		t.lacks(id)
	}
	t.holds(kept)
}

func (t mapTrial) concurrent() {
	var (
		group errgroup.Group
		kept  []protocol.Session
	)
	for i := range 32 {
		keep, drop := sampleSession(protocol.SessionID(fmt.Sprint("keep", i))), sampleSession(protocol.SessionID(fmt.Sprint("drop", i)))
		kept = append(kept, keep)
		group.Go(func() error {
			added := cmp.Or(t.sessions.Add(t.ctx, drop), t.sessions.Add(t.ctx, keep))
			_, listed := t.sessions.List(t.ctx)
			return cmp.Or(added, listed, t.sessions.Remove(t.ctx, drop.ID))
		})
	}
	t.ok("concurrent calls", group.Wait())
	t.holds(kept...)
}
