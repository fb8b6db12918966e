package protocol

import "net/http"

// TranslatorConfig describes the session that a [Translator] serves.
type TranslatorConfig struct {
	// Client and Driver are the dialects of the two ends.
	Client, Driver Dialect
	// Session is the session's id.
	Session SessionID
	// Capabilities are the session's, as the client was told them.
	Capabilities Capabilities
	// Transport carries requests to the driver. Their URLs hold only a path.
	Transport http.RoundTripper
}

// Translator carries the commands of one session from a client to a driver,
// whichever dialect each speaks.
type Translator struct {
	config TranslatorConfig
}

// NewTranslator returns a translator for one session.
func NewTranslator(config TranslatorConfig) *Translator {
	return &Translator{config: config}
}

// RoundTrip runs one command, whose path starts with /session/{id}.
func (t *Translator) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.config.Transport.RoundTrip(req)
}
