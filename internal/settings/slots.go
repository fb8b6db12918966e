package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wdgrid/grid/protocol"
)

const driversKey = "node.driver-configuration"

func parseStereotype(s string) (protocol.Capabilities, error) {
	var stereotype protocol.Capabilities
	if err := json.Unmarshal([]byte(s), &stereotype); err != nil {
		if strings.Count(s, "{") > strings.Count(s, "}") {
			return nil, errors.New("the stereotype is not valid JSON: a closing brace is missing")
		}
		return nil, fmt.Errorf(`the stereotype is not valid JSON, as {"browserName": "chrome"} is: %w`, err)
	}
	if len(stereotype) == 0 {
		return nil, errors.New(`the stereotype is empty; describe the browser, as in {"browserName": "chrome"}`)
	}
	return stereotype, nil
}

// driverSlots reads key=value items. An empty item, or a key that comes again,
// begins the next configuration.
func driverSlots(field *[]Slots) value {
	set := func(items []item) error {
		var errs []error
		for len(items) > 0 {
			var seen []string
			end := 1
			for i, given := range items {
				key, _, _ := strings.Cut(given.text, "=")
				if i > 0 && (key == "" || slices.Contains(seen, key)) {
					break
				}
				seen, end = append(seen, key), i+1
			}
			slots, err := parseDriver(items[:end])
			*field, errs, items = append(*field, slots), append(errs, err), items[end:]
		}
		return errors.Join(errs...)
	}
	return value{kind: "KEY=VALUE", many: true, set: set, show: func() string {
		var out strings.Builder
		for _, slots := range *field {
			fmt.Fprintf(&out, "\n[[%s]]\n", driversKey)
			if slots.Name != "" {
				fmt.Fprintf(&out, "display-name = %s\n", quote(slots.Name))
			}
			fmt.Fprintln(&out, assignment("stereotype", quote(compactJSON(slots.Stereotype.Redacted()))))
			if slots.Count != 0 {
				fmt.Fprintf(&out, "max-sessions = %d\n", slots.Count)
			}
			if slots.Executable != "" {
				fmt.Fprintf(&out, "webdriver-executable = %s\n", quote(slots.Executable))
			}
		}
		return out.String()
	}}
}

func parseDriver(items []item) (slots Slots, _ error) {
	var errs []error
	for _, given := range items {
		key, text, paired := strings.Cut(given.text, "=")
		var err error
		switch {
		case given.text == "":
		case !paired:
			err = errors.New("each word must be KEY=VALUE; quote one that has spaces")
		case key == "display-name":
			slots.Name = text
		case key == "stereotype":
			slots.Stereotype, err = parseStereotype(text)
		case key == "max-sessions":
			slots.Count, err = parseInt(text, 1, maxCount)
		case key == "webdriver-executable", key == "webdriver-path":
			slots.Executable = text
		default:
			err = fmt.Errorf("unknown key %.40q; did you mean %q?", key, Nearest(key, []string{"display-name", "stereotype", "max-sessions", "webdriver-executable"}))
		}
		errs = append(errs, given.blame(err))
	}
	err := errors.Join(errs...)
	if err == nil && slots.Stereotype == nil {
		err = items[0].blame(errors.New("a driver configuration needs a stereotype"))
	}
	return slots, err
}

// relaySlots reads pairs of a count and a stereotype, each with or without its key.
func relaySlots(field *[]Slots) value {
	set := func(items []item) error {
		if len(items)%2 != 0 {
			return items[len(items)-1].blame(errors.New(`give pairs of a slot count and a stereotype, as in "1", '{"browserName": "safari"}'`))
		}
		for pair := range slices.Chunk(items, 2) {
			if strings.Contains(pair[0].text, "{") {
				return pair[0].blame(errors.New("the slot count comes before its stereotype"))
			}
			n, err := parseInt(strings.TrimPrefix(pair[0].text, "max-sessions="), 1, maxCount)
			if err != nil {
				return pair[0].blame(err)
			}
			stereotype, err := parseStereotype(strings.TrimPrefix(pair[1].text, "stereotype="))
			if err != nil {
				return pair[1].blame(err)
			}
			*field = append(*field, Slots{Count: n, Stereotype: stereotype})
		}
		return nil
	}
	return value{kind: "COUNT STEREOTYPE", many: true, set: set, show: func() string {
		var members []string
		for _, slots := range *field {
			members = append(members, strconv.Itoa(slots.Count), compactJSON(slots.Stereotype.Redacted()))
		}
		return showList(members)
	}}
}
