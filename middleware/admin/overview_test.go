package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
	"github.com/ratelayer/ratelayer/middleware/metrics"
	"github.com/ratelayer/ratelayer/middleware/policy"
)

func TestLayers(t *testing.T) {
	onFakeTime(t, "each minute has its own counts, for an hour", func(t *testing.T) {
		trial := keyed("trial", limiter.FixedWindow(1, time.Minute))
		trial.Shadow = true
		s := newSite(t, admin.Config{}, keyed("api", limiter.FixedWindow(3, time.Minute)), trial)
		time.Sleep(59*time.Second + 999*time.Millisecond)
		s.call(5, "X-Key", "a")
		time.Sleep(time.Millisecond)
		s.call(1, "X-Key", "a")
		time.Sleep(2 * time.Minute)
		s.call(2, "X-Key", "a")

		layers := s.overview("").Layers
		assert.Equal(t, "3 per minute (fixed window)", layers[0].Limit)
		require.Len(t, layers[0].Minutes, 60)
		assert.Equal(t, []counts{{3, 2, 0}, {1, 0, 0}, {}, {2, 0, 0}}, layers[0].Minutes[56:])
		assert.Equal(t, []counts{{1, 0, 4}, {1, 0, 0}, {}, {1, 0, 1}}, layers[1].Minutes[56:])
		page := s.get("").Body.String()
		assert.Contains(t, page, "<title>00:00: 3 allowed, 2 refused, 0 would have been refused</title>")
		assert.Contains(t, page, `<rect class="would"`)

		time.Sleep(57 * time.Minute)
		assert.Equal(t, counts{Allowed: 3}, s.overview("").Layers[0].LastHour)
		time.Sleep(time.Hour + 3*time.Minute)
		s.call(1, "X-Key", "a")
		o := s.overview("")
		assert.Equal(t, counts{Allowed: 1}, o.Layers[0].LastHour)
		assert.Empty(t, o.MostRefused)
		assert.Empty(t, o.Refusals)
	})

	onFakeTime(t, "a reload keeps the record of a layer that stays", func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("stays", perHour(1)), keyed("goes", perHour(1)))
		s.call(2, "X-Key", "a")
		gone := s.overview("layer=goes").MostRefused[0]
		require.NoError(t, s.mw.Reconfigure(middleware.Config{Layers: []middleware.Layer{keyed("new", perHour(9)), keyed("stays", perHour(2))}}))
		s.call(2, "X-Key", "a")

		o := s.overview("")
		require.Len(t, o.Layers, 2)
		assert.Equal(t, counts{Allowed: 2}, o.Layers[0].LastHour)
		assert.Equal(t, counts{Allowed: 2, Refused: 2}, o.Layers[1].LastHour)
		assert.Equal(t, "2 per hour (anchored window)", s.open(s.onlyRefused()).Limit)
		assert.Equal(t, http.StatusNotFound, s.open(gone).status)
	})

	onFakeTime(t, "With and Admit are seen, beside the metrics", func(t *testing.T) {
		m, observed := metrics.New(nil), ""
		mw, err := middleware.New(middleware.Config{Store: m.Store(), Layers: []middleware.Layer{keyed("api", perHour(9))},
			Observe: func(r *http.Request, d *middleware.Decision) {
				m.Observe(r, d)
				observed += fmt.Sprintf("%+v %#v\n", d, d)
			}})
		require.NoError(t, err)
		earlier, err := mw.With(keyed("earlier", perHour(5)))
		require.NoError(t, err)
		s := siteFor(t, mw, admin.Config{})
		later, err := mw.With(keyed("later", perHour(1)))
		require.NoError(t, err)
		s.api = mw.Handler(earlier(later(answerOK)))
		require.Equal(t, http.StatusTooManyRequests, s.call(2, "X-Key", "s3cret"))
		mw.Admit(request(http.MethodGet, "/", "", "X-Key", "s3cret")).Done()

		o := s.overview("")
		for i, want := range []counts{{Allowed: 3}, {Allowed: 2}, {Allowed: 1, Refused: 1}} {
			assert.Equal(t, want, o.Layers[i].LastHour, o.Layers[i].Name)
		}
		assert.Equal(t, "memory", o.Store.Kind, "behind the metrics' wrapper")
		assert.Equal(t, 3, o.Store.Counters)
		assert.Contains(t, observed, "later")
		assert.NotContains(t, observed, "s3cret")
		assert.Equal(t, http.StatusOK, s.post("action=reset&"+s.onlyRefused().query()).status)
		assert.Equal(t, http.StatusOK, s.call(1, "X-Key", "s3cret"))
	})
}

func TestLists(t *testing.T) {
	onFakeTime(t, "those refused most come first", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byTenant}, keyed("api", perHour(1)))
		for name, n := range map[string]int{"few": 3, "most": 30, "many": 10, "none": 1} {
			s.call(n, "X-Key", "key-"+name, "X-Tenant", name)
		}
		rows := s.overview("").MostRefused
		assert.Equal(t, []string{"most", "many", "few"}, callers(rows))
		assert.Equal(t, 29, rows[0].Count)
		assert.False(t, rows[0].Estimated)
	})

	onFakeTime(t, "those nearest their limit come first, until it restarts", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byTenant}, keyed("api", limiter.FixedWindow(100, time.Minute)))
		for i := range 40 {
			n := 40 + i*7%40
			s.call(n, "X-Key", strconv.Itoa(n), "X-Tenant", "used "+strconv.Itoa(n))
		}
		rows := s.overview("").Nearest
		require.Len(t, rows, 10)
		for i, r := range rows {
			assert.Equal(t, []any{"used " + strconv.Itoa(79-i), 79 - i, 100}, []any{r.Caller, r.Used, r.Capacity})
		}
		assert.Equal(t, 21, s.open(rows[0]).Counter.Remaining)
		time.Sleep(time.Minute)
		s.call(50, "X-Key", "a", "X-Tenant", "half")
		s.call(49, "X-Key", "b", "X-Tenant", "less")
		assert.Equal(t, []string{"half"}, callers(s.overview("").Nearest))
	})

	onFakeTime(t, "a refusal says when, who, where, how much and how long", func(t *testing.T) {
		api := keyed("api", perHour(5))
		api.Cost = func(r *http.Request) int { return len(r.Header.Get("Cost")) }
		s := newSite(t, admin.Config{Label: byTenant}, api)
		acme := []string{"X-Key", "a", "X-Tenant", "acme", "Cost", "..."}
		s.call(3, acme...)
		time.Sleep(2 * time.Minute)
		s.call(1, acme...)
		time.Sleep(time.Second)
		s.call(1, "X-Key", "b", "X-Tenant", "greedy", "Cost", "......")

		rows := s.overview("").Refusals
		require.Equal(t, []string{"greedy", "acme", "acme"}, callers(rows))
		assert.Equal(t, "The request costs more than the limit allows.", rows[0].Reason)
		assert.Equal(t, row{Caller: "acme", ID: rows[1].ID, Layer: "api", Limit: "5 per hour (anchored window)",
			Time: time.Now().UTC().Add(-time.Second), Count: 1, Cost: 3, Wait: 58 * 60}, rows[1])
		assert.Equal(t, 2, rows[2].Count, "repeats within a minute share a row")
		assert.Len(t, s.open(rows[1]).Refusals, 2)
		assert.Contains(t, s.get("").Body.String(), "58 min")
	})

	onFakeTime(t, "a key is not taken for a scope of the same text", func(t *testing.T) {
		s := newSite(t, admin.Config{}, middleware.Layer{Name: "api", Limit: perHour(0), Key: apiKey, Scope: tenant, PerIP: true})
		s.call(1, "X-Key", "a")
		s.call(1, "X-Tenant", "a")
		assert.Len(t, s.overview("").MostRefused, 2)
	})

	onFakeTime(t, "repeats share a row whatever they cost", func(t *testing.T) {
		api := keyed("api", perHour(5))
		api.Cost = func(r *http.Request) int { return len(r.Header.Get("Cost")) }
		s := newSite(t, admin.Config{}, api)
		for _, cost := range []string{".....", ".", "..", "..."} {
			s.call(1, "X-Key", "a", "Cost", cost)
		}
		rows := s.overview("").Refusals
		require.Len(t, rows, 1)
		assert.Equal(t, []int{3, 3}, []int{rows[0].Count, rows[0].Cost})
	})

	onFakeTime(t, "a request without its required key is listed by address", func(t *testing.T) {
		api := keyed("api", perHour(5))
		api.RequireKey = true
		s := newSite(t, admin.Config{}, api)
		s.call(1, "X-Key", "a")
		s.call(2, "from", "203.0.113.1")
		s.call(1, "from", "203.0.113.2")
		o := s.overview("")
		assert.Equal(t, []string{"203.0.113.1", "203.0.113.2"}, callers(o.MostRefused))
		assert.Equal(t, "The request does not say whom it is for.", o.Refusals[0].Reason)
	})

	onFakeTime(t, "a caller who has left is not counted", func(t *testing.T) {
		api := keyed("api", limiter.TokenBucket(1, time.Minute))
		api.MaxDelay = time.Hour
		s := newSite(t, admin.Config{}, api)
		s.call(1, "X-Key", "a")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		serve(s.api, request(http.MethodGet, "/", "", "X-Key", "a").WithContext(ctx))
		assert.Equal(t, counts{Allowed: 1}, s.overview("").Layers[0].LastHour)
	})

	onFakeTime(t, "they are filtered by caller and by layer", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: func(r *http.Request, layer string) string {
			return map[string]string{"api": tenant(r)}[layer]
		}}, keyed("api", perHour(1)), middleware.Layer{Name: "net", Limit: perHour(1), IPv4Prefix: 24})
		s.call(2, "X-Key", "a", "X-Tenant", "Acme Ltd", "from", "203.0.113.9")
		s.call(2, "X-Key", "b", "X-Tenant", "Globex", "from", "198.51.100.9")
		globex := s.overview("caller=globex").Refusals[0]
		for query, want := range map[string][]string{
			"layer=api":               {"Acme Ltd", "Globex"},
			"layer=net":               {"203.0.113.0", "198.51.100.0"},
			"caller=ACME":             {"Acme Ltd"},
			"caller=203.0.113.77":     {"203.0.113.0"},
			"caller=" + globex.ID[:8]: {"Globex"},
			"layer=net&caller=acme":   nil,
		} {
			o := s.overview(query)
			for _, rows := range [][]row{o.Refusals, o.MostRefused, o.Nearest} {
				assert.ElementsMatch(t, want, callers(rows), query)
			}
		}
		assert.Equal(t, "?caller=acme&layer=api#callers", s.submit("action=filter&layer=api&caller=acme").Header().Get("Location"))
	})
}

func watch(t *testing.T, text string, opts policy.Options) (*policy.Watcher, func(string) error) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	opts.Logger = slog.New(slog.DiscardHandler)
	watcher, err := policy.Watch(t.Context(), path, opts)
	require.NoError(t, err)
	return watcher, func(text string) error {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return watcher.Reload()
	}
}

func TestHealth(t *testing.T) {
	onFakeTime(t, "the last reload is shown, applied or not", func(t *testing.T) {
		watcher, reload := watch(t, "layers: [{name: api, limit: 1/min}]", policy.Options{})
		s := siteFor(t, watcher.Middleware(), admin.Config{})
		assert.Nil(t, s.overview("").Reload)
		require.Error(t, reload("layers: [{name: api, limit: lots}]"))
		refused := s.overview("").Reload
		assert.False(t, refused.Applied)
		assert.Contains(t, refused.Error, "layers[0].limit")
		assert.Contains(t, s.get("").Body.String(), "A reload was refused")

		time.Sleep(time.Minute)
		require.NoError(t, reload("layers: [{name: api, limit: 2/min}]"))
		applied := s.overview("").Reload
		assert.True(t, applied.Applied)
		assert.Equal(t, time.Now().UTC(), applied.Time)
	})

	onFakeTime(t, "so is a configuration that Reconfigure refused", func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("api", perHour(1)))
		require.NoError(t, s.mw.Reconfigure(middleware.Config{Layers: []middleware.Layer{keyed("api", perHour(2))}}))
		require.Error(t, s.mw.Reconfigure(middleware.Config{Layers: []middleware.Layer{{Name: "api"}}}))
		assert.False(t, s.overview("").Reload.Applied)
	})

	onFakeTime(t, "a refused file's keys are not shown", func(t *testing.T) {
		const start = "layers:\n  - name: api\n    limit: 1/min\n    key: bearer\n"
		watcher, reload := watch(t, start, policy.Options{})
		s := siteFor(t, watcher.Middleware(), admin.Config{})
		for _, overrides := range []string{
			"[{caller: s3cret, limit: lots}]", "[{caller: s3cret, limit: 1/min}, {caller: s3cret, limit: 2/min}]", "[{sha256: s3cret, limit: 1/min}]",
			"[{caller: s3cret*, limit: 1/min}]", "[{s3cret: 1/min}]", "{s3cret: 1/min}", "[s3cret]", "[{caller: 's3cret", "[{caller: *s3cret}]",
		} {
			require.Error(t, reload(start+"    overrides: "+overrides))
			assert.NotContains(t, s.overview("").Reload.Error, "s3cret", overrides)
		}
	})

	onFakeTime(t, "the page says when nothing is shared", func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("api", perHour(1)))
		assert.Contains(t, s.get("").Body.String(), "nothing is shared")
	})
}

func TestCountsAreExactUnderConcurrency(t *testing.T) {
	const workers, each = 8, 1000
	cfg := middleware.Config{Layers: []middleware.Layer{keyed("api", perHour(100))}}
	s := newSite(t, admin.Config{Label: byTenant}, cfg.Layers...)
	var group sync.WaitGroup
	for i := range workers {
		group.Go(func() { s.call(each, "X-Key", strconv.Itoa(i%4)) })
	}
	for range 20 {
		require.NoError(t, s.mw.Reconfigure(cfg))
		for _, r := range s.overview("").Nearest {
			assert.Equal(t, http.StatusOK, s.open(r).status)
		}
	}
	group.Wait()
	assert.Equal(t, counts{Allowed: 400, Refused: workers*each - 400}, s.overview("").Layers[0].LastHour)
}
