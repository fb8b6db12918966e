package wdcommand

import (
	"testing"

	"github.com/wdgrid/grid/protocol"
)

func TestAFailureQuotesNoPassword(t *testing.T) {
	for _, test := range []struct {
		rest          string
		code          protocol.ErrorCode
		message, want string
	}{
		{"/execute/sync", "javascript error", `javascript error: Unexpected token 'h', "hunter2" is not valid JSON`, "javascript error"},
		{"/execute/async", "invalid element state", `'input[value=hunter2 x]' is not a valid selector.`, "invalid element state"},
		{"/goog/cdp/execute", "unknown error", "cannot set hunter2", "unknown error"},
		{"/url", "unknown error", "Reached error page: about:neterror?e=connectionFailure&u=http%3A//u%3Ahunter2%40shop.test/&c=UTF-8",
			"unknown error: Reached error page: about:neterror?e=connectionFailure"},
		{"/element", "no such element", "no such element: #pay\n(Session info)", "no such element: #pay"},
	} {
		if got := Failure(KindOf("POST", test.rest), test.rest, test.code.Errorf("%s", test.message)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.rest, got, test.want)
		}
	}
}
