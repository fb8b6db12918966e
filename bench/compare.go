//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wdgrid/grid/internal/lifecycle"
)

const (
	launchRow = "launch to ready, ms"
	idleRow   = "memory when idle, MiB"
	loadedRow = "memory after load, MiB"
)

// figures are one contender's, by row.
type figures map[string]float64

func (l *lab) compare(ctx context.Context) error {
	nodeFile, err := l.nodeFile()
	if err != nil {
		return err
	}
	contenders := slices.DeleteFunc(l.contenders(nodeFile), func(c contender) bool {
		return !l.only.MatchString(c.name) || (c.isSelenium() && l.jar == "")
	})
	results := map[string]figures{}
	for _, c := range contenders {
		log.Printf("measuring %s", c.name)
		if results[c.name], err = l.measure(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return report(contenders, results)
}

// launch starts a contender, and returns how long it took to be ready.
func (l *lab) launch(ctx context.Context, g *group, c contender) (url string, took time.Duration, err error) {
	g.stop()
	port, began := freePort(), time.Now()
	c.start(g, port)
	url = "http://127.0.0.1:" + port
	err = g.waitReady(ctx, url)
	return url, time.Since(began), err
}

func (l *lab) measure(ctx context.Context, who contender) (result figures, err error) {
	g, c := &group{dir: l.dir}, new(client)
	defer g.stop()
	defer c.transport.Close()
	result = figures{}
	result[launchRow], err = median(l.runs, func() (float64, error) {
		url, took, err := l.launch(ctx, g, who)
		c.url = url
		return millis(took), err
	})
	if err != nil {
		return nil, err
	}
	lifecycle.Sleep(ctx, 3*time.Second)
	result[idleRow] = g.memory("VmRSS")

	all := slices.DeleteFunc(loads(), func(each load) bool {
		return !l.loads.MatchString(each.name) || (who.bare && !each.forwarded) || (who.isSelenium() && each.oursOnly)
	})
	for i, each := range all {
		warmUp := time.Second / 2
		if who.isSelenium() {
			// The first load also warms what all of them share.
			if warmUp = l.warmUp / 3; i == 0 {
				warmUp = l.warmUp
			}
		}
		stop := g.profile(who.name + " " + each.name)
		result[each.name], err = each.measure(ctx, g, c, warmUp, l.runs, l.duration)
		if stop(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", each.name, err, g.logTail())
		}
		// For the profile to be written, and the load's connections to close.
		lifecycle.Sleep(ctx, time.Second/2)
	}
	result[loadedRow] = g.memory("VmRSS")
	return result, nil
}

// report prints a Markdown table. Beside our figure stands how many times better
// it is than Selenium's in the same topology.
func report(contenders []contender, results map[string]figures) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	line := func(first string, cell func(contender) string) {
		cells := []string{first}
		for _, c := range contenders {
			cells = append(cells, cell(c))
		}
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| "))
	}
	line("Measure", func(c contender) string { return c.name })
	line("---", func(contender) string { return "---" })
	for _, row := range append(loads(), load{name: idleRow}, load{name: loadedRow}, load{name: launchRow}) {
		line(row.name, func(c contender) string {
			value, measured := results[c.name][row.name]
			theirs, rivalled := results[c.rival][row.name]
			switch {
			case !measured:
				return ""
			case !rivalled:
				return round(value)
			case row.perSecond:
				return fmt.Sprintf("%s (%.1fx)", round(value), value/theirs)
			default:
				return fmt.Sprintf("%s (%.1fx)", round(value), theirs/value)
			}
		})
	}
	command := loads()[0].name
	if proxy, ours := results["ReverseProxy"][command], results["standalone"][command]; proxy > 0 && ours > 0 {
		fmt.Fprintf(w, "\nA standalone's command takes %.1fx less CPU than ReverseProxy's.\n", proxy/ours)
	}
	return w.Flush()
}

func round(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}
