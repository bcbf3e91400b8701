package admin

import (
	"context"
	"net/url"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// outcomeShownFor is short, so that an old "done" does not stand over a caller who is throttled again.
const outcomeShownFor = time.Minute

// A standing is one caller's view.
type standing struct {
	callerRow
	Now         time.Time   `json:"now"`
	Limit       string      `json:"limit"`
	LimitSource limitSource `json:"limit_source"`
	// LimitSeen is set if the source is fromSighting.
	LimitSeen    time.Time `json:"limit_seen,omitzero"`
	LookupFailed bool      `json:"limit_lookup_failed,omitempty"`
	Shadow       bool      `json:"shadow"`
	State        state     `json:"state"`
	// Degraded reports that the store did not answer, so that the figures are this replica's.
	Degraded bool     `json:"degraded"`
	Counter  *counter `json:"counter"`
	// StandIn is the counter that the caller was on while their limit was unknown.
	StandIn    *counter `json:"stand_in,omitempty"`
	LastAction *outcome `json:"last_action,omitempty"`
	// AlsoRefusedIn is the other layers and routes in which the caller is throttled or blocked.
	AlsoRefusedIn []callerRow `json:"also_refused_in"`
	refusalList
	Store    storeKind `json:"store"`
	CanGrant bool      `json:"can_grant"`
}

// A state sums up a standing.
type state string

const (
	hasRoom   state = "has_room"
	throttled state = "throttled"
	blocked   state = "blocked"
	noCounter state = "no_counter"
	zeroLimit state = "zero_limit"
	unlimited state = "unlimited"
	unknown   state = "unknown" // the store did not answer, and this replica has no count
)

type counter struct {
	Capacity  int     `json:"capacity"`
	Used      int     `json:"used"`
	Remaining int     `json:"remaining"`
	Granted   int     `json:"granted"`
	Wait      seconds `json:"wait_seconds"`
	ResetIn   seconds `json:"reset_seconds"`
}

// counterOf returns nil if res is that of a counter that the store does not have.
func counterOf(res limiter.Result, limit limiter.Limit) *counter {
	if res.Used == 0 && res.ResetAfter == 0 && !res.Locked {
		return nil
	}
	return &counter{
		Capacity: res.Limit, Used: res.Used, Remaining: res.Remaining, Granted: max(res.Limit-limit.Burst(), 0),
		Wait: seconds(res.RetryAfter), ResetIn: seconds(res.ResetAfter),
	}
}

func (h *handler) standing(ctx context.Context, t *target) *standing {
	s := h.peek(ctx, t)
	s.Now, s.Store = time.Now().UTC(), h.setup.Load().storeKind()
	if last := t.lastAction; last != nil && s.Now.Sub(last.Time) < outcomeShownFor {
		s.LastAction = last
	}
	if t.source == fromSighting {
		s.LimitSeen = t.at.UTC()
	}
	s.AlsoRefusedIn, s.refusalList = []callerRow{}, h.refusalsOf(t, s.Now)
	if !s.Degraded { // a failing store would be waited for once for each counter
		s.AlsoRefusedIn = append(s.AlsoRefusedIn, h.alsoRefusedIn(ctx, t)...)
	}
	return s
}

// refusalsOf returns a caller's refusals in every layer. Another layer may count them by a
// different key, so in the other layers it also matches their label.
func (h *handler) refusalsOf(t *target, now time.Time) refusalList {
	found := lists{refusalList: refusalList{room: refusalRowsOfCaller}}
	for _, l := range h.setup.Load().layers {
		snap := l.record.snapshot(now)
		found.add(l, &snap, func(c *caller) bool {
			return c.id == t.caller.id || l.Name != t.layer.Name && c.label != "" && c.label == t.caller.label
		})
	}
	found.remember(h.links)
	return found.refusalList
}

// alsoRefusedIn asks the store about the caller's other counters. It does not go by the
// lists, since the caller may have been refused only on other replicas.
func (h *handler) alsoRefusedIn(ctx context.Context, t *target) (rows []callerRow) {
	for _, l := range h.setup.Load().layers {
		who := t.caller.Caller
		if !l.HasKey {
			who.Key = ""
		}
		routes := l.Routes
		if len(routes) == 0 {
			routes = []string{""}
		}
		for _, who.Route = range routes {
			c := h.namer.described(l, who)
			if l.Shadow || l.fault(c.Caller) != "" || linkTo(l, c) == t.link() {
				continue
			}
			if c.id == t.caller.id {
				c.label = t.caller.label
			}
			other := h.targetIn(ctx, l, sighting{caller: c})
			if state := h.peek(ctx, other).State; state == throttled || state == blocked {
				h.links.shown.Add(other.link(), other.sighting)
				rows = append(rows, other.row())
			}
		}
	}
	return rows
}

// peek returns a standing with only what the limit and the store say.
func (h *handler) peek(ctx context.Context, t *target) *standing {
	limit := t.limitInForce()
	s := &standing{
		callerRow: t.row(), Limit: inWords(limit), LimitSource: t.source, LookupFailed: t.lookupFailed,
		Shadow: t.layer.Shadow, CanGrant: takesGrants(limit),
	}
	if t.isUnlimited() {
		s.State = unlimited
		return s
	}
	res, err := h.mw.Peek(ctx, t.layer.Name, t.counter())
	s.Counter, s.Degraded = counterOf(res, limit), err != nil || res.Degraded
	if !s.Degraded {
		standIn, err := t.layer.PeekStandIn(ctx, tap.Caller(t.counter()))
		s.StandIn, s.Degraded = counterOf(standIn, t.layer.Limit), err != nil || standIn.Degraded
		if s.StandIn != nil && (s.Counter == nil || t.lookupFailed) {
			res = standIn
		}
	}
	switch exists := s.Counter != nil || s.StandIn != nil; {
	case !exists && s.Degraded:
		s.State = unknown
	case !exists && res.Limit == 0:
		s.State = zeroLimit
	case !exists:
		s.State = noCounter
	case res.Locked:
		s.State = blocked
	case res.Remaining == 0:
		s.State = throttled
	default:
		s.State = hasRoom
	}
	return s
}

func takesGrants(limit limiter.Limit) bool {
	a := limit.Algorithm()
	return a == limiter.AlgorithmFixedWindow || a == limiter.AlgorithmAnchoredWindow || limit.Zone() != nil
}

// A callerRow is all that may be shown of a caller.
type callerRow struct {
	Caller string `json:"caller"`
	ID     string `json:"id"`
	// Address is the one that the layer counts, which may stand for a network.
	Address string `json:"address,omitempty"`
	Layer   string `json:"layer"`
	Route   string `json:"route,omitempty"`
	// HasView is false if the layer has no counter for the row, as when a request lacked its key.
	HasView bool `json:"-"`
}

func rowOf(l *layer, c *caller) callerRow {
	row := callerRow{Caller: c.name(), ID: c.id, Layer: l.Name, Route: c.Route, HasView: c.partial || l.fault(c.Caller) == ""}
	if c.network.IsValid() {
		row.Address = c.network.String()
	}
	return row
}

// Link leads to the caller's view. It is only a query, so it works wherever the page is mounted.
func (r callerRow) Link() string {
	query := url.Values{"layer": {r.Layer}, "id": {r.ID}}
	if r.Route != "" {
		query.Set("route", r.Route)
	}
	return "?" + query.Encode()
}

// Aside is shown beside the caller's name. Callers can choose their labels, so it is what
// tells two of one name apart.
func (r callerRow) Aside() string {
	if short := r.ID[:shortID]; r.Caller != short {
		if r.Address == "" || r.Address == r.Caller {
			return short
		}
		return short + " at " + r.Address
	}
	return r.Address
}
