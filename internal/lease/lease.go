// Package lease keeps the slots of in-flight limits alive while their work runs.
package lease

import (
	"sync"
	"time"
)

// renewalsPerLease lets one renewal fail without the slot being lost.
const renewalsPerLease = 3

// A Holder has slots.
type Holder interface{ Renew() }

// A Keeper renews a lease until it is stopped. It runs no goroutine between
// renewals. The zero value is stopped.
type Keeper struct {
	mu    sync.Mutex
	timer *time.Timer
}

// Start has the holder renew a few times in each lease until Stop.
func (k *Keeper) Start(lease time.Duration, holder Holder) {
	every := lease / renewalsPerLease
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer = time.AfterFunc(every, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.timer != nil {
			k.timer.Reset(every)
			holder.Renew()
		}
	})
}

// Stop ends the renewals, and waits for one that is under way.
func (k *Keeper) Stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Stop()
		k.timer = nil
	}
}
