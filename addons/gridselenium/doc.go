// Package gridselenium lets wdgrid and Selenium Grid 4 work in one grid, so that a
// team can replace its hub, or one node, and keep the rest.
//
// The [Addon] does it all for a server of any role. With it a hub serves Java nodes
// beside our own, and a node joins a Java hub. A program that wires its own
// components uses the two parts: [Bus] is Selenium's ZeroMQ event bus as a
// [grid.EventBus], and [Client.Node] is a Java node as a [grid.Node].
package gridselenium
