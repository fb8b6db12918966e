package gridredis_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/gridredis"
	"github.com/wdgrid/grid/protocol"
)

func subscribe(t *testing.T, bus grid.EventBus, filter protocol.EventFilter) <-chan protocol.Event {
	t.Helper()
	events, err := bus.Subscribe(t.Context(), filter)
	if err != nil {
		t.Fatal(err)
	}
	return events
}

func publish(t *testing.T, bus grid.EventBus, events ...protocol.Event) {
	t.Helper()
	if err := bus.Publish(t.Context(), events...); err != nil {
		t.Fatal(err)
	}
}

func TestEventsThatANodeGivesToEveryHubArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	cfg := startRedis(t).newGrid()
	var sent []protocol.Event
	for i := range uint64(100) {
		sent = append(sent, protocol.Event{
			Type: protocol.SessionStarted, NodeID: "n", Revision: i + 1, Time: time.Now(), Session: &protocol.Session{ID: "s", Capabilities: chrome},
		})
	}
	var (
		buses []grid.EventBus
		heard []<-chan protocol.Event
	)
	for range 3 {
		bus := startStore(t, cfg).EventBus()
		buses, heard = append(buses, bus), append(heard, subscribe(t, bus, protocol.EventFilter{}))
	}
	hubs := buses[:2] // The third hears only through Redis.
	for _, bus := range hubs {
		publish(t, bus, append(sent, protocol.Event{Type: protocol.SessionNote})...)
	}
	for i, events := range heard {
		var got []protocol.Event
		for ends := 0; ends < len(hubs); {
			if e := <-events; e.Type == protocol.SessionNote {
				ends++
			} else {
				got = append(got, e)
			}
		}
		if diff := cmp.Diff(sent, got); diff != "" {
			t.Errorf("hub %d (-want +got):\n%s", i, diff)
		}
	}
}

func TestTheBusWorksWithinItsProcessWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	r := startRedis(t)
	bus := startStore(t, gridredis.Config{URL: r.url}).EventBus()
	wide, own := subscribe(t, bus, protocol.EventFilter{}), subscribe(t, bus, protocol.EventFilter{NodeID: "n"})
	r.kill()
	if e, open := <-wide; open {
		t.Fatalf("got %v, want the channel closed as a sign of lost news", e)
	}
	wide = subscribe(t, bus, protocol.EventFilter{})
	publish(t, bus, protocol.Event{Type: protocol.NodeHeartbeat, NodeID: "n"})
	if a, b := <-wide, <-own; a.NodeID != "n" || b.NodeID != "n" {
		t.Errorf("got %v and %v, want the heartbeat twice", a, b)
	}
	r.start()
	if e, open := <-wide; open {
		t.Errorf("got %v, want the channel closed again", e)
	}
}
