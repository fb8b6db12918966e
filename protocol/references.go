package protocol

import (
	"bytes"
	"encoding/json"
	"slices"
)

// The keys of objects that stand for a part of the page.
const (
	w3cElementKey    = "element-6066-11e4-a52e-4f735466cecf"
	legacyElementKey = "ELEMENT"
	shadowRootKey    = "shadow-6066-11e4-a52e-4f735466cecf"
	// Some JSON Wire drivers use this in the result of a find. Anywhere else it
	// is a script's own data.
	foundElementKey = "element"
)

func (d Dialect) elementKey() string {
	if d == JSONWire {
		return legacyElementKey
	}
	return w3cElementKey
}

func (d Dialect) other() Dialect {
	if d == JSONWire {
		return W3C
	}
	return JSONWire
}

// A respelling changes the element references in JSON, at any depth, and leaves
// every other byte as it is.
type respelling struct {
	to Dialect
	// found also takes foundElementKey for a reference.
	found bool
	// lenient also takes an object that has further keys for a reference, as
	// drivers do in what they are sent. It gains the new key and loses none.
	lenient bool
}

func (r respelling) apply(data []byte) []byte {
	from := r.to.other().elementKey()
	if !r.found && !bytes.Contains(data, []byte(from)) {
		return data
	}
	out, copied := make([]byte, 0, len(data)+64), 0
	for i := 0; i >= 0 && i < len(data); {
		switch data[i] {
		case '"':
			i = closeString(data, i+1)
			continue
		case '{':
			if id, end := r.reference(data, i); id != nil {
				out = append(r.appendMember(append(append(out, data[copied:i]...), '{'), id), '}')
				i, copied = end, end
				continue
			}
			fallthrough
		case ',':
			if !r.lenient {
				break
			}
			if key, start := nextKey(data, i); string(key) == from && data[start] == '"' {
				if end := closeString(data, start+1); end > 0 {
					out = r.appendMember(append(append(out, data[copied:end]...), ','), data[start:end])
					i, copied = end, end
					continue
				}
			}
		}
		i++
	}
	return append(out, data[copied:]...)
}

// reference reads the object at i. If it has reference keys and no others, it
// returns the element's id and the offset after the object.
func (r respelling) reference(data []byte, i int) (id []byte, end int) {
	for {
		key, start := nextKey(data, i)
		if start < 0 {
			break
		}
		known := string(key) == w3cElementKey || string(key) == legacyElementKey || (r.found && string(key) == foundElementKey)
		if !known || (!isString(data[start:]) && (!r.found || !isNumber(data[start:]))) {
			return nil, 0
		}
		if i = skipValue(data, start); i < 0 {
			return nil, 0
		}
		id = data[start:i]
	}
	if i = skipSpace(data, i); i == len(data) || data[i] != '}' {
		return nil, 0
	}
	return id, i + 1
}

func (r respelling) appendMember(out, id []byte) []byte {
	out = append(append(append(out, '"'), r.to.elementKey()...), `":`...)
	if isString(id) {
		return append(out, id...)
	}
	return append(append(append(out, '"'), id...), '"')
}

// elementID is decoded from a reference in either dialect, or from a bare id.
type elementID string

func (e *elementID) UnmarshalJSON(data []byte) error {
	keys := []string{w3cElementKey, legacyElementKey, shadowRootKey, foundElementKey}
	for key, value := range members(data) {
		if slices.Contains(keys, string(key)) {
			data = value
			break
		}
	}
	return (*looseText)(e).UnmarshalJSON(data)
}

// looseText is a string that old clients may send as a number or a boolean.
type looseText string

func (t *looseText) UnmarshalJSON(data []byte) error {
	if isNumber(data) || string(data) == "true" || string(data) == "false" {
		*t = looseText(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(t))
}
