package memstore

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	anchorEvery = int64(time.Second)
	// slew is how slowly a wall clock that stepped back is followed: by one part
	// in a hundred of the time that passes, which keeps the waits nearly true.
	slew = 100
)

// A clock reads the monotonic clock, which costs half of what time.Now does,
// and adds an offset that follows the wall clock, so that aligned windows stay
// aligned.
type clock struct {
	origin   time.Time
	offset   atomic.Int64 // Unix nanoseconds at origin
	anchored atomic.Int64 // nanoseconds after origin
}

func (c *clock) start() {
	c.origin = time.Now()
	c.offset.Store(c.origin.UnixNano())
}

// now returns Unix microseconds. It can go back a little, which the shards hide.
func (c *clock) now() int64 {
	elapsed := int64(time.Since(c.origin))
	if last := c.anchored.Load(); elapsed-last >= anchorEvery && c.anchored.CompareAndSwap(last, elapsed) {
		wall := time.Now()
		c.anchor(wall.UnixNano()-int64(wall.Sub(c.origin)), elapsed-last)
	}
	return int64(uint64(elapsed+c.offset.Load()) / 1000)
}

func (c *clock) anchor(trueOffset, sinceLast int64) {
	c.offset.Store(max(trueOffset, c.offset.Load()-sinceLast/slew))
}

// set makes the clock show now, and stop following the wall clock.
func (c *clock) set(now int64) {
	c.anchored.Store(math.MaxInt64)
	c.offset.Store(now*1000 - int64(time.Since(c.origin)))
}
