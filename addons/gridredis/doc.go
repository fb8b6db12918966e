// Package gridredis keeps a grid's queue, session map and event bus in Redis or
// Valkey, so that any number of hubs serve one grid, and any of them may die.
//
//	store, err := gridredis.New(gridredis.Config{URL: "redis://localhost:6379"})
//	...
//	hub, err := gridserver.StartHub(ctx, gridserver.Config{Addons: []gridserver.Addon{store}})
//
// Nodes never speak to Redis. They join at a load balancer, or at every hub.
//
// Redis holds nothing that cannot be rebuilt, so it needs no persistence, and may
// come back empty. While it is down, running sessions work through every hub, and
// calls on the queue and the session map fail at once with a
// [protocol.ErrUnavailable]. Every key expires soon after the last hub has gone.
//
// A request is in Redis, with any secrets in its capabilities, from its arrival
// until its answer and no longer.
package gridredis
