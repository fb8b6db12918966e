package protocol

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
)

const longPressMillis = 1000

// touchElement decodes a gesture, and returns the move to its element, if it has one.
func (x *exchange) touchElement(g *gesture) (move object, err error) {
	if err := x.decode(g); err != nil || g.Element == "" {
		return nil, err
	}
	return x.moveTo(g.Element, nil)
}

func tap(times, holdMillis int) handler {
	return func(x *exchange) (json.RawMessage, error) {
		move, err := x.touchElement(&gesture{})
		if move == nil {
			return nil, cmp.Or(err, x.needs("an element"))
		}
		once := slices.Insert(buttonActions(0, pointerDown, pointerUp), 1, object{"type": pause, "duration": holdMillis})
		// Chromedriver drops a second touch within one call.
		for i := 0; i < times && err == nil; i++ {
			_, err = x.perform(finger, append([]object{move}, once...)...)
		}
		return nil, err
	}
}

func touchAt(kind string) handler {
	return func(x *exchange) (json.RawMessage, error) {
		var g gesture
		if err := x.decode(&g); err != nil {
			return nil, err
		}
		at := pair(g.X, g.Y)
		if at == nil {
			return nil, x.needs("x and y")
		}
		if x.devTools != "" {
			return x.touchByDevTools(kind, *at)
		}
		actions := []object{moveAction("viewport", *at, 0)}
		if kind != pointerMove {
			actions = append(actions, buttonActions(0, kind)...)
		}
		return x.perform(finger, actions...)
	}
}

// touchByDevTools serves chromedriver, whose actions forget a touch when the call ends.
func (x *exchange) touchByDevTools(kind string, at point) (json.RawMessage, error) {
	event := map[string]string{pointerDown: "touchStart", pointerMove: "touchMove", pointerUp: "touchEnd"}[kind]
	return x.do(x.devTools, object{"cmd": "Input.dispatchTouchEvent", "params": object{"type": event, "touchPoints": []point{at}}})
}

// touchScroll drags against the offset, so that the page scrolls by it.
func touchScroll(x *exchange) (json.RawMessage, error) {
	const dragMillis, restMillis = 300, 150
	var g gesture
	start, err := x.touchElement(&g)
	offset := pair(g.XOffset, g.YOffset)
	if err != nil || offset == nil {
		return nil, cmp.Or(err, x.needs("xoffset and yoffset"))
	}
	// Firefox on a desktop tells the page of a drag, but does not scroll.
	if x.config.Capabilities.BrowserName() == "firefox" {
		return x.turnWheel(start, *offset)
	}
	return x.swipe(start, point{-offset.X, -offset.Y}, dragMillis, restMillis)
}

func (x *exchange) turnWheel(start object, by point) (json.RawMessage, error) {
	if start == nil {
		start = moveAction("viewport", point{}, 0)
	}
	start["type"], start["deltaX"], start["deltaY"] = "scroll", pixels(by.X), pixels(by.Y)
	return x.perform(wheel, start)
}

func touchFlick(x *exchange) (json.RawMessage, error) {
	const flickSeconds, longestSeconds = 0.2, 10
	var g gesture
	start, err := x.touchElement(&g)
	if err != nil {
		return nil, err
	}
	seconds, by := flickSeconds, pair(g.XOffset, g.YOffset)
	if speed := pair(g.XSpeed, g.YSpeed); speed != nil {
		by = &point{speed.X * seconds, speed.Y * seconds}
	} else if by == nil {
		return nil, x.needs("xoffset and yoffset, or xspeed and yspeed")
	} else if g.Speed > 1 { // Selenium's clients send 0 for normal and 1 for fast.
		seconds = min(math.Hypot(by.X, by.Y)/g.Speed, longestSeconds)
	}
	return x.swipe(start, *by, int(seconds*1000), 0)
}

// swipe drags a finger from start, or from the middle of the viewport, as far as
// the viewport allows.
func (x *exchange) swipe(start object, by point, dragMillis, restMillis int) (json.RawMessage, error) {
	view, err := as[size](x.script(`return {width: window.innerWidth, height: window.innerHeight};`))
	if isMissing(err) {
		view, err = as[size](x.call("GET /window/rect", nil))
	}
	if err != nil {
		return nil, err
	}
	if start == nil {
		start = moveAction("viewport", point{view.Width / 2, view.Height / 2}, 0)
	}
	if fromX, _ := start["x"].(int); start["origin"] == "viewport" {
		fromY, _ := start["y"].(int)
		by.X = min(max(by.X, -float64(fromX)), view.Width-1-float64(fromX))
		by.Y = min(max(by.Y, -float64(fromY)), view.Height-1-float64(fromY))
	}
	press := buttonActions(0, pointerDown, pointerUp)
	return x.perform(finger, start, press[0], moveAction("pointer", by, dragMillis), object{"type": pause, "duration": restMillis}, press[1])
}
