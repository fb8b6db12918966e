package dashboard

import "slices"

// recent is a list that forgets its oldest items. The zero value is empty.
type recent[T any] struct {
	items  []T
	oldest int
}

// add returns the item that made way, if one did. The list grows up to limit, and
// does not shrink when limit does.
func (r *recent[T]) add(item T, limit int) (forgotten T) {
	if n := len(r.items); n == cap(r.items) && n < limit && r.oldest == 0 {
		// Not append, which would round up past the limit.
		r.items = append(make([]T, 0, min(max(4, 2*n), limit)), r.items...)
	}
	if len(r.items) < cap(r.items) {
		r.items = append(r.items, item)
		return forgotten
	}
	forgotten, r.items[r.oldest] = r.items[r.oldest], item
	r.oldest = (r.oldest + 1) % len(r.items)
	return forgotten
}

// newest must not be asked of an empty list.
func (r *recent[T]) newest() T { return r.items[(r.oldest+len(r.items)-1)%len(r.items)] }

func (r *recent[T]) newestFirst() []T {
	items := slices.Concat(r.items[r.oldest:], r.items[:r.oldest])
	slices.Reverse(items)
	return items
}
