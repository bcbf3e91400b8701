package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

// overrides are one layer's limits for particular callers. Finding one takes a
// few map lookups, however many there are.
type overrides struct {
	key, scope key
	clientIP   *clientip.Resolver
	otherwise  func(*http.Request) (limiter.Limit, bool)

	limits   []limiter.Limit // many callers share a few
	seeds    [2]maphash.Seed
	anyScope group
	scopes   map[string]*group
}

// A group is the overrides within one scope, or those for every scope. Keys are
// held as hashes and limits as numbers, so that the garbage collector has
// nothing to follow in a long list.
type group struct {
	keys    map[keyHash]limitID
	digests map[[sha256.Size]byte]limitID
	ranges  map[netip.Prefix]limitID
	lengths []int   // of the ranges, in ascending order
	all     limitID // for every caller in the scope
}

// A limitID is a place in overrides.limits, counted from 1. 0 is no limit.
type limitID int

// A keyHash is wide enough, and its seeds secret, that no two keys share one.
type keyHash [2]uint64

func (o *overrides) hash(name string) keyHash {
	return keyHash{maphash.String(o.seeds[0], name), maphash.String(o.seeds[1], name)}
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

	id := o.findCaller(scoped, name, addr)
	if id == 0 && name != "" && o.key.credentials != "" {
		// An override cannot be put in the usual spelling if it is a digest.
		if sent := r.Header.Get(o.key.credentials); sent != name {
			id = o.findCaller(scoped, sent, addr)
		}
	}
	if id != 0 && addr.IsValid() && o.limits[id-1] == limiter.Unlimited() && o.clientIP.StandsIn(r) {
		id = 0 // it would exempt everyone for whom that proxy forwards
	}
	if id == 0 && scoped != nil {
		id = scoped.all
	}
	switch {
	case id != 0:
		return o.limits[id-1], true
	case o.otherwise != nil:
		return o.otherwise(r)
	}
	return limiter.Limit{}, false
}

func (o *overrides) findCaller(scoped *group, name string, addr netip.Addr) limitID {
	if id := o.find(scoped, name, addr); id != 0 {
		return id
	}
	return o.find(&o.anyScope, name, addr)
}

func (o *overrides) find(g *group, name string, addr netip.Addr) (id limitID) {
	if g == nil {
		return 0
	}
	if name != "" && len(g.keys) > 0 {
		id = g.keys[o.hash(name)]
	}
	if name != "" && len(g.digests) > 0 && id == 0 {
		var short [256]byte // keeps the usual key off the heap
		id = g.digests[sha256.Sum256(append(short[:0], name...))]
	}
	for i := len(g.lengths) - 1; i >= 0 && id == 0; i-- {
		if prefix, err := addr.Prefix(g.lengths[i]); err == nil {
			id = g.ranges[prefix]
		}
	}
	return id
}

func (r *reader) overrides(v value, l *middleware.Layer, key, scope key) *overrides {
	o := &overrides{
		key: key, scope: scope, clientIP: r.clientIP, otherwise: l.LimitFor,
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, scopes: map[string]*group{},
	}
	base := l.Limit
	if base == (limiter.Limit{}) { // that is reported, and a count alone is no second mistake
		base = limiter.SlidingWindow(1, limiter.MaxPeriod)
	}
	ids := map[string]limitID{}

	v.private = true
	for _, item := range v.items() {
		m := item.mapping()
		callers, digests, scope, limit := m.field("caller"), m.field("sha256"), m.field("scope"), m.required("limit")
		m.done()
		id := ids[limit.text()]
		if id == 0 {
			o.limits = append(o.limits, limit.limit(base))
			if base.Lockout() != 0 && o.limits[len(o.limits)-1].Tolerance() != 0 {
				limit.failf("the layer's lockout applies to its overrides too, and a limit with a lockout cannot have a tolerance")
			}
			if id = limitID(len(o.limits)); limit.ok() {
				ids[limit.text()] = id
			}
		}
		g := o.group(scope)
		for _, caller := range callers.filled().items() {
			o.addCaller(g, caller, id)
		}
		for _, digest := range digests.filled().items() {
			o.addDigest(g, digest, id)
		}
		switch {
		case callers.present() || digests.present():
		case !scope.present():
			item.failf("an override needs a caller, a sha256 or a scope")
		case g.all != 0:
			scope.failf("an earlier override is for the same scope")
		default:
			g.all = id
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
	name := o.scope.spell(scope.single(","))
	if o.scopes[name] == nil {
		o.scopes[name] = new(group)
	}
	return o.scopes[name]
}

func (o *overrides) addCaller(g *group, v value, id limitID) {
	if o.key.find != nil {
		put(&g.keys, o.hash(o.key.spell(v.single(", \n"))), id, v)
		return
	}
	prefix, err := netip.ParsePrefix(v.text())
	if addr, notAddr := netip.ParseAddr(v.text()); notAddr == nil {
		prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	if err != nil || prefix.Addr().Is4In6() {
		v.failf("the layer counts by address, so a caller is an IP address or a range such as 10.0.0.0/8")
	}
	put(&g.ranges, prefix.Masked(), id, v)
	if i, found := slices.BinarySearch(g.lengths, prefix.Bits()); !found {
		g.lengths = slices.Insert(g.lengths, i, prefix.Bits())
	}
}

func (o *overrides) addDigest(g *group, v value, id limitID) {
	switch digest, err := hex.DecodeString(o.key.spell(v)); {
	case o.key.find == nil:
		v.failf("the layer counts by address, so name a caller instead")
	case err != nil || len(digest) != sha256.Size:
		v.failf("a SHA-256 digest is 64 hexadecimal digits")
	default:
		put(&g.digests, [sha256.Size]byte(digest), id, v)
	}
}

// spell returns v's text as the key's function would give it.
func (k key) spell(v value) string {
	switch {
	case k.unnamed != "":
		v.failf("%s", k.unnamed)
	case k.bearer && strings.HasPrefix(strings.ToLower(v.text()), "bearer "):
		v.failf(`write the token alone, without "Bearer"`)
	}
	switch {
	case k.caseless:
		return strings.ToLower(strings.ToUpper(v.text()))
	case k.credentials != "":
		return param.UsualSpelling(v.text())
	}
	return v.text()
}

func put[K comparable](table *map[K]limitID, key K, id limitID, at value) {
	if *table == nil {
		*table = map[K]limitID{}
	}
	if (*table)[key] != 0 {
		at.failf("an earlier override is for the same caller")
	}
	(*table)[key] = id
}
