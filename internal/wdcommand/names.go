package wdcommand

import (
	"strings"
	"sync"
)

// Name returns the command's name, mostly as the standard has it, or "" if it is not
// known. No client can add to the names.
func Name(method, rest string) string {
	var buffer [64]byte
	route := string(buffer[:min(Route(buffer[:], rest), len(buffer))])
	if name := names()[method+" "+route]; name != "" {
		return name
	}
	return names()[method+" "+route[:strings.LastIndexByte(route, '/')+1]+"*"]
}

var names = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"DELETE ":        "Quit",
		"GET /timeouts":  "Get timeouts",
		"POST /timeouts": "Set timeouts",

		"POST /url":     "Navigate",
		"GET /url":      "Get URL",
		"POST /back":    "Back",
		"POST /forward": "Forward",
		"POST /refresh": "Refresh",
		"GET /title":    "Get title",
		"GET /source":   "Get page source",

		"GET /window":             "Get window handle",
		"GET /window_handle":      "Get window handle",
		"GET /window/handles":     "Get window handles",
		"GET /window_handles":     "Get window handles",
		"POST /window":            "Switch to window",
		"DELETE /window":          "Close window",
		"POST /window/new":        "New window",
		"GET /window/rect":        "Get window rect",
		"POST /window/rect":       "Set window rect",
		"POST /window/maximize":   "Maximize window",
		"POST /window/minimize":   "Minimize window",
		"POST /window/fullscreen": "Fullscreen window",
		"POST /frame":             "Switch to frame",
		"POST /frame/parent":      "Switch to parent frame",

		"POST /element":            "Find element",
		"POST /elements":           "Find elements",
		"POST /element/*/element":  "Find element",
		"POST /element/*/elements": "Find elements",
		"POST /shadow/*/element":   "Find element",
		"POST /shadow/*/elements":  "Find elements",
		"GET /element/active":      "Get active element",

		"GET /element/*/shadow":        "Get shadow root",
		"GET /element/*/attribute/*":   "Get attribute",
		"GET /element/*/property/*":    "Get property",
		"GET /element/*/css/*":         "Get CSS value",
		"GET /element/*/text":          "Get text",
		"GET /element/*/name":          "Get tag name",
		"GET /element/*/rect":          "Get element rect",
		"GET /element/*/selected":      "Is selected",
		"GET /element/*/enabled":       "Is enabled",
		"GET /element/*/displayed":     "Is displayed",
		"GET /element/*/computedrole":  "Get computed role",
		"GET /element/*/computedlabel": "Get computed label",

		"POST /element/*/click": "Click",
		"POST /element/*/clear": "Clear",
		"POST /element/*/value": "Send keys",
		"POST /keys":            "Send keys",
		"POST /actions":         "Perform actions",
		"DELETE /actions":       "Release actions",

		"POST /execute":       "Execute script",
		"POST /execute/sync":  "Execute script",
		"POST /execute_async": "Execute async script",
		"POST /execute/async": "Execute async script",

		"GET /cookie":      "Get cookies",
		"GET /cookie/*":    "Get cookie",
		"POST /cookie":     "Add cookie",
		"DELETE /cookie":   "Delete cookies",
		"DELETE /cookie/*": "Delete cookie",

		"POST /alert/accept":  "Accept alert",
		"POST /alert/dismiss": "Dismiss alert",
		"GET /alert/text":     "Get alert text",
		"POST /alert/text":    "Send alert text",

		"GET /screenshot":           "Take screenshot",
		"GET /element/*/screenshot": "Take element screenshot",
		"POST /print":               "Print page",

		"POST /se/file":    "Upload file",
		"GET /se/files":    "List downloads",
		"POST /se/files":   "Get download",
		"DELETE /se/files": "Delete downloads",
		"GET /se/bidi":     "Open BiDi socket",
		"GET /se/cdp":      "Open CDP socket",
		"GET /se/vnc":      "Open VNC socket",
	}
})
