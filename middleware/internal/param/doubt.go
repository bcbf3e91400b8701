package param

import (
	"context"
	"net/http"
	"sync/atomic"
)

// doubts counts the values in doubt that keys have met, in all requests. It
// only saves time: while it stands still, no request needs a second look.
var doubts atomic.Uint32

// witnessKey finds, in a context, the flag that Key sets for [Surely].
type witnessKey struct{}

// Key returns v's text as a key of r, and lets [Surely] know if it is in doubt.
func Key(r *http.Request, v Value) string {
	if !v.InDoubt {
		return v.text
	}
	Suspect(r)
	return ""
}

// Suspect lets [Surely] know that a key of r may not be what the application sees.
func Suspect(r *http.Request) {
	doubts.Add(1)
	if witness, ok := r.Context().Value(witnessKey{}).(*atomic.Bool); ok {
		witness.Store(true)
	}
}

// Surely reports whether condition gives the wanted answer for r without resting
// on a key that is in doubt. Such a key is empty, so a condition like "has an
// API key" would otherwise be false for whoever sends the key twice.
func Surely(wanted bool, condition func(*http.Request) bool, r *http.Request) bool {
	before := doubts.Load()
	if condition(r) != wanted {
		return false
	}
	if doubts.Load() == before {
		return true
	}
	// The doubt may have been another request's, so ask again, with a witness.
	var witness atomic.Bool
	condition(r.WithContext(context.WithValue(r.Context(), witnessKey{}, &witness)))
	return !witness.Load()
}
