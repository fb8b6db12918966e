package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"
)

type locator struct {
	Using string    `json:"using"`
	Value looseText `json:"value"`
}

func hasW3CLocator(t *Translator, body []byte) bool {
	switch string(member(body, "using")) {
	case `"id"`, `"name"`, `"class name"`:
		// In an app these are locators of their own, and there is no CSS.
		return t.appium
	}
	return true
}

// css returns the selector that finds the same, or "" if there is none.
func (l locator) css() (string, error) {
	value := string(l.Value)
	switch l.Using {
	case "css selector", "tag name":
		return value, nil
	case "id", "name":
		return "[" + l.Using + "=" + cssString(value) + "]", nil
	case "class name":
		if value = strings.TrimSpace(value); value == "" || strings.ContainsAny(value, " \t\n\f\r") {
			return "", ErrInvalidSelector.Errorf("a class name must be one word, not %q", l.Value)
		}
		return "[class~=" + cssString(value) + "]", nil
	}
	return "", nil
}

func cssString(text string) string {
	quoted := []byte{'"'}
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', byte(r))
		case r < ' ':
			quoted = fmt.Appendf(quoted, `\%x `, r)
		default:
			quoted = utf8.AppendRune(quoted, r)
		}
	}
	return string(append(quoted, '"'))
}

// locator returns the strategy in a find's body, and the find as [locator.css] gives it.
func (x *exchange) locator() (using, selector string, err error) {
	var l locator
	if err = x.decode(&l); err == nil {
		selector, err = l.css()
	}
	return l.Using, selector, err
}

func findByCSS(x *exchange) (json.RawMessage, error) {
	_, selector, err := x.locator()
	if err != nil {
		return nil, err
	}
	return x.forwardWith(object{"using": "css selector", "value": selector})
}

func getShadowRoot(x *exchange) (json.RawMessage, error) {
	id, err := as[elementID](x.script(`return arguments[0].shadowRoot || null;`, x.element()))
	if err == nil && id == "" {
		err = ErrNoSuchShadowRoot.Errorf("the element has no open shadow root")
	}
	return encoded(object{shadowRootKey: id}, err)
}

const findInShadowScript = `try {
	return Array.prototype.slice.call(arguments[0].querySelectorAll(arguments[1]));
} catch (e) {
	return null;
}`

func (x *exchange) findInShadow() (found []json.RawMessage, err error) {
	using, selector, err := x.locator()
	if err != nil {
		return nil, err
	}
	if selector == "" {
		return nil, ErrUnsupportedOperation.Errorf("a JSON Wire driver can search a shadow root by CSS only, not by %q", using)
	}
	root := x.element()
	err = x.poll(x.timeouts.duration(implicitWait), func() (done bool, err error) {
		if found, err = as[[]json.RawMessage](x.script(findInShadowScript, root, selector)); err == nil && found == nil {
			err = ErrInvalidSelector.Errorf("%q is not a CSS selector", selector)
		}
		return len(found) > 0, err
	})
	if errors.Is(err, ErrStaleElementReference) {
		err = ErrDetachedShadowRoot.Errorf("the shadow root is no longer in the page")
	}
	return found, err
}

func findAllInShadow(x *exchange) (json.RawMessage, error) { return encoded(x.findInShadow()) }

func findOneInShadow(x *exchange) (json.RawMessage, error) {
	found, err := x.findInShadow()
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNoSuchElement.Errorf("nothing in the shadow root matches %s", excerpt(member(x.body, "value")))
	}
	return found[0], nil
}

// typedText returns the keys in a body: W3C's text, or JSON Wire's list of pieces.
func (x *exchange) typedText() (string, error) {
	var body struct {
		Text  *looseText      `json:"text"`
		Value json.RawMessage `json:"value"`
	}
	if err := x.decode(&body); err != nil {
		return "", err
	}
	if body.Text != nil {
		return string(*body.Text), nil
	}
	pieces := []json.RawMessage{body.Value}
	if isNull(body.Value) || (!isString(body.Value) && json.Unmarshal(body.Value, &pieces) != nil) {
		return "", x.needs("the keys to type, in value or text")
	}
	// Clients split text between the halves of a surrogate pair, so join before decoding.
	joined := []byte{'"'}
	for _, piece := range pieces {
		if isString(piece) {
			piece = piece[1 : len(piece)-1]
		} else if !isNumber(piece) {
			return "", x.needs("a list of strings in value")
		}
		joined = append(joined, piece...)
	}
	return as[string](append(joined, '"'), nil)
}

func hasW3CText(t *Translator, body []byte) bool {
	return t.config.Client == W3C && holdsNoKeys(t, body) && !isNull(member(body, "text"))
}

func typeText(x *exchange) (json.RawMessage, error) {
	text, err := x.typedText()
	if err != nil {
		return nil, err
	}
	// Sticky modifiers apply to the text, and end with it.
	if held := modifiers(x.heldKeys.Load()); held != 0 && x.config.Driver == W3C {
		if err := x.press(string(releaseKey)); err != nil {
			return nil, err
		}
		text = string(held.keys()) + text
	}
	if x.mayBeGecko() {
		text = withReleasesSpelledOut(text)
	}
	return x.forwardWith(object{"text": text, "value": []string{text}})
}

// booleanAttributes are those of HTML whose presence is their value.
const booleanAttributes = `/^(allowfullscreen|async|autofocus|autoplay|checked|compact|complete|controls|declare|default|` +
	`defaultchecked|defaultselected|defer|disabled|ended|formnovalidate|hidden|indeterminate|inert|iscontenteditable|ismap|` +
	`itemscope|loop|multiple|muted|nohref|nomodule|noresize|noshade|novalidate|nowrap|open|paused|playsinline|readonly|` +
	`required|reversed|seeking|selected|truespeed|willvalidate)$/`

// To JSON Wire an attribute is the live property if there is a plain one, and only
// otherwise what the markup says.
const liveAttributeScript = `var e = arguments[0], name = arguments[1], lower = name.toLowerCase();
var written = e.getAttribute(name), tag = e.tagName.toLowerCase();
if (lower === 'style') return e.style ? e.style.cssText : written;
if (lower === 'checked' || lower === 'selected') {
	if (tag === 'option') return e.selected ? 'true' : null;
	if (tag === 'input' && (e.type === 'checkbox' || e.type === 'radio')) return e.checked ? 'true' : null;
}
if (!written && (tag + lower === 'ahref' || tag + lower === 'imgsrc')) return written;
if (lower === 'spellcheck' && /^(true|false)$/i.test(written)) return written.toLowerCase();
var live;
try {
	live = e[lower === 'class' ? 'className' : lower === 'readonly' ? 'readOnly' : name];
} catch (unreadable) {}
if (` + booleanAttributes + `.test(lower)) return written !== null || live ? 'true' : null;
return live === null || live === undefined || typeof live === 'object' || typeof live === 'function' ? written : String(live);`

const writtenAttributeScript = `var written = arguments[0].getAttribute(arguments[1]);
return written !== null && ` + booleanAttributes + `.test(arguments[1].toLowerCase()) ? 'true' : written;`

// getAttribute gives the client's meaning of an attribute on a driver that has the other.
func getAttribute(x *exchange) (json.RawMessage, error) {
	source := writtenAttributeScript
	if x.config.Client == JSONWire {
		source = liveAttributeScript
	}
	value, err := x.script(source, x.element(), x.param(1))
	// An app runs no scripts, and has only one meaning.
	if isMissing(err) || (x.appium && errors.Is(err, ErrUnknown)) {
		return x.forward()
	}
	return value, err
}

var (
	camelCase = regexp.MustCompile(`^[a-z]+([A-Z][a-z]*)+$`)
	capital   = regexp.MustCompile(`[A-Z]`)
)

// getStyle does what old drivers did and geckodriver does not: it takes a script's
// name for a property, and gives the common colours as rgba.
func getStyle(x *exchange) (json.RawMessage, error) {
	if camelCase.MatchString(x.params[1]) {
		x.params[1] = strings.TrimPrefix(strings.ToLower(capital.ReplaceAllString(x.params[1], "-$0")), "css-")
	}
	value, err := x.call(x.route, nil)
	if channels, opaque := bytes.CutPrefix(value, []byte(`"rgb(`)); opaque && oneOf(x.params[1], "color", "background-color",
		"outline-color", "border-top-color", "border-right-color", "border-bottom-color", "border-left-color") {
		value = fmt.Appendf(nil, `"rgba(%s, 1)"`, bytes.TrimSuffix(channels, []byte(`)"`)))
	}
	return value, err
}

func getProperty(x *exchange) (json.RawMessage, error) {
	return x.script(`var value = arguments[0][arguments[1]]; return value === undefined ? null : value;`, x.element(), x.param(1))
}

func getValue(x *exchange) (json.RawMessage, error) {
	return x.call("GET /element/*/property/value", nil)
}

func getElementPart[T rectPart](x *exchange) (json.RawMessage, error) {
	return encoded(as[T](x.call("GET /element/*/rect", nil)))
}

func getElementRect(x *exchange) (json.RawMessage, error) {
	return encoded(x.joinRect("GET /element/*/location", "GET /element/*/size"))
}

func getLocationInView(x *exchange) (json.RawMessage, error) {
	aim, err := x.aimAt(elementID(x.param(0)), nil)
	return encoded(point{math.Floor(aim.Box.X), math.Floor(aim.Box.Y)}, err)
}

// A W3C driver keeps one id for each node.
func compareElements(x *exchange) (json.RawMessage, error) {
	return json.Marshal(x.param(0) == x.param(1))
}
