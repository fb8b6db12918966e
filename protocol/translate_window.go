package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
)

type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

type size struct {
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
}

type rect struct {
	point
	size
}

// A rectPart is one of the halves in which JSON Wire gives a rectangle.
type rectPart interface {
	point | size
	keys() [2]string
}

func (point) keys() [2]string { return [2]string{"x", "y"} }
func (size) keys() [2]string  { return [2]string{"width", "height"} }

// wholePart returns the part's fields in a body as whole numbers, and how many it has.
func wholePart[T rectPart](body []byte) (part object, count int) {
	part = object{}
	for _, key := range (*new(T)).keys() {
		if number, err := as[json.Number](member(body, key), nil); err == nil && number != "" {
			value, _ := number.Float64()
			part[key] = pixels(math.Round(value))
		}
	}
	return part, len(part)
}

// pixels rounds down, into the range that drivers take.
func pixels(value float64) int { return int(min(max(math.Floor(value), math.MinInt32), math.MaxInt32)) }

func getWindowPart[T rectPart](x *exchange) (json.RawMessage, error) {
	return encoded(as[T](x.call("GET /window/rect", nil)))
}

func setWindowPart[T rectPart](x *exchange) (json.RawMessage, error) {
	part, count := wholePart[T](x.body)
	if keys := (*new(T)).keys(); count < len(keys) {
		return nil, x.needs(keys[0] + " and " + keys[1])
	}
	return x.do("POST /window/rect", part)
}

func maximizeW3C(x *exchange) (json.RawMessage, error) { return x.do("POST /window/maximize", nil) }

// inWindow runs a handler in the window that the route names, and then goes back.
func inWindow(run handler) handler {
	return func(x *exchange) (json.RawMessage, error) {
		if x.param(0) == "current" {
			return run(x)
		}
		current, err := x.currentWindow()
		if err != nil {
			return nil, err
		}
		// Switching, even to the same window, would leave the current frame.
		if current == x.param(0) {
			return run(x)
		}
		if err := x.switchWindow(x.param(0)); err != nil {
			return nil, err
		}
		value, err := run(x)
		return value, cmp.Or(err, x.returnToWindow(current))
	}
}

// currentWindow returns "" if the current window has been closed.
func (x *exchange) currentWindow() (string, error) {
	handle, err := as[string](x.call("GET /window", nil))
	if errors.Is(err, ErrNoSuchWindow) {
		return "", nil
	}
	return handle, err
}

func (x *exchange) switchWindow(handle string) error {
	_, err := x.call("POST /window", object{"handle": handle})
	return err
}

func (x *exchange) returnToWindow(handle string) error {
	if handle == "" {
		return nil
	}
	return x.undo("POST /window", object{"handle": handle})
}

func (x *exchange) windowHandles() ([]string, error) {
	return as[[]string](x.call(x.pick(w3cHandles, legacyHandles), nil))
}

// switchWindowByName takes a handle or a window.name, as JSON Wire does.
func switchWindowByName(x *exchange) (json.RawMessage, error) {
	name, err := as[*looseText](member(x.body, "name"), nil)
	if err != nil || name == nil {
		return nil, x.needs("a window's handle or name")
	}
	missing := x.switchWindow(string(*name))
	if !errors.Is(missing, ErrNoSuchWindow) {
		return nil, missing
	}
	current, err := x.currentWindow()
	if err != nil {
		return nil, err
	}
	found, err := x.visitWindows(string(*name))
	if found {
		return nil, nil
	}
	return nil, cmp.Or(err, x.returnToWindow(current), missing)
}

// visitWindows stops in the first window that has the name.
func (x *exchange) visitWindows(name string) (found bool, err error) {
	handles, err := x.windowHandles()
	if err != nil {
		return false, err
	}
	for _, handle := range handles {
		if err = x.switchWindow(handle); err == nil {
			found, err = as[bool](x.script(`return window.name === arguments[0];`, name))
		}
		// A window may close meanwhile, or be held up by an alert.
		if found || (err != nil && !errors.Is(err, ErrNoSuchWindow) && !errors.Is(err, ErrUnexpectedAlertOpen)) {
			return found, err
		}
	}
	return false, nil
}

func switchWindowByHandle(x *exchange) (json.RawMessage, error) {
	handle := member(x.body, "handle")
	if !isString(handle) {
		return nil, x.needs("a window's handle")
	}
	return x.forwardWith(object{"name": json.RawMessage(handle)})
}

// closeWindow returns the handles that are left. It counts them first, since after
// the last window there is no session to ask.
func closeWindow(x *exchange) (json.RawMessage, error) {
	before, err := x.windowHandles()
	if err != nil {
		return nil, err
	}
	if _, err := x.forward(); err != nil {
		return nil, err
	}
	if len(before) <= 1 {
		return json.RawMessage("[]"), nil
	}
	return x.call(legacyHandles, nil)
}

const openWindowScript = `window.open('about:blank', '_blank',
	arguments[0] ? 'width=' + window.outerWidth + ',height=' + window.outerHeight : '');`

func openWindow(x *exchange) (json.RawMessage, error) {
	const patience = 5 * time.Second
	kind, _ := as[string](member(x.body, "type"), nil)
	if kind != "window" {
		kind = "tab"
	}
	before, err := x.windowHandles()
	if err != nil {
		return nil, err
	}
	if _, err := x.script(openWindowScript, kind == "window"); err != nil {
		return nil, err
	}
	var opened []string
	err = x.poll(patience, func() (bool, error) {
		now, err := x.windowHandles()
		opened = slices.DeleteFunc(now, func(handle string) bool { return slices.Contains(before, handle) })
		return len(opened) > 0, err
	})
	if len(opened) == 0 {
		return nil, cmp.Or[error](err, ErrUnsupportedOperation.Errorf("the browser does not let a script open a window"))
	}
	return json.Marshal(object{"handle": opened[0], "type": kind})
}

// inCurrentWindow serves /window/size and /window/position from a JSON Wire driver.
func inCurrentWindow(x *exchange) (json.RawMessage, error) {
	r := route(strings.Replace(string(x.route), "/window/", "/window/current/", 1))
	return readResult(x.send(setBody(x.request(r), x.body)))
}

// joinRect reads a rectangle from a JSON Wire driver, in two halves.
func (x *exchange) joinRect(ofPoint, ofSize route) (r rect, err error) {
	if r.point, err = as[point](x.call(ofPoint, nil)); err == nil {
		r.size, err = as[size](x.call(ofSize, nil))
	}
	return r, err
}

func getWindowRect(x *exchange) (json.RawMessage, error) {
	return encoded(x.joinRect("GET /window/current/position", "GET /window/current/size"))
}

func setWindowRect(x *exchange) (json.RawMessage, error) {
	if err := x.decode(&rect{}); err != nil {
		return nil, err
	}
	if part, count := wholePart[size](x.body); count == 2 {
		if _, err := x.call("POST /window/current/size", part); err != nil {
			return nil, err
		}
	}
	if part, count := wholePart[point](x.body); count == 2 {
		if _, err := x.call("POST /window/current/position", part); err != nil {
			return nil, err
		}
	}
	return getWindowRect(x)
}

func maximizeLegacy(x *exchange) (json.RawMessage, error) {
	if _, err := x.call("POST /window/current/maximize", nil); err != nil {
		return nil, err
	}
	return getWindowRect(x)
}

func hasOwnFrameID(t *Translator, body []byte) bool {
	id := member(body, "id")
	if isString(id) {
		return t.config.Driver == JSONWire
	}
	return id != nil && (id[0] != '{' || member(id, t.config.Driver.elementKey()) != nil)
}

// A script, unlike a find, does not sit out the implicit wait when there is no frame.
const findFrameScript = `var frames = document.querySelectorAll('frame, iframe'), byID = null;
for (var i = 0; i < frames.length; i++) {
	if (frames[i].getAttribute('name') === arguments[0]) return frames[i];
	if (!byID && frames[i].id === arguments[0]) byID = frames[i];
}
return byID;`

func switchFrame(x *exchange) (json.RawMessage, error) {
	var body struct {
		ID json.RawMessage `json:"id"`
	}
	if err := x.decode(&body); err != nil {
		return nil, err
	}
	if isString(body.ID) {
		frame, err := x.script(findFrameScript, body.ID)
		if err != nil {
			return nil, err
		}
		if isNull(frame) {
			return nil, ErrNoSuchFrame.Errorf("no frame has the name or id %s", excerpt(body.ID))
		}
		body.ID = frame
	}
	return x.forwardWith(object{"id": json.RawMessage(x.forDriver(body.ID))})
}
