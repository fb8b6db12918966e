package gridredis_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/gridredis"
	"github.com/wdgrid/grid/gridserver"
)

// Every hub that runs this is part of the same grid.
func Example() {
	store, err := gridredis.New(gridredis.Config{URL: "redis://localhost:6379", Prefix: "qa"})
	if err != nil {
		log.Fatal(err)
	}
	hub, err := gridserver.StartHub(context.Background(), gridserver.Config{Addons: []gridserver.Addon{store}})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()
	fmt.Println(hub.URL())
}

// A program with its own client, and no server, lists what the grid's hubs have queued.
func ExampleStore_Queue() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	store, err := gridredis.New(gridredis.Config{Client: client, Prefix: "qa"})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	if err := store.Start(ctx); err != nil {
		log.Print(err)
		return
	}
	queue, _ := store.Queue(grid.QueueConfig{}) // The zero config is good.
	waiting, err := queue.List(ctx)
	fmt.Println(len(waiting), err)
}
