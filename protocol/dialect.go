package protocol

// Dialect is the version of WebDriver that a client or a driver speaks.
// The zero value is [W3C].
type Dialect int

const (
	// W3C is the WebDriver standard.
	W3C Dialect = iota
	// JSONWire is the JSON Wire Protocol of Selenium 2 and 3.
	JSONWire
)

// String returns the dialect's name.
func (d Dialect) String() string {
	if d == JSONWire {
		return "JSON Wire"
	}
	return "W3C"
}
