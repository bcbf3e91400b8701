package metrics

import (
	"iter"
	"sync/atomic"
)

// A layerTable holds each layer's counters. It only grows, and takes no lock. A
// Go map would do, but its lookups alone take most of the time that metrics may
// add to a request. The zero value is empty.
type layerTable [256]atomic.Pointer[layerEntry]

type layerEntry struct {
	name   string
	counts *counters
	next   atomic.Pointer[layerEntry]
}

func (t *layerTable) find(name string) *counters {
	var hash uint8
	if n := len(name); n > 0 { // names come from the config, so a weak hash is safe
		hash = uint8(n) + 3*name[0] + 7*name[n/2] + 11*name[max(n-2, 0)] + 113*name[n-1]
	}
	for link := &t[hash]; ; {
		switch entry := link.Load(); {
		case entry == nil:
			link.CompareAndSwap(nil, &layerEntry{name: name, counts: new(counters)})
		case entry.name == name:
			return entry.counts
		default:
			link = &entry.next
		}
	}
}

func (t *layerTable) all() iter.Seq2[string, *counters] {
	return func(yield func(string, *counters) bool) {
		for i := range t {
			for entry := t[i].Load(); entry != nil; entry = entry.next.Load() {
				if !yield(entry.name, entry.counts) {
					return
				}
			}
		}
	}
}
