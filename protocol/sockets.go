package protocol

import "iter"

// The capabilities that give a client the URLs of its session's WebSockets.
const (
	BiDiKey = "webSocketUrl"
	CDPKey  = "se:cdp"
	VNCKey  = "se:vnc"
)

// VNCLocalAddressKey, in a stereotype, is the ws URL of the noVNC server that
// shows the slot's screen. Its sessions then have a [VNCKey].
const VNCLocalAddressKey = "se:vncLocalAddress"

// SocketRoutes yields each socket capability, with the path under /session/{id}
// at which a grid serves it.
func SocketRoutes() iter.Seq2[string, string] {
	return func(yield func(key, route string) bool) {
		_ = yield(BiDiKey, "/se/bidi") && yield(CDPKey, "/se/cdp") && yield(VNCKey, "/se/vnc")
	}
}
