package client

import (
	"cmp"
	"net/http"
	"slices"
)

// An address says where a request goes. Its parts are randomly seeded hashes,
// because a path may hold a credential.
type address struct {
	shape    uint64 // the method and the path without its IDs: GET /v1/channels/*/messages/*
	family   uint64 // the method and the path's first noun: GET /v1/channels
	resource uint64 // the path's first ID: 42
}

func addressOf(seed uint64, r *http.Request) (a address) {
	method, _, _ := hashSegment(seed, cmp.Or(r.Method, http.MethodGet))
	a.shape, a.family = method, method
	hasNoun := false
	for rest := r.URL.Path; rest != ""; {
		hash, length, isID := hashSegment(seed, rest)
		segment := rest[:length]
		if rest = rest[min(length+1, len(rest)):]; segment == "" || !hasNoun && isPrefix(segment) {
			continue
		}
		if isID {
			a.resource, hash = cmp.Or(a.resource, hash), seed
		}
		a.shape = (a.shape ^ hash) * fnvPrime
		if !hasNoun {
			a.family, hasNoun = ^a.shape, true
		}
	}
	return a
}

const fnvPrime = 1099511628211

// hashSegment hashes a path as far as its first slash. A segment that has a digit,
// or a character from outside ASCII, is taken for an ID.
func hashSegment(seed uint64, path string) (hash uint64, length int, isID bool) {
	for hash = seed; length < len(path) && path[length] != '/'; length++ {
		c := path[length]
		hash, isID = (hash^uint64(c))*fnvPrime, isID || isDigit(c) || c > '~'
	}
	return hash, length, isID
}

// isPrefix reports whether a segment is like those of /api/v2, with which all
// of a server's paths may begin.
func isPrefix(segment string) bool {
	return segment == "api" || segment == "rest" || len(segment) > 1 && segment[0] == 'v' && isDigit(segment[1])
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// A route is a set of addresses whose answers mention the same quotas.
type route struct {
	quotas []*quota // those that its answers have mentioned
	apart  []*quota // those that it has been shown not to spend
	// mostRemaining is the highest Remaining that the tightest of its quotas has had.
	mostRemaining int
	// awaited is the last round of the line in which a request of this route waited.
	awaited uint64
}

// shows reports whether the route's answers have mentioned q. The route may be nil.
func (r *route) shows(q *quota) bool { return r != nil && slices.Contains(r.quotas, q) }

// letOff notes that the route does not spend q. Should that be wrong, its answers
// show q as soon as it is their tightest.
func (r *route) letOff(q *quota) {
	if !slices.Contains(r.apart, q) {
		r.apart = append(r.apart, q)
	}
}

// mayHide reports whether the route may spend q although no answer has said so.
// Many servers describe only a request's tightest quota. A route that has had
// more left than q can ever hold does not spend q, or q would have been shown.
func (r *route) mayHide(q *quota) bool {
	if r == nil {
		return true
	}
	outgrown := q.limit > 0 && r.mostRemaining >= q.limit && !q.countsTokens()
	return !q.named() && !outgrown && !r.shows(q) && !slices.Contains(r.apart, q)
}
