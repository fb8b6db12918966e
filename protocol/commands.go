package protocol

import (
	"encoding/json"
	"strings"
)

// A route is a method and a path under /session/{id}, in which * is any segment.
type route string

func (r route) split() (method, path string) {
	method, path, _ = strings.Cut(string(r), " ")
	return method, path
}

// A command is one row of the table that relates the dialects. A client may use
// either route. The driver is sent its own, unless the step for it says otherwise.
// A driver with neither a route nor a step is tried with the client's.
type command struct {
	w3c, legacy route
	// onW3C and onLegacy are the steps for a driver of that dialect.
	onW3C, onLegacy step
	// finds marks a command whose result is an element or a list of them.
	finds bool
	// optional marks a command that a driver may lack although it has a route.
	optional bool
	// upload marks the one command whose body is a file.
	upload bool
}

// A step takes the place of forwarding. It is skipped where client, route and
// driver are all of one dialect, unless it has an understood that says no.
type step struct {
	run handler
	// understood reports whether the driver takes a body at its own route as it is.
	understood func(t *Translator, body []byte) bool
}

// A handler returns a command's result, in which elements may be in either dialect.
type handler func(*exchange) (json.RawMessage, error)

func (c *command) stepFor(driver Dialect) step {
	if driver == JSONWire {
		return c.onLegacy
	}
	return c.onW3C
}

// The routes that handlers use with a driver of either dialect.
const (
	w3cExecute    route = "POST /execute/sync"
	legacyExecute route = "POST /execute"
	w3cHandles    route = "GET /window/handles"
	legacyHandles route = "GET /window_handles"
)

func both(r route, onW3C, onLegacy step) command {
	return command{w3c: r, legacy: r, onW3C: onW3C, onLegacy: onLegacy}
}

func same(r route) command                    { return command{w3c: r, legacy: r} }
func renamed(legacy, w3c route) command       { return command{w3c: w3c, legacy: legacy} }
func legacyOnly(r route, run handler) command { return command{legacy: r, onW3C: step{run: run}} }
func w3cOnly(r route, run handler) command    { return command{w3c: r, onLegacy: step{run: run}} }

func finder(r route) command {
	return command{w3c: r, legacy: r, finds: true, onW3C: step{findByCSS, hasW3CLocator}}
}

func script(legacy, w3c route) command {
	return command{w3c: w3c, legacy: legacy, onW3C: step{run: executeScript}, onLegacy: step{run: executeScript}}
}

// draft is a route of neither dialect: clients took it from a draft of the standard.
func draft(r route, onW3C, onLegacy handler) command {
	return command{legacy: r, onW3C: step{run: onW3C}, onLegacy: step{onLegacy, never}}
}

func never(*Translator, []byte) bool { return false }

func hasKey(key string) func(*Translator, []byte) bool {
	return func(_ *Translator, body []byte) bool { return !isNull(member(body, key)) }
}

var commandRoutes = newRouteTree([]command{
	// Sessions and pages.
	legacyOnly("GET ", describeSession),
	same("DELETE "),
	same("GET /url"), same("POST /url"), same("POST /back"), same("POST /forward"), same("POST /refresh"),
	same("GET /title"), same("GET /source"), same("GET /screenshot"),
	w3cOnly("POST /print", nil),
	script(legacyExecute, w3cExecute),
	script("POST /execute_async", "POST /execute/async"),

	// Timeouts.
	both("POST /timeouts", step{setTimeouts, hasW3CTimeouts}, step{setTimeouts, never}),
	w3cOnly("GET /timeouts", rememberedTimeouts),
	{legacy: "POST /timeouts/implicit_wait", onW3C: step{run: setTimeout(implicitWait)}, onLegacy: step{setTimeout(implicitWait), never}},
	{legacy: "POST /timeouts/async_script", onW3C: step{run: setTimeout(scriptTimeout)}, onLegacy: step{setTimeout(scriptTimeout), never}},

	// Windows and frames.
	renamed("GET /window_handle", "GET /window"),
	renamed(legacyHandles, w3cHandles),
	both("POST /window", step{switchWindowByName, hasKey("handle")}, step{switchWindowByHandle, hasKey("name")}),
	both("DELETE /window", step{}, step{run: closeWindow}),
	w3cOnly("POST /window/new", openWindow),
	legacyOnly("GET /window/*/size", inWindow(getWindowPart[size])),
	legacyOnly("POST /window/*/size", inWindow(setWindowPart[size])),
	legacyOnly("GET /window/*/position", inWindow(getWindowPart[point])),
	legacyOnly("POST /window/*/position", inWindow(setWindowPart[point])),
	legacyOnly("POST /window/*/maximize", inWindow(maximizeW3C)),
	draft("GET /window/size", getWindowPart[size], inCurrentWindow),
	draft("POST /window/size", setWindowPart[size], inCurrentWindow),
	draft("GET /window/position", getWindowPart[point], inCurrentWindow),
	draft("POST /window/position", setWindowPart[point], inCurrentWindow),
	w3cOnly("GET /window/rect", getWindowRect),
	w3cOnly("POST /window/rect", setWindowRect),
	w3cOnly("POST /window/maximize", maximizeLegacy),
	w3cOnly("POST /window/minimize", nil),
	w3cOnly("POST /window/fullscreen", nil),
	both("POST /frame", step{switchFrame, hasOwnFrameID}, step{switchFrame, hasOwnFrameID}),
	same("POST /frame/parent"),

	// Finding elements.
	finder("POST /element"), finder("POST /elements"), finder("POST /element/*/element"), finder("POST /element/*/elements"),
	{legacy: "POST /element/active", w3c: "GET /element/active", finds: true},
	w3cOnly("GET /element/*/shadow", getShadowRoot),
	{w3c: "POST /shadow/*/element", finds: true, onLegacy: step{run: findOneInShadow}},
	{w3c: "POST /shadow/*/elements", finds: true, onLegacy: step{run: findAllInShadow}},

	// Elements.
	same("GET /element/*/text"), same("GET /element/*/name"),
	both("GET /element/*/css/*", step{run: getStyle}, step{}),
	same("GET /element/*/selected"), same("GET /element/*/enabled"), same("GET /element/*/displayed"),
	both("POST /element/*/click", step{run: clickElement}, step{}),
	same("POST /element/*/clear"),
	both("POST /element/*/value", step{typeText, hasW3CText}, step{typeText, hasKey("value")}),
	both("GET /element/*/attribute/*", step{run: getAttribute}, step{run: getAttribute}),
	w3cOnly("GET /element/*/property/*", getProperty),
	legacyOnly("GET /element/*/value", getValue),
	legacyOnly("GET /element/*/location", getElementPart[point]),
	legacyOnly("GET /element/*/size", getElementPart[size]),
	legacyOnly("GET /element/*/location_in_view", getLocationInView),
	w3cOnly("GET /element/*/rect", getElementRect),
	legacyOnly("GET /element/*/equals/*", compareElements),
	legacyOnly("POST /element/*/submit", submitForm),
	w3cOnly("GET /element/*/screenshot", elementScreenshot),
	w3cOnly("GET /element/*/computedrole", nil),
	w3cOnly("GET /element/*/computedlabel", nil),

	// Input.
	legacyOnly("POST /moveto", moveMouse),
	legacyOnly("POST /click", mouseButtons(pointerDown, pointerUp)),
	legacyOnly("POST /doubleclick", mouseButtons(pointerDown, pointerUp, pointerDown, pointerUp)),
	legacyOnly("POST /buttondown", mouseButtons(pointerDown)),
	legacyOnly("POST /buttonup", mouseButtons(pointerUp)),
	legacyOnly("POST /keys", pressKeys),
	legacyOnly("POST /touch/click", tap(1, 0)),
	legacyOnly("POST /touch/doubleclick", tap(2, 0)),
	legacyOnly("POST /touch/longclick", tap(1, longPressMillis)),
	legacyOnly("POST /touch/down", touchAt(pointerDown)),
	legacyOnly("POST /touch/move", touchAt(pointerMove)),
	legacyOnly("POST /touch/up", touchAt(pointerUp)),
	legacyOnly("POST /touch/scroll", touchScroll),
	legacyOnly("POST /touch/flick", touchFlick),
	w3cOnly("POST /actions", replayActions),
	{w3c: "DELETE /actions", onW3C: step{releaseW3C, holdsNoKeys}, onLegacy: step{run: releaseLegacy}},

	// Alerts.
	renamed("GET /alert_text", "GET /alert/text"),
	renamed("POST /alert_text", "POST /alert/text"),
	renamed("POST /accept_alert", "POST /alert/accept"),
	renamed("POST /dismiss_alert", "POST /alert/dismiss"),

	// Cookies and storage.
	same("GET /cookie"), same("DELETE /cookie"), same("DELETE /cookie/*"),
	both("POST /cookie", step{addCookie, hasW3CCookie}, step{}),
	w3cOnly("GET /cookie/*", getNamedCookie),
	legacyOnly("GET /local_storage", inStorage(localStorage, storageKeys)),
	legacyOnly("POST /local_storage", inStorage(localStorage, storageSet)),
	legacyOnly("DELETE /local_storage", inStorage(localStorage, storageClear)),
	legacyOnly("GET /local_storage/key/*", inStorage(localStorage, storageGet)),
	legacyOnly("DELETE /local_storage/key/*", inStorage(localStorage, storageRemove)),
	legacyOnly("GET /local_storage/size", inStorage(localStorage, storageSize)),
	legacyOnly("GET /session_storage", inStorage(sessionStorage, storageKeys)),
	legacyOnly("POST /session_storage", inStorage(sessionStorage, storageSet)),
	legacyOnly("DELETE /session_storage", inStorage(sessionStorage, storageClear)),
	legacyOnly("GET /session_storage/key/*", inStorage(sessionStorage, storageGet)),
	legacyOnly("DELETE /session_storage/key/*", inStorage(sessionStorage, storageRemove)),
	legacyOnly("GET /session_storage/size", inStorage(sessionStorage, storageSize)),

	// What only some drivers have.
	{legacy: "POST /file", w3c: "POST /se/file", optional: true, upload: true},
	{legacy: "POST /log", w3c: "POST /se/log", optional: true},
	{legacy: "GET /log/types", w3c: "GET /se/log/types", optional: true},
	legacyOnly("GET /location", nil), legacyOnly("POST /location", nil),
	legacyOnly("GET /element/*", noEquivalent),
	legacyOnly("GET /orientation", noEquivalent), legacyOnly("POST /orientation", noEquivalent),
	legacyOnly("GET /ime/*", noEquivalent), legacyOnly("POST /ime/*", noEquivalent),
	legacyOnly("GET /application_cache/status", noEquivalent),
})
