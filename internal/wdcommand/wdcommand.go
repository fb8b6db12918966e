// Package wdcommand describes WebDriver commands to those who watch a grid: what
// one is called, what kind it is, and how much of its failure may be shown.
package wdcommand

import (
	"net/http"
	"strings"

	"github.com/wdgrid/grid/protocol"
)

// Kind groups commands that take about as long as each other.
type Kind uint8

// The kinds. A command that is not known is Other.
const (
	Other Kind = iota
	Navigate
	Find
	Read
	Input
	Script
	Capture
	Window
	Quit

	// Kinds is how many there are.
	Kinds
)

func (k Kind) String() string {
	return [Kinds]string{"other", "navigate", "find", "read", "input", "script", "capture", "window", "quit"}[k]
}

// KindOf returns the kind of a command whose path is /session/{id} and then rest.
// It runs for every command, so it allocates nothing.
func KindOf(method, rest string) Kind {
	first, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
	last := rest[strings.LastIndexByte(rest, '/')+1:]
	switch {
	case rest == "" && method == http.MethodDelete:
		return Quit
	case last == "screenshot" || first == "print":
		return Capture
	case method == http.MethodGet:
		return Read
	}
	switch first {
	case "url", "back", "forward", "refresh":
		return Navigate
	case "element", "elements", "shadow":
		if last == "element" || last == "elements" {
			return Find
		}
		return Input
	case "actions", "alert", "keys", "click", "doubleclick", "moveto", "buttondown", "buttonup", "touch",
		"alert_text", "accept_alert", "dismiss_alert":
		return Input
	case "execute", "execute_async":
		return Script
	case "window", "frame":
		return Window
	}
	return Other
}

// Route writes as much of rest as fits to dst, with a * for each id of an element
// or a shadow root, and returns the length that the whole would have.
func Route(dst []byte, rest string) int {
	for _, prefix := range [...]string{"/element/", "/shadow/"} {
		if tail, ok := strings.CutPrefix(rest, prefix); ok {
			if slash := strings.IndexByte(tail, '/'); slash >= 0 {
				n := copy(dst, prefix)
				n += copy(dst[n:], "*")
				copy(dst[n:], tail[slash:])
				return len(prefix) + 1 + len(tail) - slash
			}
		}
	}
	copy(dst, rest)
	return len(rest)
}

// maxMessage is the most bytes that are kept of an error's message.
const maxMessage = 200

// Failure returns what may be kept of a command's error. Drivers quote arguments
// that they refuse, text that they cannot type, and scripts with what those were
// given, so such errors give only a code, as do those of commands that are not known.
func Failure(kind Kind, rest string, err error) string {
	failure := protocol.AsError(err)
	code := Clip(string(failure.Code), 50)
	typed := kind == Input && !strings.HasSuffix(rest, "/click") || strings.HasPrefix(rest, "/cookie")
	opaque := (kind == Script || kind == Other) && failure.Code != protocol.ErrUnknownCommand
	if failure.Cause == "" && (typed || opaque || failure.Code == protocol.ErrInvalidArgument) {
		return code
	}
	// Chromium's messages begin with their code, and go on with lines about the build.
	line, _, _ := strings.Cut(strings.TrimPrefix(failure.Message, code+": "), "\n")
	// Firefox's error page has the address that failed, escaped past redaction.
	line, _, _ = strings.Cut(line, "&u=")
	if line == "" || line == code {
		return code
	}
	return code + ": " + Shown(line, maxMessage)
}

// Shown returns text with its secrets redacted, and then as [Clip] does.
func Shown(text string, limit int) string {
	// A password is known by the @ that follows it, which may lie past the limit.
	const mostRedacted = 4000
	return Clip(protocol.Capabilities{"": text[:min(len(text), mostRedacted)]}.Redacted().Text(""), limit)
}

// Clip returns a copy of text that is cut at limit bytes, between characters.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
