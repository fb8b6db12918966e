package gridtest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/protocol"
)

// TestEventBus checks an implementation against the contract of [grid.EventBus].
// Each subtest calls newBus once, for a bus that nobody else publishes on. As in
// every suite, the constructor leaves its tidying to t.Cleanup, and the subtests
// run one at a time, in real time.
func TestEventBus(t *testing.T, newBus func(*testing.T) grid.EventBus) {
	run := func(name string, check func(busTrial)) {
		try(t, name, func(t trial) { check(busTrial{t, newBus(t.T)}) })
	}
	run("EverySubscriberGetsEventsInOrder", busTrial.inOrder)
	run("AnEventArrivesWhole", busTrial.whole)
	run("FiltersSelect", busTrial.filters)
	run("ASubscriptionIsLiveOnReturn", busTrial.liveOnReturn)
	run("ASlowReaderHoldsUpNobody", busTrial.slowReader)
	run("TheEndOfCtxClosesTheChannel", busTrial.closes)
}

type busTrial struct {
	trial
	bus grid.EventBus
}

func (t busTrial) subscribe(filter protocol.EventFilter) <-chan protocol.Event {
	t.Helper()
	events, err := t.bus.Subscribe(t.ctx, filter)
	t.ok("Subscribe", err)
	return events
}

func (t busTrial) publish(events ...protocol.Event) {
	t.Helper()
	t.ok("Publish", t.bus.Publish(t.ctx, events...))
}

func (t busTrial) want(from <-chan protocol.Event, events ...protocol.Event) {
	t.Helper()
	for _, want := range events {
		same(t.trial, "the next event", receive(t.trial, "an event", from), want)
	}
}

func note(node protocol.NodeID, kind protocol.EventType, message string) protocol.Event {
	return protocol.Event{Type: kind, NodeID: node, Message: message, Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}
}

func (t busTrial) inOrder() {
	t.publish() // Neither events nor subscribers are required.
	first, second := t.subscribe(protocol.EventFilter{}), t.subscribe(protocol.EventFilter{})
	var events []protocol.Event
	for i := range 20 {
		events = append(events, note(protocol.NodeID(strconv.Itoa(i%3)), protocol.SessionNote, strconv.Itoa(i)))
	}
	for batch := range slices.Chunk(events, 7) {
		t.publish(batch...)
	}
	t.want(first, events...)
	t.want(second, events...)
}

func (t busTrial) whole() {
	events := t.subscribe(protocol.EventFilter{})
	e := note("node", protocol.SessionEnded, "two\nlines")
	e.NodeURL, e.Revision, e.Registered, e.Slot = "http://node.invalid", 1<<60+1, true, "slot"
	e.Session, e.Reason, e.Payload = new(sampleSession("s")), protocol.EndIdle, json.RawMessage(`{"a":[1]}`)
	t.publish(e)
	t.want(events, e)
}

func (t busTrial) filters() {
	beats := []protocol.EventType{protocol.NodeHeartbeat, protocol.NodeStopped}
	filters := []protocol.EventFilter{{}, {Types: beats}, {NodeID: "a"}, {NodeID: "a", Types: beats}}
	var subscriptions []<-chan protocol.Event
	for _, filter := range filters {
		subscriptions = append(subscriptions, t.subscribe(filter))
	}
	// Every filter selects the last, so nothing that should be left out can hide behind it.
	events := []protocol.Event{
		note("", protocol.NodeHeartbeat, "1"), note("b", protocol.NodeAdded, "2"), note("a", protocol.NodeAdded, "3"),
		note("b", protocol.NodeHeartbeat, "4"), note("a", protocol.NodeHeartbeat, "5"), note("a", protocol.NodeStopped, "6"),
	}
	t.publish(events...)
	for i, filter := range filters {
		t.want(subscriptions[i], slices.DeleteFunc(slices.Clone(events), func(e protocol.Event) bool { return !filter.Match(e) })...)
	}
}

func (t busTrial) liveOnReturn() {
	for i := range 10 {
		e := note(protocol.NodeID(strconv.Itoa(i)), protocol.NodeAdded, "")
		events := t.subscribe(protocol.EventFilter{NodeID: e.NodeID})
		t.publish(e)
		t.want(events, e)
	}
}

func (t busTrial) slowReader() {
	t.subscribe(protocol.EventFilter{})
	attentive := t.subscribe(protocol.EventFilter{Types: []protocol.EventType{protocol.NodeAdded}})
	// More, in number and in bytes, than channels and sockets hold.
	flood := slices.Repeat([]protocol.Event{note("a", protocol.SessionNote, strings.Repeat("x", 256))}, 500)
	last := note("a", protocol.NodeAdded, "last")
	published := t.inBackground(func() (_ protocol.Session, err error) {
		for i := 0; i < 40 && err == nil; i++ {
			err = t.bus.Publish(t.ctx, flood...)
		}
		return protocol.Session{}, err
	})
	t.ok("Publish", receive(t.trial, "Publish, which must not wait for a reader", published).err)
	// A bus may itself lose events in such a flood.
	t.eventually("another subscriber hears an event", func() bool {
		t.publish(last)
		select {
		case _, open := <-attentive:
			return open
		case <-time.After(10 * time.Millisecond):
			return false
		}
	})
}

func (t busTrial) closes() {
	ctx, cancel := t.cancellable()
	defer cancel()
	leaving, err := t.bus.Subscribe(ctx, protocol.EventFilter{})
	t.ok("Subscribe", err)
	staying := t.subscribe(protocol.EventFilter{})
	cancel()
	wantClosed(t.trial, leaving)
	again, e := t.subscribe(protocol.EventFilter{}), note("a", protocol.NodeAdded, "")
	t.publish(e)
	t.want(staying, e)
	t.want(again, e)
}
