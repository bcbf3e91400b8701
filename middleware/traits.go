package middleware

import (
	"net/http"
	"slices"

	"github.com/ratelayer/ratelayer/middleware/internal/rider"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// keyTraits are what [New] and [FirstOf] need to know about a key from this package.
type keyTraits struct {
	// wildcards are the names that it asks PathValue for.
	wildcards []string
	// chain is the name of a forwarding header that it reads.
	chain string
	// caseless reports that it puts its value in lower case.
	caseless bool
	// bind, if set, returns the key for a layer with these routes. That needs no copy of the request.
	bind func(*route.Choice) func(*http.Request) string
}

// routeless marks a key that never calls a PathValue, so that its layer need not copy the
// request for it. Binding the key takes the mark off again, and leaves find itself.
func routeless(find func(*http.Request) string) func(*http.Request) string {
	return withTraits(find, keyTraits{bind: func(*route.Choice) func(*http.Request) string { return find }})
}

// isPlainKey reports whether key is nil or one of this package's plain functions. Those
// never call a PathValue, but cannot carry traits that say so.
func isPlainKey(key func(*http.Request) string) bool {
	return slices.ContainsFunc([]func(*http.Request) string{nil, Everyone, BearerToken, BasicUser, Path}, func(own func(*http.Request) string) bool {
		return rider.SameCode(own, key)
	})
}

// A describedKey is a key whose traits ride along with it; see package rider.
type describedKey struct {
	find func(*http.Request) string
	keyTraits
}

func (k *describedKey) call(r *http.Request) string {
	if rider.Answer(r, &k.keyTraits) {
		return ""
	}
	return k.find(r)
}

// partsTraits returns the traits of a key that is made of others.
func partsTraits(parts []func(*http.Request) string) keyTraits {
	traits := traitsOf(parts...)
	traits.bind = nil
	return traits
}

func withTraits(find func(*http.Request) string, traits keyTraits) func(*http.Request) string {
	return (&describedKey{find, traits}).call
}

// traitsOf returns the traits of keys together. An application's own function has none.
func traitsOf(keys ...func(*http.Request) string) (all keyTraits) {
	for _, key := range keys {
		if !rider.SameCode(key, withTraits(nil, keyTraits{})) {
			continue
		}
		one := rider.Ask[keyTraits](func(r *http.Request) { key(r) })
		all.wildcards, all.caseless = append(all.wildcards, one.wildcards...), all.caseless || one.caseless
		if one.chain != "" {
			all.chain = one.chain
		}
		all.bind = one.bind
	}
	return all
}
