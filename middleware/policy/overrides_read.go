package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"net/netip"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func (r *reader) overrides(v value, l *middleware.Layer, key, scope key) *overrides {
	o := &overrides{
		key: key, scope: scope, base: l.Limit, clientIP: r.clientIP, otherwise: l.LimitFor,
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, scopes: map[string]*group{},
	}
	base := l.Limit
	if base == (limiter.Limit{}) { // that is reported, and a count alone is no second mistake
		base = limiter.SlidingWindow(1, limiter.MaxPeriod)
	}
	ids := map[[2]string]termID{}

	v.private, v.report.sawOverrides = true, true
	for _, item := range v.items() {
		m := item.mapping()
		callers, digests, scope, limit, until := m.field("caller"), m.field("sha256"), m.field("scope"), m.required("limit"), m.field("until")
		m.done()
		written := [2]string{limit.text(), until.text()}
		id := ids[written]
		if id == 0 {
			t := term{limit: limit.limit(base), until: until.instant()}
			if base.Lockout() != 0 && t.limit.Tolerance() != 0 {
				limit.failf("the layer's lockout applies to its overrides too, and a limit with a lockout cannot have a tolerance")
			}
			o.terms = append(o.terms, t)
			if id = termID(len(o.terms)); limit.ok() && until.ok() {
				ids[written] = id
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
		default:
			g.all = o.chain(g.all, id, scope, "scope")
		}
	}
	return o
}

// maxTerms is the most overrides for one caller, each of which ends at another time.
const maxTerms = 16

// chain returns the terms from earlier on, with id among them. The one that ends first comes first.
func (o *overrides) chain(earlier, id termID, at value, what string) termID {
	if earlier == 0 {
		return id
	}
	added := o.terms[id-1]
	terms := []term{added}
	for ; earlier != 0; earlier = o.terms[earlier-1].next {
		if terms = append(terms, o.terms[earlier-1]); o.terms[earlier-1].until.Equal(added.until) {
			at.failf(`an earlier override is for the same %s; to have both, give them different times under "until"`, what)
		}
	}
	if len(terms) > maxTerms {
		at.failf("there are more than %d overrides for the same %s", maxTerms, what)
		return id
	}
	never := time.Unix(1<<40, 0)
	slices.SortFunc(terms, func(a, b term) int { return cmp.Or(b.until, never).Compare(cmp.Or(a.until, never)) })
	id = 0
	for _, t := range terms { // copies, since other callers share the originals
		t.next, id = id, termID(len(o.terms)+1)
		o.terms = append(o.terms, t)
	}
	return id
}

// name returns what v names, as [key.names] yields it.
func (k *key) name(v value) string {
	name := k.spell(v, v.text())
	if domain, ok := k.domainOf(name); ok {
		return domain
	}
	return name
}

func (o *overrides) group(scope value) *group {
	if !scope.present() {
		return &o.anyScope
	}
	if o.scope.find == nil {
		scope.failf("the layer has no scope")
	}
	name := o.scope.name(scope.single(","))
	if o.scopes[name] == nil {
		o.scopes[name] = new(group)
	}
	return o.scopes[name]
}

func (o *overrides) addCaller(g *group, v value, id termID) {
	if o.key.find != nil {
		put(o, &g.keys, o.hash(o.key.name(v.single(", \n"))), id, v)
		return
	}
	prefix, err := netip.ParsePrefix(v.text())
	if addr, notAddr := netip.ParseAddr(v.text()); notAddr == nil {
		prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	if err != nil || prefix.Addr().Is4In6() {
		v.failf("the layer counts by address, so a caller is an IP address or a range such as 10.0.0.0/8")
	}
	put(o, &g.ranges, prefix.Masked(), id, v)
	if i, found := slices.BinarySearch(g.lengths, prefix.Bits()); !found {
		g.lengths = slices.Insert(g.lengths, i, prefix.Bits())
	}
}

func (o *overrides) addDigest(g *group, v value, id termID) {
	switch digest, err := hex.DecodeString(v.text()); {
	case o.key.find == nil:
		v.failf("the layer counts by address, so name a caller instead")
	case o.key.unnamed != "":
		v.failf("%s", o.key.unnamed)
	case err != nil || len(digest) != sha256.Size:
		v.failf("a SHA-256 digest is 64 hexadecimal digits")
	default:
		put(o, &g.digests, [sha256.Size]byte(digest), id, v)
	}
}

func put[K comparable](o *overrides, table *map[K]termID, key K, id termID, at value) {
	if *table == nil {
		*table = map[K]termID{}
	}
	(*table)[key] = o.chain((*table)[key], id, at, "caller")
}
