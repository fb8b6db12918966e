//go:build unix

package buildinfo

import "golang.org/x/sys/unix"

func osVersion() string {
	var system unix.Utsname
	if unix.Uname(&system) != nil {
		return ""
	}
	return unix.ByteSliceToString(system.Release[:])
}
