package memstore

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/limiter"
)

// A tag says whose entries a cell counts as. No tag is 0, which lets 0 mark an
// empty cell.
type tag uint16

const (
	// tagBits is enough for a middleware's 1,000 layers, and for 1,000 more that
	// replace them while their keys are still live.
	tagBits = 11
	tagMask = 1<<tagBits - 1

	// tagInFlight marks the states of in-flight limits, whatever their layer.
	// They stand outside the cap and are never evicted.
	tagInFlight tag = 1
	// tagOverflow is shared by the layers that arrive while every other tag is
	// taken. Together they count as one layer.
	tagOverflow tag = 2
	firstOwnTag tag = 3
)

// A ledger counts the entries that each layer holds. A cell's entries are added
// and taken away under its shard's lock, so a layer whose count is 0 has no cell
// anywhere, and its tag can go to another.
type ledger struct {
	// layers is replaced and never changed, so that reading it takes no lock.
	layers    atomic.Pointer[layerSet]
	replacing sync.Mutex

	_        cacheLinePad
	capped   atomic.Int64 // the entries of all layers
	inFlight atomic.Int64 // the entries outside the cap
}

type layerSet struct {
	byName map[string]*layer
	byTag  []*layer // nil where a tag belongs to no layer
}

type layer struct {
	tag     tag
	entries atomic.Int64
}

// retired is the count of a layer that has given up its tag. It is so far below
// 0 that a goroutine which still adds to it can tell that it came too late.
const retired = math.MinInt64 / 2

func (l *ledger) start() {
	l.layers.Store(&layerSet{byTag: []*layer{tagOverflow: {tag: tagOverflow}}})
}

// addKey counts the entries of a new key, and returns the tag for its cell.
func (l *ledger) addKey(c *limiter.Check, entries int) tag {
	n := int64(entries)
	if c.Limit.HasSlots() {
		l.inFlight.Add(n)
		return tagInFlight
	}
	l.capped.Add(n)
	if known := l.layers.Load().byName[c.Layer]; known != nil && known.entries.Add(n) > 0 {
		return known.tag
	}
	return l.addLayer(c.Layer, n)
}

// add counts a change in the entries of cells that already have a tag.
func (l *ledger) add(t tag, entries int) {
	switch n := int64(entries); {
	case n == 0:
	case t == tagInFlight:
		l.inFlight.Add(n)
	default:
		l.capped.Add(n)
		l.layers.Load().byTag[t].entries.Add(n)
	}
}

// addLayer finds a tag for a layer's first entries.
func (l *ledger) addLayer(name string, entries int64) tag {
	l.replacing.Lock()
	defer l.replacing.Unlock()
	set := l.layers.Load().withoutEmpty()
	owner := set.byName[name] // another goroutine may have been first
	if owner == nil {
		set, owner = set.with(name)
	}
	owner.entries.Add(entries)
	l.layers.Store(set)
	return owner.tag
}

// dropEmptyLayers forgets the layers that hold no entries.
func (l *ledger) dropEmptyLayers() {
	l.replacing.Lock()
	defer l.replacing.Unlock()
	l.layers.Store(l.layers.Load().withoutEmpty())
}

// withoutEmpty retires the layers that hold no entries, and returns the others.
func (s *layerSet) withoutEmpty() *layerSet {
	changed := false
	for _, l := range s.byTag[firstOwnTag:] {
		if l != nil && l.entries.Load() == 0 && l.entries.CompareAndSwap(0, retired) {
			changed = true
		}
	}
	if !changed {
		return s
	}
	kept := &layerSet{byName: map[string]*layer{}, byTag: slices.Clone(s.byTag)}
	for name, l := range s.byName {
		if l.entries.Load() < 0 {
			kept.byTag[l.tag] = nil
		} else {
			kept.byName[name] = l
		}
	}
	for kept.byTag[len(kept.byTag)-1] == nil {
		kept.byTag = kept.byTag[:len(kept.byTag)-1]
	}
	return kept
}

// with returns a set in which the name has the lowest free tag, and its layer.
// If no tag is free, it returns the same set and the overflow layer.
func (s *layerSet) with(name string) (*layerSet, *layer) {
	free := firstOwnTag
	for int(free) < len(s.byTag) && s.byTag[free] != nil {
		free++
	}
	if free > tagMask {
		return s, s.byTag[tagOverflow]
	}
	added := &layer{tag: free}
	grown := &layerSet{
		byName: make(map[string]*layer, len(s.byName)+1),
		byTag:  make([]*layer, max(len(s.byTag), int(free)+1)),
	}
	maps.Copy(grown.byName, s.byName)
	copy(grown.byTag, s.byTag)
	grown.byName[strings.Clone(name)], grown.byTag[free] = added, added
	return grown, added
}
