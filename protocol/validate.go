package protocol

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
)

// standardRule returns what a standard capability must be, and whether value is
// that. The rule is empty for a key that no standard defines.
func standardRule(key string, value any) (rule string, ok bool) {
	switch key {
	case "acceptInsecureCerts", "strictFileInteractability", "setWindowRect", "webSocketUrl":
		_, ok = value.(bool)
		return "true or false", ok
	case "browserName", "browserVersion", "platformName", "userAgent":
		_, ok = value.(string)
		return "a string", ok
	case "pageLoadStrategy":
		return `"none", "eager" or "normal"`, oneOf(value, "none", "eager", "normal")
	case "timeouts":
		return "an object of implicit, pageLoad and script, in whole milliseconds", validTimeouts(value)
	case "unhandledPromptBehavior":
		return `"dismiss", "accept", "dismiss and notify", "accept and notify" or "ignore", or an object of those`,
			value == "" || validPromptBehavior(value)
	case "proxy":
		proxy, isObject := value.(map[string]any)
		kind := strings.ToLower(Capabilities(proxy).Text("proxyType"))
		return "an object whose proxyType is pac, direct, autodetect, system or manual",
			isObject && (len(proxy) == 0 || oneOf(kind, "pac", "direct", "autodetect", "system", "manual", "unspecified"))
	}
	return "", true
}

// validated checks one alwaysMatch or firstMatch object, and drops its nulls.
func validated(where string, value any) (Capabilities, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return nil, ErrInvalidArgument.Errorf("%s must be an object", where)
	}
	for key, value := range object {
		if value == nil {
			delete(object, key)
		} else if rule, ok := standardRule(key, value); !ok {
			return nil, ErrInvalidArgument.Errorf("%s in %s must be %s", key, where, rule)
		}
	}
	return object, nil
}

func oneOf(value any, allowed ...string) bool {
	text, ok := value.(string)
	return ok && slices.Contains(allowed, text)
}

func validTimeouts(value any) bool {
	timeouts, ok := value.(map[string]any)
	for key, timeout := range timeouts {
		if timeout == nil {
			continue
		}
		number, _ := timeout.(json.Number)
		ms, err := number.Float64()
		if err != nil || ms < 0 || ms >= 1<<53 || ms != math.Trunc(ms) || !oneOf(key, "implicit", "pageLoad", "script") {
			return false
		}
	}
	return ok
}

func validPromptBehavior(value any) bool {
	behaviors := []any{value}
	if byPrompt, ok := value.(map[string]any); ok {
		behaviors = slices.Collect(maps.Values(byPrompt))
	}
	return !slices.ContainsFunc(behaviors, func(b any) bool {
		return !oneOf(b, "dismiss", "accept", "dismiss and notify", "accept and notify", "ignore")
	})
}

// strict returns caps without the slips that clients make and W3C drivers refuse.
func strict(caps Capabilities) Capabilities {
	out := make(Capabilities, len(caps))
	for key, value := range caps {
		rule, _ := standardRule(key, value)
		if strings.Contains(key, ":") || (rule != "" && value != "") {
			out[key] = value
		}
	}
	for _, key := range []string{chromeOptionsKey, edgeOptionsKey} {
		if options := out.Object(key); options["w3c"] != nil {
			options = options.With(nil)
			delete(options, "w3c")
			out[key] = options
		}
	}
	delete(out, "proxy")
	if proxy := strictProxy(caps.Object("proxy")); proxy != nil {
		out["proxy"] = proxy
	}
	return out
}

func strictProxy(loose Capabilities) Capabilities {
	kind := strings.ToLower(loose.Text("proxyType"))
	if kind == "" || kind == "unspecified" {
		return nil
	}
	proxy := loose.With(Capabilities{"proxyType": kind})
	maps.DeleteFunc(proxy, func(key string, value any) bool {
		// The last two are a Java object's own, which Selenium 2 sends along.
		return value == nil || value == "" || oneOf(key, "ftpProxy", "autodetect", "class", "hCode")
	})
	if hosts := proxy.Text("noProxy"); hosts != "" {
		list := []any{}
		for host := range strings.FieldsFuncSeq(hosts, func(r rune) bool { return r == ',' || r == ' ' }) {
			list = append(list, host)
		}
		proxy["noProxy"] = list
	}
	if proxy["socksProxy"] != nil && proxy["socksVersion"] == nil {
		proxy["socksVersion"] = 5
	}
	return proxy
}
