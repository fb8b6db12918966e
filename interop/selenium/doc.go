// Package selenium tests wdgrid in one grid with the real Selenium Server, on
// loopback. Its tests are behind the build tag "interop"; run them with make
// test-interop.
package selenium
