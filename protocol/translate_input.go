package protocol

import (
	"cmp"
	"encoding/json"
	"slices"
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

func (x *exchange) aimAt(id elementID, offset *point) (aim, error) {
	return as[aim](x.script(aimScript, x.reference(id), offset))
}

// moveTo returns the action that moves a pointer to a point of an element.
func (x *exchange) moveTo(id elementID, offset *point) (object, error) {
	a, err := x.aimAt(id, offset)
	switch {
	case x.appium && isMissing(err) && offset == nil: // An app runs no scripts.
	case err != nil:
		return nil, err
	case !a.Framed:
		return moveAction("viewport", a.Target, 0), nil
	}
	// Inside a frame, drivers disagree on whose viewport is meant.
	return moveAction(x.reference(id), point{a.Target.X - a.Middle.X, a.Target.Y - a.Middle.Y}, 0), nil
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
		return x.perform(mouse, moveAction("pointer", *offset, 0))
	}
	move, err := x.moveTo(g.Element, offset)
	if err != nil {
		return nil, err
	}
	return x.perform(mouse, move)
}

func mouseButtons(types ...string) handler {
	return func(x *exchange) (json.RawMessage, error) {
		var g gesture
		if err := x.decode(&g); err != nil {
			return nil, err
		}
		return x.perform(mouse, buttonActions(g.Button, types...)...)
	}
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

// pressKeys keeps JSON Wire's sticky modifiers: each toggles, and stays as it is
// from one command to the next.
func pressKeys(x *exchange) (json.RawMessage, error) {
	text, err := x.typedText()
	if err != nil {
		return nil, err
	}
	held, actions := modifiers(x.heldKeys.Load()), []object{}
	press := func(kind string, key rune) { actions = append(actions, object{"type": kind, "value": string(key)}) }
	for _, key := range text {
		switch modifier := modifierOf(key); {
		case key == '\r':
		case key == releaseKey:
			for _, key := range modifierKeys {
				if held&modifierOf(key) != 0 {
					press(keyUp, key)
				}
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
		return nil, nil
	}
	if _, err := x.perform(keyboard, actions...); err != nil {
		return nil, err
	}
	x.heldKeys.Store(uint32(held))
	return nil, nil
}

func holdsNoKeys(t *Translator, _ []byte) bool { return t.heldKeys.Load() == 0 }

func releaseW3C(x *exchange) (json.RawMessage, error) {
	value, err := x.forward()
	if err == nil {
		x.heldKeys.Store(0)
	}
	return value, err
}
