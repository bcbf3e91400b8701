package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/internal/probe"
	"github.com/ratelayer/ratelayer/limiter"
)

// probeTimeout is the longest that the first scrape waits for a wrapped store.
const probeTimeout = 250 * time.Millisecond

// An unwrapper finds the store that has Stats behind the user's wrappers.
type unwrapper struct {
	outer limiter.Store
	once  sync.Once
	probe probe.Probe
}

// inner returns the store that has Stats, or nil if there is none.
func (u *unwrapper) inner() any {
	switch u.outer.(type) {
	case memoryStore, remoteStore:
		return u.outer
	}
	u.once.Do(u.sendProbe)
	return u.probe.Store()
}

// sendProbe calls Reset with the probe. The user did not ask for that call, so a
// store that hangs, fails or panics in it must not harm the scrape. An answer
// that comes late is seen by the next scrape.
func (u *unwrapper) sendProbe() {
	ctx, cancel := context.WithTimeout(u.probe.Attach(context.Background()), probeTimeout)
	defer cancel()
	go func() {
		defer cancel()
		defer func() { _ = recover() }()
		// A store from elsewhere does reset this counter, which no request uses.
		_ = u.outer.Reset(ctx, limiter.Check{
			Layer: "ratelayer.metrics", Key: "probe", Limit: limiter.FixedWindow(1, time.Second),
		})
	}()
	<-ctx.Done()
}
