package admin_test

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/race"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A load is requests from callers who have used a share of every layer's limit.
type load struct {
	name        string
	keys        int
	percentUsed int
}

var loads = []load{
	{"allowed", 1, 0}, {"allowed", 10_000, 0},
	{"near", 1, 80}, {"near", 10_000, 80},
	{"refused", 1, 100}, {"refused", 100_000, 100},
}

// prepare returns a service without the page and one with it, and the callers' keys. They share a
// store, so that where its counters lie in memory favours neither.
func (l load) prepare(tb testing.TB, layers int) (handlers [2]http.Handler, keys []string) {
	for i := range l.keys {
		keys = append(keys, "sk_live_0123456789abcdef_"+strconv.Itoa(i))
	}
	cfg, cost := middleware.Config{Store: memstore.New(memstore.Config{})}, limiter.MaxCount/100*l.percentUsed
	for n := range layers {
		layer := keyed(fmt.Sprint("layer-", n), perHour(limiter.MaxCount))
		layer.Cost = func(*http.Request) int { return cost }
		cfg.Layers = append(cfg.Layers, layer)
	}
	for i := range handlers {
		mw, err := middleware.New(cfg)
		require.NoError(tb, err)
		if handlers[i] = mw.Handler(answerOK); i == 1 {
			siteFor(tb, mw, admin.Config{Label: byKey})
		}
	}
	s := newSender(handlers[0])
	for _, key := range keys {
		s.send(key)
	}
	cost = 1
	return handlers, keys
}

func TestAddsNoAllocation(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties pools")
	}
	for _, l := range loads {
		if l.keys > 1 {
			continue
		}
		handlers, keys := l.prepare(t, 3)
		allocations := func(s *sender) float64 { return testing.AllocsPerRun(1000, func() { s.send(keys[0]) }) }
		assert.InDelta(t, allocations(newSender(handlers[0])), allocations(newSender(handlers[1])), 0, l.name)
	}
}

// BenchmarkOverhead serves requests without and with the page in alternating batches, so that
// a noisy machine slows both alike, and reports the medians. A goroutine for each of GOMAXPROCS
// sends a batch, and the times are those that each waits for a request.
func BenchmarkOverhead(b *testing.B) {
	const batch = 5000
	for _, l := range loads {
		for _, layers := range []int{1, 3} {
			b.Run(fmt.Sprintf("%s/keys=%d/layers=%d", l.name, l.keys, layers), func(b *testing.B) {
				handlers, keys := l.prepare(b, layers)
				var bare, added, speed []float64
				for round := 0; b.Loop(); round++ {
					var spent [2]float64
					for i, handler := range handlers {
						var group sync.WaitGroup
						start, workers := time.Now(), runtime.GOMAXPROCS(0)
						for worker := range workers {
							group.Go(func() {
								s := newSender(handler)
								for n := range batch {
									s.send(keys[((round*workers+worker)*batch+n)%len(keys)])
								}
								assert.Equal(b, l.percentUsed < 100, s.status == http.StatusOK)
							})
						}
						group.Wait()
						spent[i] = float64(time.Since(start)) / batch
					}
					bare, added, speed = append(bare, spent[0]), append(added, spent[1]-spent[0]), append(speed, 100*spent[0]/spent[1])
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(median(bare), "bare-ns")
				b.ReportMetric(median(added), "added-ns")
				b.ReportMetric(median(speed), "%speed")
			})
		}
	}
}

// BenchmarkClimbing is the dearest case for allowed requests. Ten callers use the second half
// of a limit of 100, so that every request moves a row in each layer's list of the nearest.
func BenchmarkClimbing(b *testing.B) {
	const half = 50
	keys := strings.Split("0123456789", "")
	for _, layers := range []int{1, 3} {
		b.Run(fmt.Sprint("layers=", layers), func(b *testing.B) {
			var cfg middleware.Config
			for n := range layers {
				cfg.Layers = append(cfg.Layers, keyed(fmt.Sprint("layer-", n), perHour(2*half)))
			}
			var added []float64
			for b.Loop() {
				var spent [2]time.Duration
				for i := range spent {
					mw, err := middleware.New(cfg)
					require.NoError(b, err)
					if i == 1 {
						siteFor(b, mw, admin.Config{Label: byKey})
					}
					s := newSender(mw.Handler(answerOK))
					for range 2 { // the second half's time is the one that stays
						start := time.Now()
						for n := range half * len(keys) {
							s.send(keys[n%len(keys)])
						}
						spent[i] = time.Since(start)
					}
					require.Equal(b, http.StatusOK, s.status)
				}
				added = append(added, float64(spent[1]-spent[0])/float64(half*len(keys)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(added), "added-ns")
		})
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
