// Package storestats finds the store that can report on its health, behind any wrappers.
package storestats

import (
	"context"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/internal/probe"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A store reports on itself with one of these methods.
type (
	// Memory is a store in this process.
	Memory interface{ Stats() memstore.Stats }
	// Remote is a store that package failover guards.
	Remote interface{ Stats() failover.Stats }
)

// probeTimeout is the longest that the first call of Inner waits for a wrapped store.
const probeTimeout = 250 * time.Millisecond

// A Finder finds the store that has Stats behind the user's wrappers.
type Finder struct {
	Outer limiter.Store
	once  sync.Once
	probe probe.Probe
}

// Inner returns the [Memory] or [Remote] store, or nil if there is none.
func (f *Finder) Inner() any {
	switch f.Outer.(type) {
	case Memory, Remote:
		return f.Outer
	}
	f.once.Do(f.sendProbe)
	return f.probe.Store()
}

// sendProbe calls Reset with the probe. The user did not ask for that call, so a
// store that hangs, fails or panics in it must not harm the caller. An answer
// that comes late is seen by the next call.
func (f *Finder) sendProbe() {
	ctx, cancel := context.WithTimeout(f.probe.Attach(context.Background()), probeTimeout)
	defer cancel()
	go func() {
		defer cancel()
		defer func() { _ = recover() }()
		// A store from elsewhere does reset this counter, which no request uses.
		_ = f.Outer.Reset(ctx, limiter.Check{
			Layer: "ratelayer.metrics", Key: "probe", Limit: limiter.FixedWindow(1, time.Second),
		})
	}()
	<-ctx.Done()
}
