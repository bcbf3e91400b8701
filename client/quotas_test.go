package client_test

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
	"github.com/ratelayer/ratelayer/headers"
)

// call sends a request such as "GET /search".
func (s *script) call(t *testing.T, request string) error {
	method, path, _ := strings.Cut(request, " ")
	_, err := s.send(newRequest(t, method, "http://api.test"+path, nil))
	return err
}

func (s *script) spend(t *testing.T, cost client.Cost) {
	_, err := s.send(plainGet(t).WithContext(client.WithCost(t.Context(), cost)))
	assert.NoError(t, err)
}

func tokens(remaining int, reset string) reply {
	return reply{}.with("x-ratelimit-limit-tokens", "6001", "x-ratelimit-remaining-tokens", strconv.Itoa(remaining), "x-ratelimit-reset-tokens", reset)
}

func TestWhichRequestsWaitForASpentQuota(t *testing.T) {
	search, core := gitHub("search", 30, 0, 10), gitHub("core", 5000, 4000, 10)
	channel := quota(5, 0, 10).with("X-RateLimit-Bucket", "abcd")
	listed := func(quota string) reply {
		return reply{}.with("RateLimit", quota, "RateLimit-Policy", `"all";q=120, "heavy";q=30`)
	}
	for name, tc := range map[string]struct {
		replies  []reply
		requests []string
		waits    bool
	}{
		"the same resource":                {[]reply{search}, []string{"GET /search/issues", "GET /search/users"}, true},
		"another resource":                 {[]reply{core, search}, []string{"GET /repos/a/b", "GET /search/issues", "GET /repos/c/d"}, false},
		"a resource not yet seen":          {[]reply{search}, []string{"GET /api/v3/search/issues", "GET /api/v3/repos/a/b"}, false},
		"an exception within a family":     {[]reply{core, search}, []string{"GET /a/light", "GET /a/heavy", "GET /a/light"}, false},
		"the same channel":                 {[]reply{channel}, []string{"PUT /v10/channels/1/pins/7", "PUT /v10/channels/1/pins/8"}, true},
		"another channel":                  {[]reply{channel}, []string{"PUT /v10/channels/1/pins/7", "PUT /v10/channels/2/pins/7"}, false},
		"a quota that only a policy lists": {[]reply{listed(`"heavy";r=20`), listed(`"all";r=0;t=10`)}, []string{"GET /heavy", "GET /light", "GET /heavy"}, true},
		"reads that had more left":         {[]reply{quota(200, 199, 10), quota(100, 0, 10)}, []string{"GET /a", "POST /a", "GET /a"}, false},
		"a route that may hide the quota":  {[]reply{quota(30, 29, 10), quota(120, 0, 10)}, []string{"GET /heavy", "GET /light", "GET /heavy"}, true},
		"a name that every path has had": {
			[]reply{core, core, core, core, core, core, core, gitHub("core", 5000, 0, 10)},
			[]string{"GET /a", "GET /b", "GET /c", "GET /d", "GET /e", "GET /f", "GET /g", "GET /h", "GET /i"}, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := play(exact(), tc.replies...)
				for _, request := range tc.requests {
					require.NoError(t, s.call(t, request))
				}
				assert.Equal(t, tc.waits, s.elapsed() >= 10*time.Second, s.arrivals)
			})
		})
	}
}

func TestRefusalHoldsOnlyTheQuotaThatExplainsIt(t *testing.T) {
	core := gitHub("core", 5000, 4000, 900)
	for refused, want := range map[int][]time.Duration{0: seconds(0, 0, 1, 60), 20: seconds(0, 0, 60, 60)} {
		synctest.Test(t, func(t *testing.T) {
			s := play(exact(), core, gitHub("search", 30, refused, 60).with("Retry-After", "60").saying(403, ""), core)
			require.NoError(t, s.call(t, "GET /repos"))
			var wg sync.WaitGroup
			wg.Go(func() { assert.NoError(t, s.call(t, "GET /search")) })
			time.Sleep(time.Second)
			require.NoError(t, s.call(t, "GET /repos"))
			wg.Wait()
			assert.Equal(t, want, s.arrivals)
		})
	}
}

func TestResetAsADurationIsObeyed(t *testing.T) {
	requests := func(remaining, reset string) reply {
		return reply{}.with("x-ratelimit-limit-requests", "60", "x-ratelimit-remaining-requests", remaining, "x-ratelimit-reset-requests", reset)
	}
	for name, tc := range map[string]struct {
		first reply
		wait  time.Duration
	}{
		"nothing shows the rate":       {reply{}, 6 * time.Minute},
		"the readings fit no rate":     {requests("59", "1s"), 6 * time.Minute},
		"the readings show a window":   {requests("59", "6m0s"), 6 * time.Minute},
		"the readings agree on a rate": {requests("59", "6s"), 6 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(client.Config{MaxWait: time.Hour}, tc.first, requests("0", "6m0s"))
			for range 3 {
				s.get(t, 1)
			}
			assert.InDelta(t, tc.wait.Seconds(), s.elapsed().Seconds(), 4, name)
		})
	}
}

func TestCostlyRequestWaitsForItsTokensAndIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), tokens(5001, "10s"), tokens(1, "1m0s"), reply{after: time.Minute})
		s.spend(t, client.Cost{InputTokens: 1000})
		s.spend(t, client.Cost{InputTokens: 5000})
		var wg sync.WaitGroup
		for _, cost := range []client.Cost{{InputTokens: 1, OutputTokens: 150}, {InputTokens: 10}} {
			wg.Go(func() { s.spend(t, cost) })
			synctest.Wait()
		}
		wg.Wait()
		assert.InDeltaSlice(t, seconds(0, 0, 1.5, 1.6), s.arrivals, float64(ms))
	})
}

func TestUnitsCountAgainstAQuotaThatStatesNoUnit(t *testing.T) {
	for units, want := range map[int]time.Duration{-1: 0, 50: 10 * time.Second, math.MaxInt: 0} {
		synctest.Test(t, func(t *testing.T) {
			s := play(exact(), quota(100, 40, 10))
			s.get(t, 1)
			s.spend(t, client.Cost{Units: units})
			assert.Equal(t, want, s.elapsed(), units)
		})
	}
}

func TestWaitPastMaxWaitFailsRequestsUnsent(t *testing.T) {
	for name, spent := range map[string]reply{
		"Reset": quota(100, 0, 3600), "Retry-After": refusal("3600"), "403": gitHub("core", 5000, 0, 3600).saying(403, ""),
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(exact(), spent, spent, quota(100, 99, 3600))
			s.get(t, 1)
			for i := range 1000 {
				require.Error(t, s.call(t, fmt.Sprint("GET /?n=", i)), name)
			}
			var spentErr *client.SpentError
			require.ErrorAs(t, s.call(t, "GET /"), &spentErr)
			require.EqualError(t, spentErr, "client: not sent: the rate limit is spent until 2000-01-01T01:00:00Z")
			assert.Zero(t, s.elapsed())

			for range 2 {
				time.Sleep(time.Minute)
				s.get(t, 1)
			}
			s.get(t, 2)
			assert.Equal(t, seconds(0, 60, 120, 120, 120), s.arrivals, "one a minute finds out")
		})
	}
}

func TestRefusalThatNoWaitCuresCostsOneCallsAttempts(t *testing.T) {
	bare := reply{status: 429}
	for name, tc := range map[string]struct {
		replies []reply
		batch   int
		took    time.Duration
	}{
		"one after another":      {[]reply{bare}, 1, 16 * time.Second},
		"at once":                {[]reply{bare}, 100, 6 * time.Second},
		"with Retry-After":       {[]reply{refusal("20")}, 1, 100 * time.Second},
		"with a Reset":           {[]reply{quota(9, 0, 15).saying(429, "")}, 1, 75 * time.Second},
		"with a Reset, at once":  {[]reply{quota(9, 0, 15).saying(403, "")}, 100, 75 * time.Second},
		"with none remaining":    {[]reply{quota(9, 0, -1).saying(429, "")}, 1, 16 * time.Second},
		"after some have passed": {[]reply{{}, bare}, 1, 63 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(exact(), tc.replies...)
			for range 100 / tc.batch {
				s.get(t, tc.batch)
			}
			if tc.batch == 1 {
				assert.Equal(t, tc.took, s.elapsed(), name)
			} else { // on fake time they are all as old, so the scheduler decides whose attempts are used
				assert.InEpsilon(t, tc.took, s.elapsed(), 0.25, name)
			}

			time.Sleep(2 * time.Minute)
			before := len(s.arrivals)
			s.get(t, 1)
			assert.Len(t, s.arrivals, before+5, "%s: a later call has its attempts again", name)
		})
	}
}

func TestOutageDoesNotSerialiseCalls(t *testing.T) {
	timeout, gateway := reply{err: io.EOF, after: 30 * time.Second}, reply{status: 504, after: 30 * time.Second}
	for name, replies := range map[string][]reply{
		"from the start":         {timeout},
		"after a refusal":        {refusal("1"), timeout},
		"with the quota spent":   {quota(100, 0, 10), timeout},
		"with little quota left": {quota(100, 5, 200), gateway},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(client.Config{}, replies...)
			s.get(t, 1000)
			assert.Less(t, s.elapsed(), 10*time.Minute, name)
			t.Log(name, s.elapsed())
		})
	}
}

func TestInterpretTeachesADialectAndARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := client.Config{NoJitter: true, Interpret: func(resp *http.Response, a *client.Answer) {
			if left, err := strconv.Atoi(resp.Header.Get("Calls-Left")); err == nil {
				a.Quotas = append(a.Quotas, headers.Quota{Remaining: left, HasRemaining: true, Reset: 10 * time.Second, HasReset: true})
			}
			if text, _ := io.ReadAll(io.LimitReader(resp.Body, 9)); string(text) == "THROTTLED" {
				a.Refused, a.RetryAfter = true, 3*time.Second
			}
		}}
		s := play(config, reply{}.with("Calls-Left", "-4"), reply{body: "THROTTLED"}, reply{body: "the whole of the order"}.with("Calls-Left", "50"))
		s.get(t, 1)
		resp, err := s.RoundTrip(newRequest(t, http.MethodPost, "http://api.test/", strings.NewReader("order")))
		require.NoError(t, err)
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		assert.Equal(t, "the whole of the order", string(text))
		assert.Equal(t, seconds(0, 10, 13), s.arrivals)
	})
}

func TestPanicInInterpretFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{Interpret: func(*http.Response, *client.Answer) { panic("hook") }}, reply{})
		for range 2 {
			assert.PanicsWithValue(t, "hook", func() { _, _ = s.send(plainGet(t)) })
		}
		assert.Zero(t, s.elapsed())
	})
}

func TestMemoryIsBoundedHoweverManyQuotasAServerInvents(t *testing.T) {
	n := 0
	transport := client.New(client.Config{Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		n++
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Header: http.Header{
			"X-Ratelimit-Remaining": {"9000"}, "X-Ratelimit-Resource": {fmt.Sprint(n, strings.Repeat("x", 1000))},
			"Ratelimit-Remaining": {"9000"}, "Ratelimit-Limit": {strconv.Itoa(9000 + n)},
		}}, nil
	})})
	heapAfter := func(requests int) int64 {
		for i := range requests {
			path := strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, strconv.Itoa(n*(i%2)))
			mustPass(t, transport, newRequest(t, http.MethodGet, "http://api.test/"+path, nil))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(1000)
	assert.Less(t, heapAfter(10_000)-before, int64(256<<10))
	runtime.KeepAlive(transport)
}

// No field may crash the transport, or hold a request for longer than its attempts allow.
func FuzzFields(f *testing.F) {
	names := []string{
		"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "X-RateLimit-Bucket", "Retry-After", "Date",
		"x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens", "X-Shopify-Shop-Api-Call-Limit",
		"X-HubSpot-RateLimit-Max", "X-HubSpot-RateLimit-Remaining", "X-HubSpot-RateLimit-Interval-Milliseconds", "RateLimit",
	}
	values := []string{
		"0", "1", "2", "5", "1000", "-1", "NaN", "0.001", "946684802", "99999999999999999999", "1s", "2562047h", "0/0", "9/5", "1/2",
		"Sat, 01 Jan 2000 00:00:00 GMT", "Fri, 31 Dec 9999 23:59:59 GMT", `"a";r=0;t=2`,
	}
	for seed := range uint64(200) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random, replies := rand.New(rand.NewPCG(seed, 0)), make([]reply, 40)
		for i := range replies {
			replies[i] = reply{status: []int{200, 200, 200, 403, 429, 503}[random.IntN(6)], after: time.Duration(random.IntN(200)) * ms}
			for _, name := range names {
				if random.IntN(3) > 0 {
					replies[i] = replies[i].with(name, values[random.IntN(1+random.IntN(len(values)))])
				}
			}
		}
		synctest.Test(t, func(t *testing.T) {
			s := play(client.Config{MaxWait: time.Minute}, replies...)
			for range 10 {
				s.get(t, 3)
			}
			assert.Less(t, s.elapsed(), 30*5*time.Minute)
		})
	})
}
