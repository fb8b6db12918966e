// Package harness shows a browser test that brings its own grid. Run it with
//
//	go test ./examples/harness
package harness
