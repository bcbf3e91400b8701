package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelayer/ratelayer/middleware/internal/storestats"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// health collects the series that are read from the store at each scrape.
type health struct {
	store  *timedStore
	finder storestats.Finder

	errors, breaker, remembered, late, keys, evictions *prometheus.Desc
	outboxEntries, outboxAge, outboxDropped            *prometheus.Desc
}

func newHealth(store *timedStore) *health {
	return &health{
		store:         store,
		finder:        storestats.Finder{Outer: store.Store},
		errors:        newDesc("store_errors_total", "Calls to the store that failed."),
		breaker:       newDesc("store_breaker_open", "1 while calls to the remote store, or to one of its shards, are suspended."),
		remembered:    newDesc("store_remembered_refusals_total", "Requests refused without a call to the remote store."),
		late:          newDesc("store_late_decisions_total", "Decisions that the remote store did not make by the deadline."),
		outboxEntries: newDesc("outbox_entries", "Entries that the remote store has yet to hear of."),
		outboxAge:     newDesc("outbox_age_seconds", "How long the oldest entry of the outbox has waited."),
		outboxDropped: newDesc("outbox_dropped_total", "Entries of the outbox that were given up while they still mattered."),
		keys:          newDesc("memory_keys", "Live counters in this process."),
		evictions:     newDesc("memory_evictions_total", "Live counters dropped at the memory cap."),
	}
}

func (h *health) describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		h.errors, h.breaker, h.remembered, h.late, h.outboxEntries, h.outboxAge, h.outboxDropped, h.keys, h.evictions,
	} {
		out <- desc
	}
}

func (h *health) collect(s scrape) {
	errors := h.store.errors.Load()
	switch store := h.finder.Inner().(type) {
	case storestats.Memory:
		h.collectMemory(s, store.Stats())
	case storestats.Remote:
		stats := store.Stats()
		// This store hides most failures from its callers, so only its own count is true.
		errors = stats.Errors
		s.flag(h.breaker, stats.Degraded)
		s.counter(h.remembered, stats.Remembered)
		s.counter(h.late, stats.Late)
		s.gauge(h.outboxEntries, float64(stats.Outbox.Entries))
		s.gauge(h.outboxAge, stats.Outbox.Age.Seconds())
		s.counter(h.outboxDropped, stats.Outbox.Dropped)
		h.collectMemory(s, stats.Local)
	}
	s.counter(h.errors, errors)
}

func (h *health) collectMemory(s scrape, stats memstore.Stats) {
	s.gauge(h.keys, float64(stats.Keys))
	s.counter(h.evictions, stats.Evictions)
}
