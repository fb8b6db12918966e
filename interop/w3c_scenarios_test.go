//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"image/png"
	"strings"
)

// w3cScenarios use the W3C commands that JSON Wire lacks or spells differently.
var w3cScenarios = []func(*session){w3cElements, w3cShadow, w3cSession, w3cWindows, w3cActions, w3cTouch}

func w3cElements(s *session) {
	s.note("find", `POST /elements {"using":"tag name","value":"option"}`)
	s.note("find missing", `POST /element {"using":"css selector","value":"#absent"}`)
	s.note("bad selector", `POST /element {"using":"xpath","value":"//["}`)
	s.must(`POST /element/%s/value {"text":" typed"}`, s.id("field"))
	s.note("active", "GET /element/active")
	s.must("POST /element/%s/click {}", s.id("tick"))
	for _, pair := range []string{
		"field attribute/value", "field property/value", "tick attribute/checked", "tick property/checked", "link attribute/href",
		"link attribute/innerHTML", "link property/absent", "link property/firstChild", "locked attribute/disabled", "far rect",
	} {
		id, what, _ := strings.Cut(pair, " ")
		s.note(pair, "GET /element/%s/%s", s.id(id), what)
	}
	s.note("click hidden", "POST /element/%s/click {}", s.id("hidden"))
	s.noteScript("deep elements", "return {a: [arguments[0].b[0]], element: 'data'}", `{"b":[`+s.ref("box")+`]}`)
	s.noteScript("script throws", "throw new Error('boom')")
	s.record("screenshot", result[string](s, "GET /screenshot")[:8])
	picture, err := png.Decode(bytes.NewReader(result[[]byte](s, "GET /element/%s/screenshot", s.id("far"))))
	if err != nil {
		s.t.Fatal(err)
	}
	top, _, _, _ := picture.At(0, 0).RGBA()
	bottom, _, _, _ := picture.At(99, 49).RGBA()
	s.record("element screenshot", fmt.Sprint(picture.Bounds(), top, bottom))
	s.must(`POST /frame {"id":%s}`, s.ref("framed"))
	s.noteScript("frame", "return document.title")
}

func w3cShadow(s *session) {
	s.note("no shadow root", "GET /element/%s/shadow", s.id("box"))
	root := result[map[string]string](s, "GET /element/%s/shadow", s.id("host"))["shadow-6066-11e4-a52e-4f735466cecf"]
	found := result[map[string]string](s, `POST /shadow/%s/element {"using":"css selector","value":".shaded"}`, root)
	s.note("text in shadow", "GET /element/%s/text", found[s.elementKey()])
	s.note("all in shadow", `POST /shadow/%s/elements {"using":"css selector","value":"i"}`, root)
	s.note("missing in shadow", `POST /shadow/%s/element {"using":"css selector","value":"b"}`, root)
	s.note("bad selector in shadow", `POST /shadow/%s/element {"using":"css selector","value":"#"}`, root)
}

func w3cSession(s *session) {
	s.note("default timeouts", "GET /timeouts")
	s.must(`POST /timeouts {"script":20,"pageLoad":60000}`)
	s.note("timeouts", "GET /timeouts")
	s.note("script times out", `POST /execute/async {"script":"","args":[]}`)
	s.must(`POST /timeouts {"script":null}`)
	s.note("no script timeout", `POST /execute/async {"script":"setTimeout(arguments[0], 100, 1)","args":[]}`)
	s.must(`POST /cookie {"cookie":{"name":"a","value":"1"}}`)
	s.record("cookie", result[struct{ Value string }](s, "GET /cookie/a").Value)
	s.note("missing cookie", "GET /cookie/b")
	s.must("POST /element/%s/click {}", s.id("ask"))
	s.await("the prompt", func() bool { return s.outcome(s.send("GET /alert/text")) == "" })
	s.must(`POST /alert/text {"text":"me"}`)
	s.must("POST /alert/accept {}")
	s.noteScript("answer", "return window.answer")
	s.note("no alert", "POST /alert/dismiss {}")
	s.record("print", s.outcome(s.send("POST /print {}")))
}

func w3cWindows(s *session) {
	first := result[string](s, "GET /window")
	s.note("set rect", `POST /window/rect {"x":12,"y":34,"width":900,"height":700}`)
	s.note("set size only", `POST /window/rect {"x":null,"y":null,"width":880,"height":690}`)
	s.note("rect", "GET /window/rect")
	opened := result[struct{ Handle, Type string }](s, `POST /window/new {"type":"tab"}`)
	s.note("title after new window", "GET /title")
	s.must(`POST /window {"handle":%q}`, opened.Handle)
	s.note("new window", "GET /url")
	s.record("left after close", quote(string(s.must("DELETE /window")) == quote([]string{first})))
	s.note("missing window", `POST /window {"handle":"absent"}`)
	s.must(`POST /window {"handle":%q}`, first)
}

const (
	down = `{"type":"pointerDown","button":0}`
	up   = `{"type":"pointerUp","button":0}`
	idle = `{"type":"pause"}`
)

func move(origin string, x, y int) string {
	return fmt.Sprintf(`{"type":"pointerMove","origin":%s,"x":%d,"y":%d}`, origin, x, y)
}

func pointer(kind string, actions ...string) string {
	return fmt.Sprintf(`{"type":"pointer","id":%q,"parameters":{"pointerType":%[1]q},"actions":[%s]}`, kind, strings.Join(actions, ","))
}

func keyboard(actions ...string) string {
	return `{"type":"key","id":"keys","actions":[` + strings.Join(actions, ",") + `]}`
}

func key(direction, value string) string {
	return `{"type":"key` + direction + `","value":"` + value + `"}`
}

func (s *session) perform(sources ...string) {
	s.t.Helper()
	s.must(`POST /actions {"actions":[%s]}`, strings.Join(sources, ","))
}

func w3cActions(s *session) {
	box := s.ref("box")
	s.perform(pointer("mouse", move(box, 0, 0), down, up, move(box, -20, 5), down, up, move(`"pointer"`, 40, 5), down, up))
	s.noteEvents("clicks", "click")
	s.perform(pointer("mouse", move(box, 0, 10), down, up, down, up))
	s.noteEvents("double click", "dblclick")
	s.must("%s", s.script("scrollTo(0, 50)"))
	s.perform(pointer("mouse", move(`"viewport"`, 110, 160), down, up), keyboard(key("Down", `\ue008`), idle, idle, key("Up", `\ue008`)))
	s.noteEvents("shift click in viewport", "click")
	s.perform(pointer("mouse", move(box, 30, 0), down))
	s.must("DELETE /actions")
	s.noteEvents("released button", "mouse")
	s.note("outside viewport", `POST /actions {"actions":[%s]}`, pointer("mouse", move(`"viewport"`, -5, 0)))

	s.must("POST /element/%s/clear {}", s.id("field"))
	s.must("POST /element/%s/click {}", s.id("field"))
	s.perform(keyboard(key("Down", "a"), key("Up", "a"), key("Down", `\ue008`), key("Down", `\ue008`)))
	s.perform(keyboard(key("Down", "b"), key("Up", "b")))
	s.must("DELETE /actions")
	s.perform(keyboard(key("Down", "c"), key("Up", "c")))
	s.note("keys", "GET /element/%s/property/value", s.id("field"))
}

func w3cTouch(s *session) {
	s.perform(pointer("touch", move(s.ref("box"), 0, 0), down, move(`"pointer"`, 30, 0), up))
	s.noteEvents("touch", "touch")
}
