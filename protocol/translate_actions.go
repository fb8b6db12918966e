package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file replays W3C actions as JSON Wire's mouse, touch and key commands.

type inputSource struct {
	Type       string
	Parameters struct{ PointerType string }
	Actions    []action
}

type action struct {
	Type     string
	Duration float64
	Value    string
	Button   int
	point
	Origin json.RawMessage

	device string
}

// The actions that stand for several.
const (
	click       = "click"
	doubleClick = "doubleClick"
)

// pointerState is what a W3C driver would remember of its pointers.
type pointerState struct {
	buttons  map[int]bool
	finger   point
	touching bool
}

func replayActions(x *exchange) (json.RawMessage, error) {
	var body struct{ Actions []inputSource }
	if err := x.decode(&body); err != nil {
		return nil, err
	}
	if body.Actions == nil {
		return nil, x.needs("a list of actions")
	}
	// All is checked first, so that a gesture which cannot be finished is not begun.
	plan, err := planActions(body.Actions)
	for _, a := range plan {
		if err = x.replay(a); err != nil {
			break
		}
	}
	return nil, err
}

// planActions lays the sources' actions in one line, tick by tick.
func planActions(sources []inputSource) (plan []action, err error) {
	if err := checkSources(sources); err != nil {
		return nil, err
	}
	for tick := 0; len(sources) > 0; tick++ {
		sources = slices.DeleteFunc(sources, func(s inputSource) bool { return tick >= len(s.Actions) })
		wait := 0.0
		for _, source := range sources {
			a := source.Actions[tick]
			if a.device = source.device(); a.Type == pause || a.device == finger {
				wait = max(wait, a.Duration)
			}
			if a.Type != pause {
				plan = joinClicks(append(plan, a))
			}
		}
		if wait > 0 {
			plan = append(plan, action{Type: pause, Duration: wait})
		}
	}
	return plan, nil
}

func (s inputSource) device() string {
	if s.Type == "pointer" {
		return cmp.Or(s.Parameters.PointerType, mouse)
	}
	return s.Type
}

func checkSources(sources []inputSource) error {
	busy := map[string]int{}
	for _, source := range sources {
		device, acts := source.device(), false
		for _, a := range source.Actions {
			switch {
			case a.Type == pause:
				continue
			case oneOf(device, "pen", wheel), a.Type == "pointerCancel":
				return ErrUnsupportedOperation.Errorf("a JSON Wire driver has no %s for a %s", a.Type, device)
			case device == keyboard && oneOf(a.Type, keyDown, keyUp) && a.Value != "":
			case oneOf(device, mouse, finger) && oneOf(a.Type, pointerDown, pointerUp, pointerMove):
			default:
				return ErrInvalidArgument.Errorf("%.50q is not a whole action for a source of type %.50q", a.Type, device)
			}
			acts = true
		}
		if acts {
			busy[device]++
		}
	}
	if busy[mouse] > 1 || busy[finger] > 1 {
		return ErrUnsupportedOperation.Errorf("a JSON Wire driver has only one mouse and one finger")
	}
	return nil
}

// joinClicks folds the end of a plan, as JSON Wire's presses never add up to a
// double click.
func joinClicks(plan []action) []action {
	for len(plan) > 1 {
		first, second := &plan[len(plan)-2], plan[len(plan)-1]
		switch {
		case first.device != mouse || second.device != mouse || first.Button != second.Button:
			return plan
		case first.Type == pointerDown && second.Type == pointerUp:
			first.Type = click
		case first.Type == click && second.Type == click && first.Button == 0:
			first.Type = doubleClick
		default:
			return plan
		}
		plan = plan[:len(plan)-1]
	}
	return plan
}

func (x *exchange) replay(a action) error {
	switch a.device {
	case keyboard:
		return x.replayKey(a)
	case mouse:
		return x.replayMouse(a)
	case finger:
		return x.replayFinger(a)
	default:
		return x.sleep(millis(a.Duration))
	}
}

// replayKey toggles a modifier. JSON Wire cannot hold another key, so that is typed
// when it goes down.
func (x *exchange) replayKey(a action) error {
	key, _ := utf8.DecodeRuneInString(a.Value)
	held, modifier := modifiers(x.heldKeys.Load()), modifierOf(key)
	if isHeld := held&modifier != 0; isHeld == (a.Type == keyDown) || key == releaseKey {
		return nil
	}
	if _, err := x.call("POST /keys", object{"value": []string{a.Value}}); err != nil {
		return err
	}
	x.heldKeys.Store(uint32(held ^ modifier))
	return nil
}

func (x *exchange) replayMouse(a action) error {
	if a.Type == pointerMove {
		return x.replayMouseMove(a)
	}
	r := map[string]route{
		pointerDown: "POST /buttondown", pointerUp: "POST /buttonup", click: "POST /click", doubleClick: "POST /doubleclick",
	}[a.Type]
	if _, err := x.call(r, object{"button": a.Button}); err != nil {
		return err
	}
	if x.pointer.buttons == nil {
		x.pointer.buttons = map[int]bool{}
	}
	if delete(x.pointer.buttons, a.Button); a.Type == pointerDown {
		x.pointer.buttons[a.Button] = true
	}
	return nil
}

// origin returns "viewport", "pointer", or else "" and an element.
func (a action) origin() (name string, id elementID, err error) {
	if isNull(a.Origin) {
		return "viewport", "", nil
	}
	if json.Unmarshal(a.Origin, &name) == nil && oneOf(name, "viewport", "pointer") {
		return name, "", nil
	}
	if isString(a.Origin) || json.Unmarshal(a.Origin, &id) != nil {
		return "", "", ErrInvalidArgument.Errorf(`an origin must be "viewport", "pointer" or an element, not %s`, excerpt(a.Origin))
	}
	return "", id, nil
}

const rootScript = `return {element: document.documentElement, width: window.innerWidth, height: window.innerHeight};`

// fromRoot measures a point of the viewport from the root element, as JSON Wire has
// no other way to move there.
func (x *exchange) fromRoot(at point) (elementID, point, error) {
	root, err := as[struct {
		Element elementID
		size
	}](x.script(rootScript))
	if err != nil {
		return "", point{}, err
	}
	if at.X < 0 || at.Y < 0 || at.X > root.Width || at.Y > root.Height {
		return "", point{}, ErrMoveTargetOutOfBounds.Errorf("(%v, %v) is outside the viewport", at.X, at.Y)
	}
	// Drivers differ on whether the root scrolls with the page.
	corner, err := as[point](x.callOn(root.Element, "GET /element/*/location_in_view"))
	return root.Element, point{at.X - corner.X, at.Y - corner.Y}, err
}

func (x *exchange) replayMouseMove(a action) error {
	origin, id, err := a.origin()
	if err != nil {
		return err
	}
	move, offset := object{}, a.point
	switch origin {
	case "pointer":
	case "viewport":
		if move["element"], offset, err = x.fromRoot(a.point); err != nil {
			return err
		}
	default:
		if move["element"] = id; offset == (point{}) {
			_, err = x.call("POST /moveto", move)
			return err
		}
		box, err := as[size](x.callOn(id, "GET /element/*/size"))
		if err != nil {
			return err
		}
		offset = point{a.X + box.Width/2, a.Y + box.Height/2}
	}
	move["xoffset"], move["yoffset"] = pixels(offset.X), pixels(offset.Y)
	_, err = x.call("POST /moveto", move)
	return err
}

// callOn runs a command on an element that a body named.
func (x *exchange) callOn(id elementID, r route) (json.RawMessage, error) {
	if strings.Trim(string(id), ".") == "" || strings.Contains(string(id), "/") {
		return nil, ErrNoSuchElement.Errorf("%.100q is not the id of an element", id)
	}
	on := *x
	on.params[0] = string(id)
	return on.call(r, nil)
}

func (x *exchange) replayFinger(a action) error {
	r, touching := route("POST /touch/move"), x.pointer.touching
	switch a.Type {
	case pointerDown:
		r, touching = "POST /touch/down", true
	case pointerUp:
		r, touching = "POST /touch/up", false
	default:
		from, err := x.fingerOrigin(a)
		if err != nil {
			return err
		}
		x.pointer.finger = point{from.X + a.X, from.Y + a.Y}
	}
	if !touching && !x.pointer.touching {
		return nil
	}
	_, err := x.call(r, object{"x": pixels(x.pointer.finger.X), "y": pixels(x.pointer.finger.Y)})
	if err == nil {
		x.pointer.touching = touching
	}
	return err
}

func (x *exchange) fingerOrigin(a action) (point, error) {
	origin, id, err := a.origin()
	switch {
	case err != nil, origin == "viewport":
		return point{}, err
	case origin == "pointer":
		return x.pointer.finger, nil
	}
	corner, err := as[point](x.callOn(id, "GET /element/*/location_in_view"))
	if err != nil {
		return point{}, err
	}
	box, err := as[size](x.callOn(id, "GET /element/*/size"))
	return point{corner.X + box.Width/2, corner.Y + box.Height/2}, err
}

func releaseLegacy(x *exchange) (json.RawMessage, error) {
	plan := []action{{device: finger, Type: pointerUp}}
	for _, button := range slices.Sorted(maps.Keys(x.pointer.buttons)) {
		plan = append(plan, action{device: mouse, Type: pointerUp, Button: button})
	}
	for _, a := range plan {
		if err := x.replay(a); err != nil {
			return nil, err
		}
	}
	// Keys that the client held through /keys are not counted, so this is always sent.
	_, err := x.call("POST /keys", object{"value": []string{string(releaseKey)}})
	if err != nil && (x.heldKeys.Load() != 0 || errors.As(err, &brokenLine{})) {
		return nil, err
	}
	x.heldKeys.Store(0)
	return nil, nil
}
