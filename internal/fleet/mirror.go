package fleet

import (
	"context"
	"maps"
	"time"

	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/protocol"
)

const (
	// A router can ask the distributor instead, so the map is not worth a long wait.
	mapTimeout = time.Second
	// Past this, the next comparison with the whole map makes up for the rest.
	maxDirty = 100_000
)

// mirror keeps the session map a copy of the model's sessions.
type mirror struct {
	dirty map[protocol.SessionID]struct{}
	wake  lifecycle.Signal
}

func (m *mirror) touch(id protocol.SessionID) {
	if m.dirty == nil {
		m.dirty = map[protocol.SessionID]struct{}{}
	}
	if len(m.dirty) < maxDirty {
		m.dirty[id] = struct{}{}
	}
	m.wake.Set()
}

// store puts a new session in the map before its client hears of it, as the first
// command may go to a router that knows nothing else of it.
func (f *Fleet) store(ctx context.Context, s *protocol.Session) {
	err := f.write(ctx, s.ID, s)
	f.Lock()
	defer f.Unlock()
	if err != nil || f.sessions[s.ID] == nil {
		f.mirror.touch(s.ID)
	}
}

func (f *Fleet) write(ctx context.Context, id protocol.SessionID, s *protocol.Session) error {
	ctx, cancel := context.WithTimeout(ctx, mapTimeout)
	defer cancel()
	if s == nil {
		return f.cfg.Sessions.Remove(ctx, id)
	}
	return f.cfg.Sessions.Add(ctx, *s)
}

func (f *Fleet) runMirror(ctx context.Context) {
	ticker := time.NewTicker(f.cfg.CheckInterval)
	defer ticker.Stop()
	var (
		backoff lifecycle.Backoff
		strays  map[protocol.SessionID]bool
	)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			strays = f.compare(ctx, strays)
		case <-f.mirror.wake:
		}
		// The last round, after ctx has ended, leaves the map as the model is.
		if f.flush(context.WithoutCancel(ctx)) {
			backoff = lifecycle.Backoff{}
		} else {
			backoff.Wait(ctx)
		}
	}
}

func (f *Fleet) flush(ctx context.Context) (ok bool) {
	f.Lock()
	dirty := f.mirror.dirty
	f.mirror.dirty = nil
	f.Unlock()
	ok = true
	for id := range dirty {
		var session *protocol.Session
		f.Lock()
		if !ok {
			f.mirror.touch(id)
		} else if t := f.sessions[id]; t != nil {
			session = t.session
		}
		f.Unlock()
		if ok && f.write(ctx, id, session) != nil {
			ok = false
			f.Lock()
			f.mirror.touch(id)
			f.Unlock()
		}
	}
	return ok
}

// compare finds what the map lacks, as after its restart, and what it should not
// have. An entry must be a stray twice running, since another distributor may have
// added it a moment ago.
func (f *Fleet) compare(ctx context.Context, former map[protocol.SessionID]bool) (strays map[protocol.SessionID]bool) {
	ctx, cancel := context.WithTimeout(ctx, 10*mapTimeout)
	defer cancel()
	stored, err := f.cfg.Sessions.List(ctx)
	if err != nil {
		f.cfg.Log.Warn("cannot read the session map", "error", err)
		return former
	}
	strays = make(map[protocol.SessionID]bool, len(stored))
	for _, s := range stored {
		strays[s.ID] = true
	}
	f.Lock()
	defer f.Unlock()
	for id := range f.sessions {
		if !strays[id] {
			f.mirror.touch(id)
		}
		delete(strays, id)
	}
	for id := range strays {
		if former[id] {
			f.mirror.touch(id)
		}
	}
	return maps.Collect(maps.All(strays)) // A map keeps the room of its deleted keys.
}
