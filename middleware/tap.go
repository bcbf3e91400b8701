package middleware

import (
	"context"
	"net/http"
	"net/netip"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// This file tells package admin about the layers and their decisions. If there is no
// admin page, a request pays only for isTapped.

// socket gives the embedded field a name that is not exported.
type socket = tap.Socket //nolint:unused // tap.Of reads it

func (m *Middleware) attach(follower tap.Follower) bool {
	m.changing.Lock()
	defer m.changing.Unlock()
	if m.follower != nil {
		return false
	}
	m.follower = follower
	m.publish(m.setup.Load())
	return true
}

// publish puts s in force. It needs the lock.
func (m *Middleware) publish(s *setup) {
	if m.follower != nil {
		var layers []*layer
		described := tap.Setup{Store: s.main.Store, Logger: s.main.Logger}
		for _, p := range s.plans() {
			for i := range p.layers {
				layers, described.Layers = append(layers, &p.layers[i]), append(described.Layers, s.describe(&p.layers[i]))
			}
		}
		for i, recorder := range m.follower(described) {
			layers[i].recorder.Store(&recorder)
		}
	}
	m.setup.Store(s)
}

func (s *setup) describe(l *layer) tap.Layer {
	described := tap.Layer{
		Name: l.Name, Limit: l.Limit, Shadow: l.Shadow, PerIP: l.PerIP,
		HasKey: l.Key != nil, HasScope: l.Scope != nil, Caseless: traitsOf(l.Key).caseless,
		HasLimitFor: l.LimitFor != nil, Overrides: tap.OverridesIn(l.LimitFor),
		Bound:   func(limit limiter.Limit) limiter.Limit { return l.bound(limit).Clamp() },
		Network: func(addr netip.Addr) netip.Addr { return l.network(s.main.clientIP, addr) },
		PeekStandIn: func(ctx context.Context, caller tap.Caller) (limiter.Result, error) {
			check, err := s.checkFor(l.Name, Caller(caller))
			checks := l.withUnknown(check)
			if err != nil || len(checks) == 1 {
				return limiter.Result{}, err
			}
			return s.peek(ctx, checks[1])
		},
	}
	if l.PerRoute {
		described.Routes = l.Routes
	}
	return described
}

// isTapped reports whether there is an admin page. The exchange must have a layer.
func (x *exchange) isTapped() bool { return x.layers[0].recorder.Load() != nil }

// tellRecorders reports each check of a request that has been decided.
func (x *exchange) tellRecorders(r *http.Request) {
	t := x.tab
	for i := range x.layers {
		l, c, res := &x.layers[i], &t.Checks[i], &t.Results[i]
		record := l.recorder.Load()
		if record == nil { // the follower is being attached
			continue
		}
		if t.Failure != nil && !res.Degraded { // the caller has left, so nothing was decided
			continue
		}
		if l.flaw != nil { // The check may be half filled in, so all that is sure is the address.
			x.flawed = l.check
			x.flawed.IP = l.network(x.plan.clientIP, x.clientAddr(r))
			c = &x.flawed
		}
		(*record)(r, c, res, x, i)
	}
}

// Detail implements [tap.Details].
func (x *exchange) Detail(i int) tap.Detail {
	l, c := &x.layers[i], &x.tab.Checks[i]
	if l.flaw != nil {
		return tap.Detail{Caller: tap.Caller{IP: x.addr, Limit: l.Limit}, LimitUnknown: true, Reason: l.flaw.message}
	}
	d := tap.Detail{Caller: tap.Caller{Scope: c.Scope, Key: c.Key, Limit: c.Limit}, LimitUnknown: l.retry > 0}
	if c.IP.IsValid() {
		d.Caller.IP = x.addr
	}
	if l.PerRoute {
		d.Caller.Route, d.Caller.Scope, d.Caller.Key = takeRoute(c)
	}
	if x.tab.Failure != nil {
		d.Reason = unavailable.message
	} else if reason := x.reasonOf(i); reason != overLimit {
		d.Reason = reason.message
	}
	return d
}
