package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/gridtest"
	"github.com/wdgrid/grid/protocol"
)

func TestCommandsAreListedWithDurationAndErrorButNoBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := watch(t, Config{}, gridtest.InMemory())
		g.Fake.Handle("POST /session/{id}/url", fake.Delay(2*time.Second, g.Fake.Default()))
		g.Fake.Handle("POST /session/{id}/element", fake.Fail(protocol.ErrNoSuchElement.Errorf("no such element: #pay\n(Session info: chrome)")))
		g.Fake.Handle("POST /session/{id}/element/{e}/value", fake.Fail(protocol.ErrUnknown.Errorf("cannot type hunter2")))
		s := g.client.Open(named("chrome", "pays").With(protocol.Capabilities{"acme:password": "hunter2"}))
		s.Must("POST", "/url", `{"url":"http://shop.test/?hunter2"}`)
		_, _ = s.Command("POST", "/element", `{}`)
		_, _ = s.Command("POST", "/element/f.1D2.e.7/value", `{"text":"hunter2"}`)
		_, _ = s.Command("GET", "/acme/"+strings.Repeat("x", 5000), "")
		s.Quit()
		synctest.Wait()

		got := readSession(s)
		want := []commandRow{
			{Name: "Quit", Method: "DELETE"},
			{Method: "GET", Path: "/acme/" + strings.Repeat("x", 29) + "…", Error: got.Commands[1].Error},
			{Name: "Send keys", Method: "POST", Path: "/element/*/value", Error: "unknown error"},
			{Name: "Find element", Method: "POST", Path: "/element", Error: "no such element: #pay"},
			{Name: "Navigate", Method: "POST", Path: "/url", Took: 2000},
		}
		if diff := cmp.Diff(want, got.Commands, cmpopts.IgnoreFields(commandRow{}, "Began")); diff != "" {
			t.Errorf("commands (-want +got):\n%s", diff)
		}
		if long := got.Commands[1].Error; !strings.HasPrefix(long, "unknown command") || len(long) > 300 {
			t.Errorf("a long error was kept as %q", long)
		}
		if got.Name != "pays" || got.Reason != protocol.EndQuit || got.Ended-got.Started != 2000 {
			t.Errorf("the session is %+v", got.sessionRow)
		}
		if body, _ := act(g.client, "GET", "sessions/"+string(s.ID)); strings.Contains(string(body), "hunter2") {
			t.Errorf("a secret is shown: %s", body)
		}
	})
}

func TestACommandThatHangsOutlastsLaterOnesAndIsCalledStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := watch(t, Config{}, gridtest.InMemory())
		g.Fake.Handle("POST /session/{id}/execute/async", fake.Hang())
		s := g.client.Open(named("chrome", "hangs"))
		hang(t, s)
		for range 2 * maxTrail {
			s.Must("GET", "/title", "")
		}
		got := readSession(s)
		if first := got.Commands[0]; first.Name != "Execute async script" || !first.Running || *got.Last != first {
			t.Errorf("the first command is %+v, and the last is said to be %+v", first, got.Last)
		}
		if len(got.Commands) != maxTrail+1 || got.CommandCount != 2*maxTrail+1 {
			t.Errorf("%d commands are listed of %d", len(got.Commands), got.CommandCount)
		}
		if stuck := read[overview](g.client, "overview").View.Stuck; len(stuck) != 0 {
			t.Errorf("stuck at once: %+v", stuck)
		}
		time.Sleep(stuckAfter + time.Second)
		if stuck := read[overview](g.client, "overview").View.Stuck; len(stuck) != 1 || stuck[0].ID != s.ID {
			t.Errorf("stuck: %+v", stuck)
		}
	})
}

func TestThePlotHoldsTheLastHourThoughNobodyLooked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := watch(t, Config{}, gridtest.InMemory())
		time.Sleep(2*time.Hour + time.Second)
		for range 4 {
			g.client.Open(named("chrome", "runs"))
		}
		waiter := g.client.Ask(named("chrome", "waits"))
		time.Sleep(time.Minute)
		waiter.HangUp()
		time.Sleep(10 * time.Minute)

		got := read[overview](g.client, "overview")
		trend, busy := got.View.Trend, 0
		for _, p := range trend {
			if p.Running == 4 && p.Queued == 1 {
				busy++
			}
		}
		if reach := time.Duration(got.Now-trend[0].Time) * time.Millisecond; reach > time.Hour+trendStep || reach < time.Hour-trendStep {
			t.Errorf("the plot reaches back %s", reach)
		}
		if want := int(time.Minute / trendStep); busy != want || trend[len(trend)-1].Running != 0 {
			t.Errorf("%d points show the busy minute, want %d; the last is %+v", busy, want, trend[len(trend)-1])
		}
	})
}

func title(id protocol.SessionID) *http.Request {
	return &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/session/" + string(id) + "/title"}}
}

func held(j *journal) (trails, steps int) {
	for _, t := range j.trails.Range {
		trails, steps = trails+1, steps+cap(t.(*trail).steps.items)
	}
	return trails, steps
}

func TestOnlyTheLatestEndsAndRefusalsAreKept(t *testing.T) {
	j := newJournal()
	const total = 5 * maxEnded
	for i := range total {
		session := protocol.Session{ID: protocol.SessionID(fmt.Sprint(i))}
		j.command(title(session.ID))(http.StatusOK, nil)
		j.end(session, protocol.EndQuit, "")
		j.end(session, protocol.EndQuit, "") // The bus may double an event.
		j.request(protocol.SessionRequest{})(protocol.Session{}, protocol.ErrQueueFull)
	}
	endings := j.endings()
	if trails, _ := held(j); trails != maxEnded || j.trailCount.Load() != maxEnded || len(endings) != maxEnded || len(j.refused()) != maxRefusals {
		t.Errorf("kept %d trails, %d endings and %d refusals", trails, len(endings), len(j.refused()))
	}
	if first := endings[0].session.ID; first != protocol.SessionID(fmt.Sprint(total-1)) {
		t.Errorf("the latest to end is %s", first)
	}
}

func TestAKnownReasonOutranksAnUnknownOne(t *testing.T) {
	for _, order := range [][]protocol.EndReason{{protocol.EndUnknown, protocol.EndIdle}, {protocol.EndIdle, protocol.EndUnknown}} {
		j := newJournal()
		for _, reason := range order {
			j.end(protocol.Session{ID: "a"}, reason, "")
		}
		if endings := j.endings(); len(endings) != 1 || endings[0].reason != protocol.EndIdle {
			t.Errorf("after %q there are %d endings, the first for %q", order, len(endings), endings[0].reason)
		}
	}
}

func TestTrailsAreShortWhenSessionsAreMany(t *testing.T) {
	j := newJournal()
	const sessions = 20_000
	requests := make([]*http.Request, sessions)
	for i := range requests {
		requests[i] = title(protocol.SessionID(fmt.Sprint(i)))
	}
	for range minTrail + 2 {
		for _, r := range requests {
			j.command(r)(http.StatusOK, nil)
		}
	}
	if _, steps := held(j); steps != sessions*minTrail || unsafe.Sizeof(step{}) > 64 {
		t.Errorf("%d sessions hold %d steps of %d bytes", sessions, steps, unsafe.Sizeof(step{}))
	}
}

func TestATrailIsDroppedIfItsSessionsEndWasNeverHeardOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := watch(t, Config{}, gridtest.InMemory())
		s := g.client.Open(named("chrome", "runs"))
		s.Must("GET", "/title", "")
		j := g.dashboard.journal
		j.command(title("stray"))(http.StatusOK, nil)
		time.Sleep(2 * strayAfter)
		if j.find("stray") != nil || len(readSession(s).Commands) != 1 {
			t.Errorf("the stray trail is %v, and the live one %v", j.find("stray"), readSession(s).Commands)
		}
	})
}

func TestHugeCapabilitiesAreNotKeptAfterTheirSession(t *testing.T) {
	j := newJournal()
	j.end(protocol.Session{ID: "a", Capabilities: named("chrome", "big").With(protocol.Capabilities{"se:list": make([]any, 100_000)})}, protocol.EndQuit, "")
	if kept := j.endingOf("a").session.Capabilities; kept["se:list"] != nil || kept.Text(nameKey) != "big" {
		t.Errorf("kept %.200s", kept)
	}
}

func TestASessionWithAnEndedOnesIDStartsAfresh(t *testing.T) {
	j := newJournal()
	j.command(title("same"))(http.StatusOK, nil)
	j.end(protocol.Session{ID: "same", RequestID: "first"}, protocol.EndQuit, "")
	j.request(protocol.SessionRequest{})(protocol.Session{ID: "same", RequestID: "second"}, nil)
	if j.find("same") != nil {
		t.Error("the new session has the old one's commands")
	}
}

func TestRecordingACommandAllocatesNothing(t *testing.T) {
	hook, r := New(Config{}).RouterHooks().Command, title("a")
	for _, err := range []error{nil, protocol.ErrNoSuchElement.Errorf("#pay")} {
		if allocs := testing.AllocsPerRun(1000, func() { hook(r)(http.StatusOK, err) }); allocs != 0 {
			t.Errorf("with the error %v: %v allocations", err, allocs)
		}
	}
}
