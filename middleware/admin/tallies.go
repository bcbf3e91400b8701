package admin

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxRecent  = 256
	maxLeaders = 32
	// A tally forgets one span at a time, so it covers the last 55 to 60 minutes.
	spans = 12
	span  = horizon / spans
)

// tallies find the callers whom a layer refuses most, in fixed memory.
//
// A caller starts among the recent, and stays for as long as they are refused again before
// maxRecent others are. One who drops out becomes a leader if they have been refused more
// than the least of the leaders. A flood of new keys therefore churns the recent, but
// displaces no leader, since each of its keys was refused once.
type tallies struct {
	recent  *simplelru.LRU[uint64, *tally]
	leaders map[uint64]*tally
	// inexactAt is when a refusal last went uncounted, or a tally was dropped.
	inexactAt time.Time
}

// A tally is one caller's refusals.
type tally struct {
	hash uint64
	last *refusal
	// counts is a ring, indexed by a span's number modulo spans. newest is the latest number in it.
	counts [spans]int64
	newest int64
}

// A refusedCaller is a tally in a snapshot.
type refusedCaller struct {
	last  refusal
	count int64
}

func newTallies() tallies {
	recent, _ := simplelru.NewLRU[uint64, *tally](maxRecent, nil) // it fails only for a size below 1
	return tallies{recent: recent, leaders: map[uint64]*tally{}}
}

// find returns a caller's tally, or nil.
func (ts *tallies) find(hash uint64) *tally {
	if t, ok := ts.recent.Peek(hash); ok {
		return t
	}
	return ts.leaders[hash]
}

// start returns a new tally for a caller who has none.
func (ts *tallies) start(hash uint64, now time.Time) *tally {
	if ts.recent.Len() == maxRecent {
		_, oldest, _ := ts.recent.RemoveOldest()
		ts.promote(oldest, now)
	}
	t := &tally{hash: hash}
	ts.recent.Add(hash, t)
	return t
}

// promote makes t a leader if there is room or it outweighs one, and otherwise drops it.
func (ts *tallies) promote(t *tally, now time.Time) {
	least, leastCount := t, t.total(now)
	if leastCount > 1 { // so that a flood of new keys does not pay for the search
		if ts.leaders[t.hash] = t; len(ts.leaders) <= maxLeaders {
			return
		}
		for _, leader := range ts.leaders {
			if count := leader.total(now); count < leastCount {
				least, leastCount = leader, count
			}
		}
		delete(ts.leaders, least.hash)
	}
	if leastCount > 0 {
		ts.inexactAt = now
	}
}

func (ts *tallies) add(t *tally, refusals int, now time.Time) {
	ts.recent.Get(t.hash) // which makes it the most recent, unless it is a leader
	t.age(now)
	t.counts[t.newest%spans] += int64(refusals)
}

func (ts *tallies) all() []*tally {
	all := slices.Collect(maps.Values(ts.leaders))
	for _, hash := range ts.recent.Keys() {
		all = append(all, ts.find(hash))
	}
	return all
}

// age forgets the spans that are over an hour old.
func (t *tally) age(now time.Time) {
	current := now.UnixNano() / int64(span)
	for number := max(t.newest, current-spans) + 1; number <= current; number++ {
		t.counts[number%spans] = 0
	}
	t.newest = max(t.newest, current)
}

func (t *tally) total(now time.Time) (sum int64) {
	t.age(now)
	for _, count := range t.counts {
		sum += count
	}
	return sum
}
