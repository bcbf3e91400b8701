package client

import (
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
)

// An address says where a request goes. Its parts are randomly seeded hashes,
// because a path may hold a credential.
type address struct {
	shape    uint64 // the method and the path without its IDs: GET /v1/channels/*/messages/*
	family   uint64 // the method and the path's first noun: GET /v1/channels
	resource uint64 // the path as far as its first ID: /v1/channels/42
}

func addressOf(seed maphash.Seed, r *http.Request) address {
	const prime = 1099511628211
	var a address
	var path uint64
	method := maphash.String(seed, r.Method)
	if r.Method == "" {
		method = maphash.String(seed, http.MethodGet)
	}
	for rest := r.URL.Path; rest != ""; {
		var segment string
		if segment, rest, _ = strings.Cut(rest, "/"); segment == "" || a.family == 0 && isPrefix(segment) {
			continue
		}
		switch hash := maphash.String(seed, segment); {
		case !isID(segment):
			path = (path ^ hash) * prime
		case a.resource == 0:
			a.resource = path ^ hash
			fallthrough
		default:
			path = (path + 1) * prime
		}
		if a.family == 0 {
			a.family = method ^ path + 1
		}
	}
	a.shape = method ^ path
	if a.family == 0 {
		a.family = method + 1
	}
	return a
}

// isPrefix reports whether a segment is like those of /api/v2, with which all
// of a server's paths may begin.
func isPrefix(segment string) bool {
	return segment == "api" || segment == "rest" || len(segment) > 1 && segment[0] == 'v' && isDigit(segment[1])
}

func isID(segment string) bool {
	for i := range len(segment) {
		if c := segment[i]; isDigit(c) || c > '~' {
			return true
		}
	}
	return false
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

// mayHide reports whether the route may spend q although no answer has said so.
// Many servers describe only a request's tightest quota. A route that has had
// more left than q can ever hold does not spend q, or q would have been shown.
func (r *route) mayHide(q *quota) bool {
	if r == nil {
		return true
	}
	outgrown := q.limit > 0 && r.mostRemaining >= q.limit && !q.countsTokens()
	return !q.named() && !outgrown && !slices.Contains(r.quotas, q) && !slices.Contains(r.apart, q)
}
