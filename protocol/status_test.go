package protocol_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wdgrid/grid/protocol"
)

func TestNodeStatusInBothSpellings(t *testing.T) {
	started, stereotype := time.Date(2026, 5, 4, 3, 2, 1, 0, time.UTC), protocol.Capabilities{"browserName": "chrome"}
	want := protocol.NodeStatus{
		NodeID: "n", Availability: protocol.Draining, ExternalURL: "http://node:5555", MaxSessionCount: 2,
		LastSessionCreated: started.UnixMilli(), Version: "1", OSInfo: protocol.OSInfo{Arch: "amd64", Name: "Linux", Version: "6"},
		Slots: []protocol.Slot{
			{ID: "a", Stereotype: stereotype},
			{ID: "b", Stereotype: stereotype, LastStarted: started, Session: &protocol.Session{
				ID: "s", URI: "http://node:5555", NodeID: "n", StartTime: started, Stereotype: stereotype, Capabilities: stereotype,
			}},
		},
	}
	const shared = `"nodeId":"n","version":"1","osInfo":{"arch":"amd64","name":"Linux","version":"6"},`
	const chrome, at = `{"browserName":"chrome"}`, `"2026-05-04T03:02:01Z"`

	var own protocol.NodeStatus
	err := json.Unmarshal([]byte(`{`+shared+`"availability":"draining","externalUrl":"http://node:5555","maxSessionCount":2,
		"lastSessionCreated":1777863721000,"slots":[{"id":"a","stereotype":`+chrome+`,"session":null},
		{"id":"b","lastStarted":`+at+`,"stereotype":`+chrome+`,"sessionObject":{"sessionId":"s","uri":"http://node:5555",
		"nodeId":"n","startTime":`+at+`,"stereotype":`+chrome+`,"capabilities":`+chrome+`}}]}`), &own)
	if diff := cmp.Diff(want, own); err != nil || diff != "" {
		t.Errorf("our spelling: %v\n%s", err, diff)
	}

	var java protocol.SeleniumNode
	err = json.Unmarshal([]byte(`{`+shared+`"availability":"DRAINING","externalUri":"http://node:5555","maxSessions":2,"slots":[
		{"id":{"hostId":"n","id":"a"},"lastStarted":"1970-01-01T00:00:00Z","stereotype":`+chrome+`,"session":null},
		{"id":{"hostId":"n","id":"b"},"lastStarted":`+at+`,"stereotype":`+chrome+`,"session":{"sessionId":"s","uri":"http://node:5555",
		"start":`+at+`,"stereotype":`+chrome+`,"capabilities":`+chrome+`}}]}`), &java)
	if diff := cmp.Diff(want, java.Status()) + cmp.Diff(java, want.Selenium()); err != nil || diff != "" {
		t.Errorf("Selenium's spelling: %v\n%s", err, diff)
	}

	want.Slots[1].Session.ID = ""
	if starting := want.Selenium(); starting.Slots[1].Session.ID != "reserved" || starting.Status().Slots[1].Session.ID != "" {
		t.Errorf("a starting session is spelled %q", starting.Slots[1].Session.ID)
	}
}
