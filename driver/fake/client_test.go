package fake_test

import (
	"bytes"
	"fmt"
	"image/png"
	"log"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tebeka/selenium"

	"github.com/wdgrid/grid/driver/fake"
	"github.com/wdgrid/grid/protocol"
)

func Example() {
	f := fake.New()
	f.Handle("GET /session/{id}/title", fake.Reply("Checkout"))
	f.Handle("POST /session/{id}/element", fake.Fail(protocol.ErrNoSuchElement.Errorf("the basket is empty")))
	server := httptest.NewServer(f)

	browser, err := selenium.NewRemote(selenium.Capabilities{"browserName": "chrome"}, server.URL)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(browser.Title())
	_, err = browser.FindElement(selenium.ByID, "pay")
	fmt.Println(err)
	server.Close()
	// Output:
	// Checkout <nil>
	// no such element: the basket is empty
}

func TestARealClientGetsPlausibleAnswers(t *testing.T) {
	f := fake.New()
	server := httptest.NewServer(f)
	defer server.Close()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	browser, err := selenium.NewRemote(selenium.Capabilities{"browserName": "chrome"}, server.URL)
	check(err)
	check(browser.SetImplicitWaitTimeout(time.Second))
	check(browser.Get("http://shop.invalid/"))
	url, err := browser.CurrentURL()
	check(err)
	element, err := browser.FindElement(selenium.ByCSSSelector, "a")
	check(err)
	check(element.Click())
	_, err = browser.ExecuteScript("return 1", nil)
	check(err)
	shot, err := browser.Screenshot()
	check(err)
	_, err = png.Decode(bytes.NewReader(shot))
	check(err)
	check(browser.AddCookie(&selenium.Cookie{Name: "flavour", Value: "oat"}))
	cookie, err := browser.GetCookie("flavour")
	check(err)
	window, err := browser.CurrentWindowHandle()
	check(err)
	if diff := cmp.Diff([]string{"http://shop.invalid/", "oat", "window-1"}, []string{url, cookie.Value, window}); diff != "" {
		t.Error(diff)
	}
	check(browser.Close())
	if live := f.Sessions(); len(live) != 0 {
		t.Errorf("sessions after the last window closed: %v", live)
	}
}
