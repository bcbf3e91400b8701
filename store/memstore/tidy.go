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

// keepTidy starts the timer if the store is large enough and has none.
func (s *Store) keepTidy() {
	if s.tidying.Load() {
		return
	}
	if s.ledger.capped.Load()+s.ledger.inFlight.Load() > tidyAbove && s.tidying.CompareAndSwap(false, true) {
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
			s.keepTidy()
		}
	})
}

// tidy sweeps every shard, and returns the number of keys left.
func (s *Store) tidy() (keys int) {
	for i := range s.shards {
		sh := &s.shards[i]
		now := sh.lock(s.clock.now())
		dropped := sh.sweep(now, &s.ledger)
		sh.shrink()
		keys += sh.table.used
		sh.unlock(now)
		if dropped > 0 {
			runtime.Gosched() // let requests run between shards
		}
	}
	s.ledger.dropEmptyLayers()
	return keys
}
