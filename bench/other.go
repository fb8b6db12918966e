//go:build !linux

package main

import "log"

func main() { log.Fatal("the benchmarks read other processes' CPU clocks, and need Linux") }
