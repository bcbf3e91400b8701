package client_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

func TestPacing(t *testing.T) {
	slow, hangs := reply{after: time.Second}, reply{after: time.Hour}
	cached := quota(100, 0, 10)
	cached.header = append(cached.header, "Age", "30")
	for name, tc := range map[string]struct {
		replies []reply
		batches []int // requests sent at once; each batch follows the end of the last
		want    []time.Duration
	}{
		"the first request goes alone": {
			[]reply{{after: 400 * ms}}, []int{4}, seconds(0, 0.4, 0.4, 0.4),
		},
		"a first request that hangs holds the rest briefly": {
			[]reply{hangs, slow}, []int{4}, seconds(0, 0.5, 0.5, 0.5),
		},
		"requests in flight count against Remaining": {
			[]reply{quota(100, 3, -1), slow}, []int{1, 5}, seconds(0, 0, 0, 0, 1, 1),
		},
		"a spent quota waits for Reset, and then one request finds out": {
			[]reply{quota(100, 0, 10), quota(100, 99, 60).taking(time.Second)}, []int{1, 3}, seconds(0, 10, 11, 11),
		},
		"without a Reset one request finds out": {
			[]reply{quota(100, 0, -1), refusal("30").taking(time.Second), quota(100, 99, -1)}, []int{1, 3}, seconds(0, 0, 31, 31, 31),
		},
		"a request that hangs while finding out is replaced": {
			[]reply{quota(100, 0, 10), hangs, quota(100, 99, 60)}, []int{1, 3}, seconds(0, 10, 12, 12),
		},
		"a response that was overtaken does not raise Remaining": {
			[]reply{quota(100, 2, -1), quota(100, 1, 10).taking(time.Second), quota(100, 0, 10), {}}, []int{1, 2, 1}, seconds(0, 0, 0, 10),
		},
		"a looser limit does not hide a tighter one": {
			[]reply{quota(30, 2, -1), quota(120, 90, -1), slow}, []int{1, 1, 3}, seconds(0, 0, 0, 0, 1),
		},
		"a failure may have spent a unit": {
			[]reply{quota(100, 3, -1), {status: 500}, slow}, []int{1, 1, 3}, seconds(0, 0, 0, 0, 1),
		},
		"a limit that is no longer mentioned is forgotten": {
			[]reply{quota(30, 0, -1), {after: 61 * time.Second}, slow}, []int{1, 1, 3}, seconds(0, 0, 61, 61, 61),
		},
		"a refusal holds everyone, and they return by degrees": {
			[]reply{refusal("30"), slow}, []int{8}, seconds(0, 30, 31, 31, 32, 32, 32, 32, 33),
		},
		"a wait beyond MaxWait holds nobody, and nothing more is sent": {
			[]reply{refusal("9999999999"), {}}, []int{1, 1, 1}, seconds(0),
		},
		"a cached response says nothing about the quota": {
			[]reply{cached}, []int{1, 1}, seconds(0, 0),
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := play(exact(), tc.replies...)
				for _, n := range tc.batches {
					s.get(t, n)
				}
				assert.Equal(t, tc.want, s.arrivals)
			})
		})
	}
}

func countdown(limit int) []reply {
	var replies []reply
	for remaining := limit - 1; remaining >= 0; remaining-- {
		replies = append(replies, quota(limit, remaining, 60))
	}
	return replies
}

func TestSlowsDownAsRemainingRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), countdown(30)...)
		for range 30 {
			s.get(t, 1)
		}
		assert.Zero(t, s.arrivals[21])
		require.Len(t, s.waits, 8)
		for i, w := range s.waits[1:] {
			assert.Greater(t, w.Duration, s.waits[i].Duration)
		}
		assert.Equal(t, 2500*ms, s.waits[7].Duration)
	})
}

func TestVeryLateResponseDoesNotRaiseRemaining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), quota(100, 99, 60), quota(100, 98, 60).taking(time.Second), quota(100, 18, 60), reply{after: time.Minute})
		s.get(t, 1)
		s.launch(t, 1)
		synctest.Wait()
		s.get(t, 1)
		s.launch(t, 5) // in flight when the 98 arrives
		time.Sleep(2 * time.Second)
		s.launch(t, 30)
		time.Sleep(30 * time.Second)
		s.mu.Lock()
		assert.Len(t, s.arrivals, 3+18)
		s.mu.Unlock()
		time.Sleep(time.Hour)
	})
}

func TestCourtesyNeverCostsARequestItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), quota(30, 1, 60))
		s.get(t, 1)
		_, err := s.send(within(t, time.Second, plainGet(t)))
		require.NoError(t, err)
		assert.Equal(t, seconds(0, 0.5), s.arrivals)
	})
}

func TestOldestRequestGoesFirstAndCancelledOnesLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), refusal("30").taking(400*ms), quota(30, 0, 1).taking(ms))
		leaving, leave := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for _, path := range []string{"/a", "/gone", "/b", "/gone", "/c"} {
			r := newRequest(t, http.MethodGet, "http://api.test"+path, nil)
			if path == "/gone" {
				r = r.WithContext(leaving)
			}
			wg.Go(func() { _, _ = s.send(r) })
			time.Sleep(ms)
		}
		leave()
		wg.Wait()
		assert.Equal(t, []string{"/a", "/a", "/b", "/c"}, s.paths)
	})
}

func TestPanicInBaseFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, start := client.New(client.Config{Base: roundTripFunc(func(*http.Request) (*http.Response, error) { panic("base") })}), time.Now()
		for range 2 {
			assert.PanicsWithValue(t, "base", func() { _, _ = statusOf(transport, plainGet(t)) })
		}
		assert.Zero(t, time.Since(start))
	})
}

func TestGroups(t *testing.T) {
	byMethod := func(r *http.Request) string { return r.Method }
	for _, tc := range []struct {
		method, url, header string
		group               func(*http.Request) string
		shared              bool
	}{
		{url: "http://API.test/other?page=2&apiKey=a", shared: true},
		{method: "POST", url: "http://api.test/?apiKey=a", shared: true},
		{url: "http://other.test/?apiKey=a"},
		{url: "http://api.test/?apiKey=b"},
		{url: "http://api.test/?apiKey=a&access_token=b"},
		{url: "http://api.test/?apiKey=a", header: "Authorization"},
		{url: "http://api.test/?apiKey=a", header: "X-API-Key"},
		{url: "http://api.test/?apiKey=a", header: "X-Auth-Token"},
		{url: "http://api.test/?apiKey=a", header: "PRIVATE-TOKEN"},
		{url: "http://api.test/?apiKey=a", header: "X-Shopify-Access-Token"},
		{url: "http://api.test/?apiKey=a", header: "X-Goog-Api-Key"},
		{url: "http://api.test/?apiKey=a", header: "Ocp-Apim-Subscription-Key"},
		{url: "http://api.test/?apiKey=a", header: "X-Token"},
		{url: "http://api.test/?apiKey=a&auth_token=b"},
		{url: "http://api.test/?apiKey=a", header: "Idempotency-Key", shared: true},
		{url: "http://api.test/?apiKey=a", header: "X-CSRF-Token", shared: true},
		{url: "http://api.test/?apiKey=a&page_token=b&key=c", shared: true},
		{url: "http://api.test/?apiKey=b", group: byMethod, shared: true},
		{method: "POST", url: "http://api.test/?apiKey=a", group: byMethod},
		{url: "http://other.test/?apiKey=a", group: byMethod},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(client.Config{Group: tc.group}, quota(100, 0, 10))
			r := newRequest(t, tc.method, tc.url, nil)
			if tc.header != "" {
				r.Header.Set(tc.header, "b")
			}
			for _, r := range []*http.Request{newRequest(t, http.MethodGet, "http://api.test/?apiKey=a", nil), r} {
				_, err := s.send(r)
				require.NoError(t, err)
			}
			assert.Equal(t, tc.shared, s.elapsed() > 0, "%+v", tc)
		})
	}
}

func TestOnlyTheLeastRecentlyUsedGroupsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), quota(100, 0, 10))
		remembered := func(key int) bool {
			_, err := s.send(within(t, time.Second, newRequest(t, http.MethodGet, fmt.Sprint("http://api.test/?apiKey=", key), nil)))
			return err != nil
		}
		for key := range 10_000 {
			require.False(t, remembered(key))
		}
		assert.True(t, remembered(0))
		assert.False(t, remembered(10_000))
		assert.True(t, remembered(0))
		assert.False(t, remembered(1))
	})
}

func TestFixedPace(t *testing.T) {
	paced := client.Config{NoJitter: true, PerSecond: 10}
	synctest.Test(t, func(t *testing.T) {
		s := play(paced, reply{})
		var wg sync.WaitGroup
		for _, url := range []string{"http://a.test", "http://a.test", "http://a.test", "http://b.test", "http://b.test"} {
			wg.Go(func() { _, _ = s.send(newRequest(t, http.MethodGet, url, nil)) })
		}
		wg.Wait()
		assert.Equal(t, seconds(0, 0.1, 0.2, 0.3, 0.4), s.arrivals, "one pace for all groups")

		_, err := s.send(within(t, 50*ms, plainGet(t)))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		s.get(t, 1)
		assert.Equal(t, 500*ms, s.elapsed(), "a request that was not sent takes no turn")
	})
	synctest.Test(t, func(t *testing.T) {
		s := play(paced, refusal("5").taking(50*ms), reply{})
		s.get(t, 3)
		assert.Equal(t, seconds(0, 5.05, 5.15, 5.25), s.arrivals, "a hold saves up no turns")
	})
}

func TestOnWaitReportsEachWaitAndNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{NoJitter: true, PerSecond: 2}, reply{}, refusal("7"), reply{err: io.EOF}, quota(100, 0, 10), reply{})
		for range 3 {
			_, err := s.send(newRequest(t, http.MethodPut, "http://user:secret@api.test/secret?apiKey=secret", nil))
			require.NoError(t, err)
		}
		assert.Equal(t, []client.Wait{
			{Method: "PUT", Host: "api.test", Reason: client.ReasonPace, Duration: 500 * ms, Attempt: 1},
			{Method: "PUT", Host: "api.test", Reason: client.ReasonRetry, Duration: 7 * time.Second, Attempt: 2, Status: 429},
			{Method: "PUT", Host: "api.test", Reason: client.ReasonRetry, Duration: 2 * time.Second, Attempt: 3},
			{Method: "PUT", Host: "api.test", Reason: client.ReasonQuota, Duration: 10 * time.Second, Attempt: 1},
		}, s.waits)
	})
}

func TestCancelledRequestsTakeNoTurnsOfThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{PerSecond: 10}, reply{})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(250*ms, cancel)
		var wg sync.WaitGroup
		for key := range 100 {
			r := newRequest(t, http.MethodGet, fmt.Sprint("http://api.test/?apiKey=", key), nil).WithContext(ctx)
			wg.Go(func() { _, _ = s.send(r) })
		}
		wg.Wait()
		s.get(t, 1)
		require.Len(t, s.arrivals, 4)
		assert.Equal(t, 300*ms, s.arrivals[3].Round(ms))
	})
}

func TestRetryKeepsToThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{NoJitter: true, PerSecond: 0.5}, reply{status: 502}, reply{})
		first := s.launch(t, 1)
		time.Sleep(ms)
		s.get(t, 2)
		first()
		assert.Equal(t, seconds(0, 2, 4, 6), s.arrivals)
	})
}

func TestRequestDoesNotTimeOutInLineBeforeTheFirstAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{FirstWait: 2 * time.Second}, reply{after: time.Minute}, reply{})
		slow := s.launch(t, 3)
		synctest.Wait()
		_, err := s.send(within(t, time.Second, plainGet(t)))
		slow()
		require.NoError(t, err)
		assert.Equal(t, seconds(0, 0.5, 0.5, 0.5), s.arrivals)
	})
}

func TestCredentialReadsHeadersInAnyCase(t *testing.T) {
	r := plainGet(t)
	r.Header = http.Header{"API-KEY": {"c"}, "X-API-Key": {"b"}, "authorization": {"a"}, "Accept": {"*/*"}}
	assert.Equal(t, "a\nb\nc", client.Credential(r))
}
