//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/wdgrid/grid/internal/lifecycle"
)

// browser times the wait for real Chromium, in a suite that runs one test after
// another, each of which takes two seconds.
func (l *lab) browser(ctx context.Context) error {
	chromedriver, err := exec.LookPath("chromedriver")
	if err != nil {
		return err
	}
	args := `"--headless","--disable-background-networking","--disable-component-update","--disable-sync"`
	if os.Geteuid() == 0 {
		args += `,"--no-sandbox"`
	}
	request := w3c(`{"browserName":"chrome","goog:chromeOptions":{"args":[` + args + `]}}`)
	slots := []string{"--detect-drivers", "false", "--driver-configuration",
		"display-name=chrome", "max-sessions=2", "webdriver-executable=" + chromedriver, `stereotype={"browserName":"chrome"}`}
	contenders := []contender{
		{name: "wdgrid", start: func(g *group, port string) { l.ours(g, "standalone", port, slots...) }},
		{name: "wdgrid --warm-sessions 1", start: func(g *group, port string) { l.ours(g, "standalone", port, append(slots, "--warm-sessions", "1")...) }},
	}
	if l.jar != "" {
		contenders = append(contenders, contender{name: "Selenium", start: func(g *group, port string) { l.selenium(g, "standalone", port, slots...) }})
	}
	g := &group{dir: l.dir}
	defer g.stop()
	fmt.Println("\nWait for a Chromium session, ms:")
	for _, who := range contenders {
		url, _, err := l.launch(ctx, g, who)
		if err != nil {
			return err
		}
		c := &client{url: url}
		wait, err := median(3*l.runs, func() (float64, error) {
			began := time.Now()
			s, err := c.open(ctx, request)
			if err != nil {
				return 0, err
			}
			wait := time.Since(began)
			lifecycle.Sleep(ctx, 2*time.Second)
			return millis(wait), c.quit(ctx, s)
		})
		if c.transport.Close(); err != nil {
			return fmt.Errorf("%s: %w\n%s", who.name, err, g.logTail())
		}
		fmt.Printf("  %-26s %s\n", who.name, round(wait))
	}
	return nil
}
