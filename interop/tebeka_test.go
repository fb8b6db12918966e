//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tebeka/selenium"
	"github.com/tebeka/selenium/chrome"
)

func TestTebekaDrivesRealBrowsers(t *testing.T) {
	t.Run("in W3C", func(t *testing.T) {
		onEachBrowser(t, func(t *testing.T, grid, browser string) {
			runTebeka(t, grid, selenium.Capabilities{"browserName": browser})
		})
	})
	t.Run("in JSON Wire", func(t *testing.T) {
		onEachBrowser(t, func(t *testing.T, grid, browser string) {
			caps := selenium.Capabilities{"browserName": browser}
			caps.AddChrome(chrome.Capabilities{}) // It says w3c: false.
			runTebeka(t, grid, caps)
		})
	})
}

// got carries a call's results to where the test is at hand.
type got[T any] struct {
	value T
	err   error
}

func call[T any](value T, err error) got[T] { return got[T]{value, err} }

func (g got[T]) get(t *testing.T) T {
	t.Helper()
	check(t, g.err)
	return g.value
}

func (g got[T]) want(t *testing.T, want T) {
	t.Helper()
	if diff := cmp.Diff(want, g.get(t)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runTebeka(t *testing.T, grid string, caps selenium.Capabilities) {
	wd := call(selenium.NewRemote(caps, grid)).get(t)
	defer func() { check(t, wd.Quit()) }()
	check(t, wd.SetImplicitWaitTimeout(0))
	check(t, wd.Get(servePages(t)+"/main.html"))
	call(wd.Title()).want(t, "Main")
	if _, err := wd.FindElement(selenium.ByID, "absent"); err == nil || !strings.Contains(err.Error(), "no such element") {
		t.Errorf("finding a missing element gave %v", err)
	}
	call(call(wd.FindElement(selenium.ByClassName, "two")).get(t).Text()).want(t, "Link")

	field := call(wd.FindElement(selenium.ByName, "q")).get(t)
	check(t, field.Clear())
	check(t, field.SendKeys("abc"))
	call(wd.ExecuteScript("return arguments[0].value", []any{field})).want(t, "abc")

	box := call(wd.FindElement(selenium.ByID, "box")).get(t)
	call(box.Size()).want(t, &selenium.Size{Width: 100, Height: 50})
	call(wd.ExecuteScript("window.takeEvents()", nil)).get(t)
	check(t, box.MoveTo(5, 7))
	check(t, wd.Click(selenium.LeftButton))
	call(wd.ExecuteScript("return window.takeEvents('click')", nil)).want(t, []any{"click box 5,7"})

	check(t, wd.AddCookie(&selenium.Cookie{Name: "a", Value: "1", Path: "/", Expiry: 4102444800}))
	call(wd.ExecuteScript("return document.cookie", nil)).want(t, "a=1")
	check(t, wd.ResizeWindow("", 900, 700))
	check(t, field.Submit())
	call(wd.Title()).want(t, "Other")
}
