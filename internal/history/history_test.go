package history

import "testing"

func TestRecentForgetsOnlyItsOldestKeys(t *testing.T) {
	var r Recent[int, int]
	const total = 2*capacity + 7
	for key := range total {
		r.Put(key, 0)
		r.Put(key, -key)
	}
	for key := range total {
		if value, ok := r.Get(key); ok != (key >= total-capacity) || (ok && value != -key) {
			t.Fatalf("key %d gives %d, %t", key, value, ok)
		}
	}
}
