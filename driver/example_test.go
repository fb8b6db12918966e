package driver_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wdgrid/grid/driver"
	"github.com/wdgrid/grid/protocol"
)

func ExampleDetect() {
	slots, err := driver.Detect(context.Background(), driver.DetectConfig{Browsers: []string{"chrome", "firefox"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, slot := range slots {
		fmt.Println(slot.Count, slot.Stereotype)
	}
}

func ExampleLocal() {
	beta, err := driver.Local(driver.LocalConfig{
		Stereotype: protocol.Capabilities{
			"browserName":        "chrome",
			"browserVersion":     "beta",
			"goog:chromeOptions": map[string]any{"binary": "/opt/chrome-beta/chrome"},
		},
		Executable: "/opt/chrome-beta/chromedriver",
		Count:      2,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(beta.Count, beta.Stereotype)
}

func ExampleRelay() {
	phone, err := driver.Relay(driver.RelayConfig{
		URL:            "http://127.0.0.1:4723",
		StatusEndpoint: "/status",
		Stereotype:     protocol.Capabilities{"platformName": "Android", "appium:udid": "device-a"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(phone.Count, phone.Stereotype)
	// Output: 1 {"appium:udid":"device-a","platformName":"Android"}
}
