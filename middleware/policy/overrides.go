package policy

import (
	"crypto/sha256"
	"hash/maphash"
	"iter"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// overrides are one layer's limits for particular callers. Finding one takes a
// few map lookups, however many there are.
type overrides struct {
	key, scope key
	base       limiter.Limit // the layer's own
	clientIP   *clientip.Resolver
	otherwise  func(*http.Request) (limiter.Limit, bool)

	terms    []term // many callers share a few
	seeds    [2]maphash.Seed
	anyScope group
	scopes   map[string]*group
}

// A term is a limit, and how long it applies.
type term struct {
	limit limiter.Limit
	// until is the zero time if it never ends. Otherwise the term next applies from then.
	until time.Time
	next  termID
}

// A group is the overrides within one scope, or those for every scope. Keys are
// held as hashes and limits as numbers, so that the garbage collector has
// nothing to follow in a long list.
type group struct {
	keys    map[keyHash]termID
	digests map[[sha256.Size]byte]termID
	ranges  map[netip.Prefix]termID
	lengths []int  // of the ranges, in ascending order
	all     termID // for every caller in the scope
}

// A termID is a place in overrides.terms, counted from 1. 0 is none.
type termID int

// A keyHash is wide enough, and its seeds secret, that no two keys share one.
type keyHash [2]uint64

func (o *overrides) hash(name string) keyHash {
	return keyHash{maphash.String(o.seeds[0], name), maphash.String(o.seeds[1], name)}
}

// current returns the term that applies now, of id and those after it.
func (o *overrides) current(id termID) termID {
	for id != 0 && !o.terms[id-1].until.IsZero() && !time.Now().Before(o.terms[id-1].until) {
		id = o.terms[id-1].next
	}
	return id
}

// LimitFor prefers a caller in their scope, then a caller in any scope, then a
// whole scope, then the layer's limit_for.
func (o *overrides) LimitFor(r *http.Request) (limiter.Limit, bool) {
	var name string
	var addr netip.Addr
	if o.key.find != nil {
		name = o.key.find(r)
	} else {
		addr = o.clientIP.Addr(r)
	}
	groups := make([]*group, 0, 4)
	if len(o.scopes) > 0 {
		groups = o.appendGroups(groups, o.scope.find(r))
	}
	groups = append(groups, &o.anyScope)

	id := o.findCaller(groups, name, addr)
	if id == 0 && name != "" && o.key.kind == credentials {
		// An override cannot be put in the usual spelling if it is a digest.
		if sent := r.Header.Get(o.key.header); sent != name {
			id = o.findCaller(groups, sent, addr)
		}
	}
	if id != 0 && addr.IsValid() && o.terms[id-1].limit == limiter.Unlimited() && o.clientIP.StandsIn(r) {
		id = 0 // it would exempt everyone for whom that proxy forwards
	}
	if id == 0 {
		id = o.findWholeScope(groups)
	}
	if id != 0 && (o.key.readsPath() || o.scope.readsPath()) && route.Climbs(r.URL.Path) && isLooser(o.terms[id-1].limit, o.base) {
		id = 0 // the request may be for any other path
	}
	switch {
	case id != 0:
		return o.terms[id-1].limit, true
	case o.otherwise != nil:
		return o.otherwise(r)
	}
	return limiter.Limit{}, false
}

// LimitOf is LimitFor for a caller whom an operator has named. It implements [tap.Overrides].
func (o *overrides) LimitOf(c tap.Caller) (limit limiter.Limit, known bool) {
	if o.key.find != nil {
		c.IP = netip.Addr{}
	}
	groups := append(o.appendGroups(nil, c.Scope), &o.anyScope)
	id := o.findCaller(groups, c.Key, c.IP)
	if id == 0 {
		id = o.findWholeScope(groups)
	}
	if id == 0 {
		return limiter.Limit{}, o.otherwise == nil
	}
	return o.terms[id-1].limit, true
}

// findWholeScope returns the first override that is for everyone in a group.
func (o *overrides) findWholeScope(groups []*group) (id termID) {
	for i := 0; id == 0 && i < len(groups); i++ {
		id = o.current(groups[i].all)
	}
	return id
}

// appendGroups appends the overrides within a scope, the narrowest first.
func (o *overrides) appendGroups(groups []*group, scope string) []*group {
	for name := range o.scope.names(scope) {
		if g := o.scopes[name]; g != nil {
			groups = append(groups, g)
		}
	}
	return groups
}

func (k *key) readsPath() bool { return k.kind == wholePath || len(k.wildcards) > 0 }

// isLooser reports whether a lets more pass than b, at once or over time.
func isLooser(a, b limiter.Limit) bool {
	rate := func(l limiter.Limit) float64 { return float64(l.Count()) / l.Period().Seconds() }
	return b != limiter.Unlimited() && (a == limiter.Unlimited() || a.Burst() > b.Burst() || rate(a) > rate(b))
}

// names yields what an override can call a value of the key: the value itself and, for a
// host, each domain that it is under, the narrowest first.
func (k *key) names(value string) iter.Seq[string] {
	return func(yield func(string) bool) {
		more := value != "" && yield(value)
		for i := 1; more && k.kind == hostName && i < len(value); i++ {
			more = value[i] != '.' || yield(value[i:])
		}
	}
}

func (o *overrides) findCaller(groups []*group, caller string, addr netip.Addr) (id termID) {
	for _, g := range groups {
		for name := range o.key.names(caller) {
			if len(g.keys) > 0 {
				id = o.current(g.keys[o.hash(name)])
			}
			if len(g.digests) > 0 && id == 0 {
				var short [256]byte // keeps the usual key off the heap
				id = o.current(g.digests[sha256.Sum256(append(short[:0], name...))])
			}
			if id != 0 {
				return id
			}
		}
		for _, bits := range slices.Backward(g.lengths) {
			if prefix, err := addr.Prefix(bits); err == nil {
				if id = o.current(g.ranges[prefix]); id != 0 {
					return id
				}
			}
		}
	}
	return 0
}
