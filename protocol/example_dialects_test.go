package protocol_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/wdgrid/grid/protocol"
)

func ExampleParseNewSession() {
	req, err := protocol.ParseNewSession([]byte(`{"desiredCapabilities": {"browserName": "firefox", "platform": "LINUX"}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(req.Dialect, req.Capabilities[0])
	// Output: JSON Wire {"browserName":"firefox","platformName":"linux","unhandledPromptBehavior":"ignore"}
}

// printingDriver is a W3C driver that shows what it is sent, and finds one element.
type printingDriver struct{}

func (printingDriver) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	fmt.Println(req.Method, req.URL.Path, string(body))
	w := httptest.NewRecorder()
	err = protocol.WriteValue(w, map[string]string{"element-6066-11e4-a52e-4f735466cecf": "42"})
	return w.Result(), err
}

func ExampleTranslator() {
	client := &http.Client{Transport: protocol.NewTranslator(protocol.TranslatorConfig{
		Client: protocol.JSONWire, Driver: protocol.W3C, Session: "s", Transport: printingDriver{},
	})}
	resp, err := client.Post("/session/s/element", protocol.ContentType, strings.NewReader(`{"using":"id","value":"login"}`))
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.Copy(os.Stdout, resp.Body)
	// Output:
	// POST /session/s/element {"using":"css selector","value":"[id=\"login\"]"}
	// {"sessionId":"s","status":0,"value":{"ELEMENT":"42"}}
}
