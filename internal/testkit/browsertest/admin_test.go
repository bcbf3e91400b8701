package browsertest

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// A replica is a service whose tenants' API keys are "secret-" and their name.
type replica struct {
	api, page http.Handler
}

func newReplica(t *testing.T, store limiter.Store, layers ...middleware.Layer) replica {
	mw, err := middleware.New(middleware.Config{Store: store, Layers: layers, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	require.NoError(t, err)
	page, err := admin.New(mw, admin.Config{
		Challenge: `Basic realm="limits"`,
		Authorize: func(r *http.Request) (string, bool) {
			name, password, _ := r.BasicAuth()
			return name, password == "password"
		},
		Label: func(r *http.Request, layer string) string {
			if layer == "address" {
				return ""
			}
			return strings.TrimPrefix(apiKey(r), "secret-")
		},
	})
	require.NoError(t, err)
	return replica{mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), page}
}

var apiKey = middleware.Header("X-API-Key")

// call makes n requests as a tenant, and returns the last status.
func (rep replica) call(n int, tenant string) (status int) {
	for range n {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-API-Key", "secret-"+tenant)
		r.RemoteAddr = fmt.Sprintf("203.0.113.%d:1", len(tenant))
		rep.api.ServeHTTP(w, r)
		status = w.Code
	}
	return status
}

// open serves a page under a prefix, and signs in to it.
func (b browser) open(page http.Handler) {
	server := httptest.NewServer(http.StripPrefix("/ops/limits", page))
	b.Cleanup(server.Close)
	b.load(chromedp.Navigate(strings.Replace(server.URL, "//", "//on-call:password@", 1) + "/ops/limits"))
}

func TestUnblockATenantByKeyboard(t *testing.T) {
	b, redis := startBrowser(t), redistest.Start(t)
	onRedis := func() replica {
		// A busy machine must not look like an outage.
		store, err := redisstore.New(redis.Client(), redisstore.Config{Namespace: "shop", Failover: failover.Config{Timeout: 10 * time.Second}})
		require.NoError(t, err)
		return newReplica(t, store, middleware.Layer{Name: "tenant", Limit: limiter.AnchoredWindow(5, time.Hour), Key: apiKey})
	}
	here, there := onRedis(), onRedis()
	const markup = `<img src=x><b>bold</b>`
	here.call(9, markup)
	here.call(6, "acme")
	require.Equal(t, http.StatusTooManyRequests, there.call(1, "acme"))
	remembered := time.After(time.Second) // until then, the other replica repeats that refusal without asking Redis

	b.open(here.page)
	assert.Contains(t, b.text("#most-refused"), markup)
	assert.True(t, evaluate[bool](b, `document.querySelector("img, b") === null`))
	b.enter(`[name=caller]`, "acm")
	b.enter(`#most-refused a`, "")
	assert.Contains(t, b.text("h1"), "acme")
	assert.Contains(t, b.text("#standing"), "Throttled")
	assert.Contains(t, b.text("#standing"), "shared by every replica")
	b.screenshot("throttled")

	b.enter("#reset", "")
	assert.Contains(t, b.text("#outcome"), "reset by on-call")
	<-remembered
	assert.Equal(t, http.StatusOK, there.call(1, "acme"))

	b.enter(`[name=units]`, "10")
	b.load(chromedp.Reload())
	assert.Contains(t, b.text("#standing"), "1 of 15", "reloading does not grant again")
	assert.Equal(t, http.StatusOK, there.call(10, "acme"))
	b.enter("#block", "")
	assert.Contains(t, b.text("#standing"), "Blocked")
	assert.Equal(t, http.StatusTooManyRequests, there.call(1, "acme"))
	b.screenshot("blocked")

	for key, want := range map[string]string{"secret-acme": "Blocked", "secret-acne": "There is no such counter"} {
		b.enter(`nav a`, "")
		b.enter(`[name=key]`, key)
		assert.Contains(t, b.text("#standing"), want)
		assert.NotContains(t, evaluate[string](b, "location.href + document.documentElement.outerHTML"), "secret-")
	}
}

// busyHour returns a handler for two pages as they are after an hour of traffic on fake time:
// the first page, and that of the caller who was refused most.
func busyHour(t *testing.T) http.Handler {
	pages := map[bool]*httptest.ResponseRecorder{}
	synctest.Test(t, func(t *testing.T) {
		rep := newReplica(t, nil,
			middleware.Layer{Name: "address", Limit: limiter.TokenBucket(300, time.Minute)},
			middleware.Layer{Name: "tenant", Limit: limiter.FixedWindow(60, time.Minute), Key: apiKey},
			middleware.Layer{Name: "hourly", Limit: limiter.SlidingWindow(2000, time.Hour), Key: apiKey, Shadow: true},
		)
		time.Sleep(13*time.Hour + 3*time.Minute)
		random := rand.New(rand.NewPCG(1, 2))
		for minute := range 60 {
			for _, tenant := range []string{"acme", "example-shop", "a-tenant-with-a-long-name-that-has-to-fit-on-a-phone"} {
				n := 5 + random.IntN(25)
				if tenant == "acme" {
					n += 15 + 70*(minute/57)
				} else if tenant == "example-shop" && minute == 59 || minute == 24 {
					n += 38
				}
				rep.call(n, tenant)
				time.Sleep(19 * time.Second)
			}
			if minute < 59 {
				time.Sleep(3 * time.Second)
			}
		}
		for isFirst, form := range map[bool]string{true: "action=filter", false: "layer=tenant&key=secret-acme"} {
			pages[isFirst] = follow(rep.page, form)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page := pages[r.URL.RawQuery == ""]
		w.Header().Set("Content-Security-Policy", page.Header().Get("Content-Security-Policy"))
		_, _ = w.Write(page.Body.Bytes())
	})
}

// follow submits a form, and returns the page that it leads to.
func follow(page http.Handler, form string) *httptest.ResponseRecorder {
	ask := func(method, query, body string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/"+strings.TrimSuffix(query, "#callers"), strings.NewReader(body))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.SetBasicAuth("on-call", "password")
		page.ServeHTTP(w, r)
		return w
	}
	return ask(http.MethodGet, ask(http.MethodPost, "", form).Header().Get("Location"), "")
}

func TestItFitsEachScreenInLightAndDark(t *testing.T) {
	b := startBrowser(t)
	b.open(busyHour(t))
	for _, page := range []string{"overview", "caller"} {
		if page == "caller" {
			b.enter("#most-refused a", "")
		}
		for screen, width := range map[string]int64{"desktop": 1100, "phone": 360} {
			b.do(chromedp.EmulateViewport(width, 700))
			for scheme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(15, 19, 24)"} {
				name := page + "-" + screen + "-" + scheme
				b.setColorScheme(scheme)
				assert.Equal(t, background, evaluate[string](b, "getComputedStyle(document.body).backgroundColor"), name)
				assert.True(t, evaluate[bool](b, `[document.documentElement, ...document.querySelectorAll(".card")].every(e => e.scrollWidth <= e.clientWidth)`), name)
				assert.True(t, evaluate[bool](b, `[...document.querySelectorAll(".lead")].every(e => e.clientWidth >= 120)`), "%s: room for a name", name)
				b.screenshot(name)
			}
		}
		assert.True(t, evaluate[bool](b, `[...document.querySelectorAll("input:not([type=hidden]), select")].every(e => e.labels.length > 0)`), page)
		assert.True(t, evaluate[bool](b, `performance.getEntriesByType("resource").length === 0`), page)
	}
}
