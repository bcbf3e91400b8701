package admin

import (
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxShown  = 4096
	maxOpened = 128
)

// links remember whom the IDs in the page's links stand for. A flood can take a caller off
// the lists in milliseconds, but only an operator's own requests take one off these.
type links struct {
	// shown is the callers who have been in a row. opened is those whose view was asked
	// for, kept apart so that a script which polls the lists cannot displace them.
	shown  *lru.Cache[linkKey, sighting]
	opened *lru.Cache[linkKey, *openedCaller]
}

type linkKey struct{ layer, route, id string }

func linkTo(l *layer, c *caller) linkKey { return linkKey{l.Name, c.Route, c.id} }

type openedCaller struct {
	sighting
	lastAction atomic.Pointer[outcome]
}

func newLinks() links {
	shown, _ := lru.New[linkKey, sighting](maxShown) // it fails only for a size below 1
	opened, _ := lru.New[linkKey, *openedCaller](maxOpened)
	return links{shown, opened}
}

// find returns what is known of a link's caller. The sighting's caller is nil if nothing is.
func (ls links) find(key linkKey) sighting {
	shown, wasShown := ls.shown.Peek(key)
	if opened, ok := ls.opened.Peek(key); ok && (!wasShown || !shown.supersedes(opened.sighting)) {
		return opened.sighting
	} else if ok {
		shown.caller = opened.caller // only this one has a key that was too long to keep from traffic
	}
	return shown
}

// open remembers a caller whose view was asked for, and keeps the last action on them.
func (ls links) open(l *layer, s sighting) *openedCaller {
	key, next := linkTo(l, s.caller), &openedCaller{sighting: s}
	if old, ok := ls.opened.Peek(key); ok {
		next.lastAction.Store(old.lastAction.Load())
	}
	ls.opened.Add(key, next)
	return next
}
