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

func TestRequestThatGivesUpLeavesNobodyWaitingBehindIt(t *testing.T) {
	both := func(heavy string) reply { return reply{}.with("RateLimit", `"all";r=40;t=100, "heavy";`+heavy) }
	for name, spent := range map[string]string{"past MaxWait": "r=0;t=3600", "past its deadline": "r=0;t=250"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				light := reply{}.with("RateLimit", `"all";r=40;t=100`)
				s := play(exact(), light, both("r=90;t=100"), both(spent).taking(time.Second), light)
				require.NoError(t, s.call(t, "GET /light"))
				require.NoError(t, s.call(t, "GET /heavy"))
				var wg sync.WaitGroup
				wg.Go(func() { assert.NoError(t, s.call(t, "GET /heavy")) })
				synctest.Wait()
				wg.Go(func() {
					r := within(t, 200*time.Second, newRequest(t, http.MethodGet, "http://api.test/heavy", nil))
					_, err := s.send(r.WithContext(client.WithCost(r.Context(), client.Cost{Units: 50})))
					assert.Error(t, err)
				})
				synctest.Wait()
				_, err := s.send(within(t, time.Hour, newRequest(t, http.MethodGet, "http://api.test/light", nil)))
				assert.NoError(t, err)
				assert.Equal(t, time.Second, s.elapsed())
				wg.Wait()
			})
		})
	}
}
