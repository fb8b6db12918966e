package simulation

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/wdgrid/grid/gridhttp"
	"github.com/wdgrid/grid/protocol"
)

// custody reads the wire, to follow each new session from its node to its client,
// or back to its node to be stopped. So it can tell a reply that was lost from a
// session that a component had in hand and let go. The network's lock guards it.
type custody struct {
	trace     *trace
	handovers map[protocol.SessionID][]*handover
	// underWay offers the link of each handover to a fault that waits for one.
	underWay chan link
}

// handover is one message that passes a session on.
type handover struct {
	session  protocol.SessionID
	from, to *process // to is nil until it has read the message
}

const stopRequest = "DELETE /se/grid/node/session/"

var sessionID = regexp.MustCompile(`(?:"sessionId":"|^` + stopRequest + `)([\w-]+)`)

func passesSessionOn(c *conn, data []byte) bool {
	switch c.peer.request {
	case "POST /se/grid/node/session", "POST " + gridhttp.QueuePath + "session", "POST /session":
		return true
	}
	return strings.HasSuffix(c.request, "/success") || bytes.HasPrefix(data, []byte(stopRequest))
}

func (k *custody) sent(c *conn, data []byte) *handover {
	if !passesSessionOn(c, data) {
		return nil
	}
	found := sessionID.FindSubmatch(data)
	if found == nil {
		return nil
	}
	h := &handover{session: protocol.SessionID(found[1]), from: c.owner}
	k.handovers[h.session] = append(k.handovers[h.session], h)
	k.trace.add(c.owner.machine, "sends %s to %s (%.36s%.36s)", h.session, c.peer.owner.machine, c.request, c.peer.request)
	select {
	case k.underWay <- c.peer.incoming:
	default:
	}
	return h
}

func (k *custody) received(h *handover, by *process) {
	if h != nil {
		h.to = by
		k.trace.add(by.machine, "has %s", h.session)
	}
}

// lost reports whether a message with the session was never read, or was last in
// the hands of a process that died.
func (n *network) lost(id protocol.SessionID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	inHand := map[*process]int{}
	for _, h := range n.custody.handovers[id] {
		if h.to == nil {
			return true
		}
		inHand[h.from]--
		inHand[h.to]++
	}
	for p, count := range inHand {
		if count > 0 && p.dead {
			return true
		}
	}
	return false
}
