package admin_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
	"github.com/ratelayer/ratelayer/middleware/policy"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func TestEveryKindOfCallerIsFoundAndReset(t *testing.T) {
	routes := []string{"POST /a/{id}", "POST /b"}
	const route = "&route=POST+/a/{id}"
	for name, c := range map[string]struct {
		layer middleware.Layer
		typed string
	}{
		"address":               {middleware.Layer{}, "address=203.0.113.9"},
		"mapped address":        {middleware.Layer{}, "address=+::ffff:203.0.113.9+"},
		"network":               {middleware.Layer{IPv4Prefix: 24}, "address=203.0.113.200"},
		"key":                   {middleware.Layer{Key: apiKey}, "key=s3cret-key&address=192.0.2.1"},
		"missing key":           {middleware.Layer{Key: middleware.Header("Other")}, "address=203.0.113.9"},
		"scope":                 {middleware.Layer{Key: apiKey, Scope: tenant}, "key=s3cret-key&scope=s3cret-scope"},
		"address in a scope":    {middleware.Layer{Scope: tenant}, "address=203.0.113.9&scope=s3cret-scope"},
		"key and address":       {middleware.Layer{Key: apiKey, PerIP: true}, "key=s3cret-key&address=203.0.113.9"},
		"body field":            {middleware.Layer{Key: middleware.JSONField("email")}, "key=+S3CRET@example.com"},
		"wildcard":              {middleware.Layer{Key: middleware.PathValue("id"), Routes: routes[:1]}, "key=s3cret-id"},
		"route by key":          {middleware.Layer{Key: apiKey, Routes: routes, PerRoute: true}, "key=s3cret-key" + route},
		"route by address":      {middleware.Layer{Routes: routes, PerRoute: true}, "address=203.0.113.9" + route},
		"route in a scope":      {middleware.Layer{Key: apiKey, Scope: tenant, Routes: routes, PerRoute: true}, "key=s3cret-key&scope=s3cret-scope" + route},
		"route, scope, address": {middleware.Layer{Scope: tenant, Routes: routes, PerRoute: true}, "address=203.0.113.9&scope=s3cret-scope" + route},
		"in flight":             {middleware.Layer{Key: apiKey, Limit: limiter.InFlight(1)}, "key=s3cret-key"},
		"bucket":                {middleware.Layer{Key: apiKey, Limit: limiter.TokenBucket(1, time.Hour)}, "key=s3cret-key"},
		"shadow":                {middleware.Layer{Key: apiKey, Shadow: true}, "key=s3cret-key"},
	} {
		onFakeTime(t, name, func(t *testing.T) {
			if c.layer.Name = "api"; c.layer.Limit == (limiter.Limit{}) {
				c.layer.Limit = perHour(1)
			}
			s := newSite(t, admin.Config{}, c.layer)
			hasRoom := func() bool {
				a := s.mw.Admit(request(http.MethodPost, "/a/s3cret-id", `{"email":"S3cret@Example.com"}`,
					"Content-Type", "application/json", "X-Key", "s3cret-key", "X-Tenant", "s3cret-scope", "from", "203.0.113.9"))
				t.Cleanup(a.Done)
				return a.Layers[0].Allowed
			}
			require.True(t, hasRoom())
			require.False(t, hasRoom())

			listed := s.onlyRefused()
			assert.Equal(t, "throttled", s.open(listed).State)
			typed := s.post("layer=api&" + c.typed)
			assert.Equal(t, []string{listed.ID, "throttled"}, []string{typed.ID, typed.State}, typed.Error)
			assert.Equal(t, "no_counter", s.post("action=reset&"+listed.query()).State)
			require.True(t, hasRoom())
			view := s.submit("action=reset&layer=api&" + c.typed).Header().Get("Location")
			require.True(t, hasRoom())

			assert.Contains(t, s.get(view).Body.String(), "The counter was reset")
			assert.Equal(t, http.StatusOK, s.get("").Code)
			assert.NotContains(t, strings.ToLower(s.shown.String()+s.log.String()), "s3cret")
		})
	}
}

func TestActions(t *testing.T) {
	onFakeTime(t, "each shows the new standing, and writes one audit line", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byTenant}, keyed("api", perHour(2)))
		acme := []string{"X-Key", "a", "X-Tenant", "acme"}
		s.call(3, acme...)
		who := s.onlyRefused()

		assert.Equal(t, &counter{Capacity: 5, Used: 2, Remaining: 3, Granted: 3}, s.post("action=grant&units=3&"+who.query()).Counter)
		assert.Empty(t, s.overview("").Nearest, "the row from before the grant")
		assert.Equal(t, http.StatusOK, s.call(1, acme...))

		blocked := s.post("action=block&duration=10m&" + who.query())
		assert.Equal(t, "blocked", blocked.State)
		assert.InDelta(t, 600, blocked.Counter.Wait, 0)
		assert.Equal(t, http.StatusTooManyRequests, s.call(1, acme...))
		assert.True(t, s.overview("").Refusals[0].Blocked)
		time.Sleep(10 * time.Minute)
		assert.Nil(t, s.open(who).LastAction, "it is old news")
		assert.Equal(t, http.StatusOK, s.call(1, acme...))

		reset := s.decode(s.ask(request(http.MethodPost, "/", `{"action":"reset","layer":"api","key":"a"}`, "Content-Type", "application/json")))
		assert.Equal(t, []string{"acme", "no_counter", "done"}, []string{reset.Caller, reset.State, reset.LastAction.Result})

		lines := strings.Split(strings.TrimSpace(s.log.String()), "\n")
		require.Len(t, lines, 3)
		caller := " result=done layer=api caller=acme id=" + who.ID
		for i, want := range []string{"grant" + caller + " units=3", "block" + caller + " duration=10m0s", "reset" + caller} {
			assert.Contains(t, lines[i], "operator=operator action="+want)
		}
	})

	onFakeTime(t, "a caller who is typed in has their label from another layer", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byTenant}, keyed("month", perHour(1000)), keyed("api", perHour(1)))
		s.call(1, "X-Key", "a", "X-Tenant", "acme")
		s.post("action=grant&units=1&layer=month&key=a")
		assert.Contains(t, s.log.String(), "layer=month caller=acme")
	})

	onFakeTime(t, "the audit line reaches a log that keeps only warnings, and has a labelled caller's address", func(t *testing.T) {
		var log strings.Builder
		logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		mw, err := middleware.New(middleware.Config{Logger: logger, Layers: []middleware.Layer{{Name: "ip", Limit: perHour(1)}}})
		require.NoError(t, err)
		page, err := admin.New(mw, admin.Config{Authorize: anyone, Label: byTenant})
		require.NoError(t, err)
		mw.Admit(request(http.MethodGet, "/", "", "X-Tenant", "acme", "from", "203.0.113.9")).Done()
		serve(page, request(http.MethodPost, "/", "action=reset&layer=ip&address=203.0.113.9", "Content-Type", formType))
		assert.Regexp(t, `result=done layer=ip caller=acme id=\w+ address=203.0.113.9\n$`, log.String())
	})

	onFakeTime(t, "a mistyped key is never reset in silence", func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("api", perHour(1)))
		s.call(1, "X-Key", "right")
		assert.Equal(t, "no_counter", s.post("layer=api&key=wrong").State)
		reset := s.post("action=reset&layer=api&key=wrong")
		assert.Equal(t, http.StatusNotFound, reset.status)
		assert.Equal(t, "not_done", reset.LastAction.Result)
		assert.Contains(t, s.submit("action=reset&layer=api&key=wrong").Body.String(), "There is no such counter")
		assert.NotContains(t, s.log.String(), "result=done")
	})

	onFakeTime(t, "a caller without a counter can be blocked", func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("api", limiter.InFlight(1)))
		assert.Contains(t, s.post("action=block&duration=1h&layer=api&key=new").LastAction.Message, "no counter before")
		assert.Equal(t, http.StatusTooManyRequests, s.call(1, "X-Key", "new"))
	})

	onFakeTime(t, "a grant needs a window", func(t *testing.T) {
		for limit, want := range map[limiter.Limit]int{
			limiter.FixedWindow(1, time.Hour):   http.StatusOK,
			limiter.Monthly(1, time.UTC):        http.StatusOK,
			limiter.TokenBucket(1, time.Hour):   http.StatusConflict,
			limiter.SlidingWindow(1, time.Hour): http.StatusConflict,
			limiter.InFlight(1):                 http.StatusConflict,
		} {
			s := newSite(t, admin.Config{}, keyed("api", limit))
			assert.Equal(t, want, s.post("action=grant&units=1&layer=api&key=a").status, limit)
		}
	})
}

func TestACallerWhoIsRefusedInSeveralPlaces(t *testing.T) {
	places := func(rows []row) (names []string) {
		for _, r := range rows {
			names = append(names, r.Layer+r.Route)
		}
		return names
	}
	onFakeTime(t, "can be unblocked from a replica that has not seen them", func(t *testing.T) {
		routes, trial := keyed("routes", perHour(1)), keyed("trial", perHour(1))
		routes.Routes, routes.PerRoute, trial.Shadow = []string{"/a", "/b", "/c"}, true, true
		layers := []middleware.Layer{keyed("day", perHour(2)), keyed("roomy", perHour(9)), routes, trial}
		store := memstore.New(memstore.Config{})
		here, there := siteOn(t, store, admin.Config{}, layers...), siteOn(t, store, admin.Config{}, layers...)
		call := func(path string) int {
			return serve(there.api, request(http.MethodGet, path, "", "X-Key", "s3cret")).Code
		}
		call("/a")
		call("/b")

		v := here.post("layer=roomy&key=s3cret")
		require.Equal(t, []string{"day", "routes/a", "routes/b"}, places(v.AlsoRefusedIn))
		view := here.submit("action=reset&" + v.AlsoRefusedIn[0].query()).Header().Get("Location")
		assert.Regexp(t, `(?s)also being refused in.*routes <small>/a.*routes <small>/b`, here.get(view).Body.String())
		assert.Equal(t, []string{"routes/b"}, places(here.post("action=reset&"+v.AlsoRefusedIn[1].query()).AlsoRefusedIn))
		assert.Empty(t, here.post("action=reset&"+v.AlsoRefusedIn[2].query()).AlsoRefusedIn)
		assert.Equal(t, []int{http.StatusOK, http.StatusOK}, []int{call("/a"), call("/b")})
		assert.NotContains(t, here.shown.String(), "s3cret")
	})

	onFakeTime(t, "costs a failing store one call", func(t *testing.T) {
		shared, a, _ := replicas(t, middleware.Layer{Name: "api", Limit: perHour(1), Key: apiKey, Routes: []string{"/a", "/b", "/c"}, PerRoute: true})
		shared.down.Store(true)
		a.post("layer=api&key=a&route=/a")
		assert.Equal(t, 1, a.overview("").Store.Errors)
	})

	onFakeTime(t, "leads from their key and address to each alone", func(t *testing.T) {
		pair := keyed("pair", perHour(1))
		pair.PerIP = true
		s := newSite(t, admin.Config{}, pair, keyed("account", perHour(1)), middleware.Layer{Name: "net", Limit: perHour(1)})
		s.call(1, "X-Key", "a", "from", "[2001:db8::7]")
		others := s.post("layer=pair&key=a&address=2001:db8::9").AlsoRefusedIn
		require.Equal(t, []string{"account", "net"}, places(others))
		assert.Equal(t, []string{"", "2001:db8::"}, []string{others[0].Address, others[1].Address})
	})

	onFakeTime(t, "has the refusals of every layer in their view, by key or by label", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byTenant}, keyed("roomy", perHour(9)), keyed("user", perHour(1)),
			middleware.Layer{Name: "tenant", Limit: perHour(1), Key: tenant})
		s.call(2, "X-Key", "a", "X-Tenant", "acme")
		s.call(2, "X-Key", "b", "X-Tenant", "globex")
		assert.Equal(t, []string{"user", "tenant"}, places(s.post("layer=roomy&key=a").Refusals))
	})
}

func TestTheViewIsOfTheCounterThatAnActionChanges(t *testing.T) {
	onFakeTime(t, "a link from before a reload widened the prefix shows the network", func(t *testing.T) {
		l := middleware.Layer{Name: "ip", Limit: perHour(1)}
		s := newSite(t, admin.Config{}, l)
		s.call(2, "from", "203.0.113.9")
		listed := s.onlyRefused()
		l.IPv4Prefix = 24
		require.NoError(t, s.mw.Reconfigure(middleware.Config{Layers: []middleware.Layer{l}}))
		assert.Equal(t, "203.0.113.0", s.post("action=block&duration=1h&"+listed.query()).Address)
		assert.Equal(t, http.StatusTooManyRequests, s.call(1, "from", "203.0.113.200"))
	})

	onFakeTime(t, "a limit of 0 is not taken for a mistyped key", func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("api", perHour(0)))
		s.call(1, "X-Key", "a")
		assert.Contains(t, s.get("?"+s.onlyRefused().query()).Body.String(), "Their limit is 0")
		v := s.post(resetForm)
		assert.Equal(t, []any{http.StatusNotFound, "zero_limit"}, []any{v.status, v.State})
	})

	onFakeTime(t, "a row that stands for no counter has no link", func(t *testing.T) {
		l := keyed("api", perHour(1))
		l.RequireKey, l.PerRoute, l.Routes = true, true, []string{"/"}
		s := newSite(t, admin.Config{}, l)
		s.call(1, "from", "203.0.113.9")
		page := s.get("").Body.String()
		assert.Contains(t, page, "203.0.113.9")
		assert.NotContains(t, page, `href="?id=`)
	})

	onFakeTime(t, "a look during an action does not hide its outcome", func(t *testing.T) {
		s := siteOn(t, slowReset{memstore.New(memstore.Config{})}, admin.Config{}, keyed("api", perHour(1)))
		s.call(2, "X-Key", "a")
		listed := s.onlyRefused()
		time.AfterFunc(time.Millisecond, func() { serve(s.page, request(http.MethodGet, "/?"+listed.query(), "")) })
		assert.Contains(t, s.get(s.submit(resetForm).Header().Get("Location")).Body.String(), "The counter was reset")
	})
}

type slowReset struct{ *memstore.Store }

func (s slowReset) Reset(ctx context.Context, check limiter.Check) error {
	time.Sleep(time.Second)
	return s.Store.Reset(ctx, check)
}

// plans is a lookup that a test can change, and break.
type plans struct {
	limit  limiter.Limit
	broken bool
}

func (p *plans) layer() middleware.Layer {
	l := keyed("api", perHour(1))
	l.LimitFor = func(*http.Request) (limiter.Limit, bool) {
		if p.broken {
			return middleware.LimitUnknown(time.Minute)
		}
		return p.limit, p.limit != limiter.Limit{}
	}
	return l
}

func (p *plans) limitOf(_ context.Context, _ string, c middleware.Caller) (limiter.Limit, error) {
	if p.broken {
		return limiter.Limit{}, errors.New("no plan for " + c.Key)
	}
	return p.limit, nil
}

func TestOwnLimits(t *testing.T) {
	daily := limiter.Daily(3, time.UTC) // which has another counter than the layer's limit

	onFakeTime(t, "LimitOf gives the plan as it is now", func(t *testing.T) {
		p := &plans{limit: daily}
		s := newSite(t, admin.Config{LimitOf: p.limitOf}, p.layer())
		s.call(1, "X-Key", "quiet")
		s.call(4, "X-Key", "a")
		p.limit = daily.WithCount(10)
		v := s.open(s.onlyRefused())
		assert.Equal(t, []any{"own", 7}, []any{v.LimitSource, v.Counter.Remaining})
		assert.Equal(t, 9, s.post("layer=api&key=quiet").Counter.Remaining)

		p.limit = limiter.Unlimited()
		v = s.post("action=block&duration=1h&layer=api&key=a")
		assert.Equal(t, []any{http.StatusConflict, "unlimited"}, []any{v.status, v.State})
	})

	onFakeTime(t, "without it, the page goes by the last request, or says that it cannot know", func(t *testing.T) {
		p := &plans{limit: daily}
		s := newSite(t, admin.Config{}, p.layer())
		s.call(4, "X-Key", "a")
		v := s.post("layer=api&key=a")
		assert.Equal(t, []any{"last_seen", "throttled", 3}, []any{v.LimitSource, v.State, v.Counter.Capacity})
		time.Sleep(time.Second)
		p.limit = daily.WithCount(5)
		s.call(1, "X-Key", "a")
		assert.Equal(t, 5, s.open(s.onlyRefused()).Counter.Capacity)

		assert.Equal(t, "assumed", s.post("layer=api&key=unseen").LimitSource)
		assert.Contains(t, s.get(s.submit("layer=api&key=unseen").Header().Get("Location")).Body.String(), "may have their own")
	})

	onFakeTime(t, "a caller last seen under the layer's limit follows a reload", func(t *testing.T) {
		l := new(plans).layer()
		s := newSite(t, admin.Config{}, l)
		s.call(2, "X-Key", "a")
		l.Limit = daily
		require.NoError(t, s.mw.Reconfigure(middleware.Config{Layers: []middleware.Layer{l}}))
		s.call(1, "X-Key", "a")
		assert.Equal(t, 2, s.open(s.onlyRefused()).Counter.Remaining)
	})

	onFakeTime(t, "a caller whose plan cannot be looked up can still be reset", func(t *testing.T) {
		p := &plans{broken: true}
		s := newSite(t, admin.Config{LimitOf: p.limitOf}, p.layer())
		require.Equal(t, http.StatusTooManyRequests, s.call(2, "X-Key", "s3cret"))
		v := s.open(s.onlyRefused())
		assert.Equal(t, []any{"throttled", true, 1, true}, []any{v.State, v.LookupFailed, v.StandIn.Used, v.Refusals[0].LimitUnknown})
		assert.Contains(t, s.get("?"+s.onlyRefused().query()).Body.String(), "counted apart")
		assert.Equal(t, http.StatusOK, s.post("action=reset&layer=api&key=s3cret").status)
		assert.Equal(t, http.StatusOK, s.call(1, "X-Key", "s3cret"))
		assert.NotContains(t, s.shown.String()+s.log.String(), "s3cret")
	})

	onFakeTime(t, "while it cannot, the state is that of the counter that their requests meet", func(t *testing.T) {
		p := &plans{limit: perHour(9)}
		l := p.layer()
		l.Limit = perHour(3)
		s := newSite(t, admin.Config{LimitOf: p.limitOf}, l)
		s.call(1, "X-Key", "a")
		p.broken = true
		require.Equal(t, http.StatusTooManyRequests, s.call(4, "X-Key", "a"))
		assert.Equal(t, "throttled", s.post("layer=api&key=a").State)
		assert.Contains(t, s.post("action=grant&units=1&layer=api&key=a").LastAction.Message, "does not apply until")
		assert.Equal(t, http.StatusTooManyRequests, s.call(1, "X-Key", "a"))
		p.broken = false
		assert.Equal(t, "has_room", s.post("layer=api&key=a").State)
	})

	onFakeTime(t, "a policy's overrides need no wiring", func(t *testing.T) {
		const file = `
layers:
  - {name: api, limit: 1/min, key: "header:X-Key", scope: "header:X-Tenant", overrides: [{caller: big, limit: 30/day}, {scope: acme, limit: 7/min}]}
  - {name: ip, limit: 100/min, overrides: [{caller: "2001:db8::7", limit: 50/min}]}`
		watcher, reload := watch(t, file, policy.Options{})
		s := siteFor(t, watcher.Middleware(), admin.Config{})
		s.call(2, "X-Key", "big")
		require.NoError(t, reload(strings.Replace(file, "30/day", "40/day", 1)))
		assert.Equal(t, 38, s.post("layer=api&key=big").Counter.Remaining)
		for form, want := range map[string]string{
			"layer=api&key=any&scope=acme": "own: 7 per minute",
			"layer=api&key=any":            "layer: 1 per minute",
			"layer=ip&address=2001:db8::7": "own: 50 per minute",
		} {
			v := s.post(form)
			assert.Contains(t, v.LimitSource+": "+v.Limit, want)
		}
	})
}

// A remote is a store that replicas share, and that can go down.
type remote struct {
	limiter.Store
	down atomic.Bool
}

var errDown = errors.New("connection refused")

func (r *remote) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if r.down.Load() {
		return errDown
	}
	return r.Store.Decide(ctx, checks, results)
}

func (r *remote) Reset(ctx context.Context, check limiter.Check) error {
	if r.down.Load() {
		return errDown
	}
	return r.Store.Reset(ctx, check)
}

func replicas(t *testing.T, layer middleware.Layer) (shared *remote, a, b *site) {
	shared = &remote{Store: memstore.New(memstore.Config{})}
	replica := func() *site {
		store, err := failover.New(shared, failover.Config{Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		return siteOn(t, store, admin.Config{}, layer)
	}
	return shared, replica(), replica()
}

func TestReplicas(t *testing.T) {
	onFakeTime(t, "an action reaches the other within the second that it remembers a refusal", func(t *testing.T) {
		_, a, b := replicas(t, keyed("api", perHour(1)))
		for _, action := range []string{"action=reset", "action=grant&units=1"} {
			require.Equal(t, http.StatusTooManyRequests, b.call(2, "X-Key", "a"))
			require.Equal(t, http.StatusOK, a.post(action+"&layer=api&key=a").status)
			assert.Equal(t, http.StatusTooManyRequests, b.call(1, "X-Key", "a"))
			time.Sleep(time.Second)
			assert.Equal(t, http.StatusOK, b.call(1, "X-Key", "a"), action)
		}
		a.post("action=block&duration=1m&layer=api&key=b")
		assert.Equal(t, http.StatusTooManyRequests, b.call(1, "X-Key", "b"), "a block needs no wait")

		assert.Empty(t, a.overview("").Refusals, "the lists are each replica's own")
		assert.Equal(t, "shared", a.overview("").Store.Kind)
		assert.Contains(t, a.get("").Body.String(), "<strong>shared</strong> by every replica")
	})

	onFakeTime(t, "in an outage, no action is said to be done", func(t *testing.T) {
		shared, a, _ := replicas(t, keyed("api", perHour(1)))
		a.call(1, "X-Key", "a")
		shared.down.Store(true)
		known := a.post("layer=api&key=a")
		assert.Equal(t, []any{true, "throttled"}, []any{known.Degraded, known.State})
		assert.Equal(t, "unknown", a.post("layer=api&key=b").State)
		assert.Equal(t, "not_done", a.post("action=reset&layer=api&key=b").LastAction.Result)
		for _, action := range []string{"action=block&duration=1h", "action=grant&units=1", "action=reset"} {
			v := a.post(action + "&layer=api&key=a")
			assert.Equal(t, []any{http.StatusServiceUnavailable, "unconfirmed"}, []any{v.status, v.LastAction.Result}, action)
		}
		assert.Equal(t, 3, strings.Count(a.log.String(), "result=unconfirmed"))
		assert.True(t, a.overview("").Store.Down)
		assert.Contains(t, a.get("").Body.String(), "Down.")
		assert.Contains(t, a.submit("action=block&duration=1h&layer=api&key=a").Body.String(), "did not confirm the block")

		shared.down.Store(false)
		time.Sleep(time.Minute)
		after := a.post("layer=api&key=a")
		assert.Equal(t, []any{false, "throttled", 1}, []any{after.Degraded, after.State, after.Counter.Capacity}, "none was sent again")
	})

	onFakeTime(t, "a layer that fails closed lists its refusals", func(t *testing.T) {
		closed := keyed("api", perHour(1))
		closed.OnFailure = limiter.FailClosed
		shared, a, _ := replicas(t, closed)
		shared.down.Store(true)
		require.Equal(t, http.StatusServiceUnavailable, a.call(1, "X-Key", "a"))
		refusal := a.overview("").Refusals[0]
		assert.True(t, refusal.Degraded)
		assert.Contains(t, refusal.Reason, "could not be checked")
		assert.Equal(t, "unknown", a.open(refusal).State)
	})
}
