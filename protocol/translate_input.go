package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// This file turns JSON Wire's mouse and keys into W3C actions.

// The types of action.
const (
	pause       = "pause"
	keyDown     = "keyDown"
	keyUp       = "keyUp"
	pointerDown = "pointerDown"
	pointerUp   = "pointerUp"
	pointerMove = "pointerMove"
)

// The kinds of input device.
const (
	keyboard = "key"
	mouse    = "mouse"
	finger   = "touch"
	wheel    = "wheel"
)

// perform runs actions on one device. Its id never changes, so the driver keeps
// its position and what it holds from one command to the next.
func (x *exchange) perform(device string, actions ...object) (json.RawMessage, error) {
	source := object{"id": "jsonwire-" + device, "type": device, "actions": actions}
	if device == mouse || device == finger {
		source["type"], source["parameters"] = "pointer", object{"pointerType": device}
	}
	return x.do("POST /actions", object{"actions": []object{source}})
}

func moveAction(origin any, to point, ms int) object {
	return object{"type": pointerMove, "origin": origin, "x": pixels(to.X), "y": pixels(to.Y), "duration": ms}
}

func buttonActions(button int, types ...string) []object {
	actions := make([]object, len(types))
	for i, kind := range types {
		actions[i] = object{"type": kind, "button": button}
	}
	return actions
}

// aimScript scrolls until a point of an element is in view: one at an offset from
// its top-left corner, or else the middle. A W3C driver measures from the middle
// of the part of the first box that is in view.
const aimScript = `var e = arguments[0], offset = arguments[1], root = document.documentElement;
var width = document.compatMode === 'CSS1Compat' ? root.clientWidth : window.innerWidth;
var height = document.compatMode === 'CSS1Compat' ? root.clientHeight : window.innerHeight;
function measure() {
	var r = e.getBoundingClientRect(), first = e.getClientRects()[0] || r;
	var middle = {
		x: Math.floor((Math.max(first.left, 0) + Math.min(first.right, window.innerWidth)) / 2),
		y: Math.floor((Math.max(first.top, 0) + Math.min(first.bottom, window.innerHeight)) / 2)
	};
	return {
		box: {x: r.left, y: r.top, width: r.width, height: r.height}, middle: middle, framed: window !== window.top,
		target: offset ? {x: r.left + offset.x, y: r.top + offset.y} : middle
	};
}
function beyond(at, limit) { return at < 0 || at >= limit ? at - limit / 2 : 0; }
function shows(p) {
	if (beyond(p.x, width) || beyond(p.y, height)) return false;
	var tree = e.getRootNode ? e.getRootNode() : document;
	return e.contains((tree.elementFromPoint ? tree : document).elementFromPoint(p.x, p.y));
}
var aim = measure();
if (aim.framed || !(shows(aim.target) || shows(aim.middle))) {
	e.scrollIntoView({block: 'nearest', inline: 'nearest', behavior: 'instant'});
	aim = measure();
}
if (offset && (beyond(aim.target.x, width) || beyond(aim.target.y, height))) {
	window.scrollBy({left: beyond(aim.target.x, width), top: beyond(aim.target.y, height), behavior: 'instant'});
	aim = measure();
}
return aim;`

// An aim locates an element, and a point of it, in the viewport.
type aim struct {
	Box            rect
	Middle, Target point
	Framed         bool
}

func (a aim) hasArea() bool { return a.Box.Width > 0 && a.Box.Height > 0 }

func (x *exchange) aimAt(id elementID, offset *point) (aim, error) {
	return as[aim](x.script(aimScript, x.reference(id), offset))
}

// moveTo returns the action that moves a pointer to a point of an element.
func (x *exchange) moveTo(id elementID, offset *point) (object, error) {
	a, err := x.aimAt(id, offset)
	switch {
	case x.appium && isMissing(err) && offset == nil: // An app runs no scripts.
		return moveAction(x.reference(id), point{}, 0), nil
	case err != nil:
		return nil, err
	default:
		return x.moveAt(id, a), nil
	}
}

func (x *exchange) moveAt(id elementID, a aim) object {
	if !a.Framed {
		return moveAction("viewport", a.Target, 0)
	}
	// Inside a frame, drivers disagree on whose viewport is meant.
	return moveAction(x.reference(id), point{a.Target.X - a.Middle.X, a.Target.Y - a.Middle.Y}, 0)
}

// A gesture is the body of any mouse or touch command.
type gesture struct {
	Element          elementID
	Button           int
	X, Y             *float64
	XOffset, YOffset *float64
	XSpeed, YSpeed   *float64
	Speed            float64
}

// pair returns nil if neither coordinate was given.
func pair(x, y *float64) *point {
	if x == nil && y == nil {
		return nil
	}
	zero := new(0.0)
	return &point{*cmp.Or(x, zero), *cmp.Or(y, zero)}
}

func moveMouse(x *exchange) (json.RawMessage, error) {
	var g gesture
	if err := x.decode(&g); err != nil {
		return nil, err
	}
	offset := pair(g.XOffset, g.YOffset)
	if g.Element == "" {
		if offset == nil {
			return nil, x.needs("an element or an offset")
		}
		return x.useMouse(moveAction("pointer", *offset, 0))
	}
	move, err := x.moveTo(g.Element, offset)
	if err != nil {
		return nil, err
	}
	x.clicked = ""
	return x.perform(mouse, move)
}

func mouseButtons(types ...string) handler {
	return func(x *exchange) (json.RawMessage, error) {
		var g gesture
		if err := x.decode(&g); err != nil {
			return nil, err
		}
		return x.useMouse(buttonActions(g.Button, types...)...)
	}
}

// useMouse acts where JSON Wire's mouse is. A click on an element leaves it there,
// whereas a W3C driver clicks with a mouse of its own.
func (x *exchange) useMouse(actions ...object) (json.RawMessage, error) {
	if x.clicked != "" && !x.appium {
		a, err := x.aimAt(x.clicked, nil)
		if gone := errors.Is(err, ErrStaleElementReference) || errors.Is(err, ErrNoSuchElement); err != nil && !gone {
			return nil, err
		}
		if a.hasArea() {
			actions = append([]object{x.moveAt(x.clicked, a)}, actions...)
		}
		x.clicked = ""
	}
	return x.perform(mouse, actions...)
}

func clickElement(x *exchange) (json.RawMessage, error) {
	id := elementID(x.param(0))
	// Geckodriver's own click ignores the keys that actions hold.
	if x.heldKeys.Load() != 0 && x.mayBeGecko() {
		a, err := x.aimAt(id, nil)
		if err != nil {
			return nil, err
		}
		if a.hasArea() {
			x.clicked = ""
			return x.perform(mouse, append([]object{x.moveAt(id, a)}, buttonActions(0, pointerDown, pointerUp)...)...)
		}
	}
	value, err := x.forward()
	if err == nil {
		x.clicked = id
	}
	return value, err
}

// modifiers is a set of held keys, a bit for each of modifierKeys.
type modifiers uint32

// Shift, Control, Alt and Meta, on the left and on the right.
var modifierKeys = []rune("\ue008\ue009\ue00a\ue03d\ue050\ue051\ue052\ue053")

// releaseKey lets go of every modifier in JSON Wire, and of none in W3C actions.
const releaseKey = '\ue000'

// modifierOf returns 0 for a key that is not a modifier.
func modifierOf(key rune) modifiers {
	if i := slices.Index(modifierKeys, key); i >= 0 {
		return 1 << i
	}
	return 0
}

func (m modifiers) keys() []rune {
	return slices.DeleteFunc(slices.Clone(modifierKeys), func(key rune) bool { return m&modifierOf(key) == 0 })
}

// withReleasesSpelledOut repeats the held modifiers before each releaseKey. In an
// element's text geckodriver ignores that key, and lets go of a repeated modifier.
func withReleasesSpelledOut(text string) string {
	if !strings.ContainsRune(text, releaseKey) {
		return text
	}
	var held modifiers
	var keys []rune
	for _, key := range text {
		if held ^= modifierOf(key); key == releaseKey {
			keys, held = append(keys, held.keys()...), 0
		}
		keys = append(keys, key)
	}
	return string(keys)
}

// namedKey returns the key that types a control character.
func namedKey(key rune) rune {
	switch key {
	case '\b':
		return '\ue003'
	case '\t':
		return '\ue004'
	case '\n':
		return '\ue006'
	}
	return key
}

func pressKeys(x *exchange) (json.RawMessage, error) {
	text, err := x.typedText()
	if err != nil {
		return nil, err
	}
	return nil, x.press(text)
}

// press keeps JSON Wire's sticky modifiers: each toggles, and stays as it is from
// one command to the next.
func (x *exchange) press(text string) error {
	held, actions := modifiers(x.heldKeys.Load()), []object{}
	press := func(kind string, key rune) { actions = append(actions, object{"type": kind, "value": string(key)}) }
	for _, key := range text {
		switch modifier := modifierOf(key); {
		case key == '\r':
		case key == releaseKey:
			for _, key := range held.keys() {
				press(keyUp, key)
			}
			held = 0
		case modifier == 0:
			press(keyDown, namedKey(key))
			press(keyUp, namedKey(key))
		case held&modifier == 0:
			press(keyDown, key)
			held |= modifier
		default:
			press(keyUp, key)
			held &^= modifier
		}
	}
	if len(actions) == 0 {
		return nil
	}
	if _, err := x.perform(keyboard, actions...); err != nil {
		return err
	}
	x.heldKeys.Store(uint32(held))
	return nil
}

func holdsNoKeys(t *Translator, _ []byte) bool { return t.heldKeys.Load() == 0 }

func releaseW3C(x *exchange) (json.RawMessage, error) {
	value, err := x.forward()
	if err == nil {
		x.heldKeys.Store(0)
	}
	return value, err
}
