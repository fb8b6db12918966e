package gridredis_test

import (
	"context"
	"testing"

	"github.com/wdgrid/grid"
	"github.com/wdgrid/grid/addons/gridredis"
	"github.com/wdgrid/grid/gridtest"
	"github.com/wdgrid/grid/protocol"
)

// newGrid returns the config of a grid that shares the server with others.
func (r *redisServer) newGrid() gridredis.Config {
	return gridredis.Config{URL: r.url, Prefix: protocol.NewID[string]()}
}

// splitQueue has its submitters on one hub and its distributors on another.
type splitQueue struct {
	grid.Queue
	submitter grid.Queue
}

func (q splitQueue) Submit(ctx context.Context, request protocol.SessionRequest) (protocol.Session, error) {
	return q.submitter.Submit(ctx, request)
}

func TestQueue(t *testing.T) {
	t.Parallel()
	r := startRedis(t)
	t.Run("OneStore", func(t *testing.T) {
		gridtest.TestQueue(t, func(t *testing.T, cfg grid.QueueConfig) grid.Queue {
			return queueOf(t, startStore(t, r.newGrid()), cfg)
		})
	})
	t.Run("TwoStores", func(t *testing.T) {
		gridtest.TestQueue(t, func(t *testing.T, cfg grid.QueueConfig) grid.Queue {
			shared := r.newGrid()
			return splitQueue{queueOf(t, startStore(t, shared), cfg), queueOf(t, startStore(t, shared), cfg)}
		})
	})
	t.Run("OwnClient", func(t *testing.T) {
		client := r.client()
		gridtest.TestQueue(t, func(t *testing.T, cfg grid.QueueConfig) grid.Queue {
			return queueOf(t, startStore(t, gridredis.Config{Client: client, Prefix: t.Name()}), cfg)
		})
	})
}

func TestSessionMap(t *testing.T) {
	t.Parallel()
	r := startRedis(t)
	gridtest.TestSessionMap(t, func(t *testing.T) grid.SessionMap { return startStore(t, r.newGrid()).SessionMap() })
}

func TestEventBus(t *testing.T) {
	t.Parallel()
	r := startRedis(t)
	gridtest.TestEventBus(t, func(t *testing.T) grid.EventBus { return startStore(t, r.newGrid()).EventBus() })
}
