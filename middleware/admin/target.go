package admin

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// A target is the counter that an operator has asked about.
type target struct {
	layer *layer
	sighting
	// own is the caller's own limit, or zero for the layer's.
	own    limiter.Limit
	source limitSource
	// lookupFailed reports that Config.LimitOf returned an error.
	lookupFailed bool
	// lastAction is the last action on this counter from this page, or nil.
	lastAction *outcome
}

// A limitSource says how the page knows a caller's limit.
type limitSource string

const (
	fromLayer    limitSource = "layer"     // the caller has none of their own
	fromLookup   limitSource = "own"       // an override, or Config.LimitOf
	fromSighting limitSource = "last_seen" // a request of theirs
	fromNowhere  limitSource = "assumed"   // nothing says, so the layer's stands in
)

func (s *setup) layerNamed(name string) (*layer, *problem) {
	if l := s.named[name]; l != nil {
		return l, nil
	}
	if name == "" {
		return nil, problemf(http.StatusBadRequest, "Say which layer is meant.")
	}
	return nil, problemf(http.StatusNotFound, "There is no such layer. A reload may have removed it.")
}

// target finds the caller whom the input names, by a row's ID or in full.
func (h *handler) target(ctx context.Context, in input) (*target, *problem) {
	l, err := h.setup.Load().layerNamed(in.Layer)
	if err != nil {
		return nil, err
	}
	var known sighting
	if in.ID != "" {
		known, err = h.linked(l, in)
	} else {
		known, err = h.typed(l, in)
	}
	if err != nil {
		return nil, err
	}
	t := h.targetIn(ctx, l, known)
	h.links.opened.Add(t.link(), t.sighting)
	t.lastAction, _ = h.links.outcomes.Peek(t.link())
	return t, nil
}

func (h *handler) targetIn(ctx context.Context, l *layer, known sighting) *target {
	t := &target{layer: l, sighting: l.refresh(known)}
	t.findLimit(ctx, h.cfg.LimitOf)
	return t
}

func (h *handler) linked(l *layer, in input) (sighting, *problem) {
	known := h.links.find(linkKey{l.Name, in.Route, in.ID})
	switch {
	case in.Scope != "" || in.Key != "" || in.Address != "":
		return known, problemf(http.StatusBadRequest, "Name the caller by an ID, or by their key or address, but not by both.")
	case known.caller == nil:
		return known, problemf(http.StatusNotFound, "This replica does not know that caller. The link may be old, or from "+
			"another replica. Find them in the lists again, or type them in.")
	case known.caller.partial:
		return known, problemf(http.StatusUnprocessableEntity, "This caller's key is over %d bytes, so it was not kept. Type it in.", maxKept)
	}
	c := h.namer.described(l, known.caller.Caller) // a reload may have changed what the layer counts
	c.label, known.caller = known.caller.label, c
	return known, l.validate(c.Caller)
}

func (h *handler) typed(l *layer, in input) (sighting, *problem) {
	who := tap.Caller{Scope: in.Scope, Key: in.Key, Route: in.Route}
	if address := strings.TrimSpace(in.Address); address != "" {
		ip, err := netip.ParseAddr(address)
		if err != nil {
			return sighting{}, problemf(http.StatusBadRequest, "The address must be one IP address, such as 203.0.113.7 or 2001:db8::1.")
		}
		who.IP = ip.Unmap().WithZone("")
	}
	c := h.namer.described(l, who)
	if err := l.validate(c.Caller); err != nil {
		return sighting{}, err
	}
	known := h.links.find(linkTo(l, c))
	if known.caller != nil {
		c.label = known.caller.label
	}
	if c.label == "" {
		c.label = h.setup.Load().labelOf(c.id)
	}
	known.caller = c
	return known, nil
}

// labelOf returns the label that any layer has for a caller, so that the audit line can name
// one who has been typed in.
func (s *setup) labelOf(id string) string {
	for _, l := range s.layers {
		snap := l.record.snapshot(time.Now())
		if c := snap.lastSighting(id).caller; c != nil && c.label != "" {
			return c.label
		}
	}
	return ""
}

func (l *layer) validate(who tap.Caller) *problem {
	if fault := l.fault(who); fault != "" {
		return problemf(http.StatusBadRequest, "The layer %s %s.", l.Name, fault)
	}
	return nil
}

// fault says why the layer could not have counted this caller. It is empty if the layer could.
func (l *layer) fault(who tap.Caller) string {
	switch {
	case !l.HasKey && (who.Key != "" || !who.IP.IsValid()):
		return "counts by address, so give an address and no key"
	case who.Key == "" && !who.IP.IsValid():
		return "counts by key, so give a key, or the address of a caller who sent none"
	case l.PerIP && !who.IP.IsValid():
		return "counts each key apart for each address, so give an address too"
	case !l.HasScope && who.Scope != "":
		return "has no scope, so give none"
	case len(l.Routes) == 0 && who.Route != "":
		return "does not count routes apart, so give no route"
	case len(l.Routes) > 0 && !slices.Contains(l.Routes, who.Route):
		return "counts each route apart, so give one of these: " + printable(strings.Join(l.Routes, ", "), 500)
	}
	return ""
}

// refresh adds what the layer has seen of the caller since their row was shown.
func (l *layer) refresh(known sighting) sighting {
	snap := l.record.snapshot(time.Now())
	last := snap.lastSighting(known.caller.id)
	if last.caller == nil {
		return known
	}
	c := *known.caller
	c.label = cmp.Or(last.caller.label, c.label)
	if known.at.IsZero() || last.supersedes(known) {
		known = last
	}
	known.caller = &c
	return known
}

// findLimit asks in the order that a request would: the overrides, and then the application.
func (t *target) findLimit(ctx context.Context, limitOf func(context.Context, string, middleware.Caller) (limiter.Limit, error)) {
	l, known := t.layer, !t.layer.HasLimitFor
	if l.Overrides != nil {
		t.own, known = l.Overrides.LimitOf(t.caller.Caller)
	}
	if !known && limitOf != nil {
		own, err := limitOf(ctx, l.Name, middleware.Caller(t.caller.Caller))
		if known, t.lookupFailed = err == nil, err != nil; known {
			t.own = own
		}
	}
	switch {
	case known && t.own != limiter.Limit{} && l.Bound(t.own).Validate() == nil:
		t.source = fromLookup
	case known: // a request would get the layer's limit in place of an invalid one too
		t.own, t.source = limiter.Limit{}, fromLayer
	case !t.at.IsZero() && !t.limitUnknown:
		if t.source = fromSighting; t.limitIsOwn {
			t.own = t.limit
		}
	default:
		t.source = fromNowhere
	}
}

// limitInForce returns the limit that the caller is counted under.
func (t *target) limitInForce() limiter.Limit {
	if t.own == (limiter.Limit{}) {
		return t.layer.Limit
	}
	return t.layer.Bound(t.own)
}

func (t *target) isUnlimited() bool {
	return t.limitInForce().Algorithm() == limiter.AlgorithmUnlimited
}

// counter returns the caller as the middleware's methods take them.
func (t *target) counter() middleware.Caller {
	c := middleware.Caller(t.caller.Caller)
	c.Limit = t.own
	return c
}

func (t *target) link() linkKey { return linkTo(t.layer, t.caller) }

func (t *target) row() callerRow { return rowOf(t.layer, t.caller) }
