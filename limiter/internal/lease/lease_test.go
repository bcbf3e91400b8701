package lease_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter/internal/lease"
)

type holder struct {
	lease.Lease
	renewals atomic.Int32
}

func (h *holder) Renewal() func() { return func() { h.renewals.Add(1) } }

func TestOnlyKeptLeasesAreRenewed(t *testing.T) {
	for dropped := range 3 { // the first, middle and last of the list
		synctest.Test(t, func(t *testing.T) {
			var keeper lease.Keeper
			var holders [3]holder
			for range 2 { // the timer stops in between
				holders = [3]holder{}
				for i := range holders {
					keeper.Keep(&holders[i].Lease, &holders[i], 30*time.Second)
				}
				time.Sleep(15 * time.Second)
				keeper.Drop(&holders[dropped].Lease)
				time.Sleep(20 * time.Second)
				for i := range holders {
					if i == dropped {
						assert.EqualValues(t, 1, holders[i].renewals.Load())
					} else {
						assert.EqualValues(t, 3, holders[i].renewals.Load())
						keeper.Drop(&holders[i].Lease)
					}
				}
				time.Sleep(time.Minute)
			}
		})
	}
}
