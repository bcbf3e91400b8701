package client

import (
	"cmp"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"github.com/ratelayer/ratelayer/headers"
)

const (
	// These bound a group's memory, however many names and paths there are.
	maxRoutes      = 512
	maxQuotas      = 256
	maxRouteQuotas = 16

	// manyFamilies is how many families must share a named quota before a new
	// family is presumed to spend it too.
	manyFamilies = 8
)

// An atlas knows which of a group's quotas a request spends. The zero value
// knows of none.
type atlas struct {
	routes map[uint64]*route // by shape and by family
	quotas map[quotaID]*quota
	// presumed are the quotas that a route may spend without mentioning them: all
	// that have no name, and named ones that many families share.
	presumed []*quota

	// The last route found is kept, because the next request is usually like it.
	last      *route
	lastShape uint64
	edition   uint64 // rises whenever an address may have got another route

	hasNames    bool
	perResource bool // the server keeps its quotas for each resource
}

// A quotaID tells a server's quotas apart: by name, or failing that by size.
type quotaID struct {
	name     uint64 // a hash, or 0
	resource uint64
	limit    int
	unit     headers.Unit
}

var nameSeed = maphash.MakeSeed()

func idOf(shown *headers.Quota, at address) quotaID {
	if shown.Name == "" {
		return quotaID{limit: shown.Limit, unit: shown.Unit}
	}
	id := quotaID{name: maphash.String(nameSeed, shown.Name) | 1, unit: shown.Unit}
	if shown.PerResource {
		id.resource = at.resource
	}
	return id
}

// keys returns the keys of an address in routes. Where each resource has its own
// quotas, one address says nothing about another.
func (a *atlas) keys(at address) (shape, family uint64) {
	if a.perResource {
		return at.shape + at.resource, at.shape + at.resource
	}
	return at.shape, at.family
}

// route returns the route of an address's shape, or else of its family, or nil.
func (a *atlas) route(at address) *route {
	shape, family := a.keys(at)
	if a.last == nil || a.lastShape != shape {
		if a.last, a.lastShape = a.routes[shape], shape; a.last == nil {
			a.last = a.routes[family]
		}
	}
	return a.last
}

// spentBy yields the quotas that a request is taken to spend. The route may be nil.
func (a *atlas) spentBy(r *route) iter.Seq[*quota] {
	return func(yield func(*quota) bool) {
		if r != nil {
			for _, q := range r.quotas {
				if !yield(q) {
					return
				}
			}
		}
		for _, q := range a.presumed {
			if r.mayHide(q) && !yield(q) {
				return
			}
		}
	}
}

// onlyPresumes reports that no answer has shown that an address spends q. Its route is
// r, which may be that of its family. An answer to another path of the family counts
// only if q has a name.
func (a *atlas) onlyPresumes(at address, r *route, q *quota) bool {
	shape, _ := a.keys(at)
	return !r.shows(q) || !q.named() && a.routes[shape] != r
}

// quota returns the quota that an answer describes, adding it if it is new.
func (a *atlas) quota(shown *headers.Quota, at address, answer uint64) *quota {
	id := idOf(shown, at)
	q := a.quotas[id]
	if q == nil {
		if a.quotas == nil {
			a.quotas = make(map[quotaID]*quota)
		}
		if len(a.quotas) == maxQuotas {
			a.forgetOldest(slices.Collect(maps.Values(a.quotas)))
		}
		q = &quota{id: id}
		a.quotas[id] = q
		if !q.named() {
			a.presume(q)
		}
	}
	q.mentioned = answer
	a.hasNames = a.hasNames || q.named()
	if !a.perResource && q.named() && shown.PerResource {
		a.perResource = true
		a.rerouted()
	}
	return q
}

func (a *atlas) rerouted() {
	a.last = nil
	a.edition++
}

func (a *atlas) presume(q *quota) {
	if len(a.presumed) == maxRouteQuotas {
		a.forgetOldest(a.presumed)
	}
	a.presumed = append(a.presumed, q)
}

func (a *atlas) forgetOldest(among []*quota) {
	oldest := leastRecent(among)
	delete(a.quotas, oldest.id)
	a.rerouted()
	a.presumed = without(a.presumed, oldest)
	for key, r := range a.routes {
		r.apart = without(r.apart, oldest)
		if slices.Contains(r.quotas, oldest) {
			delete(a.routes, key)
		}
	}
}

// link notes that the answer to a request mentioned the quotas, and returns the
// request's route.
func (a *atlas) link(t *ticket, mentioned []*quota) *route {
	shape, family := a.keys(t.address)
	r := a.routes[shape]
	if r == nil {
		// Paths are countless, so one is kept only if it differs from its family. A path
		// that has made a [guess] is kept too, or it would take the next guess as well.
		kin := a.routes[family]
		if kin != nil && !t.asks && slices.Equal(kin.quotas, mentioned) {
			return kin
		}
		r = new(route)
		a.keep(shape, r)
		if kin == nil || len(kin.quotas) == 0 {
			a.keep(family, r)
			a.countFamily(mentioned)
		}
	}
	for _, q := range mentioned {
		if slices.Contains(r.quotas, q) {
			continue
		}
		if len(r.quotas) == maxRouteQuotas {
			r.quotas = without(r.quotas, leastRecent(r.quotas))
		}
		r.quotas = append(r.quotas, q)
	}
	return r
}

func (a *atlas) countFamily(mentioned []*quota) {
	for _, q := range mentioned {
		if q.families++; q.families == manyFamilies && q.named() && !a.perResource {
			a.presume(q)
		}
	}
}

// keep stores a route. When there is no room, any other gives way.
func (a *atlas) keep(key uint64, r *route) {
	if a.routes == nil {
		a.routes = make(map[uint64]*route)
	}
	for other := range a.routes {
		if len(a.routes) < maxRoutes {
			break
		}
		delete(a.routes, other)
	}
	a.routes[key] = r
	a.rerouted()
}

func leastRecent(quotas []*quota) *quota {
	return slices.MinFunc(quotas, func(a, b *quota) int { return cmp.Compare(a.mentioned, b.mentioned) })
}

func without(quotas []*quota, q *quota) []*quota {
	return slices.DeleteFunc(quotas, func(other *quota) bool { return other == q })
}
