package memstore

import (
	"runtime"
	"time"
	"weak"
)

const (
	tidyEvery = 10 * time.Second
	// tidyAbove is the size below which a store is not worth a timer. Requests
	// sweep it as they go.
	tidyAbove = 1024
)

// account records a change in the number of entries. No lock may be held.
func (s *Store) account(grown int) {
	if grown != 0 {
		s.resized(s.entries.Add(int64(grown)))
	}
}

func (s *Store) resized(entries int64) {
	if entries > s.maxEntries {
		s.makeRoom()
	}
	if entries > tidyAbove && !s.tidying.Load() && s.tidying.CompareAndSwap(false, true) {
		tidyLater(weak.Make(s))
	}
}

// tidyLater gives memory back after a flood, even if no request follows. The
// pointer is weak so that the timer does not keep a dropped store alive.
func tidyLater(store weak.Pointer[Store]) {
	time.AfterFunc(tidyEvery, func() {
		if s := store.Value(); s != nil {
			s.tidy()
			s.tidying.Store(false)
			s.resized(s.entries.Load())
		}
	})
}

// tidy sweeps every shard, and returns the number of keys left.
func (s *Store) tidy() (keys int) {
	for i := range s.shards {
		sh := &s.shards[i]
		now := sh.lock(s.clock.now())
		freed := sh.sweep(now)
		keys += sh.table.used
		sh.unlock(now)
		if freed > 0 {
			s.entries.Add(-int64(freed))
			runtime.Gosched() // let requests run between shards
		}
	}
	return keys
}
