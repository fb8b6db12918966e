package protocol

import (
	"bytes"
	"iter"
)

// The functions here find their way around JSON without decoding or copying it,
// so that a reply keeps its key order and its numbers, and costs little. They do
// not validate. Each takes an offset and returns a later one, or -1 if the data
// ends first.

func skipSpace(data []byte, i int) int {
	for i < len(data) && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

// closeString starts inside a string, at no escaped character, and returns the
// offset after its closing quote.
func closeString(data []byte, start int) int {
	for i := start; ; i++ {
		quote := bytes.IndexByte(data[i:], '"')
		if quote < 0 {
			return -1
		}
		if i += quote; !endsInEscape(data[start:i]) {
			return i + 1
		}
	}
}

// endsInEscape reports whether the byte after this part of a string is escaped.
func endsInEscape(part []byte) bool {
	return (len(part)-len(bytes.TrimRight(part, `\`)))%2 == 1
}

func skipValue(data []byte, i int) int {
	for depth := 0; i < len(data); {
		switch data[i] {
		case '"':
			if i = closeString(data, i+1); i < 0 {
				return -1
			}
		case '{', '[':
			depth++
			i++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
			i++
		case ',', ' ', '\n', '\t', '\r':
			if depth == 0 {
				return i
			}
			i++
		default:
			i++
			continue
		}
		if depth == 0 {
			return i
		}
	}
	return -1
}

// nextKey starts at the brace or comma before a member of an object. It returns
// the member's key, still escaped, and the offset of its value.
func nextKey(data []byte, i int) (key []byte, value int) {
	if i = skipSpace(data, i); i == len(data) || (data[i] != '{' && data[i] != ',') {
		return nil, -1
	}
	if i = skipSpace(data, i+1); i == len(data) || data[i] != '"' {
		return nil, -1
	}
	end := closeString(data, i+1)
	if end < 0 {
		return nil, -1
	}
	colon := skipSpace(data, end)
	if colon == len(data) || data[colon] != ':' {
		return nil, -1
	}
	if value = skipSpace(data, colon+1); value == len(data) {
		return nil, -1
	}
	return data[i+1 : end-1], value
}

// members yields the keys and values of an object, as far as they are whole.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for i := 0; ; {
			key, start := nextKey(object, i)
			if start < 0 {
				return
			}
			if i = skipValue(object, start); i <= start || !yield(key, object[start:i]) {
				return
			}
		}
	}
}

// member returns the value at a key of an object, or nil.
func member(object []byte, name string) []byte {
	for key, value := range members(object) {
		if string(key) == name {
			return value
		}
	}
	return nil
}

func isString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

func isNumber(value []byte) bool {
	return len(value) > 0 && (value[0] == '-' || ('0' <= value[0] && value[0] <= '9'))
}

func isNull(value []byte) bool { return len(value) == 0 || string(value) == "null" }
