package admin

import (
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/middleware/internal/storestats"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// A storeKind says whether replicas share the store.
type storeKind string

const (
	memoryStore storeKind = "memory"
	sharedStore storeKind = "shared"
	otherStore  storeKind = "other" // the application's own, which reports nothing
)

// storeHealth is the store as this replica finds it. The totals run from its start.
type storeHealth struct {
	Kind storeKind `json:"kind"`
	// Down reports that calls to the store, or to one of its shards, are suspended.
	Down          bool    `json:"down"`
	Errors        uint64  `json:"errors"`
	Late          uint64  `json:"late"`
	OutboxEntries int     `json:"outbox_entries"`
	OutboxAge     seconds `json:"outbox_age_seconds"`
	OutboxDropped uint64  `json:"outbox_dropped"`
	// Counters and Evictions are those in this process's memory.
	Counters  int    `json:"counters"`
	Evictions uint64 `json:"evictions"`
}

func (s *setup) storeKind() storeKind {
	switch s.store.Inner().(type) {
	case storestats.Memory:
		return memoryStore
	case storestats.Remote:
		return sharedStore
	}
	return otherStore
}

func (s *setup) storeHealth() storeHealth {
	switch store := s.store.Inner().(type) {
	case storestats.Memory:
		stats := store.Stats()
		return storeHealth{Kind: memoryStore, Counters: stats.Keys, Evictions: stats.Evictions}
	case storestats.Remote:
		stats := store.Stats()
		return storeHealth{
			Kind: sharedStore, Down: stats.Degraded, Errors: stats.Errors, Late: stats.Late,
			OutboxEntries: stats.Outbox.Entries, OutboxAge: seconds(stats.Outbox.Age), OutboxDropped: stats.Outbox.Dropped,
			Counters: stats.Local.Keys, Evictions: stats.Local.Evictions,
		}
	}
	return storeHealth{Kind: otherStore}
}

type reload struct {
	Time    time.Time `json:"time"`
	Applied bool      `json:"applied"`
	// Error is the start of why it was refused.
	Error string `json:"error,omitempty"`
}

// lastReload returns nil if the configuration is still the first.
func (h *handler) lastReload() *reload {
	last := tap.Of(h.mw).LastReload.Load()
	if last == nil {
		return nil
	}
	r := &reload{Time: last.At.UTC(), Applied: last.Err == nil}
	if last.Err != nil {
		r.Error = printable(strings.ReplaceAll(last.Err.Error(), "\n", " "), 500)
	}
	return r
}
