package protocol

import (
	"encoding/json"
	"errors"
	"time"
)

// submitScript returns null if there is no form, and otherwise whether this window
// is about to load a page. If so it marks the window until that is called off.
// Old pages have globals of their own named Event, Element and navigation, and a
// form's fields hide its methods.
const submitScript = `var form = arguments[0];
form = form.form || form;
while (form && form.nodeName.toLowerCase() !== 'form') form = form.parentNode;
if (!form) return null;
var blank = document.createElement('form'), submitting = document.createEvent('Event');
submitting.initEvent('submit', true, true);
if (!blank.dispatchEvent.call(form, submitting)) return false;
function written(name) { return blank.getAttribute.call(form, name) || ''; }
var base = document.querySelector('base[target]'), target = written('target') || (base ? base.target : '');
var here = /^(_self)?$/i.test(target) || target === window.name || (window === window.top && /^_(top|parent)$/i.test(target));
var loads = here && form.isConnected && !/^dialog$/i.test(written('method')) && !/^\s*(javascript|mailto):/i.test(written('action'));
if (loads) {
	var stay = function() { delete window.__wdgridLeaving; };
	Object.defineProperty(window, '__wdgridLeaving', {value: true, configurable: true});
	window.addEventListener('popstate', stay, {once: true});
	window.addEventListener('pagehide', stay, {once: true});
	if (window.navigation && window.navigation.addEventListener) {
		window.navigation.addEventListener('navigatesuccess', stay, {once: true});
		window.navigation.addEventListener('navigateerror', stay, {once: true});
	}
}
blank.submit.call(form);
return loads;`

const loadStateScript = `return window.__wdgridLeaving ? 'leaving' : document.readyState;`

// A form whose answer is a download or a 204 never leaves its page, and nothing
// tells that from a slow server.
const leavePatience = 10 * time.Second

func submitForm(x *exchange) (json.RawMessage, error) {
	value, err := x.script(submitScript, x.element())
	switch {
	case err != nil:
		return nil, err
	case isNull(value) && !x.hasAlert():
		return nil, ErrNoSuchElement.Errorf("the element is not in a form, so it cannot be submitted")
	case string(value) != "true" || x.config.Capabilities.Text("pageLoadStrategy") == "none":
		return nil, nil
	}
	return nil, x.awaitNextPage()
}

func (x *exchange) hasAlert() bool {
	_, err := x.call("GET /alert/text", nil)
	return err == nil
}

// awaitNextPage waits as a JSON Wire submit does, and a script does not.
func (x *exchange) awaitNextPage() error {
	limits, err := as[timeouts](x.call("GET /timeouts", nil))
	if err != nil {
		return nil //nolint:nilerr // The form is sent. The next command will meet whatever is wrong.
	}
	eager := x.config.Capabilities.Text("pageLoadStrategy") == "eager"
	started, loaded := time.Now(), false
	err = x.poll(limits.duration(pageLoadTimeout), func() (bool, error) {
		// Looking at the page might close an alert that the client is about to read.
		if loaded = x.hasAlert(); loaded {
			return true, nil
		}
		state, err := as[string](x.script(loadStateScript))
		switch {
		case errors.Is(err, ErrJavaScript), state == "leaving": // A page that unloads breaks off the script.
			loaded = time.Since(started) > leavePatience
		case errors.Is(err, ErrTimeout), errors.As(err, &brokenLine{}):
			return false, err
		default:
			loaded = err != nil || state == "complete" || (eager && state == "interactive")
		}
		return loaded, nil
	})
	if err == nil && !loaded {
		return ErrTimeout.Errorf("the page that answers the form did not load within the page load timeout")
	}
	return err
}
