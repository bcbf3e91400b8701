// Package probe finds one of this module's stores behind wrappers that know
// nothing of it, such as one that adds tracing.
//
// All that such a wrapper passes on is the three methods of a store. So a
// [Probe] travels in the context of a Reset, and the first of our stores that
// it reaches names itself and resets nothing.
package probe

import (
	"context"
	"sync/atomic"
)

type contextKey struct{}

// A Probe holds the store that answered it. The zero value is ready to use, and
// it is safe for concurrent use.
type Probe struct {
	store atomic.Pointer[any]
}

// Attach returns a context that carries p.
func (p *Probe) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, p)
}

// Store returns the first store that answered, or nil if none has.
func (p *Probe) Store() any {
	if store := p.store.Load(); store != nil {
		return *store
	}
	return nil
}

// Answer gives store to the probe in ctx, and reports whether there was one.
func Answer[Store any](ctx context.Context, store *Store) bool {
	if ctx == nil { // The memory store promises to accept any context.
		return false
	}
	p, ok := ctx.Value(contextKey{}).(*Probe)
	if ok {
		p.store.CompareAndSwap(nil, new(any(store)))
	}
	return ok
}
