package front

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/wdgrid/grid/internal/guard"
	"github.com/wdgrid/grid/protocol"
)

func (f *Front) serveNewSession(w http.ResponseWriter, r *http.Request, identity string) {
	request, err := f.readRequest(r)
	if err != nil {
		protocol.WriteError(w, err)
		return
	}
	request.Identity = identity
	// Clients dial their sockets with no headers, so the URL must be the proof.
	var token string
	if f.cfg.Guard.HasCredentials() {
		token = rand.Text()
		request.SocketTokenHash = guard.HashToken(token)
	}
	if err := f.admit(w, r, request, token); err != nil {
		failure := forClient(err)
		if failure.Dialect = request.Dialect; failure.Code == protocol.ErrUnknown {
			failure.Code = protocol.ErrSessionNotCreated
		}
		protocol.WriteError(w, failure)
	}
}

func (f *Front) readRequest(r *http.Request) (protocol.SessionRequest, error) {
	if r.ContentLength > protocol.MaxNewSessionSize {
		return protocol.SessionRequest{}, protocol.ErrInvalidArgument.Errorf(
			"the new-session body is over the limit of %d MiB", protocol.MaxNewSessionSize>>20)
	}
	// Only once the body has been read to its end does the server notice a hang-up.
	body, err := io.ReadAll(io.LimitReader(r.Body, protocol.MaxNewSessionSize+1))
	if err != nil {
		return protocol.SessionRequest{}, protocol.ErrInvalidArgument.Errorf("the new-session body broke off: %v", err)
	}
	// A body read from a file that a Windows editor saved begins with a byte order mark.
	request, err := protocol.ParseNewSession(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if err != nil {
		return request, err
	}
	if priority, most := request.Options.Priority, f.cfg.MaxPriority; priority > most || priority < -most {
		failure := protocol.ErrInvalidArgument.Errorf("%s: priority must be from %d to %d on this grid", protocol.OptionsKey, -most, most)
		failure.Dialect = request.Dialect
		return request, failure
	}
	request.ID, request.TraceHeaders = protocol.NewID[protocol.RequestID](), map[string]string{}
	for _, name := range []string{"Traceparent", "Tracestate"} {
		if value := r.Header.Get(name); value != "" {
			request.TraceHeaders[strings.ToLower(name)] = value
		}
	}
	return request, nil
}

// admit waits for the session, and either gives it to the client or stops it.
func (f *Front) admit(w http.ResponseWriter, r *http.Request, request protocol.SessionRequest, token string) error {
	release, ok := f.admitting.Hold()
	if !ok {
		return errShuttingDown()
	}
	defer release()
	// The wait is the queue's to limit, whatever the embedding server's timeouts.
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{})

	session, err := f.submit(r.Context(), request)
	if err != nil {
		return err
	}
	to, err := f.remember(session)
	if err != nil {
		return err
	}
	session.Dialect = request.Dialect
	session.Capabilities = f.withSocketURLs(session, r, request, token)
	if r.Context().Err() == nil && protocol.WriteNewSession(w, session) == nil {
		if err := control.Flush(); err == nil || errors.Is(err, http.ErrNotSupported) {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), outageLimit)
	defer cancel()
	if err := to.node.StopSession(ctx, session.ID, protocol.EndClientLeft); err != nil && !errors.Is(err, protocol.ErrInvalidSessionID) {
		f.cfg.Log.Warn("cannot stop a session whose client left, so it is left to its idle limit", "session", session.ID, "error", err)
	}
	if r.Context().Err() != nil {
		return protocol.ErrSessionNotCreated.Errorf("the request was called off: %v", context.Cause(r.Context()))
	}
	return nil
}

func (f *Front) submit(ctx context.Context, request protocol.SessionRequest) (protocol.Session, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.admitting.Context(), cancel)()
	done := f.cfg.RequestHooks.Begin(request)
	again := false
	session, err := outlast(ctx, func() (protocol.Session, error) {
		// Under the same id, the request gets any session that was lost on its way here.
		session, err := f.cfg.Submit(ctx, request)
		if again && errors.Is(err, protocol.ErrInvalidArgument) {
			// The queue still holds the id, for a connection that it does not know is dead.
			request.ID = protocol.NewID[protocol.RequestID]()
			session, err = f.cfg.Submit(ctx, request)
		}
		again = true
		return session, err
	})
	if err != nil && f.admitting.Context().Err() != nil {
		err = errShuttingDown()
	}
	if len(f.cfg.RequestHooks) > 0 {
		done(session.Redacted(), err)
	}
	return session, err
}
