// Package files moves files between a client and its session's folder on a node,
// in the forms that Selenium's clients use. It holds no whole file in memory.
package files

// Within the session's folder.
const downloadsDir = "downloads"
