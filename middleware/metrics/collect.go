package metrics

import "github.com/prometheus/client_golang/prometheus"

var _ prometheus.Collector = (*Collector)(nil)

// descs describe the series that the Collector counts itself.
type descs struct {
	requests, decisions, noKey, degraded, reloads, policyIsStale *prometheus.Desc
}

func newDescs() descs {
	return descs{
		requests:      newDesc("requests_total", "Requests to which a layer applied, by outcome.", "outcome"),
		decisions:     newDesc("decisions_total", "Each layer's own verdicts.", "layer", "outcome"),
		noKey:         newDesc("keyless_decisions_total", "Decisions for which the layer found no key.", "layer"),
		degraded:      newDesc("degraded_decisions_total", "Decisions left to the layer's failure policy.", "layer"),
		reloads:       newDesc("policy_reloads_total", "Changes to the policy file, by outcome.", "outcome"),
		policyIsStale: newDesc("policy_stale", "1 if the last change to the policy file was refused."),
	}
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("ratelayer_"+name, help, labels, nil)
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	d := &c.descs
	for _, desc := range []*prometheus.Desc{d.requests, d.decisions, d.noKey, d.degraded, d.reloads, d.policyIsStale} {
		out <- desc
	}
	out <- c.store.latency.desc
	c.health.describe(out)
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	s, d := scrape(out), &c.descs
	requestOutcomes := [...]string{
		requestAllowed: "allowed", requestRefused: "refused", requestMissingKey: "missing_key",
		requestUnavailable: "unavailable", requestCancelled: "cancelled",
	}
	for i, outcome := range requestOutcomes {
		s.counter(d.requests, c.requests.Sum(i), outcome)
	}
	layerOutcomes := [...]string{
		layerAllowed: "allowed", layerRefused: "refused", layerShadowRefused: "shadow_refused", layerUndecided: "undecided",
	}
	for name, counts := range c.layers.all() {
		for i, outcome := range layerOutcomes {
			s.counter(d.decisions, counts.Sum(i), name, outcome)
		}
		s.counter(d.noKey, counts.Sum(layerNoKey), name)
		s.counter(d.degraded, counts.Sum(layerDegraded), name)
	}
	s.counter(d.reloads, c.reloadsApplied.Load(), "applied")
	s.counter(d.reloads, c.reloadsRefused.Load(), "refused")
	s.flag(d.policyIsStale, c.stale.Load())
	c.store.latency.collect(s)
	c.health.collect(s)
}

// A scrape takes the samples of one call to Collect.
type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, n uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
}

func (s scrape) flag(desc *prometheus.Desc, set bool) {
	var n float64
	if set {
		n = 1
	}
	s.gauge(desc, n)
}

func (s scrape) gauge(desc *prometheus.Desc, n float64) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, n)
}
