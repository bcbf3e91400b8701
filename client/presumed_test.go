package client_test

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

// byPath is a server that has a script for each path.
func byPath(scripts map[string]*script) *script {
	return &script{start: time.Now(), Transport: client.New(client.Config{
		NoJitter: true,
		Base:     roundTripFunc(func(r *http.Request) (*http.Response, error) { return scripts[r.URL.Path].answer(r) }),
	})}
}

func TestRouteThatPassesIsLetOffAQuotaThatIsSpentForLong(t *testing.T) {
	for name, tc := range map[string]struct{ export, others reply }{
		"Reset":                     {quota(10, 0, 86400), reply{}},
		"a refusal":                 {quota(10, 0, 86400).with("Retry-After", "86400").saying(429, ""), reply{}},
		"others have a small quota": {quota(1000, 0, 86400), quota(100, 99, 60)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				export := play(exact(), tc.export)
				s := byPath(map[string]*script{"/export": export, "/users": play(exact(), tc.others), "/export/status": play(exact(), tc.others)})
				for second := range 600 {
					_ = s.call(t, "GET /export") // it is first in line for each chance to find out
					for _, other := range []string{"GET /users", "GET /export/status"} {
						require.NoError(t, s.call(t, other), "%s after %d s", other, second)
					}
					time.Sleep(time.Second)
				}
				assert.LessOrEqual(t, len(export.arrivals), 10, "the spent route stays held")
			})
		})
	}
}

func TestPathsThatShareASpentQuotaLeaveTheNextGuessToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spent := play(exact(), quota(10, 0, 86400).saying(429, ""))
		s := byPath(map[string]*script{"/export": spent, "/export/all": spent, "/export/status": play(exact(), reply{})})
		for second := range 180 {
			_ = s.call(t, "GET /export")
			_ = s.call(t, "GET /export/all")
			if err := s.call(t, "GET /export/status"); second >= 60 {
				require.NoError(t, err, "after %d s", second)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestConcurrentRequestsAwaitTheGuessAtASpentQuota(t *testing.T) {
	spent := quota(10, 0, 86400)
	for name, tc := range map[string]struct {
		reply reply
		takes time.Duration
		sent  int
	}{
		"it passes":        {reply{}, 100 * ms, 20},
		"it passes slowly": {reply{}, 5 * time.Second, 20},
		"it is refused":    {spent.saying(429, ""), 100 * ms, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.reply.after = tc.takes
				others := play(exact(), tc.reply)
				s := byPath(map[string]*script{"/export": play(exact(), spent), "/": others})
				require.NoError(t, s.call(t, "GET /export"))
				var wg sync.WaitGroup
				for range 20 {
					wg.Go(func() { _ = s.call(t, "GET /") })
				}
				wg.Wait()
				assert.Len(t, others.arrivals, tc.sent)
				assert.LessOrEqual(t, s.elapsed(), 2*tc.takes)
			})
		})
	}
}

func TestRoutesThatShareASpentQuotaSeldomAsk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), quota(10, 0, 86400).saying(429, ""))
		for range 150 {
			for letter := 'a'; letter <= 'z'; letter++ {
				_ = s.call(t, "GET /"+string(letter))
			}
			time.Sleep(time.Second)
		}
		assert.Equal(t, seconds(0, 0, 60, 60, 120, 120), s.arrivals)
	})
}

func TestOldRefusalOfAnotherRouteDoesNotSerialiseRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := byPath(map[string]*script{
			"/login": play(exact(), quota(5, 0, 1).with("X-Should-Retry", "false").saying(429, "")),
			"/":      play(exact(), reply{after: time.Second}),
		})
		require.NoError(t, s.call(t, "POST /login"))
		time.Sleep(time.Hour)
		s.get(t, 100)
		assert.Less(t, s.elapsed()-time.Hour, 10*time.Second)
	})
}
