// Package interop tests the grid with real clients and real browsers. Its tests
// are behind the build tag "interop"; run them with make test-interop.
package interop
