package memstore

// victims says which keys one eviction may take.
type victims struct {
	layers [tagMask + 1]bool // by tag
	// spared is copies of the cells whose write called for the eviction.
	spared []cell
}

func (v *victims) include(s *cell) bool {
	if !v.layers[s.tag()] {
		return false
	}
	for i := range v.spared {
		if v.spared[i].id == s.id {
			return false
		}
	}
	return true
}

// choose picks the largest of the layers that are above their equal share of the
// cap, and reports whether there is one. It also picks those that are nearly as
// large, so that one pass over a shard frees enough when many layers are flooded.
func (v *victims) choose(layers []*layer, maxEntries int64) bool {
	holders := int64(0)
	for _, l := range layers {
		if l != nil && l.entries.Load() > 0 {
			holders++
		}
	}
	share, largest := maxEntries/max(holders, 1), int64(0)
	for _, l := range layers {
		largest = max(largest, v.sizeIfAbove(l, share))
	}
	if largest == 0 {
		return false
	}
	for t, l := range layers {
		v.layers[t] = v.sizeIfAbove(l, share) >= largest-largest/evictedShare
	}
	return true
}

// sizeIfAbove returns the layer's entries if they are more than share and some
// of them are not spared. Otherwise it returns 0.
func (v *victims) sizeIfAbove(l *layer, share int64) int64 {
	if l == nil {
		return 0
	}
	entries := l.entries.Load()
	if entries <= share {
		return 0
	}
	evictable := entries
	for i := range v.spared {
		if s := &v.spared[i]; s.tag() == l.tag {
			evictable -= int64(s.entries())
		}
	}
	if evictable <= 0 {
		return 0
	}
	return entries
}
