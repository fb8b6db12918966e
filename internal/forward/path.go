package forward

import "strings"

// Climbs reports whether a server that tidies its paths could read rest, which
// is unescaped, as leading out of the session, where the node's credentials for
// a relayed service would open anything.
func Climbs(rest string) bool {
	if !strings.Contains(rest, "..") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		if segment == ".." {
			return true
		}
	}
	return false
}
