//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"syscall"

	"github.com/wdgrid/grid/internal/cli"
)

// runProfiled is the wdgrid command, but for this: each SIGUSR1 starts or stops a
// CPU profile, which goes into dir under the name that the file "label" holds.
func runProfiled(dir string) int {
	toggles := make(chan os.Signal, 1)
	signal.Notify(toggles, syscall.SIGUSR1)
	go func() {
		for range toggles {
			label, _ := os.ReadFile("label")
			file, err := os.Create(filepath.Join(dir, fmt.Sprintf("%s.%s.pprof", label, os.Args[1])))
			if err != nil || pprof.StartCPUProfile(file) != nil {
				log.Fatalf("cannot start a profile in %s: %v", dir, err)
			}
			<-toggles
			pprof.StopCPUProfile()
			_ = file.Close()
		}
	}()
	cli.RelaxCollector()
	return cli.Run(context.Background(), cli.Process{Args: os.Args[1:], Stdout: os.Stdout, Stderr: os.Stderr})
}

// profile has the group's profiled processes record until stop is called.
func (g *group) profile(label string) (stop func()) {
	toggle := func() {
		for _, process := range g.profiled {
			_ = process.Signal(syscall.SIGUSR1)
		}
	}
	_ = os.WriteFile(filepath.Join(g.dir, "label"), regexp.MustCompile(`\W+`).ReplaceAll([]byte(label), []byte("-")), 0o600)
	toggle()
	return toggle
}
