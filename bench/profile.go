//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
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
// CPU profile. It goes into dir, with one of the heap, under the name that the file "label" holds.
func runProfiled(dir string) int {
	toggles := make(chan os.Signal, 1)
	signal.Notify(toggles, syscall.SIGUSR1)
	go func() {
		for range toggles {
			label, _ := os.ReadFile("label")
			name := filepath.Join(dir, fmt.Sprintf("%s.%s", label, os.Args[1]))
			var cpu, heap bytes.Buffer
			err := pprof.StartCPUProfile(&cpu)
			<-toggles
			pprof.StopCPUProfile()
			err = errors.Join(err, pprof.WriteHeapProfile(&heap))
			if err := errors.Join(err, os.WriteFile(name+".cpu", cpu.Bytes(), 0o600), os.WriteFile(name+".heap", heap.Bytes(), 0o600)); err != nil {
				log.Fatal(err)
			}
		}
	}()
	cli.PaceCollector()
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
