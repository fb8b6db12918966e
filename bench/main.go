//go:build linux

// Bench measures the wdgrid command beside Selenium Server and two references, all
// on loopback. It reads other processes' CPU clocks, so it needs Linux.
//
//	go run ./bench [flags] [compare|browser|scale|soak ...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"time"
)

// settings are those of one run of the benchmarks.
type settings struct {
	jar      string
	only     *regexp.Regexp
	loads    *regexp.Regexp
	profiles string
	runs     int
	duration time.Duration
	warmUp   time.Duration
	nodes    int
	sessions int
}

func main() {
	serveIfHelper()
	s := settings{only: new(regexp.Regexp), loads: new(regexp.Regexp)}
	flag.StringVar(&s.jar, "selenium", os.Getenv("SELENIUM_JAR"), "Selenium Server's jar; without it, Selenium is left out")
	flag.TextVar(s.only, "only", regexp.MustCompile(""), "compare only the `grids` whose names match this regular expression")
	flag.TextVar(s.loads, "loads", regexp.MustCompile(""), "compare only under the `loads` whose names match this regular expression")
	flag.Func("profiles", "write CPU and heap profiles of each load on each wdgrid process into this `folder`", func(dir string) (err error) {
		if s.profiles, err = filepath.Abs(dir); err != nil {
			return err
		}
		return os.MkdirAll(s.profiles, 0o750)
	})
	flag.IntVar(&s.runs, "runs", 5, "runs of each measure, of which the median is reported")
	flag.DurationVar(&s.duration, "time", 1500*time.Millisecond, "length of each run")
	flag.DurationVar(&s.warmUp, "warm-up", 30*time.Second, "load that a JVM gets before commands, and before sessions, are measured; a third of it before each other load")
	flag.IntVar(&s.nodes, "nodes", 5000, "nodes for scale, each with 10 sessions and 2 queued requests")
	flag.IntVar(&s.sessions, "sessions", 1_000_000, "sessions for soak")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, flag.Args())
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, s settings, names []string) error {
	if s.runs < 1 || s.duration <= 0 || s.nodes < 1 || s.sessions < 1 {
		return errors.New("-runs, -time, -nodes and -sessions must be above zero")
	}
	if len(names) == 0 {
		names = []string{"compare", "browser"}
	}
	suites := map[string]func(*lab, context.Context) error{"compare": (*lab).compare, "browser": (*lab).browser, "scale": (*lab).scale, "soak": (*lab).soak}
	for _, name := range names {
		if suites[name] == nil {
			return fmt.Errorf("there is no benchmark %q", name)
		}
	}
	l, err := newLab(ctx, s)
	if err != nil {
		return err
	}
	defer l.close()
	for _, name := range names {
		if err := suites[name](l, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
