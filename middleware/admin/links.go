package admin

import lru "github.com/hashicorp/golang-lru/v2"

const (
	maxShown  = 4096
	maxOpened = 128
)

// links remember whom the IDs in the page's links stand for. A flood can take a caller off
// the lists in milliseconds, but only an operator's own requests take one off these.
type links struct {
	// shown is the callers who have been in a row. opened is those whose view was asked
	// for, kept apart so that a script which polls the lists cannot displace them.
	shown, opened *lru.Cache[linkKey, sighting]
	// outcomes has the last action on a caller, for the view that the action redirects to.
	outcomes *lru.Cache[linkKey, *outcome]
}

type linkKey struct{ layer, route, id string }

func linkTo(l *layer, c *caller) linkKey { return linkKey{l.Name, c.Route, c.id} }

func newLinks() (ls links) {
	ls.shown, _ = lru.New[linkKey, sighting](maxShown) // it fails only for a size below 1
	ls.opened, _ = lru.New[linkKey, sighting](maxOpened)
	ls.outcomes, _ = lru.New[linkKey, *outcome](maxOpened)
	return ls
}

// find returns what is known of a link's caller. The sighting's caller is nil if nothing is.
func (ls links) find(key linkKey) sighting {
	shown, wasShown := ls.shown.Peek(key)
	opened, wasOpened := ls.opened.Peek(key)
	switch {
	case !wasOpened:
		return shown
	case wasShown && shown.supersedes(opened):
		shown.caller = opened.caller // which has the key even if it was too long to keep from traffic
		return shown
	}
	return opened
}
