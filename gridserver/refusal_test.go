package gridserver_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wdgrid/grid/protocol"
)

func TestANodeThatShowsRoomAndRefusesIsNotAskedInATightLoop(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.hub()
		var asked atomic.Int32
		c.node("a", withSlots(c.driver, 2), behind(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path == "/se/grid/node/session" && asked.Add(1) <= 50 {
				protocol.WriteError(w, protocol.ErrBusy.Errorf("no room"))
				return
			}
			next.ServeHTTP(w, r)
		}))
		pending := c.ask()
		if pending.Answered() {
			c.Errorf("the node was asked %d times with no pause", asked.Load())
		}
		c.served(time.Minute, pending).Quit()
	})
}
