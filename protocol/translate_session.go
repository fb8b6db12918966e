package protocol

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

func describeSession(x *exchange) (json.RawMessage, error) {
	if x.config.Client == JSONWire {
		return json.Marshal(legacyReply(x.config.Capabilities))
	}
	return json.Marshal(x.config.Capabilities.With(nil))
}

func executeScript(x *exchange) (json.RawMessage, error) {
	if isNull(member(x.body, "args")) {
		var body struct {
			Script string `json:"script"`
		}
		if err := x.decode(&body); err != nil {
			return nil, err
		}
		return x.forwardWith(object{"script": body.Script, "args": []any{}})
	}
	x.body = x.forDriver(x.body)
	return x.forward()
}

// timeouts holds milliseconds by W3C name. Nil means no limit.
type timeouts map[string]*float64

const (
	implicitWait    = "implicit"
	pageLoadTimeout = "pageLoad"
	scriptTimeout   = "script"

	legacyPageLoadTimeout = "page load"
	// longestTimeout stands for no limit, which JSON Wire cannot say. Old drivers
	// hold a timeout in 32 bits.
	longestTimeout = math.MaxInt32
	maxSafeInteger = 1<<53 - 1
)

func initialTimeouts(caps Capabilities) timeouts {
	initial := timeouts{implicitWait: new(0.0), pageLoadTimeout: new(300_000.0), scriptTimeout: new(30_000.0)}
	if given := caps.Object("timeouts"); given != nil {
		data, _ := json.Marshal(given)
		_ = json.Unmarshal(data, &initial) // What is malformed keeps its default.
	}
	return initial
}

func (t timeouts) duration(name string) time.Duration {
	if t[name] == nil {
		return millis(longestTimeout)
	}
	return millis(*t[name])
}

func millis(ms float64) time.Duration {
	return time.Duration(min(max(ms, 0), longestTimeout) * float64(time.Millisecond))
}

func rememberedTimeouts(x *exchange) (json.RawMessage, error) { return json.Marshal(x.timeouts) }

// hasW3CTimeouts matters because geckodriver answers 200 to the legacy body, and ignores it.
// A JSON Wire client's timeouts are read in any case, to be remembered.
func hasW3CTimeouts(t *Translator, body []byte) bool {
	for key, value := range members(body) {
		if string(key) == "type" || (isNumber(value) && slices.Contains(value, '.')) {
			return false
		}
	}
	return t.config.Client == W3C
}

func setTimeouts(x *exchange) (json.RawMessage, error) {
	var body struct {
		Type string `json:"type"`
	}
	if err := x.decode(&body); err != nil {
		return nil, err
	}
	switch body.Type {
	case "":
	case implicitWait, scriptTimeout, pageLoadTimeout:
		return setTimeout(body.Type)(x)
	case legacyPageLoadTimeout:
		return setTimeout(pageLoadTimeout)(x)
	default:
		return nil, x.needs(`a type of "implicit", "script" or "page load"`)
	}
	asked := timeouts{}
	for key, value := range members(x.body) {
		if name := string(key); oneOf(name, implicitWait, pageLoadTimeout, scriptTimeout) {
			ms, err := as[*float64](value, nil)
			if err != nil || (ms == nil && name != scriptTimeout) || (ms != nil && *ms < 0) {
				return nil, x.needs("a number of milliseconds, 0 or more, for " + name)
			}
			asked[name] = ms
		}
	}
	return nil, x.applyTimeouts(asked)
}

// setTimeout takes a legacy body, whose ms may be text, a fraction or negative.
func setTimeout(name string) handler {
	return func(x *exchange) (json.RawMessage, error) {
		ms, err := as[json.Number](member(x.body, "ms"), nil)
		value, parseErr := ms.Float64()
		if err != nil || parseErr != nil {
			return nil, x.needs("ms, a number of milliseconds")
		}
		if value < 0 && name != implicitWait {
			value = longestTimeout
		}
		return nil, x.applyTimeouts(timeouts{name: new(max(value, 0))})
	}
}

func (x *exchange) applyTimeouts(asked timeouts) error {
	for name, ms := range asked {
		if ms != nil {
			asked[name] = new(min(math.Round(*ms), maxSafeInteger))
		}
	}
	if x.config.Driver == W3C {
		_, err := x.call("POST /timeouts", asked)
		if err == nil {
			maps.Copy(x.timeouts, asked)
		}
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		ms := asked.duration(name).Milliseconds()
		var err error
		// The oldest drivers have only these two routes, and later ones keep them.
		switch name {
		case implicitWait:
			_, err = x.call("POST /timeouts/implicit_wait", object{"ms": ms})
		case scriptTimeout:
			_, err = x.call("POST /timeouts/async_script", object{"ms": ms})
		default:
			_, err = x.call("POST /timeouts", object{"type": legacyPageLoadTimeout, "ms": ms})
		}
		if err != nil {
			return err
		}
		x.timeouts[name] = asked[name]
	}
	return nil
}

func hasW3CCookie(_ *Translator, body []byte) bool {
	for key, value := range members(member(body, "cookie")) {
		if !slices.Equal(strictCookieField(string(key), value), value) {
			return false
		}
	}
	return true
}

// strictCookieField returns a field as W3C drivers want it, or nil to leave it out.
func strictCookieField(key string, value []byte) []byte {
	switch {
	case isNull(value), string(value) == `""` && (key == "domain" || key == "sameSite"):
		return nil
	case key == "expiry" && isNumber(value) && strings.ContainsAny(string(value), ".eE"):
		seconds, _ := strconv.ParseFloat(string(value), 64)
		return strconv.AppendInt(nil, int64(min(max(seconds, 0), maxSafeInteger)), 10)
	case key == "value" && !isString(value):
		return strconv.AppendQuote(nil, string(value))
	}
	return value
}

func addCookie(x *exchange) (json.RawMessage, error) {
	var body struct {
		Cookie map[string]json.RawMessage `json:"cookie"`
	}
	if err := x.decode(&body); err != nil {
		return nil, err
	}
	cookie := object{}
	for key, value := range body.Cookie {
		if strict := strictCookieField(key, value); strict != nil {
			cookie[key] = json.RawMessage(strict)
		}
	}
	return x.forwardWith(object{"cookie": cookie})
}

func getNamedCookie(x *exchange) (json.RawMessage, error) {
	cookies, err := as[[]json.RawMessage](x.call("GET /cookie", nil))
	if err != nil {
		return nil, err
	}
	for _, cookie := range cookies {
		if name, _ := as[string](member(cookie, "name"), nil); name == x.param(0) {
			return cookie, nil
		}
	}
	return nil, ErrNoSuchCookie.Errorf("the page has no cookie named %q", x.param(0))
}

const (
	localStorage   = "localStorage"
	sessionStorage = "sessionStorage"

	storageKeys   = `var keys = []; for (var i = 0; i < s.length; i++) keys.push(s.key(i)); return keys;`
	storageGet    = `return s.getItem(key);`
	storageSet    = `s.setItem(key, value);`
	storageRemove = `var old = s.getItem(key); s.removeItem(key); return old;`
	storageClear  = `s.clear();`
	storageSize   = `return s.length;`
)

func inStorage(area, operation string) handler {
	source := `var s = window.` + area + `, key = arguments[0], value = arguments[1]; ` + operation
	return func(x *exchange) (json.RawMessage, error) {
		var item struct{ Key, Value *looseText }
		if err := x.decode(&item); err != nil {
			return nil, err
		}
		if operation == storageSet && (item.Key == nil || item.Value == nil) {
			return nil, x.needs("a key and a value")
		}
		return x.script(source, cmp.Or(item.Key, new(looseText(x.param(0)))), item.Value)
	}
}
