// Package lifecycle runs a component's goroutines, so that it can stop them all
// and know when they are gone.
package lifecycle

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Group is a set of goroutines that share one context.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.RWMutex
	tasks  errgroup.Group
	holds  sync.WaitGroup
}

// NewGroup returns an empty group.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Context ends when Stop is called.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs task, unless the group has stopped, and reports which.
func (g *Group) Go(task func(ctx context.Context)) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.tasks.Go(func() error {
		task(g.ctx)
		return nil
	})
	return true
}

// Hold makes Stop wait, as for a task, until release is called. It is for work
// on a goroutine that someone else started.
func (g *Group) Hold() (release func(), ok bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		return nil, false
	}
	g.holds.Add(1)
	return g.holds.Done, true
}

// Stop ends the context and waits for every task. It may be called again.
func (g *Group) Stop() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	_ = g.tasks.Wait() // No task returns an error.
	g.holds.Wait()
}
