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

// chain hashes weakly, which is safe because names come from the config.
func (t *layerTable) chain(name string) *atomic.Pointer[layerEntry] {
	if name == "" {
		return &t[0]
	}
	return &t[uint8(len(name))+9*name[0]+33*name[len(name)-1]]
}

// findOrAdd returns the entry for name in the chain that starts at link.
func findOrAdd(link *atomic.Pointer[layerEntry], name string) *layerEntry {
	for {
		switch entry := link.Load(); {
		case entry == nil:
			link.CompareAndSwap(nil, &layerEntry{name: name, counts: new(counters)})
		case entry.name == name:
			return entry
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
