package graphql_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/wdgrid/grid/addons/graphql"
	"github.com/wdgrid/grid/gridserver"
)

func Example() {
	hub, err := gridserver.StartHub(context.Background(), gridserver.Config{Addons: []gridserver.Addon{graphql.New(graphql.Config{})}})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()

	resp, err := http.Post(hub.URL()+"/graphql", "application/json", strings.NewReader(`{"query": "{ grid { nodeCount sessionQueueSize } }"}`))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	fmt.Println(string(answer))
	// Output: {"data":{"grid":{"nodeCount":0,"sessionQueueSize":0}}}
}
