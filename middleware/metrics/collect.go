package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

var _ prometheus.Collector = (*Collector)(nil)

type descs struct {
	all []*prometheus.Desc

	requests, decisions, noKey, degraded    *prometheus.Desc
	latency, errors, breaker, remembered    *prometheus.Desc
	keys, evictions, reloads, policyIsStale *prometheus.Desc
}

func newDescs() (d descs) {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		d.all = append(d.all, prometheus.NewDesc("ratelayer_"+name, help, labels, nil))
		return d.all[len(d.all)-1]
	}
	d.requests = desc("requests_total", "Requests to which a layer applied, by outcome.", "outcome")
	d.decisions = desc("decisions_total", "Each layer's own verdicts.", "layer", "outcome")
	d.noKey = desc("keyless_decisions_total", "Decisions for which the layer found no key.", "layer")
	d.degraded = desc("degraded_decisions_total", "Decisions left to the layer's failure policy.", "layer")
	d.latency = desc("store_duration_seconds", "Time that the store took to decide. Sampled under load.")
	d.errors = desc("store_errors_total", "Calls to the store that failed.")
	d.breaker = desc("store_breaker_open", "1 while calls to the remote store, or to one of its shards, are suspended.")
	d.remembered = desc("store_remembered_refusals_total", "Requests refused without a call to the remote store.")
	d.keys = desc("memory_keys", "Live counters in this process.")
	d.evictions = desc("memory_evictions_total", "Live counters dropped at the memory cap.")
	d.reloads = desc("policy_reloads_total", "Changes to the policy file, by outcome.", "outcome")
	d.policyIsStale = desc("policy_stale", "1 if the last change to the policy file was refused.")
	return d
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs.all {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	s, d := scrape(out), &c.descs
	requestOutcomes := [...]string{
		requestAllowed: "allowed", requestRefused: "refused", requestMissingKey: "missing_key",
		requestUnavailable: "unavailable", requestCancelled: "cancelled",
	}
	for i, outcome := range requestOutcomes {
		s.counter(d.requests, c.requests.sum(i), outcome)
	}
	layerOutcomes := [...]string{
		layerAllowed: "allowed", layerRefused: "refused", layerShadowRefused: "shadow_refused", layerUndecided: "undecided",
	}
	for name, counts := range c.layers.all() {
		for i, outcome := range layerOutcomes {
			s.counter(d.decisions, counts.sum(i), name, outcome)
		}
		s.counter(d.noKey, counts.sum(layerNoKey), name)
		s.counter(d.degraded, counts.sum(layerDegraded), name)
	}
	s.counter(d.reloads, c.reloadsApplied.Load(), "applied")
	s.counter(d.reloads, c.reloadsRefused.Load(), "refused")
	s.flag(d.policyIsStale, c.stale.Load())
	c.collectLatency(s)
	c.collectHealth(s)
}

func (c *Collector) collectLatency(s scrape) {
	buckets := make(map[float64]uint64, latencyBuckets)
	var count uint64
	for i := range latencyBuckets {
		count += c.store.buckets[i].Load()
		buckets[float64(int(1)<<i)/1e6] = count
	}
	count += c.store.buckets[latencyBuckets].Load()
	seconds := float64(c.store.nanos.Load()) / 1e9
	s <- prometheus.MustNewConstHistogram(c.descs.latency, count, seconds, buckets)
}

func (c *Collector) collectHealth(s scrape) {
	d, errors := &c.descs, c.store.errors.Load()
	memory := func(stats memstore.Stats) {
		s <- prometheus.MustNewConstMetric(d.keys, prometheus.GaugeValue, float64(stats.Keys))
		s.counter(d.evictions, stats.Evictions)
	}
	switch store := c.store.Store.(type) {
	case interface{ Stats() memstore.Stats }:
		memory(store.Stats())
	case interface{ Stats() failover.Stats }:
		stats := store.Stats()
		errors = stats.Errors // it hides most failures from its callers
		s.flag(d.breaker, stats.Degraded)
		s.counter(d.remembered, stats.Remembered)
		memory(stats.Local)
	}
	s.counter(d.errors, errors)
}

type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, n uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
}

func (s scrape) flag(desc *prometheus.Desc, set bool) {
	var n float64
	if set {
		n = 1
	}
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, n)
}
