// Package census counts a grid's slots and requests, so that the dashboard and the
// metrics agree on what is free and who waits.
package census

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/wdgrid/grid/protocol"
)

// Slots counts the slots of one browser. Each is in exactly one state.
type Slots struct {
	Browser  string `json:"browser"`
	Running  int    `json:"running"`
	Starting int    `json:"starting"`
	// Free is how many more sessions of this browser could start now.
	Free int `json:"free"`
	// Capped slots are empty, but past their node's limit on sessions.
	Capped int `json:"capped"`
	// Offline slots are empty, on a node that is draining or down.
	Offline int `json:"offline"`
}

// Browser names a slot by its stereotype, which only an operator can set.
func Browser(stereotype protocol.Capabilities) string {
	return cmp.Or(stereotype.BrowserName(), stereotype.PlatformName(), "other")
}

// Count returns the nodes' slots by browser, in order of name.
func Count(nodes ...protocol.NodeStatus) []Slots {
	totals := map[string]*Slots{}
	taken := map[*Slots]int{} // of one node's room
	for _, node := range nodes {
		clear(taken)
		room := node.MaxSessionCount - node.SessionCount()
		for _, slot := range node.Slots {
			name := Browser(slot.Stereotype)
			total := totals[name]
			if total == nil {
				total = &Slots{Browser: name}
				totals[name] = total
			}
			switch {
			case slot.Session != nil && slot.Session.ID == "":
				total.Starting++
			case slot.Session != nil:
				total.Running++
			case node.Availability != protocol.Up:
				total.Offline++
			case taken[total] < room:
				taken[total]++
				total.Free++
			default:
				total.Capped++
			}
		}
	}
	counts := make([]Slots, 0, len(totals))
	for total := range maps.Values(totals) {
		counts = append(counts, *total)
	}
	slices.SortFunc(counts, func(a, b Slots) int { return strings.Compare(a.Browser, b.Browser) })
	return counts
}

// Waiting returns how many of a queue's listing have no slot yet.
func Waiting(queue []protocol.SessionRequest) int {
	count := 0
	for i := range queue {
		if !queue[i].Claimed {
			count++
		}
	}
	return count
}

// EndsWait reports whether a placement with this result is the one that ended its
// request's wait in the queue: the first that a node took up.
func EndsWait(placement protocol.Placement, err error) bool {
	return !placement.Request.Enqueued.IsZero() && len(placement.Request.FailedOn) == 0 && !errors.Is(err, protocol.ErrBusy)
}
