//go:build interop

package interop

import (
	"net/url"
	"slices"
	"strings"
)

// legacyScenarios use every kind of JSON Wire command. Each starts on main.html.
var legacyScenarios = []func(*session){
	legacyLocators, legacyAttributes, legacyElements, legacyScripts, legacyTimeouts, legacyFrames, legacyWindows,
	legacyMouse, legacyKeys, legacyHeldKeys, legacyAlerts, legacyCookies, legacyStorage, legacySubmit, legacySubmitAmongGlobals,
	legacyExtras, legacyTouch,
}

func legacyLocators(s *session) {
	for _, l := range [][2]string{
		{"id", "link"}, {"id", `odd "id".\#1`}, {"id", "absent"}, {"name", "q"}, {"name", "a b"}, {"class name", "two"},
		{"class name", "3d"}, {"class name", "one two"}, {"class name", "one.two"}, {"class name", ""}, {"tag name", "option"},
		{"link text", "Link"}, {"partial link text", "Anch"}, {"xpath", "//select"}, {"xpath", "//["}, {"css selector", "#"},
	} {
		body := quote(map[string]string{"using": l[0], "value": l[1]})
		s.note("find "+l[0]+" "+l[1], "POST /element %s", body)
		s.note("find all "+l[0]+" "+l[1], "POST /elements %s", body)
	}
	s.note("find child", `POST /element/%s/element {"using":"name","value":"q"}`, s.id("form"))
	s.note("find missing child", `POST /element/%s/element {"using":"id","value":"link"}`, s.id("form"))
	s.note("find children", `POST /element/%s/elements {"using":"id","value":"plain"}`, s.id("form"))
	s.must("POST /element/%s/click", s.id("field"))
	s.note("active is field", "GET /element/%s/equals/%s", result[map[string]string](s, "POST /element/active")["ELEMENT"], s.id("field"))
	s.note("link is not field", "GET /element/%s/equals/%s", s.id("link"), s.id("field"))
}

func legacyAttributes(s *session) {
	s.must("POST /element/%s/clear", s.id("field"))
	s.must(`POST /element/%s/value {"value":["ty","p","ed"]}`, s.id("field"))
	s.note("ticked", "GET /element/%s/attribute/checked", s.id("tick"))
	s.must("POST /element/%s/click", s.id("tick"))
	for _, pair := range []string{
		"field value", "field name", "field type", "field disabled", "field readonly", "field absent", "field maxlength",
		"tick checked", "tick selected", "locked disabled", "locked readonly", "locked READONLY", "plain value",
		"plain selected", "plain index", "valued value", "valued selected", "menu multiple", "menu value", "link style", "link class",
		"link className", "link innerHTML", "link textContent", "link data-x", "link tagName", "link dataset", "anchor href",
		"anchor style", "open onclick", "form method", "box offsetWidth",
	} {
		id, name, _ := strings.Cut(pair, " ")
		s.note("attribute "+pair, "GET /element/%s/attribute/%s", s.id(id), name)
	}
	s.record("attribute link href", strings.Replace(result[string](s, "GET /element/%s/attribute/href", s.id("link")), s.pages, "PAGES", 1))
	s.note("value", "GET /element/%s/value", s.id("field"))
}

func legacyElements(s *session) {
	for _, pair := range []string{
		"link text", "link name", "tick selected", "locked enabled", "box displayed", "hidden displayed", "box css/width",
		"link css/color", "box css/backgroundColor", "box css/border-color",
	} {
		id, what, _ := strings.Cut(pair, " ")
		s.note("element "+pair, "GET /element/%s/%s", s.id(id), what)
	}
	type point struct{ X, Y float64 }
	s.record("location", quote(result[point](s, "GET /element/%s/location", s.id("far"))))
	s.record("size", quote(result[struct{ Width, Height float64 }](s, "GET /element/%s/size", s.id("box"))))
	s.record("location in view", quote(result[point](s, "GET /element/%s/location_in_view", s.id("box"))))
	far := result[point](s, "GET /element/%s/location_in_view", s.id("far"))
	s.noteScript("scrolled into view", "return arguments[0] + scrollY === 2500 && arguments[0] < innerHeight", quote(far.Y))
	s.note("click hidden", "POST /element/%s/click", s.id("hidden"))
	s.note("type in hidden", `POST /element/%s/value {"value":["a"]}`, s.id("hidden"))
	s.note("clear locked", "POST /element/%s/clear", s.id("locked"))
	s.record("screenshot", result[string](s, "GET /screenshot")[:8])
	s.record("source", quote(strings.Contains(result[string](s, "GET /source"), `<b>Link</b>`)))
	old := s.id("link")
	s.must("POST /element/%s/click", old)
	s.note("title after click", "GET /title")
	s.note("stale text", "GET /element/%s/text", old)
	s.note("stale attribute", "GET /element/%s/attribute/id", old)
	s.note("back", "POST /back")
	s.note("title after back", "GET /title")
}

func legacyScripts(s *session) {
	s.noteScript("deep result", "return {a: [[document.body]], element: 'data', n: 1.5, s: '{\"ELEMENT\":\"x\"}'}")
	s.noteScript("deep argument", "return arguments[0].a[0][0].id", `{"a":[[`+s.ref("box")+`]]}`)
	s.noteScript("result like an error", "return {error: 'no such element', message: 'm', status: 7}")
	s.noteScript("long result", `return '\\"'.repeat(40000).length + 'x'`)
	s.noteScript("no result", "")
	s.noteScript("script throws", "throw new Error('boom')")
	s.note("async", `POST /execute_async {"script":"arguments[1](arguments[0])","args":[%s]}`, s.ref("box"))
}

func legacyTimeouts(s *session) {
	const late = `POST /execute_async {"script":"setTimeout(arguments[0], 300, 'late')","args":[]}`
	s.note("set script timeout", `POST /timeouts {"type":"script","ms":10.5}`)
	s.note("script times out", late)
	s.must(`POST /timeouts {"script":0}`)
	s.note("attribute with no time for scripts", "GET /element/%s/attribute/name", s.id("field"))
	s.note("move with no time for scripts", `POST /moveto {"element":%q}`, s.id("box"))
	s.note("script still times out", late)
	s.must(`POST /timeouts/async_script {"ms":30000}`)
	s.note("script in time", late)
	s.must(`POST /timeouts/implicit_wait {"ms":30000}`)
	s.must("%s", s.script("setTimeout(function() { document.body.appendChild(document.createElement('hr')) }, 300)"))
	s.note("implicit wait", `POST /element {"using":"tag name","value":"hr"}`)
	s.must(`POST /timeouts {"implicit":0}`)
	s.must(`POST /timeouts {"type":"page load","ms":50}`)
	s.note("page load times out", `POST /url {"url":%q}`, s.pages+"/slow")
	s.must(`POST /timeouts {"type":"page load","ms":60000}`)
	s.note("unknown timeout", `POST /timeouts {"type":"lunch","ms":1}`)
}

func legacyFrames(s *session) {
	outer := s.id("box")
	for label, id := range map[string]string{"name": `"inner"`, "id": `"framed"`, "index": "0", "element": s.ref("framed")} {
		s.note("frame by "+label, `POST /frame {"id":%s}`, id)
		s.noteScript("in frame by "+label, "return document.title")
		s.must("POST /frame/parent")
	}
	s.note("missing frame", `POST /frame {"id":"box"}`)
	s.note("missing frame index", `POST /frame {"id":5}`)
	s.must(`POST /frame {"id":0}`)
	s.note("element of another frame", "GET /element/%s/text", outer)
	s.must(`POST /moveto {"element":%q,"xoffset":4,"yoffset":6}`, s.id("inside"))
	s.must("POST /click")
	s.noteEvents("click in frame", "click")
	s.must(`POST /frame {"id":null}`)
	s.noteScript("top frame", "return document.title")
}

func legacyWindows(s *session) {
	first := result[string](s, "GET /window_handle")
	s.note("set size", `POST /window/current/size {"width":900,"height":700}`)
	s.note("window size", "GET /window/%s/size", url.PathEscape(first))
	s.note("set position", `POST /window/current/position {"x":12,"y":34}`)
	s.note("window position", "GET /window/current/position")
	s.must("POST /element/%s/click", s.id("open"))
	var handles []string
	s.await("a second window", func() bool { handles = result[[]string](s, "GET /window_handles"); return len(handles) == 2 })
	second := handles[1-slices.Index(handles, first)]
	s.must(`POST /window {"name":%q}`, second)
	s.awaitScript("document.title === 'Other'")
	s.must(`POST /window {"name":%q}`, first)
	s.note("missing window", `POST /window {"name":"absent"}`)
	s.note("title after missing window", "GET /title")
	s.note("window by name", `POST /window {"name":"popup"}`)
	s.note("title of popup", "GET /title")
	s.note("size of another window", "GET /window/%s/size", url.PathEscape(first))
	s.note("title after size", "GET /title")
	s.must("DELETE /window")
	s.note("closed window", "GET /title")
	s.note("window by handle", `POST /window {"name":%q}`, first)
	s.record("maximize", s.outcome(s.send("POST /window/current/maximize")))
	s.must(`POST /window/current/size {"width":900,"height":700}`)
}

func legacyMouse(s *session) {
	clickAt := func(label, move string, args ...any) {
		s.must("POST /moveto "+move, args...)
		s.must(`POST /click {"button":0}`)
		s.noteEvents(label, "click")
	}
	clickAt("middle", `{"element":%q}`, s.id("box"))
	clickAt("offset", `{"element":%q,"xoffset":5,"yoffset":7}`, s.id("box"))
	clickAt("relative", `{"element":null,"xoffset":20,"yoffset":10}`)
	clickAt("below the fold", `{"element":%q}`, s.id("far"))
	clickAt("offset above the fold", `{"element":%q,"xoffset":90,"yoffset":40}`, s.id("box"))
	clickAt("in a scroller", `{"element":%q,"xoffset":3,"yoffset":3}`, s.id("buried"))
	s.must(`POST /moveto {"element":%q}`, s.id("box"))
	s.must("POST /doubleclick")
	s.noteEvents("double click", "dblclick")
	s.must(`POST /click {"button":2}`)
	s.noteEvents("right click", "mouse")
	s.must("POST /buttondown")
	s.must(`POST /moveto {"xoffset":-30,"yoffset":5}`)
	s.must("POST /buttonup {}")
	s.noteEvents("drag", "mouse")
}

func legacyKeys(s *session) {
	field := s.id("field")
	s.must("POST /element/%s/clear", field)
	s.must("POST /element/%s/click", field)
	for _, keys := range []string{`"aB"`, `"\ue008"`, `"c","1"`, `"\ue008","d"`, `"\ue008e"`, `"\ue000"`, `"f é!x\ue003"`} {
		s.must(`POST /keys {"value":[%s]}`, keys)
	}
	s.note("sticky shift", "GET /element/%s/attribute/value", field)
	s.must(`POST /keys {"value":["\ue009a\ue000","z"]}`)
	s.note("select all", "GET /element/%s/attribute/value", field)
	s.must(`POST /keys {"value":["\t"]}`)
	s.noteScript("tab", "return document.activeElement.id")
	s.must("%s", s.script("window.takeEvents()"))
	s.must(`POST /keys {"value":["\ue008"]}`)
	s.must(`POST /moveto {"element":%q}`, s.id("box"))
	s.must("POST /click")
	s.must(`POST /keys {"value":["\ue000"]}`)
	s.must(`POST /moveto {"xoffset":20,"yoffset":0}`)
	s.must("POST /click")
	s.noteEvents("shift click", "click")
}

func legacyHeldKeys(s *session) {
	field := s.id("field")
	s.must("POST /element/%s/clear", field)
	s.must(`POST /keys {"value":["\ue008"]}`)
	s.must("POST /element/%s/click", s.id("box"))
	s.noteEvents("shift and an element's click", "click")
	s.must(`POST /element/%s/value {"value":["a"]}`, field)
	s.must(`POST /keys {"value":["b"]}`)
	s.note("shift and an element's keys", "GET /element/%s/attribute/value", field)
	s.must(`POST /element/%s/value {"value":["\ue009a\ue000","x","\ue008y\ue000","z"]}`, field)
	s.note("chords", "GET /element/%s/attribute/value", field)

	s.must("POST /element/%s/click", s.id("far"))
	s.must("%s", s.script("window.takeEvents()"))
	s.must(`POST /click {"button":2}`)
	s.noteEvents("mouse after an element's click", "mousedown")
	s.must("POST /element/%s/click", s.id("link"))
	s.note("mouse after the element is gone", "POST /click")
}

func legacyAlerts(s *session) {
	s.note("no alert", "GET /alert_text")
	ask := func() {
		s.must("POST /element/%s/click", s.id("ask"))
		s.await("the prompt", func() bool { return s.outcome(s.send("GET /alert_text")) == "" })
	}
	ask()
	s.note("command under an alert", "GET /title")
	s.note("alert stays", "GET /alert_text")
	s.note("answer", `POST /alert_text {"text":"me"}`)
	s.note("accept", "POST /accept_alert")
	s.noteScript("accepted", "return window.answer")
	ask()
	s.note("dismiss", "POST /dismiss_alert")
	s.noteScript("dismissed", "return window.answer")
}

func legacyCookies(s *session) {
	s.note("add cookie", `POST /cookie {"cookie":{"name":"a","value":"1","path":"/","secure":false}}`)
	s.note("add loose cookie", `POST /cookie {"cookie":{"name":"b","value":"2","domain":"","expiry":4102444800.5}}`)
	s.note("add cookie with nulls", `POST /cookie {"cookie":{"name":"c","value":"3","path":null,"domain":null,"expiry":null}}`)
	s.noteScript("cookies set", "return document.cookie.split('; ').sort()")
	s.must("DELETE /cookie/b")
	s.must("DELETE /cookie/c")
	s.record("cookies", quote(result[[]struct{ Name, Value, Path string }](s, "GET /cookie")))
	s.note("foreign cookie", `POST /cookie {"cookie":{"name":"f","value":"1","domain":"example.invalid"}}`)
	s.note("delete cookies", "DELETE /cookie")
	s.note("no cookies", "GET /cookie")
}

func legacyStorage(s *session) {
	for _, area := range []string{"/local_storage", "/session_storage"} {
		s.note(area+" set", `POST %s {"key":"k","value":"'</script>"}`, area)
		s.note(area+" keys", "GET %s", area)
		s.must(`POST %s {"key":"other","value":"2"}`, area)
		s.note(area+" get", "GET %s/key/k", area)
		s.note(area+" get missing", "GET %s/key/absent", area)
		s.must("DELETE %s/key/k", area)
		s.note(area+" size", "GET %s/size", area)
		s.note(area+" clear", "DELETE %s", area)
		s.note(area+" empty", "GET %s", area)
	}
}

func legacySubmit(s *session) {
	s.note("submit outside a form", "POST /element/%s/submit", s.id("box"))
	s.note("cancelled submit", "POST /element/%s/submit", s.id("cancelling"))
	s.noteScript("submit event", "return [window.cancelled, document.title]")
	s.note("submit", "POST /element/%s/submit", s.id("field"))
	s.noteScript("after submit", "return [location.search, document.title]")
}

// legacySubmitAmongGlobals hides the browser's own names, as libraries such as MooTools do.
func legacySubmitAmongGlobals(s *session) {
	s.must("%s", s.script("window.Event = function() {}; window.navigation = {}"))
	s.note("submit among globals", "POST /element/%s/submit", s.id("field"))
	s.note("title after submit among globals", "GET /title")
}

func legacyExtras(s *session) {
	s.record("log types", quote(strings.Contains(string(s.send("GET /log/types").Value), `"browser"`)))
	s.record("log", s.outcome(s.send(`POST /log {"type":"browser"}`)))
	s.record("set location", s.outcome(s.send(`POST /location {"location":{"latitude":1,"longitude":2,"altitude":3}}`)))
	s.record("session", quote(result[struct{ JavascriptEnabled, TakesScreenshot, HandlesAlerts bool }](s, "GET ")))
}

func legacyTouch(s *session) {
	s.must(`POST /touch/click {"element":%q}`, s.id("box"))
	s.noteEvents("tap", "touch")
	s.must(`POST /touch/down {"x":110,"y":210}`)
	s.must(`POST /touch/move {"x":150,"y":210}`)
	s.must(`POST /touch/up {"x":150,"y":210}`)
	s.noteEvents("touch drag", "touch")
	s.must(`POST /touch/flick {"element":%q,"xoffset":30,"yoffset":0,"speed":300}`, s.id("box"))
	s.noteEvents("flick", "touch")
	s.must(`POST /touch/scroll {"element":%q,"xoffset":0,"yoffset":100}`, s.id("box"))
	s.awaitScript("scrollY > 50")
}

// legacyGestures uses the commands that chromedriver's legacy mode no longer has.
func legacyGestures(s *session) {
	s.must(`POST /touch/doubleclick {"element":%q}`, s.id("box"))
	s.noteEvents("double tap", "touchstart")
	s.must(`POST /touch/longclick {"element":%q}`, s.id("box"))
	s.noteEvents("long press", "touchstart")
}
