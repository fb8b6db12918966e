// Package multibus lets a node belong to several hubs at once, and carry on while
// any of them is up.
package multibus

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/wdgrid/grid/internal/feed"
	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/internal/outbox"
	"github.com/wdgrid/grid/internal/parts"
	"github.com/wdgrid/grid/protocol"
)

const backlog = 1024

// Bus publishes to every one of its buses, and hears them all. Each has its own
// outbox, so one that hangs delays no other.
type Bus struct {
	buses    []parts.EventBus
	outboxes []*outbox.Outbox
	tasks    *lifecycle.Group

	mu       sync.Mutex
	failures []error // of each bus's last publication
}

// New returns a bus that must be closed.
func New(buses []parts.EventBus) *Bus {
	b := &Bus{buses: buses, tasks: lifecycle.NewGroup(), failures: make([]error, len(buses))}
	for i, bus := range buses {
		box := outbox.New(bus, func(err error) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.failures[i] = err
		})
		b.outboxes = append(b.outboxes, box)
		b.tasks.Go(box.Run)
	}
	return b
}

// Publish fails only if the last publication failed on every bus.
func (b *Bus) Publish(_ context.Context, events ...protocol.Event) error {
	for _, box := range b.outboxes {
		for _, e := range events {
			box.Send(e)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Contains(b.failures, nil) {
		return nil
	}
	return errors.Join(b.failures...)
}

// Subscribe follows every bus, through its outages, until ctx ends.
func (b *Bus) Subscribe(ctx context.Context, filter protocol.EventFilter) (<-chan protocol.Event, error) {
	merged, followers := feed.New[protocol.Event](backlog), lifecycle.NewGroup()
	for _, bus := range b.buses {
		stream := lifecycle.Stream[protocol.Event]{
			Open: func(ctx context.Context) (<-chan protocol.Event, error) { return bus.Subscribe(ctx, filter) },
			Item: func(e protocol.Event) { merged.Send(e) },
		}
		followers.Go(func(ctx context.Context) { stream.Follow(ctx, followers) })
	}
	context.AfterFunc(ctx, func() {
		followers.Stop()
		merged.Close()
	})
	return merged.C, nil
}

// Close publishes what is left.
func (b *Bus) Close() { b.tasks.Stop() }
