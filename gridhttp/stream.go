package gridhttp

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wdgrid/grid/protocol"
)

const (
	// pulse is the longest silence on a stream. A node's subscription has the slow
	// one, as there may be thousands and little hangs on each.
	pulse     = 2 * time.Second
	slowPulse = 20 * time.Second
	// A reader gives up after this many pulses have not come.
	missedPulses = 3
)

// result is the one item of a stream that stands for a call that waits.
type result[T any] struct {
	Value T               `json:"value,omitzero"`
	Error *protocol.Error `json:"error,omitempty"`
}

// writeStream sends items until the channel closes, the caller leaves, or the
// handler is done.
func writeStream[T any](c HandlerConfig, w http.ResponseWriter, r *http.Request, silence time.Duration, items <-chan T) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	w.Header().Set(pulseHeader, strconv.FormatInt(silence.Milliseconds(), 10))
	// The connection may go on to serve a call that has no deadline.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	ticker := time.NewTicker(silence)
	defer ticker.Stop()
	encoder := json.NewEncoder(w)
	for err := error(nil); err == nil; {
		// Items that are ready share one write.
		if len(items) == 0 && control.Flush() != nil {
			return
		}
		select {
		case item, open := <-items:
			if !open {
				return
			}
			_ = control.SetWriteDeadline(time.Now().Add(missedPulses * silence))
			err = encoder.Encode(item)
		case <-ticker.C:
			_ = control.SetWriteDeadline(time.Now().Add(missedPulses * silence))
			_, err = io.WriteString(w, "\n")
		case <-r.Context().Done():
			return
		case <-c.Done:
			return
		}
	}
}

// waiting serves a call that may take long.
func waiting[In, Out any](c HandlerConfig, call func(ctx context.Context, r *http.Request, in In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in, ok := readBody[In](w, r)
		if !ok {
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		answer := make(chan result[Out], 1)
		var group errgroup.Group
		group.Go(func() error {
			defer close(answer)
			out, err := call(ctx, r, in)
			if err != nil {
				answer <- result[Out]{Error: wireError(err)}
			} else {
				answer <- result[Out]{Value: out}
			}
			return nil
		})
		writeStream(c, w, r, pulse, answer)
		cancel()
		_ = group.Wait()
		// A shutdown must not swallow a session that was made at the last moment.
		for late := range answer {
			_ = json.NewEncoder(w).Encode(late)
		}
	}
}

// stream is the reading side. It fails if the peer falls silent.
type stream[T any] struct {
	peer     peer
	ctx      context.Context
	body     io.Closer
	lines    *bufio.Reader
	watchdog *time.Timer
	patience time.Duration
	stop     func()
	// pulsed, if set, is called for each pulse.
	pulsed func()
}

func openStream[T, In any](ctx context.Context, p peer, path string, in In) (*stream[T], error) {
	ctx, watchdog, stop := p.silentAfter(ctx, missedPulses*pulse)
	resp, err := send(ctx, p, http.MethodPost, path, in)
	if err != nil {
		stop()
		return nil, err
	}
	watchdog.Stop()
	millis, _ := strconv.Atoi(resp.Header.Get(pulseHeader))
	return &stream[T]{
		peer: p, ctx: ctx, body: resp.Body, lines: bufio.NewReaderSize(resp.Body, 512), watchdog: watchdog, stop: stop,
		patience: missedPulses * max(time.Duration(millis)*time.Millisecond, pulse),
	}, nil
}

func (s *stream[T]) next() (item T, err error) {
	defer s.watchdog.Stop()
	for {
		s.watchdog.Reset(s.patience)
		line, err := s.lines.ReadBytes('\n')
		if err == nil && len(line) == 1 {
			if s.pulsed != nil {
				s.pulsed()
			}
			continue
		}
		if err == nil {
			err = json.Unmarshal(line, &item)
		}
		if err != nil {
			return item, s.peer.unavailable(s.ctx, err)
		}
		return item, nil
	}
}

// finish reads a stream that is over to its end, so that its connection is kept.
func (s *stream[T]) finish() {
	_, _ = s.next()
	s.close()
}

func (s *stream[T]) close() {
	_ = s.body.Close()
	s.stop()
}

// follow returns the items at path as a channel, which closes when the stream does.
func follow[T, In any](ctx context.Context, p peer, path string, in In) (<-chan T, error) {
	s, err := openStream[T](ctx, p, path, in)
	if err != nil {
		return nil, err
	}
	items := make(chan T)
	// The closing of the channel is what tells its reader that this has ended.
	go func() {
		defer close(items)
		defer s.close()
		for item, err := s.next(); err == nil; item, err = s.next() {
			select {
			case items <- item:
			case <-ctx.Done():
				return
			}
		}
	}()
	return items, nil
}

// await makes a call that may take long.
func await[Out, In any](ctx context.Context, p peer, path string, in In) (out Out, err error) {
	s, err := openStream[result[Out]](ctx, p, path, in)
	if err != nil {
		return out, err
	}
	answer, err := s.next()
	if err != nil {
		s.close()
		return out, err
	}
	s.finish()
	if answer.Error != nil {
		return out, answer.Error
	}
	return answer.Value, nil
}
