package middleware

import (
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// A layer is a Layer in a plan.
type layer struct {
	Layer
	check limiter.Check // with all that does not depend on the request
	// choice is set if the layer is PerRoute or its routes have wildcards.
	choice *route.Choice
	// lends reports that its routes have wildcards, which one of its functions may ask PathValue for.
	lends                       bool
	warnedNoKey, warnedBadLimit sync.Once
	// recorder is set once package admin follows the middleware.
	recorder atomic.Pointer[tap.Recorder]
}

func (l *Layer) checkMode() (mode limiter.Mode) {
	if l.ChargeRefused {
		mode |= limiter.ChargeRefused
	}
	if l.Shadow {
		mode |= limiter.Shadow
	}
	if l.Settles || l.CountIf != nil {
		mode |= limiter.Provisional
	}
	return mode
}

func (l *layer) covers(m *route.Method) bool {
	return (len(l.Methods) == 0 || m.AnyIn(l.Methods)) && (len(l.ExceptMethods) == 0 || !m.EveryIn(l.ExceptMethods))
}

// countsByIP reports whether the client's address is part of the counter for key.
func (l *layer) countsByIP(key string) bool {
	return key == "" || l.PerIP
}

// network returns the address that the layer counts a client's under.
func (l *layer) network(clients *clientip.Resolver, addr netip.Addr) netip.Addr {
	switch {
	case l.IPv4Prefix != 0 && iprange.StandsForIPv4(addr):
		return iprange.Mask(addr, addr.BitLen()-32+l.IPv4Prefix)
	case l.IPv6Prefix != 0 && !iprange.StandsForIPv4(addr):
		return iprange.Mask(addr, l.IPv6Prefix)
	}
	return clients.Group(addr)
}

// callerLimit returns the limit that LimitFor gives, within the layer's bounds. If
// that is unknown for now, it returns the layer's own, and the time until the next try.
func (l *layer) callerLimit(p *plan, r *http.Request) (limit limiter.Limit, retry time.Duration) {
	limit, ok := l.LimitFor(r)
	if !ok {
		return l.Limit, retryOfUnknown(limit)
	}
	limit = l.bound(limit)
	if limit.Validate() == nil {
		return limit, 0
	}
	limit = limit.Clamp()
	if err := limit.Validate(); err != nil {
		l.warnedBadLimit.Do(func() {
			p.logger().Warn("ratelayer: LimitFor gave an invalid limit, so the layer's own applies", "layer", l.Name, "error", err)
		})
		return l.Limit, 0
	}
	return limit, 0
}

func (l *layer) warnNoKey(p *plan) {
	l.warnedNoKey.Do(func() {
		p.logger().Warn("ratelayer: a request had no key, so it is counted by client address; "+
			"if the key comes from authentication, put the limiter after it", "layer", l.Name)
	})
}
