// Package protocol holds everything that crosses a wire in a grid: WebDriver's
// capabilities, new-session bodies, replies and errors, and the grid's own
// requests, events and status objects. It imports only the standard library,
// and is usable without the rest of wdgrid.
//
// Maps and slices inside these values are shared, not copied, as they pass from
// one component to the next. Once a value is handed over, do not change it.
package protocol
