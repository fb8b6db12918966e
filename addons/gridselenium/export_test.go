package gridselenium

import "net"

// Serve is Start for a bus that binds, on listeners that need be no sockets.
func (b *Bus) Serve(publish, subscribe net.Listener) { b.end.(*broker).serve(publish, subscribe) }
