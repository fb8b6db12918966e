package protocol

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// legacyStatuses relates each W3C code to JSON Wire's numbers. Old clients know
// none from 60 up, so those are read but never sent.
var legacyStatuses = []struct {
	code ErrorCode
	send int
	read []int
}{
	{ErrInvalidSessionID, 6, []int{6}},
	{ErrNoSuchElement, 7, []int{7}},
	{ErrNoSuchFrame, 8, []int{8}},
	{ErrUnknownCommand, 9, []int{9}},
	{ErrStaleElementReference, 10, []int{10}},
	{ErrElementNotInteractable, 11, []int{11, 15, 60}},
	{ErrInvalidElementState, 12, []int{12}},
	{ErrUnknown, legacyUnknownError, []int{legacyUnknownError}},
	{ErrJavaScript, 17, []int{17}},
	{ErrTimeout, 21, []int{21}},
	{ErrNoSuchWindow, 23, []int{23}},
	{ErrInvalidCookieDomain, 24, []int{24}},
	{ErrUnableToSetCookie, 25, []int{25}},
	{ErrUnexpectedAlertOpen, 26, []int{26}},
	{ErrNoSuchAlert, 27, []int{27}},
	{ErrScriptTimeout, 28, []int{28}},
	{ErrInvalidSelector, 32, []int{19, 32, 51, 52}},
	{ErrSessionNotCreated, 33, []int{33}},
	{ErrMoveTargetOutOfBounds, 34, []int{34}},
	{ErrInvalidArgument, legacyUnknownError, []int{29, 61}},
	{ErrNoSuchCookie, legacyUnknownError, []int{62}},
	{ErrUnableToCaptureScreen, legacyUnknownError, []int{63}},
	{ErrElementClickIntercepted, legacyUnknownError, []int{64}},
	{ErrInsecureCertificate, legacyUnknownError, nil},
	{ErrNoSuchShadowRoot, 7, []int{65}},
	{ErrDetachedShadowRoot, 10, nil},
	{ErrUnknownMethod, 9, nil},
	{ErrUnsupportedOperation, 9, []int{30, 31, 405}},
}

const legacyUnknownError = 13

func legacyStatusOf(code ErrorCode) (status int, known bool) {
	for _, row := range legacyStatuses {
		if row.code == code {
			return row.send, true
		}
	}
	return legacyUnknownError, false
}

func codeOfLegacyStatus(status int) ErrorCode {
	for _, row := range legacyStatuses {
		if slices.Contains(row.read, status) {
			return row.code
		}
	}
	return ErrUnknown
}

type alertText struct {
	Text string `json:"text"`
}

// legacyError is the value of a JSON Wire error. It keeps the W3C fields, which
// old clients ignore, so that [ParseError] loses nothing.
type legacyError struct {
	Error
	Alert *alertText `json:"alert,omitempty"`
}

// encodeLegacy returns the HTTP status and body of a JSON Wire reply.
func (e *Error) encodeLegacy(session *SessionID) (int, legacyEnvelope[legacyError]) {
	value := legacyError{Error: *e}
	status, _ := legacyStatusOf(e.Code)
	// Where the number is vague the message must say it, and webdriverio 4 looks
	// for "unknown command" there.
	if (status == 9 || codeOfLegacyStatus(status) != e.Code) && !strings.Contains(e.Message, string(e.Code)) {
		value.Message = e.Error()
	}
	if e.Code == ErrUnexpectedAlertOpen && e.Data != nil {
		value.Alert = &alertText{}
		_ = json.Unmarshal(e.Data, value.Alert) // The text is optional.
	}
	return e.legacyHTTPStatus(), legacyEnvelope[legacyError]{session, status, value}
}

// legacyHTTPStatus is 500 for a command that failed. JSON Wire keeps the other
// statuses for requests that could not be run at all.
func (e *Error) legacyHTTPStatus() int {
	switch {
	case e.Code == ErrUnsupportedOperation:
		return http.StatusNotImplemented
	case e.Cause != "", e.Code == ErrInvalidSessionID, e.Code == ErrUnknownCommand, e.Code == ErrUnknownMethod,
		e.Code == ErrInvalidArgument:
		return e.HTTPStatus()
	default:
		return http.StatusInternalServerError
	}
}

// chromedriverAlertText finds the alert's text in a message of chromedriver's
// legacy mode, which gives it nowhere else.
func chromedriverAlertText(message string) *alertText {
	_, text, found := strings.Cut(message, "{Alert text : ")
	end := strings.LastIndexByte(text, '}')
	if !found || end < 0 {
		return nil
	}
	return &alertText{text[:end]}
}
