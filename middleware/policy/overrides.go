package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
)

// overrides are one layer's limits for particular callers. Finding one takes a
// few map lookups, however many there are.
type overrides struct {
	key, scope key
	clientIP   *clientip.Resolver
	otherwise  func(*http.Request) (limiter.Limit, bool)

	anyScope group
	scopes   map[string]*group
}

// A group is the overrides within one scope, or those for every scope.
type group struct {
	keys    map[string]*limiter.Limit // "" is for all the callers of a scope
	digests map[[sha256.Size]byte]*limiter.Limit
	ranges  map[netip.Prefix]*limiter.Limit
	lengths []int // of the ranges, in ascending order
}

// limitFor prefers a caller in their scope, then a caller in any scope, then a
// whole scope, then the layer's limit_for.
func (o *overrides) limitFor(r *http.Request) (limiter.Limit, bool) {
	var name string
	var addr netip.Addr
	if o.key.find != nil {
		name = o.key.find(r)
	} else {
		addr = o.clientIP.Addr(r)
	}
	var scoped *group
	if len(o.scopes) > 0 {
		scoped = o.scopes[o.scope.find(r)]
	}

	limit := scoped.find(name, addr)
	if limit == nil {
		limit = o.anyScope.find(name, addr)
	}
	if limit == nil && scoped != nil {
		limit = scoped.keys[""]
	}
	switch {
	case limit != nil:
		return *limit, true
	case o.otherwise != nil:
		return o.otherwise(r)
	}
	return limiter.Limit{}, false
}

func (g *group) find(name string, addr netip.Addr) *limiter.Limit {
	if g == nil {
		return nil
	}
	if name != "" {
		limit := g.keys[name]
		if limit == nil && len(g.digests) > 0 {
			var short [256]byte // keeps the usual key off the heap
			limit = g.digests[sha256.Sum256(append(short[:0], name...))]
		}
		return limit
	}
	for _, bits := range slices.Backward(g.lengths) {
		if prefix, err := addr.Prefix(bits); err == nil && g.ranges[prefix] != nil {
			return g.ranges[prefix]
		}
	}
	return nil
}

func (r *reader) overrides(v value, l *middleware.Layer, key, scope key) *overrides {
	o := &overrides{key: key, scope: scope, clientIP: r.clientIP, otherwise: l.LimitFor, scopes: map[string]*group{}}
	base := l.Limit
	if base == (limiter.Limit{}) { // that is reported, and a count alone is no second mistake
		base = limiter.SlidingWindow(1, limiter.MaxPeriod)
	}
	limits := map[string]*limiter.Limit{} // many callers share a few

	v.private = true
	for _, item := range v.items() {
		m := item.mapping()
		callers, digests, scope, limit := m.field("caller"), m.field("sha256"), m.field("scope"), m.required("limit")
		m.done()
		text := limit.text()
		if limits[text] == nil || *limits[text] == (limiter.Limit{}) {
			limits[text] = new(limit.limit(base))
		}
		g := o.group(scope)
		for _, caller := range callers.filled().items() {
			o.addCaller(g, caller, limits[text])
		}
		for _, digest := range digests.filled().items() {
			o.addDigest(g, digest, limits[text])
		}
		switch {
		case callers.present() || digests.present():
		case scope.present():
			put(&g.keys, "", limits[text], scope)
		default:
			item.failf("an override needs a caller, a sha256 or a scope")
		}
	}
	return o
}

func (o *overrides) group(scope value) *group {
	if !scope.present() {
		return &o.anyScope
	}
	if o.scope.find == nil {
		scope.failf("the layer has no scope")
	}
	name := o.scope.spell(scope)
	if o.scopes[name] == nil {
		o.scopes[name] = new(group)
	}
	return o.scopes[name]
}

func (o *overrides) addCaller(g *group, v value, limit *limiter.Limit) {
	if o.key.find != nil {
		put(&g.keys, o.key.spell(v), limit, v)
		return
	}
	prefix, err := netip.ParsePrefix(v.text())
	if addr, notAddr := netip.ParseAddr(v.text()); notAddr == nil {
		prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	if err != nil || prefix.Addr().Is4In6() {
		v.failf("the layer counts by address, so a caller is an IP address or a range such as 10.0.0.0/8")
	}
	put(&g.ranges, prefix.Masked(), limit, v)
	if i, found := slices.BinarySearch(g.lengths, prefix.Bits()); !found {
		g.lengths = slices.Insert(g.lengths, i, prefix.Bits())
	}
}

func (o *overrides) addDigest(g *group, v value, limit *limiter.Limit) {
	switch digest, err := hex.DecodeString(o.key.spell(v)); {
	case o.key.find == nil:
		v.failf("the layer counts by address, so name a caller instead")
	case err != nil || len(digest) != sha256.Size:
		v.failf("a SHA-256 digest is 64 hexadecimal digits")
	default:
		put(&g.digests, [sha256.Size]byte(digest), limit, v)
	}
}

// spell returns v's text as the key's function would give it.
func (k key) spell(v value) string {
	if k.joined {
		v.failf("a key of several parts cannot be named; make one part the layer's scope")
	}
	if k.caseless {
		return strings.ToLower(strings.ToUpper(v.text()))
	}
	return v.text()
}

func put[K comparable](table *map[K]*limiter.Limit, key K, limit *limiter.Limit, at value) {
	if *table == nil {
		*table = map[K]*limiter.Limit{}
	}
	if (*table)[key] != nil {
		at.failf("an earlier override is for the same caller")
	}
	(*table)[key] = limit
}
