package driver

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

// resourceVersion returns the version in an executable's resources, or "".
func resourceVersion(path string) string {
	size, err := windows.GetFileVersionInfoSize(path, nil)
	if err != nil || size == 0 {
		return ""
	}
	block := unsafe.Pointer(unsafe.SliceData(make([]byte, size)))
	var info *windows.VS_FIXEDFILEINFO
	if windows.GetFileVersionInfo(path, 0, size, block) != nil ||
		windows.VerQueryValue(block, `\`, unsafe.Pointer(&info), &size) != nil || size == 0 {
		return ""
	}
	high, low := info.FileVersionMS, info.FileVersionLS
	return fmt.Sprintf("%d.%d.%d.%d", high>>16, high&0xffff, low>>16, low&0xffff)
}
