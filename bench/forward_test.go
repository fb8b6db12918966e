//go:build linux

package main

import (
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	serveIfHelper()
	os.Exit(m.Run())
}

// The CPU time that the forwarding process alone spends on a command, with 32
// sessions at work. Each iteration is a second of load.
func BenchmarkForward(b *testing.B) {
	l, err := newLab(b.Context(), settings{})
	if err != nil {
		b.Fatal(err)
	}
	defer l.close()
	nodeFile, err := l.nodeFile()
	if err != nil {
		b.Fatal(err)
	}
	for _, who := range l.contenders(nodeFile) {
		if who.isSelenium() {
			continue
		}
		b.Run(who.name, func(b *testing.B) {
			g := &group{dir: l.dir}
			defer g.stop()
			url, _, err := l.launch(b.Context(), g, who)
			if err != nil {
				b.Fatal(err)
			}
			c := &client{url: url}
			defer c.transport.Close()
			commands := loads()[0]
			steps, quit, err := commands.prepare(b.Context(), c)
			defer quit()
			if err != nil {
				b.Fatal(err)
			}
			cpu, err := median(b.N, func() (float64, error) { return commands.run(b.Context(), g, time.Second, steps) })
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(cpu, "cpu-µs/command")
		})
	}
}
