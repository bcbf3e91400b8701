// Package striped has counters that requests on many processors can add to at once.
package striped

import (
	"reflect"
	"sync/atomic"
)

// Counters are up to eight counts that many processors add to at once.
//
// Processors that write to the same cache line wait for each other, which on a
// single counter costs more than all the rest of the counting. So the counts
// are kept 64 times over, in copies called stripes. Each stripe fills one cache
// line. A request adds to one stripe, and a reader adds up all of them.
type Counters [1 << stripeBits][8]atomic.Uint64

const stripeBits = 6

// Sum returns count number i.
func (c *Counters) Sum(i int) (total uint64) {
	for stripe := range c {
		total += c[stripe][i].Load()
	}
	return total
}

// Of picks a stripe by hashing the address of a value from a sync.Pool. A
// pool tends to give a processor the same value again, so each processor mostly
// keeps to one stripe. Two that share a stripe are slower, but lose no count.
func Of[T any](pooled *T) uint64 {
	// This is Fibonacci hashing: multiply by 2^64 over the golden ratio, and keep the top bits.
	return uint64(reflect.ValueOf(pooled).Pointer()) * 0x9E3779B97F4A7C15 >> (64 - stripeBits)
}
