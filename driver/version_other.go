//go:build !windows

package driver

// resourceVersion returns "": only Windows keeps a version in an executable.
func resourceVersion(string) string { return "" }
