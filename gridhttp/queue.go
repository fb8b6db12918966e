package gridhttp

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/internal/lifecycle"
	"github.com/wdgrid/grid/internal/queuerules"
	"github.com/wdgrid/grid/protocol"
)

const (
	requestPath = QueuePath + "session/"
	claimPath   = QueuePath + "claim/"
	// How long a caller that has left waits to learn whether it got a session.
	withdrawTimeout = 2 * time.Second
)

// QueueHandler serves queue under [QueuePath].
func QueueHandler(queue grid.Queue, cfg HandlerConfig) http.Handler {
	mux := newMux()
	mux.Handle("POST "+QueuePath+"session", waiting(cfg,
		func(ctx context.Context, _ *http.Request, request protocol.SessionRequest) (protocol.Session, error) {
			return queue.Submit(ctx, request)
		}))
	mux.HandleFunc("POST "+QueuePath+"watch", func(w http.ResponseWriter, r *http.Request) {
		if _, ok := readBody[none](w, r); !ok {
			return
		}
		if changes, err := queue.Watch(r.Context()); err != nil {
			writeError(w, err)
		} else {
			writeStream(cfg, w, r, pulse, changes)
		}
	})
	mux.Handle("GET "+QueuePath+"requests", query(func(r *http.Request, _ none) ([]protocol.SessionRequest, error) {
		return queue.List(r.Context())
	}))
	mux.Handle("POST "+requestPath+"{id}/reason", action(func(r *http.Request, reason string) error {
		return queue.Explain(r.Context(), requestID(r), reason)
	}))
	mux.Handle("POST "+requestPath+"{id}/reject", action(func(r *http.Request, answer protocol.Error) error {
		return queue.Reject(r.Context(), requestID(r), &answer)
	}))

	claims := &claimTable{queue: queue, cfg: cfg, open: map[string]openClaim{}}
	mux.HandleFunc("POST "+requestPath+"{id}/claim", claims.serveClaim)
	mux.Handle("POST "+claimPath+"{id}/success", settlement(claims, grid.Claim.Complete))
	mux.Handle("POST "+claimPath+"{id}/retry", settlement(claims, grid.Claim.Release))
	mux.Handle("POST "+claimPath+"{id}/failure", settlement(claims, func(c grid.Claim, ctx context.Context, answer protocol.Error) error {
		return c.Fail(ctx, &answer)
	}))
	return cfg.Protect(mux)
}

// claimTable holds the claims that are not settled. Each lasts as long as the
// response that gave its token, so one whose holder dies lapses at once.
type claimTable struct {
	queue grid.Queue
	cfg   HandlerConfig
	mu    sync.Mutex
	open  map[string]openClaim
}

type openClaim struct {
	grid.Claim
	stream chan string
}

func (t *claimTable) serveClaim(w http.ResponseWriter, r *http.Request) {
	if _, ok := readBody[none](w, r); !ok {
		return
	}
	claim, err := t.queue.Claim(r.Context(), requestID(r))
	if err != nil {
		writeError(w, err)
		return
	}
	token, stream := rand.Text(), make(chan string, 1)
	stream <- token
	t.mu.Lock()
	t.open[token] = openClaim{claim, stream}
	t.mu.Unlock()
	writeStream(t.cfg, w, r, pulse, stream)
	t.take(token)
}

func (t *claimTable) take(token string) (openClaim, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	claim, ok := t.open[token]
	delete(t.open, token)
	return claim, ok
}

func settlement[In any](t *claimTable, settle func(grid.Claim, context.Context, In) error) http.Handler {
	return action(func(r *http.Request, in In) error {
		claim, ok := t.take(r.PathValue("id"))
		if !ok {
			return protocol.ErrRequestGone.Errorf("the claim is settled, or has lapsed")
		}
		defer close(claim.stream)
		return settle(claim.Claim, r.Context(), in)
	})
}

// Queue returns the queue that a [QueueHandler] serves at url.
func (c *Client) Queue(url string) (grid.Queue, error) {
	p, err := c.peer("queue", url)
	return orNil[grid.Queue](queueClient{p}, err)
}

type queueClient struct{ peer }

// Submit withdraws a request by a call of its own. Hanging up would lose a session
// that was already on its way.
func (q queueClient) Submit(ctx context.Context, request protocol.SessionRequest) (protocol.Session, error) {
	if ctx.Err() != nil {
		return protocol.Session{}, context.Cause(ctx)
	}
	if request.ID == "" {
		request.ID = protocol.NewID[protocol.RequestID]()
	}
	wait, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		defer hangUp()
		wait, cancel := context.WithTimeout(wait, withdrawTimeout)
		defer cancel()
		// The first tries may overtake the request itself.
		var backoff lifecycle.Backoff
		for again := true; again; again = backoff.Wait(wait) {
			_ = q.Reject(wait, request.ID, protocol.ErrRequestGone.Errorf("the client left"))
		}
	})()
	session, err := await[protocol.Session](wait, q.peer, QueuePath+"session", request)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return session, err
}

func (q queueClient) Watch(ctx context.Context) (<-chan protocol.QueueChange, error) {
	return follow[protocol.QueueChange, none](ctx, q.peer, QueuePath+"watch", nil)
}

func (q queueClient) Explain(ctx context.Context, id protocol.RequestID, reason string) error {
	return post(ctx, q.peer, requestPath+segment(id)+"/reason", reason)
}

func (q queueClient) List(ctx context.Context) ([]protocol.SessionRequest, error) {
	return get[[]protocol.SessionRequest](ctx, q.peer, QueuePath+"requests")
}

func (q queueClient) Reject(ctx context.Context, id protocol.RequestID, answer error) error {
	return post(ctx, q.peer, requestPath+segment(id)+"/reject", protocol.AsError(queuerules.Refusal(answer)))
}

func (q queueClient) Claim(ctx context.Context, id protocol.RequestID) (grid.Claim, error) {
	s, err := openStream[string, none](ctx, q.peer, requestPath+segment(id)+"/claim", nil)
	if err != nil {
		return nil, err
	}
	token, err := s.next()
	if err != nil {
		s.close()
		return nil, err
	}
	return &claimClient{stream: s, path: claimPath + token}, nil
}

type claimClient struct {
	stream *stream[string]
	path   string
	once   sync.Once
}

func settle[In any](ctx context.Context, c *claimClient, how string, in In) error {
	err := post(ctx, c.stream.peer, c.path+how, in)
	c.once.Do(func() {
		if err == nil {
			c.stream.finish()
		} else {
			c.stream.close()
		}
	})
	return err
}

func (c *claimClient) Complete(ctx context.Context, session protocol.Session) error {
	return settle(ctx, c, "/success", session)
}

func (c *claimClient) Fail(ctx context.Context, answer error) error {
	return settle(ctx, c, "/failure", protocol.AsError(queuerules.Refusal(answer)))
}

func (c *claimClient) Release(ctx context.Context, failedOn protocol.NodeID) error {
	return settle(ctx, c, "/retry", failedOn)
}
