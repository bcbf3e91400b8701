package memstore

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

func charge(t *testing.T, s *Store, layer, key string, limit limiter.Limit) limiter.Result {
	results := make([]limiter.Result, 1)
	assert.NoError(t, s.Decide(t.Context(), []limiter.Check{{Layer: layer, Key: key, Limit: limit, Cost: 1}}, results))
	return results[0]
}

// assertBalanced compares every count in the ledger with the cells.
func assertBalanced(t *testing.T, s *Store) {
	inCells, inLedger := map[tag]int64{}, map[tag]int64{}
	for i := range s.shards {
		for _, cell := range s.shards[i].table.cells {
			if cell.id != 0 {
				inCells[cell.tag()] += int64(cell.entries())
			}
		}
	}
	assert.Equal(t, inCells[tagInFlight], s.ledger.inFlight.Load())
	delete(inCells, tagInFlight)
	capped := int64(0)
	for _, l := range s.ledger.layers.Load().byTag {
		if l != nil && l.entries.Load() != 0 {
			inLedger[l.tag] = l.entries.Load()
			capped += l.entries.Load()
		}
	}
	assert.Equal(t, inCells, inLedger)
	assert.Equal(t, capped, s.ledger.capped.Load())
}

func TestLayersBeyondTheTagsShareOneAndAllAreGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, limit := New(Config{}), limiter.AnchoredWindow(1, time.Minute)
		for _, wantAllowed := range []bool{true, false} {
			for i := range 2100 {
				require.Equal(t, wantAllowed, charge(t, s, strconv.Itoa(i), "", limit).Allowed)
			}
		}
		set := s.ledger.layers.Load()
		assert.Len(t, set.byName, 2045)
		assert.EqualValues(t, 2100-2045, set.byTag[tagOverflow].entries.Load())
		assertBalanced(t, s)

		time.Sleep(time.Minute + tidyEvery)
		set = s.ledger.layers.Load()
		assert.Empty(t, set.byName)
		assert.Len(t, set.byTag, int(firstOwnTag))
	})
}

func TestASmallStoreReusesTheTagsOfEvictedLayers(t *testing.T) {
	s := New(Config{MaxEntries: 10})
	for i := range 5000 {
		charge(t, s, strconv.Itoa(i), "", limiter.AnchoredWindow(1, time.Hour))
	}
	assert.Less(t, len(s.ledger.layers.Load().byTag), 20)
	assertBalanced(t, s)
}

func TestACheckThatSavesNothingTakesNoTag(t *testing.T) {
	s := New(Config{})
	assert.True(t, charge(t, s, "", "", limiter.FixedWindow(0, limiter.MinPeriod)).Never)
	assert.Empty(t, s.ledger.layers.Load().byName)
}

func TestTheLedgerBalancesWhileLayersComeAndGo(t *testing.T) {
	limits := []limiter.Limit{
		limiter.TokenBucket(2, time.Second), limiter.SlidingLog(50, time.Second),
		limiter.FixedWindow(1, time.Second).WithLockout(time.Second), limiter.InFlight(5).WithLease(time.Second),
	}
	for _, maxEntries := range []int{20, 4200} {
		synctest.Test(t, func(t *testing.T) {
			s := New(Config{MaxEntries: maxEntries})
			for round := range 10 {
				var wg sync.WaitGroup
				for range 4 {
					wg.Go(func() {
						for i := range 500 {
							layer, key, limit := fmt.Sprint(round*5+rand.N(30)), fmt.Sprint(rand.N(30)), limits[rand.N(len(limits))]
							charge(t, s, layer, key, limit)
							if i%25 == 0 {
								_ = s.Reset(t.Context(), limiter.Check{Layer: layer, Key: key, Limit: limit}) // it never fails
								s.Stats()
							}
						}
					})
				}
				wg.Wait()
				assertBalanced(t, s)
				time.Sleep(700 * time.Millisecond)
			}
		})
	}
}

func TestExpiredCountersKeepTheirCellsOnlyWhileTheyAreFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, limit := New(Config{MaxEntries: 4 * entriesPerShard}), limiter.TokenBucket(1_000_000, time.Second)
		visit := func(callers int) int64 {
			for i := range callers {
				charge(t, s, "api", strconv.Itoa(i), limit)
				time.Sleep(10 * time.Microsecond) // the bucket is full again
			}
			assertBalanced(t, s)
			return s.ledger.capped.Load()
		}
		assert.EqualValues(t, 200, visit(200))
		assert.Less(t, visit(20_000), int64(4*2*keptKeys))
		assert.Zero(t, s.Stats().Keys)
	})
}
