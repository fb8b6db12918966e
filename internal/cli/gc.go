package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// RelaxCollector lets a small heap grow by some megabytes between collections, for
// the rest of the process's life, unless GOGC is set. By default a busy grid would
// collect every few hundred commands. A fixed GOGC would also multiply a large heap.
func RelaxCollector() {
	if os.Getenv("GOGC") == "" {
		paceCollector(1)
	}
}

func paceCollector(live uint64) {
	const headroom, usual, most = 8 << 20, 100, 300
	debug.SetGCPercent(int(min(max(100*headroom/max(live, 1), usual), most)))
	// This is garbage already, so its cleanup follows the next collection.
	runtime.AddCleanup(new(*byte), func(sample []metrics.Sample) {
		metrics.Read(sample)
		paceCollector(sample[0].Value.Uint64())
	}, []metrics.Sample{{Name: "/gc/heap/live:bytes"}})
}
