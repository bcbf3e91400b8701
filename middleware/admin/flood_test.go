package admin_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
)

var floodKeys = flag.Int("keys", 300_000, "how many distinct keys TestFlood sends")

// closed refuses every request and keeps no counter, so all that could grow is the page's.
func closed(name string) middleware.Layer { return keyed(name, perHour(0)) }

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A sender makes requests at little cost of its own.
type sender struct {
	handler http.Handler
	request *http.Request
	key     []string
	header  http.Header
	status  int
}

func newSender(handler http.Handler) *sender {
	s := &sender{handler: handler, request: request(http.MethodGet, "/", ""), key: []string{""}, header: http.Header{}}
	s.request.Header["X-Key"] = s.key
	return s
}

func (s *sender) send(key string) {
	clear(s.header)
	s.key[0], s.status = key, http.StatusOK
	s.handler.ServeHTTP(s, s.request)
}

func (s *sender) Header() http.Header                  { return s.header }
func (s *sender) WriteHeader(status int)               { s.status = status }
func (s *sender) Write(p []byte) (int, error)          { return len(p), nil }
func (s *sender) WriteString(text string) (int, error) { return len(text), nil }

func byKey(r *http.Request, _ string) string { return apiKey(r) }

func TestFlood(t *testing.T) {
	onFakeTime(t, "of new keys does not grow the page or hide the heaviest", func(t *testing.T) {
		quiet := middleware.Layer{Name: "quiet", Limit: perHour(0), Methods: []string{http.MethodPut}}
		s := newSite(t, admin.Config{Label: byKey}, closed("api"), quiet)
		serve(s.api, request(http.MethodPut, "/", "", "X-Key", "once"))
		s.call(500, "X-Key", "earlier")

		flood, random, sent := newSender(s.api), rand.New(rand.NewPCG(1, 2)), map[string]int{}
		var settled int
		for i := range *floodKeys {
			flood.send(strconv.Itoa(i))
			if n := random.IntN(100); n < 5 {
				heavy := [...]string{"4%", "4%", "4%", "4%", "1%"}[n]
				flood.send(heavy)
				sent[heavy]++
			}
			if i%100_000 == 0 {
				time.Sleep(time.Second)
			}
			if i == *floodKeys/10 {
				settled = heapInUse()
			}
		}
		grown := heapInUse() - settled
		assert.Less(t, grown, 64<<10)

		o := s.overview("")
		assert.Equal(t, 501+*floodKeys+sent["4%"]+sent["1%"], o.Layers[0].LastHour.Refused)
		require.Equal(t, []string{"4%", "1%", "earlier"}, callers(o.MostRefused[:3]))
		assert.InEpsilon(t, sent["4%"], o.MostRefused[0].Count, 0.4)
		assert.True(t, o.MostRefused[0].Estimated)
		assert.Contains(t, s.get("").Body.String(), "about 500")
		assert.Len(t, s.overview("caller=earlier").Refusals, 1)
		other := s.overview("layer=quiet").Refusals
		require.Len(t, other, 1)
		assert.False(t, other[0].Estimated)
		assert.Len(t, s.overview("layer=api&caller=once").Refusals, 1)
		t.Logf("%d keys: the heap grew by %d bytes; sent %v, shown %d and %d", *floodKeys, grown, sent, o.MostRefused[0].Count, o.MostRefused[1].Count)
	})

	onFakeTime(t, "erases no refusal from another minute, and the page says that some are missing", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byKey}, closed("api"))
		flood := newSender(s.api)
		for minute := range 60 {
			flood.send("customer")
			assert.Equal(t, minute > 0, s.overview("").Incomplete)
			for i := range 1200 {
				flood.send(fmt.Sprint(minute, "/", i))
				time.Sleep(49 * time.Millisecond)
			}
			if minute < 59 {
				time.Sleep(1200 * time.Millisecond)
			}
		}
		assert.Len(t, s.overview("caller=customer").Refusals, 60)
		assert.Len(t, s.post("layer=api&key=customer").Refusals, 60)
		assert.Contains(t, s.get("").Body.String(), "Some refusals are missing")

		time.Sleep(61 * time.Minute)
		for i := range 1000 {
			flood.send(strconv.Itoa(i))
			time.Sleep(2 * time.Millisecond)
		}
		o := s.overview("")
		assert.Equal(t, []any{50, 950, false}, []any{len(o.Refusals), o.Older, o.Incomplete}, "the flood's rows have made room")
		assert.Contains(t, s.get("").Body.String(), "not shown: 950")
	})

	onFakeTime(t, "does not break a link whose row it has erased", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byKey}, closed("api"))
		flood, link := newSender(s.api), row{}
		for i := range 3000 {
			if i == 2000 {
				flood.send("once")
				link = s.overview("caller=once").Refusals[0]
			}
			flood.send(strconv.Itoa(i))
			time.Sleep(2 * time.Millisecond)
		}
		assert.Empty(t, s.overview("caller=once").Refusals)
		assert.Equal(t, "once", s.open(link).Caller)
	})

	onFakeTime(t, "by one caller does not hide another's refusal", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byKey}, closed("api"))
		flood := newSender(s.api)
		for i := range 50_000 {
			if flood.send("loud"); i%20_000 == 5_000 { // several, since one in 1,024 shares the loud caller's hash
				flood.send(fmt.Sprint("quiet ", i))
			}
		}
		assert.GreaterOrEqual(t, len(s.overview("caller=quiet").Refusals), 2)
		assert.True(t, s.overview("").Incomplete, "since some were skipped")
	})

	onFakeTime(t, "that is over leaves room for the next heavy caller", func(t *testing.T) {
		s := newSite(t, admin.Config{Label: byKey}, closed("api"))
		flood := newSender(s.api)
		for i := range 400 * 20 {
			flood.send(strconv.Itoa(i / 20))
			time.Sleep(2 * time.Millisecond)
		}
		for i := range 5_000 {
			if flood.send(fmt.Sprint("new ", i)); i%100 == 0 {
				flood.send("latest")
			}
			time.Sleep(2 * time.Millisecond)
		}
		top := s.overview("").MostRefused[0]
		assert.Equal(t, []any{"latest", 50}, []any{top.Caller, top.Count})
	})
}

func TestMemoryIsFixed(t *testing.T) {
	const large, allowance = 256 << 10, 1 << 20
	for name, traffic := range map[string]func(s *site, i int){
		"huge keys": func(s *site, i int) { s.call(1, "X-Key", strconv.Itoa(i)+strings.Repeat("k", large)) },
		"keys and labels that are part of a large buffer": func(s *site, i int) {
			s.call(1, "X-Key", (strconv.Itoa(i) + strings.Repeat("k", large))[:20])
		},
		"layers that come and go": func(s *site, i int) {
			require.NoError(s, s.mw.Reconfigure(middleware.Config{Layers: []middleware.Layer{closed(fmt.Sprint("layer-", i))}}))
			s.call(1, "X-Key", "a")
		},
	} {
		onFakeTime(t, name, func(t *testing.T) {
			s := newSite(t, admin.Config{Label: byKey}, closed("api"))
			before := heapInUse()
			for i := range 200 {
				traffic(s, i)
				serve(s.page, request(http.MethodGet, "/?format=json", ""))
			}
			assert.Less(t, heapInUse()-before, allowance)
			assert.NotEmpty(t, s.overview("").Refusals)
		})
	}
}

func TestAKeyThatWasTooLongToKeepCanBeTyped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, key := newSite(t, admin.Config{}, keyed("api", perHour(1))), strings.Repeat("k", 3000)
		s.call(2, "X-Key", key)
		listed := s.onlyRefused()
		assert.Equal(t, listed.ID[:8], listed.Caller)
		assert.Contains(t, s.post("action=reset&"+listed.query()).Error, "Type it in")
		assert.Equal(t, listed.ID, s.post("layer=api&key="+key).ID)
		s.call(1, "X-Key", key)
		assert.Equal(t, http.StatusOK, s.post("action=reset&"+s.onlyRefused().query()).status)
		assert.Equal(t, http.StatusOK, s.call(1, "X-Key", key))
	})
}
