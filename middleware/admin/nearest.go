package admin

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

const (
	maxNearest = 16
	// leastLevel is the percentage of a limit from which a caller counts as near it.
	leastLevel = 50
)

// levelOf returns the percentage of its limit that a counter has used, or 0 if that is
// below leastLevel, which spares most requests the division.
func levelOf(res *limiter.Result) int {
	used, limit := int64(min(res.Used, res.Limit)), int64(res.Limit)
	if used*100 < limit*leastLevel || limit == 0 {
		return 0
	}
	return int(used * 100 / limit)
}

// A nearGate keeps an allowed request from the record's lock, unless it would change the
// list of the nearest.
type nearGate struct {
	// floor is the level that a caller must be above to get on the list.
	floor atomic.Int32
	// heard has a hash of each caller, level and second that got through lately.
	heard [256]atomic.Uint64
}

func (g *nearGate) setFloor(level int) {
	if g.floor.Load() != int32(level) { // a write would take the cache line from every other processor
		g.floor.Store(int32(level))
	}
}

// isNews reports whether this is the first time in this second that the caller is at this level.
func (g *nearGate) isNews(hash uint64, level int, second int64) bool {
	hash += uint64(level)
	heard, news := &g.heard[hash%uint64(len(g.heard))], hash+uint64(second)<<8
	if heard.Load() == news {
		return false
	}
	heard.Store(news)
	return true
}

// A near is a caller who is near their limit.
type near struct {
	sighting
	hash                  uint64
	level, used, capacity int
	// lasts is the time from the sighting until their counter would be whole, if they sent no more.
	lasts time.Duration
}

func (n *near) move(res *limiter.Result, at time.Time) {
	n.at, n.lasts = at, min(res.ResetAfter, horizon)
	n.level, n.used, n.capacity = levelOf(res), res.Used, res.Limit
}

// nearest is the callers who were nearest a layer's limit when they were last allowed.
type nearest []near

func (ns nearest) index(hash uint64) int {
	for i := range ns {
		if ns[i].hash == hash {
			return i
		}
	}
	return -1
}

// put replaces the caller's row. If they have none and the list is full, it replaces the lowest.
func (ns *nearest) put(n near) {
	switch i := ns.index(n.hash); {
	case i >= 0:
		(*ns)[i] = n
	case len(*ns) < maxNearest:
		*ns = append(*ns, n)
	case n.level > ns.floor():
		*ns.lowest() = n
	}
}

func (ns nearest) lowest() *near {
	lowest := &ns[0]
	for i := range ns {
		if ns[i].level < lowest.level {
			lowest = &ns[i]
		}
	}
	return lowest
}

func (ns nearest) floor() int {
	if len(ns) < maxNearest {
		return 0
	}
	return ns.lowest().level
}

func (ns *nearest) expire(now time.Time) {
	*ns = slices.DeleteFunc(*ns, func(n near) bool { return now.Sub(n.at) >= n.lasts })
}

func (ns *nearest) remove(c *caller) {
	*ns = slices.DeleteFunc(*ns, func(n near) bool { return n.caller.id == c.id && n.caller.Route == c.Route })
}
