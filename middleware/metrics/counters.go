package metrics

import (
	"reflect"
	"sync/atomic"
)

// counters are up to eight counts, each spread over stripes. A stripe is one
// cache line, so that processors which count in different stripes do not slow
// each other, as they would on one prometheus.Counter.
type counters [1 << stripeBits][8]atomic.Uint64

const (
	stripeBits = 6
	// golden is 2^64 over the golden ratio. Its multiples are spread evenly.
	golden = 0x9E3779B97F4A7C15
)

func (c *counters) sum(i int) (total uint64) {
	for stripe := range c {
		total += c[stripe][i].Load()
	}
	return total
}

// stripeOf picks a stripe by the address of a request's working memory. That
// comes from a sync.Pool, and so tends to stay with one processor. When two
// share a stripe it costs time, and never a count.
func stripeOf[T any](pooled *T) uint64 {
	return uint64(reflect.ValueOf(pooled).Pointer()) * golden >> (64 - stripeBits)
}
