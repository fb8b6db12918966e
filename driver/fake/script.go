package fake

import (
	"net/http"
	"time"

	"github.com/wdgrid/grid/protocol"
)

// Reply returns a handler that answers with value, as a W3C success.
func Reply[T any](value T) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reply(w, value) })
}

// Fail returns a handler that answers with err, as a WebDriver error.
func Fail(err error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { protocol.WriteError(w, err) })
}

// Delay returns a handler that waits for d and then calls next. As in a real
// driver, the command runs even if its caller has left by then. Only the stop or
// crash of a driver from [Driver.Start] cuts the wait short.
func Delay(d time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var stopped <-chan struct{}
		if p := processOf(r); p != nil {
			stopped = p.life.Done()
		}
		select {
		case <-time.After(d):
			next.ServeHTTP(w, r)
		case <-stopped:
			panic(http.ErrAbortHandler)
		}
	})
}

// Hang returns a handler that never answers. It ends when its caller leaves or
// its driver stops.
func Hang() http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		drain(r) // A server notices a hang-up only once the body is read.
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	})
}

func reply[T any](w http.ResponseWriter, value T) {
	_ = protocol.WriteValue(w, value) // Nobody is left to tell.
}
